"""Plans the build jobs for the paths that the user passes to `package`."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from tflite_forge.backends.prebuilt import android, frameworks
from tflite_forge.backends.prebuilt.inputs import PrebuiltInputs, PrebuiltJob, PrebuiltRequest
from tflite_forge.binary import sniff
from tflite_forge.binary.unpack import unpack_archive
from tflite_forge.core.errors import InputError

FINDERS: dict[str, Callable[[PrebuiltInputs], list[PrebuiltJob]]] = {
    "an iOS .framework or .xcframework": frameworks.plan_jobs,
    "an Android .so": android.plan_jobs,
}
"""The finders, by a description of the files that each accepts. A finder with no such file returns []."""


@contextmanager
def plan_prebuilt_jobs(
    paths: Sequence[Path], request: PrebuiltRequest
) -> Iterator[tuple[list[PrebuiltJob], list[str]]]:
    """Yield the build jobs for `paths`, and notes on skipped inputs. Run the jobs inside the context."""
    for license_path in request.licenses:
        if not license_path.is_file():
            raise InputError(
                f"--license {license_path} is not a file.", "Set --license to the path of a licence file."
            )
    with tempfile.TemporaryDirectory(prefix="tflite-forge-") as temporary_directory:
        roots = [
            _resolve_input(path, Path(temporary_directory, "inputs", str(index), path.name))
            for index, path in enumerate(paths)
        ]
        inputs = PrebuiltInputs(roots, request, Path(temporary_directory))
        build_jobs = [build_job for finder in FINDERS.values() for build_job in finder(inputs)]
        if not build_jobs:
            cause = f"There is nothing to package in {', '.join(map(str, paths))}."
            raise InputError(
                " ".join([cause, *inputs.notes]),
                f"Set --path to {' or '.join(FINDERS)} of TensorFlow Lite, "
                "or to a directory or archive that contains one.",
            )
        yield build_jobs, inputs.notes


def _resolve_input(path: Path, unpack_directory: Path) -> Path:
    """Return the absolute path of a directory or binary, or `unpack_directory` for an archive."""
    if path.is_dir():
        return path.resolve()
    if not path.is_file():
        raise InputError(f"{path} does not exist.", "Check the value of --path.")
    with path.open("rb") as file:
        header = file.read(sniff.HEADER_BYTES)
    if sniff.is_binary(header, path.name):
        return path.resolve()
    if not sniff.is_archive(header):
        raise sniff.create_file_type_error(str(path), header, "a framework, a library or an archive")
    unpack_directory.mkdir(parents=True)
    unpack_archive(path, unpack_directory)
    return unpack_directory
