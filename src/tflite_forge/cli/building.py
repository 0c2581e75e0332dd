"""The code that the build tasks share: their common flags, back end selection, and `--dry`."""

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from invoke.context import Context

from tflite_forge.cli.common import ForgeTask, forge_task, get_trailing_arguments, is_dry
from tflite_forge.core.errors import InputError, parse_choice

if TYPE_CHECKING:
    from tflite_forge.backends.base import BuildJob, ExecutionOptions
    from tflite_forge.platforms.base import Target

_RECIPE_ONLY_FLAGS = {
    "recipe": "it builds upstream's targets instead of a recipe's",
    "models": "it builds every operator",
    "remote_cache": "Bazel does not track its compilers, so a cache could return another compiler's output",
}
"""The fields of BuildFlags that --upstream does not support, mapped to the reason."""
_BYTES_PER_UNIT = {"m": 2**20, "g": 2**30}


def _declare_flag(default: Any, help_text: str) -> Any:
    return field(default=default, metadata={"help": help_text})


@dataclass(frozen=True)
class BuildFlags:
    with_: Sequence[str] | None = _declare_flag(
        None, "Add a component that the recipe declares, such as a delegate."
    )
    out: str = _declare_flag("dist", "The parent directory of the build's output directory.")
    models: str = _declare_flag("", "Build only the operators of these .tflite files, separated by commas.")
    recipe: str = _declare_flag("", "The directory of a recipe to build instead of the built-in recipe.")
    upstream: str = _declare_flag(
        "",
        "Build with upstream's Bazel workspace: a checkout, a version such as 2.14.1, "
        "or debian for Debian's copy of that version.",
    )
    sha256: str = _declare_flag("", "The expected SHA-256 of the tarball of --upstream.")
    runner: str = _declare_flag(
        "auto", "container, host, or auto, which selects the container if a Docker engine is available."
    )
    jobs: int = _declare_flag(
        0, "The number of parallel compilers. Default: as many as the cores and memory allow."
    )
    memory: str = _declare_flag("", "The maximum memory to use, such as 4g. The container is limited to it.")
    mirror: str = _declare_flag("", "A URL or directory to try first for every download.")
    remote_cache: str = _declare_flag("", "The URL of an HTTP cache for Bazel, shared with other machines.")


@dataclass(frozen=True)
class _BuildInputs:
    """The inputs of a build that both back ends accept."""

    target: Target
    features: tuple[str, ...]
    pod_version: str
    bazel_flags: tuple[str, ...]
    ndk: str


def build_task(
    help: dict[str, str], iterable: Sequence[str] = (), excluded_flags: Sequence[str] = ()
) -> Callable[[Callable[..., None]], ForgeTask]:
    """Declare a task whose body accepts the context, a `BuildFlags`, and then its task-specific flags.

    `excluded_flags` names the fields of `BuildFlags` that the task does not offer.
    """
    common_help = {
        flag.name: flag.metadata["help"] for flag in fields(BuildFlags) if flag.name not in excluded_flags
    }

    def decorate(body: Callable[..., None]) -> ForgeTask:
        def run_task(context: Context, **flags: Any) -> None:
            common_flags = {name: flags.pop(name) for name in common_help if name in flags}
            body(context, BuildFlags(**common_flags), **flags)

        # Invoke derives the flags from the signature, so replace `BuildFlags` in it with its fields.
        context_parameter, _, *task_parameters = inspect.signature(body).parameters.values()
        field_parameters = inspect.signature(BuildFlags).parameters
        common_parameters = [field_parameters[name] for name in common_help]
        signature = inspect.Signature([context_parameter, *task_parameters, *common_parameters])
        vars(run_task).update(__signature__=signature)
        run_task.__name__ = body.__name__
        run_task.__doc__ = body.__doc__
        return forge_task("Build", common_help | help, [*iterable, "with_"])(run_task)

    return decorate


def run_build(
    context: Context,
    flags: BuildFlags,
    target: Target,
    feature_flags: Mapping[str, bool] | None = None,
    pod_version: str = "",
    ndk: str = "",
) -> None:
    """Build `target` with the back end that `flags` selects.

    `feature_flags` has the values of the flags, such as --metal, that are shorthands for --with.
    """
    features = _collect_features(flags, feature_flags or {})
    inputs = _BuildInputs(target, features, pod_version, tuple(get_trailing_arguments(context)), ndk)
    options = _parse_execution_options(flags)
    dist_directory = Path(flags.out).expanduser()
    _validate_backend_flags(flags)
    if flags.upstream:
        build = _create_upstream_build(flags, inputs, options, dist_directory, is_dry(context))
    else:
        build = _create_recipe_build(flags, inputs, options)
    run_build_pipeline(context, build, dist_directory)


