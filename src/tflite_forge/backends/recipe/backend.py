"""The build job of a recipe: download the sources, then compile and link them in the runner."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tflite_forge.backends.base import BuiltBinaries, ExecutionOptions, SmokeTestSpec
from tflite_forge.backends.recipe import collect
from tflite_forge.backends.recipe.plan import RecipePlan
from tflite_forge.backends.recipe.workspace import OUTPUTS_LABEL, can_run_recipe_test, write_workspace
from tflite_forge.cache.layout import Cache
from tflite_forge.core.progress import Reporter
from tflite_forge.dist.manifest import DEFAULT_RECIPE_NAME, Manifest
from tflite_forge.downloads.downloader import get_relative_download_path
from tflite_forge.platforms.base import Target
from tflite_forge.runners import unpacking
from tflite_forge.runners.inside.protocol import JobSpec
from tflite_forge.runners.jobs import JobExecutor


@dataclass(frozen=True)
class RecipeJob:
    plan: RecipePlan
    options: ExecutionOptions

    @property
    def target(self) -> Target:
        return self.plan.request.target

    @property
    def draft(self) -> Manifest:
        return self.plan.draft

    @property
    def smoke_test_spec(self) -> SmokeTestSpec:
        request = self.plan.request
        # A sanitizer's runtime must be linked into the app. Only the recipe's test app has it.
        is_sanitized = any("sanitize" in flag for flag in request.bazel_flags)
        slice_names = tuple(slice_.name for slice_ in self.target.slices)
        return SmokeTestSpec(
            supports_emulator=self.draft.recipe == DEFAULT_RECIPE_NAME and not is_sanitized,
            models=request.models,
            recipe_tested_slices=slice_names if can_run_recipe_test(self.plan) else (),
            options=self.options,
        )

    def describe_plan(self) -> dict[str, str]:
        plan = self.plan
        recipe_file = plan.request.recipe.file
        download_directory = Cache().downloads
        archives = unpacking.list_downloads(plan.toolchain, plan.sources_and_sysroots.values())
        missing_count = sum(
            not (download_directory / get_relative_download_path(archive)).exists() for archive in archives
        )
        sources = ", ".join(f"{name} {source.version}" for name, source in plan.sources.items())
        return {
            "Recipe": f"{recipe_file.name} {recipe_file.version}",
            "Slices": ", ".join(f"{slice_.name} (from {slice_.min_os})" for slice_ in self.target.slices),
            "Libraries": ", ".join(
                f"{spec.file_name} ({len(spec.exports)} exports)" for spec in plan.library_specs
            ),
            "Linkage": self.target.linkage,
            "Operators": ", ".join(plan.selection.operators or ()) if plan.request.models else "all",
            "Sources": sources or "only the recipe's files",
            "Patches": ", ".join(pin.name for pin in plan.draft.patches) or "none",
            "Downloads": f"{missing_count} of {len(archives)} files, into {download_directory}",
            "Runner": self.options.runner,
            "Command": shlex.join(["bazel", "build", *plan.draft.flags, OUTPUTS_LABEL]),
        }

    @contextmanager
    def produce_binaries(self, reporter: Reporter) -> Iterator[BuiltBinaries]:
        plan = self.plan
        jobs = self.options.create_jobs(reporter)
        with jobs.open_job_directory(plan.name) as job_directory:
            jobs.download_inputs(plan.toolchain, plan.sources_and_sysroots.values())
            _run_bazel(plan, self.options, jobs, job_directory)
            output_directory = job_directory / "out"
            collect.verify_dead_stripping(plan, output_directory)
            yield plan.draft, collect.collect_libraries(plan, output_directory)


def _run_bazel(plan: RecipePlan, options: ExecutionOptions, jobs: JobExecutor, job_directory: Path) -> None:
    source_specs = [
        unpacking.describe_source(name, source, plan.request.recipe.directory)
        for name, source in plan.sources_and_sysroots.items()
    ]
    source_directories = {source_spec["name"]: source_spec["folder"] for source_spec in source_specs}
    tools_directory = unpacking.get_tools_directory_name(plan.toolchain)
    write_workspace(plan, tools_directory, source_directories, job_directory / "workspace")

    job_count = options.jobs or jobs.runner.get_resources().max_job_count
    remote_cache = options.remote_cache
    remote_flags = remote_cache.prepare_bazel_flags(job_directory, jobs.reporter) if remote_cache else []
    secrets = remote_cache.secrets if remote_cache else ()
    job_spec: JobSpec = {
        "sources": source_specs,
        "copies": collect.list_source_copies(plan, source_directories),
        "arguments": [
            f"--jobs={job_count}",
            f"--local_resources=cpu={job_count}",
            *remote_flags,
            *plan.request.bazel_flags,
            OUTPUTS_LABEL,
        ],
        "outputs": collect.list_bazel_outputs(plan),
    }
    jobs.reporter.start_step(f"Starting on the {jobs.runner.name} runner, {job_count} at a time")
    jobs.run_driver(
        plan.name, job_directory, plan.toolchain, job_spec, network=bool(remote_flags), secrets=secrets
    )
