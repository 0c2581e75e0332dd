"""Selecting the builds in `dist/` for a release, and validating that they can be released together."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from tflite_forge import platforms
from tflite_forge.core.command import FORGE
from tflite_forge.core.errors import InputError, parse_choice
from tflite_forge.dist import manifest as manifests
from tflite_forge.dist.build_output import BuildOutput

_SELECT_TARGETS_HINT = "select the builds to release with --target"


@dataclass(frozen=True)
class ReleaseSelection:
    """The targets to release and the checks to skip. If `targets` is empty, every build is released."""

    targets: Sequence[str] = ()
    allow_selective: bool = False
    allow_no_simulator: bool = False


def select_release_builds(dist_directory: Path, selection: ReleaseSelection) -> list[BuildOutput]:
    """Return the builds in `dist_directory` that `selection` names, sorted by target and validated."""
    directories_by_target = {path.name: path for path in manifests.find_build_directories(dist_directory)}
    if not directories_by_target:
        raise InputError(
            f"Nothing can be released: no subdirectory of {dist_directory} contains {manifests.FILENAME}.",
            f"Run a build, such as `{FORGE} build-ios --metal`, or pass the output directory with --dist.",
        )
    requested_targets = {
        parse_choice("--target", target, directories_by_target) for target in selection.targets
    }
    targets = sorted(requested_targets or directories_by_target)
    builds = [_read_build(directories_by_target[target]) for target in targets]
    _validate_same_runtime_version(builds)
    for build in builds:
        if not selection.allow_selective:
            _validate_not_selective(build)
        if build.has_frameworks:
            _validate_ios_slices(build, selection.allow_no_simulator)
    _validate_default_ios_build(list_ios_builds(builds))
    return builds


def list_ios_builds(builds: Iterable[BuildOutput]) -> list[BuildOutput]:
    """Return the iOS builds among `builds`, with the default for users first.

    Dynamic frameworks are preferred, because an app's strip settings cannot remove their symbols.
    """
    ios_builds = [build for build in builds if build.has_frameworks]
    return sorted(ios_builds, key=lambda build: (build.manifest.linkage != "dynamic", build.target))


def _read_build(directory: Path) -> BuildOutput:
    manifest = manifests.read_manifest(directory)
    if manifest.target != directory.name:
        raise InputError(
            f"{directory} contains a copy of the build {manifest.target!r}, under another name.",
            f"Move it out of {directory.parent}, or {_SELECT_TARGETS_HINT}.",
        )
    are_libraries_complete = all(
        library.slices and library.archive in manifest.files for library in manifest.libraries
    )
    if not manifest.libraries or not are_libraries_complete:
        raise InputError(
            f"{directory / manifests.FILENAME} has no `libraries`, "
            "or has a library without `slices` or without a listed `archive`.",
            manifests.REBUILD_HINT,
        )
    return BuildOutput(directory, manifest)


def _validate_same_runtime_version(builds: Sequence[BuildOutput]) -> None:
    if len({build.manifest.runtime_version for build in builds}) > 1:
        versions = ", ".join(f"{build.target} ({build.manifest.runtime_version})" for build in builds)
        raise InputError(
            f"The builds of a release must have the same runtime version, got {versions}.",
            f"Rebuild them from the same recipe, or {_SELECT_TARGETS_HINT}.",
        )


def _validate_not_selective(build: BuildOutput) -> None:
    if build.manifest.selective:
        raise InputError(
            f"{build.directory} is a selective build: it runs only the models that it was built for.",
            "Rebuild it with all operators, or pass --allow-selective to release it as it is.",
        )


def _validate_ios_slices(build: BuildOutput, allow_no_simulator: bool) -> None:
    for library in build.manifest.libraries:
        library_path = build.directory / library.path
        device_slices = platforms.ios.filter_device_slices(library.slices)
        if not device_slices:
            slice_names = ", ".join(slice_.name for slice_ in library.slices)
            raise InputError(
                f"{library_path} has no device slice, only {slice_names}.",
                f"Run `{FORGE} build-ios` without --arch, or {_SELECT_TARGETS_HINT}.",
            )
        if len(device_slices) == len(library.slices) and not allow_no_simulator:
            raise InputError(
                f"{library_path} has no simulator slice, so apps that link it cannot run in a simulator.",
                f"Run `{FORGE} build-ios` without --arch, or pass --allow-no-simulator for devices only.",
            )


def _validate_default_ios_build(ios_builds: Sequence[BuildOutput]) -> None:
    """Raise InputError unless the first of `ios_builds` has every library of the others.

    Otherwise, a default installation of the release would omit a delegate without a warning.
    """
    if not ios_builds:
        return
    default_build, *other_builds = ios_builds
    for other_build in other_builds:
        missing_names = [
            name for name in other_build.library_names if name not in default_build.library_names
        ]
        if missing_names:
            raise InputError(
                f"{default_build.directory}, which is installed by default, is missing "
                f"{', '.join(missing_names)}, which {other_build.directory} contains.",
                f"Build both with the same options, such as --metal, or {_SELECT_TARGETS_HINT}.",
            )