def run_build_pipeline(context: Context, build: BuildJob, dist_directory: Path) -> None:
    """Run the pipeline for `build` and print its result. With --dry, print only the plan."""
    from tflite_forge import pipeline
    from tflite_forge.cli.outputs import print_build_plan, print_build_result
    from tflite_forge.cli.progress import open_progress_reporter

    if is_dry(context):
        print_build_plan(build, dist_directory)
        return
    with open_progress_reporter() as reporter:
        result = pipeline.run_build_job(build, dist_directory, reporter)
    print_build_result(result)


def _collect_features(flags: BuildFlags, feature_flags: Mapping[str, bool]) -> tuple[str, ...]:
    """Return the names that `feature_flags` enables and then those in --with, without duplicates."""
    features = [name for name, is_enabled in feature_flags.items() if is_enabled]
    for value in flags.with_ or []:
        features.extend(re.findall(r"[^,\s]+", value))
    return tuple(dict.fromkeys(features))


def _validate_backend_flags(flags: BuildFlags) -> None:
    """Raise InputError if `flags` has a flag that the selected back end does not support."""
    if not flags.upstream:
        if flags.sha256:
            raise InputError(
                "--sha256 goes with --upstream only, because a recipe pins the hashes of its sources.",
                "Add --upstream VERSION, or remove --sha256.",
            )
        return
    for field_name, reason in _RECIPE_ONLY_FLAGS.items():
        if getattr(flags, field_name):
            flag = f"--{field_name.replace('_', '-')}"
            raise InputError(f"--upstream takes no {flag}: {reason}.", f"Remove {flag}.")


def _create_upstream_build(
    flags: BuildFlags, inputs: _BuildInputs, options: ExecutionOptions, dist_directory: Path, is_dry_run: bool
) -> BuildJob:
    from tflite_forge.backends.upstream.backend import UpstreamJob
    from tflite_forge.backends.upstream.request import UpstreamRequest
    from tflite_forge.cli.progress import open_progress_reporter

    request = UpstreamRequest(
        inputs.target,
        flags.upstream,
        flags.sha256,
        inputs.features,
        inputs.pod_version,
        inputs.bazel_flags,
        inputs.ndk,
    )
    with open_progress_reporter() as reporter:
        return UpstreamJob(request, options, dist_directory, reporter, is_dry_run)


def _create_recipe_build(flags: BuildFlags, inputs: _BuildInputs, options: ExecutionOptions) -> BuildJob:
    from tflite_forge.backends.ndk import read_sysroot
    from tflite_forge.backends.recipe.backend import RecipeJob
    from tflite_forge.backends.recipe.plan import RecipeRequest, make_plan
    from tflite_forge.dist.manifest import DEFAULT_RECIPE_NAME
    from tflite_forge.recipe.load import load_recipe

    model_names = [name.strip() for name in flags.models.split(",")]
    model_paths = tuple(Path(name).expanduser() for name in model_names if name)
    recipe = load_recipe(flags.recipe or DEFAULT_RECIPE_NAME)
    sysroot = read_sysroot(inputs.ndk, inputs.target.slices) if inputs.ndk else None
    request = RecipeRequest(
        recipe, inputs.target, inputs.features, model_paths, inputs.pod_version, inputs.bazel_flags, sysroot
    )
    return RecipeJob(make_plan(request), options)


def _parse_execution_options(flags: BuildFlags) -> ExecutionOptions:
    from tflite_forge import runners
    from tflite_forge.backends.base import ExecutionOptions
    from tflite_forge.cache.remote import RemoteCache

    if flags.jobs < 0:
        raise InputError(
            f"--jobs must be at least 1, got {flags.jobs}.", "Pass a positive number, or remove --jobs."
        )
    return ExecutionOptions(
        runner=parse_choice("--runner", flags.runner, runners.RUNNER_NAMES),
        mirror=flags.mirror.strip(),
        jobs=flags.jobs,
        memory=_parse_memory_size(flags.memory) if flags.memory else None,
        remote_cache=RemoteCache.from_url(flags.remote_cache) if flags.remote_cache else None,
    )


def _parse_memory_size(size: str) -> int:
    """Convert `size`, such as "4g" or "3500 MiB", to bytes."""
    match = re.fullmatch(r"([1-9][0-9]{0,6}(?:\.[0-9]+)?) ?([mg])i?b?", size.strip().lower())
    if not match:
        raise InputError(
            f"--memory must be a size with a unit, got {size!r}.", "Pass a size such as 4g or 3500m."
        )
    return int(float(match[1]) * _BYTES_PER_UNIT[match[2]])
