"""Conversion of the `bench` task's arguments to benchmark settings."""

import os
import platform
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from tflite_forge.core.command import FORGE
from tflite_forge.core.errors import InputError
from tflite_forge.dist import manifest as manifests
from tflite_forge.platforms.base import normalize_arch
from tflite_forge_runtime import armnn, locate, system
from tflite_forge_runtime.bench.settings import Settings, parse_settings
from tflite_forge_runtime.errors import TFLiteError


def resolve_settings(
    option_values: Mapping[str, str], delegate_options: Sequence[str], dist_directory: Path
) -> Settings:
    """Parse `option_values`. The libraries default to this machine's builds in `dist_directory`."""
    os_name = system.detect_os()
    core_filename = locate.DESKTOP_FILENAMES.get(os_name, "")
    libraries = {
        "library": option_values["library"]
        or os.environ.get(locate.LIBRARY_VARIABLE)
        or _find_host_library(dist_directory, core_filename),
        "armnn": option_values["armnn"] or _find_host_library(dist_directory, armnn.FILENAME),
    }
    with translate_runtime_errors():
        settings = parse_settings({**option_values, **libraries}, delegate_options)
    if not settings.library:
        raise InputError(
            f"--dist {dist_directory} contains no TensorFlow Lite build for {os_name} {platform.machine()}.",
            f"Run `{FORGE} build-{os_name}` first, or pass a library with --library.",
        )
    return settings


@contextmanager
def translate_runtime_errors() -> Iterator[None]:
    """Re-raise the runtime package's `TFLiteError` as `InputError`."""
    try:
        yield
    except TFLiteError as error:
        raise InputError(error.cause, error.fix) from None


def _find_host_library(dist_directory: Path, filename: str) -> str:
    """Return the path of a library named `filename` that this machine can load, or "" if there is none."""
    host_target = (system.detect_os(), normalize_arch(platform.machine()))
    for build_directory in manifests.find_build_directories(dist_directory):
        for library in manifests.read_manifest(build_directory).libraries:
            targets = {(slice_.platform, normalize_arch(slice_.arch)) for slice_ in library.slices}
            if host_target in targets and Path(library.path).name == filename:
                return str(build_directory / library.path)
    return ""
