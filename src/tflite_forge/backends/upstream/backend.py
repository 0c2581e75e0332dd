"""The build job that runs upstream's Bazel workspace in a copy of the checkout."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from tflite_forge import runners
from tflite_forge.backends import flags
from tflite_forge.backends.base import BuiltBinaries, ExecutionOptions, add_fingerprint
from tflite_forge.backends.ndk import Ndk
from tflite_forge.backends.upstream import collect, hosts, snapshot
from tflite_forge.backends.upstream import ndk as ndks
from tflite_forge.backends.upstream.checkout import read_checkout
from tflite_forge.backends.upstream.plan import make_upstream_plan
from tflite_forge.backends.upstream.request import UpstreamRequest
from tflite_forge.backends.upstream.script import NDK_MOUNT_VARIABLE, render_script
from tflite_forge.backends.upstream.source import resolve_source_tree
from tflite_forge.cache.layout import Cache
from tflite_forge.core.paths import get_data_directory
from tflite_forge.core.progress import Reporter
from tflite_forge.core.templating import write_utf8_text
from tflite_forge.dist.manifest import Manifest, Pin
from tflite_forge.downloads.downloader import Downloader, get_relative_download_path
from tflite_forge.recipe.model import Archive
from tflite_forge.runners.base import Job
from tflite_forge.runners.jobs import JobExecutor

IMAGE_NAME = "upstream"
SCRIPT_NAME = "build.sh"


class UpstreamJob:
    def __init__(
        self,
        request: UpstreamRequest,
        options: ExecutionOptions,
        dist: Path,
        reporter: Reporter,
        is_dry_run: bool,
    ) -> None:
        """Plan the build. The checks that need no download run first.

        If `is_dry_run` is true, assume that the host is suitable and that an NDK is available.
        """
        self.target = request.target
        self._options = options
        self._dist = dist
        self._cache = Cache()
        self._xcode_version = "" if is_dry_run else hosts.detect_xcode_version(self.target, options.runner)

        needs_ndk = request.upstream_config.required_sdk == "ndk"
        ndk_path = ndks.resolve_ndk_path(request.ndk)
        ndk = None
        if needs_ndk and (ndk_path or not is_dry_run):
            ndk = ndks.read_ndk(ndk_path, self.target.slices)

        self._cache.create_directories()
        downloader = self._create_downloader(reporter)
        checkout = read_checkout(resolve_source_tree(request.upstream, request.sha256, downloader, reporter))
        if needs_ndk and not ndk:
            major_version = max(ndks.read_supported_versions(checkout), default=ndks.MIN_RULES_NDK_VERSION)
            ndk = Ndk(Path("NDK"), str(major_version))
            reporter.warn(
                f"--ndk is not set, and a build requires an NDK. This plan assumes r{major_version}."
            )
        self.plan = make_upstream_plan(request, checkout, ndk)
        for warning in self.plan.warnings:
            reporter.warn(warning)

    @property
    def smoke_test_spec(self) -> None:
        return None

    @cached_property
    def _snapshot(self) -> snapshot.Snapshot:
        generated_directories = (self._dist, self._dist / self.target.name, self._cache.root)
        return snapshot.take_snapshot(self.plan.checkout.source.root, generated_directories)

    @cached_property
    def draft(self) -> Manifest:
        plan = self.plan
        request = plan.request
        checkout = plan.checkout
        tool_versions = {"xcode": self._xcode_version, "android-ndk": plan.ndk.revision if plan.ndk else ""}
        draft = Manifest(
            target=self.target.name,
            recipe="",
            runtime_version=checkout.version,
            pod_version=request.pod_version,
            deployment_target=self.target.deployment_target,
            linkage=self.target.linkage,
            fingerprint="",
            options={
                "upstream": checkout.source.sha256 or self._snapshot.compute_digest(),
                "targets": ",".join(product.label for product in plan.products),
                "slices": ",".join(f"{slice_.name}@{slice_.min_os}" for slice_ in plan.flags_by_slice),
            },
            flags=flags.redact_flags(request.bazel_flags),
            sources=(Pin(checkout.project_name, checkout.version, checkout.source.sha256, "Apache-2.0"),),
            patches=tuple(plan.patches.pins),
            tools=tuple(Pin(name, version, "") for name, version in tool_versions.items() if version),
        )
        # The runner is part of the fingerprint because it supplies the compilers, which a recipe would pin.
        inputs = (checkout.bazel_version, self._options.runner, self.target.xcframework)
        return add_fingerprint(
            draft, [get_data_directory("docker")], inputs, flags.hash_flags(request.bazel_flags)
        )

    def describe_plan(self) -> dict[str, str]:
        plan = self.plan
        checkout = plan.checkout
        project = f"{checkout.project_name} {checkout.version}".strip()
        bazel_archive = hosts.get_bazel_archive(checkout.bazel_version, self.target)
        ndk_description = ""
        if plan.ndk:
            ndk_description = f"{plan.ndk.revision}, with {plan.ndk.directory} as ${NDK_MOUNT_VARIABLE}"
        return {
            "Upstream": f"{project}, from {checkout.source.display_name}",
            "SHA-256": checkout.source.sha256,
            "Bazel": f"{checkout.bazel_version}, from {bazel_archive.url}",
            "NDK": ndk_description,
            "Slices": ", ".join(slice_.name for slice_ in plan.flags_by_slice),
            "Patches": ", ".join(pin.name for pin in plan.patches.pins) or "none",
            "Runner": "a Mac with Xcode" if hosts.needs_mac(self.target) else self._options.runner,
            "": render_script(plan, self._options.jobs),
        }

    @contextmanager
    def produce_binaries(self, reporter: Reporter) -> Iterator[BuiltBinaries]:
        plan = self.plan
        options = self._options
        bazel_version = plan.checkout.bazel_version
        runner = hosts.select_upstream_runner(self.target, options.runner, self._cache, options.memory)
        jobs = JobExecutor(self._cache, runner, reporter, options.mirror)
        job_name = f"upstream-{self.target.name}"
        with jobs.open_job_directory(job_name) as job_directory:
            downloader = self._create_downloader(reporter)
            bazel_archive = hosts.download_bazel(bazel_version, self.target, downloader, reporter)
            job_count = options.jobs or runner.get_resources().max_job_count
            reporter.start_step(
                f"Starting Bazel {bazel_version} on the {runner.name} runner, {job_count} at a time"
            )
            self._snapshot.write_tar(job_directory / "source.tar", plan.patches.patched_files)
            write_utf8_text(job_directory / SCRIPT_NAME, render_script(plan, job_count))
            arguments = (get_relative_download_path(bazel_archive),)
            mounts = {NDK_MOUNT_VARIABLE: plan.ndk.directory} if plan.ndk else {}
            has_network = True  # Upstream's workspace downloads its dependencies.
            variables = hosts.INHERITED_VARIABLES
            jobs.run_job(
                Job(
                    job_name,
                    job_directory,
                    SCRIPT_NAME,
                    arguments,
                    has_network,
                    IMAGE_NAME,
                    mounts,
                    variables,
                )
            )

            tools = (Pin("bazel", bazel_version, bazel_archive.sha256, "Apache-2.0"), *self.draft.tools)
            draft = replace(self.draft, tools=tools, options=self.draft.options | {"runner": runner.name})
            yield collect.collect_binaries(plan, draft, job_directory / "out")

    def _create_downloader(self, reporter: Reporter) -> Downloader:
        def fetch_with_apt(archive: Archive, path: Path) -> None:
            runner = runners.select_runner(self._options.runner, self._cache)
            JobExecutor(self._cache, runner, reporter).fetch_with_apt(archive, path)

        return Downloader(self._cache.downloads, fetch_with_apt, self._options.mirror)
