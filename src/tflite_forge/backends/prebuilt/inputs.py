"""The input and output types of the finders of prebuilt binaries, and the helpers that they share."""

import re
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path

from tflite_forge.backends.base import BuiltBinaries, add_fingerprint
from tflite_forge.binary.version import find_version_strings
from tflite_forge.core.errors import InputError
from tflite_forge.core.files import compute_sha256
from tflite_forge.core.progress import Reporter
from tflite_forge.dist.manifest import Manifest, Pin
from tflite_forge.package.library import BuiltLibrary
from tflite_forge.platforms.base import Target

CORE_SYMBOL = "TfLiteInterpreterCreate"
C_API_PREFIXES = ("TfLite", "TFL")
SINGLE_PATH_HINT = "Pass only one of them to --path."

_MAX_LISTED_VERSION_COUNT = 8
_LICENSE_FILE_PATTERN = re.compile(r"(licen[cs]e|copying|notice)\b.*", re.IGNORECASE)


@dataclass(frozen=True)
class PrebuiltRequest:
    runtime_version: str = ""
    """If empty, the version is read from the binary."""
    pod_version: str = ""
    waived: tuple[str, ...] = ()
    licenses: tuple[Path, ...] = ()


@dataclass(frozen=True)
class PrebuiltJob:
    """A build job whose libraries already exist."""

    target: Target
    draft: Manifest
    libraries: Sequence[BuiltLibrary]

    @property
    def smoke_test_spec(self) -> None:
        return None

    def describe_plan(self) -> dict[str, str]:
        binary_names = ", ".join(source.name for source in self.draft.sources)
        return {"Version": self.draft.runtime_version, "Binaries": binary_names}

    def produce_binaries(self, reporter: Reporter) -> AbstractContextManager[BuiltBinaries]:
        return nullcontext((self.draft, self.libraries))


@dataclass
class PrebuiltInputs:
    roots: Sequence[Path]
    """The files and directories from `--path`, with archives unpacked."""
    request: PrebuiltRequest
    temporary_directory: Path
    notes: list[str] = field(default_factory=list)
    """A finder appends one message for each input that it skips."""

    def create_directory(self) -> Path:
        """Create an empty directory in `temporary_directory`."""
        return Path(tempfile.mkdtemp(dir=self.temporary_directory))


def detect_runtime_version(core_path: Path, request: PrebuiltRequest, declared_version: str = "") -> str:
    """Return the string that `TfLiteVersion` returns in the binary at `core_path`.

    `request.runtime_version` overrides the detection. If the binary contains several version strings,
    `declared_version`, which comes from the accompanying metadata, selects one.
    """
    if request.runtime_version:
        return request.runtime_version
    candidates = find_version_strings(core_path)
    if declared_version in candidates:
        return declared_version
    if len(candidates) == 1:
        return candidates[0]
    detail = "no version string"
    if candidates:
        detail = f"several version strings ({', '.join(candidates[:_MAX_LISTED_VERSION_COUNT])})"
    raise InputError(
        f"The TensorFlow Lite version cannot be read from the binary: it contains {detail}.",
        "Specify it with --runtime-version, such as --runtime-version 2.16.0.",
    )


def find_license_files(directories: Iterable[Path], request: PrebuiltRequest) -> dict[str, Path]:
    """Return `request.licenses` and the licence files directly in `directories`, by output file name.

    Files with identical contents are listed once. A hash prefix distinguishes files with the same name.
    """
    paths = list(request.licenses)
    for directory in directories:
        paths += [path for path in sorted(directory.iterdir()) if _LICENSE_FILE_PATTERN.fullmatch(path.name)]
    paths_by_digest = {compute_sha256(path): path for path in paths if path.is_file()}
    paths_by_name: dict[str, Path] = {}
    for digest, path in paths_by_digest.items():
        name = f"{digest[:8]}-{path.name}" if path.name in paths_by_name else path.name
        paths_by_name[name] = path
    return paths_by_name


def create_prebuilt_job(
    target: Target, runtime_version: str, libraries: Sequence[BuiltLibrary], request: PrebuiltRequest
) -> PrebuiltJob:
    binaries = {}
    input_directories = []
    for library in libraries:
        for slice_, path in library.binaries.items():
            binaries[f"{library.name}-{slice_.name}"] = path
        input_directories += [library.headers, library.licenses, *library.originals.values()]
    draft = Manifest(
        target=target.name,
        recipe="",
        runtime_version=runtime_version,
        pod_version=request.pod_version,
        linkage=target.linkage,
        fingerprint="",
        sources=tuple(
            Pin(name, runtime_version, compute_sha256(path)) for name, path in sorted(binaries.items())
        ),
        waived=request.waived,
    )
    return PrebuiltJob(target, add_fingerprint(draft, input_directories), libraries)
