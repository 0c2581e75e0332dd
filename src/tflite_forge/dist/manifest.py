"""The manifest that a build writes to `dist/<target>/`. Later tasks trust it, not the directory listing."""

from pathlib import Path

import msgspec

from tflite_forge.core.data_files import decode_stored_json
from tflite_forge.core.errors import InputError
from tflite_forge.core.files import FileDigest, compute_json_sha256, compute_sha256, is_path_traversal
from tflite_forge.platforms.base import Linkage, Slice

FILENAME = "manifest.json"
FORMAT = 1
DEFAULT_RECIPE_NAME = "tensorflow-lite"
"""The recipe that the build tasks use by default. Prebuilt binaries are attributed to it too."""
NOT_RUN = "not run"
REBUILD_HINT = "Delete the modified files of the build, and run the build again."
_INVALID_MANIFEST_HINT = "If the directory is a build output, delete it and run the build again."
_MAX_PROBE_BYTES = 1 << 20


class Pin(msgspec.Struct, frozen=True):
    """A source, tool or patch that a build used."""

    name: str
    version: str
    sha256: str
    license: str = ""
    commit: str = ""
    """The commit in the upstream repository, if `version` does not identify it."""


class Pod(msgspec.Struct, frozen=True):
    """The podspec attributes of a framework."""

    subspec: str
    libraries: tuple[str, ...] = ()
    frameworks: tuple[str, ...] = ()
    weak_frameworks: tuple[str, ...] = ()


class Library(msgspec.Struct, frozen=True, kw_only=True):
    """A framework, xcframework or shared library. A manifest lists the core library first."""

    name: str
    path: str
    archive: str
    """The zip archive that contains the library."""
    slices: tuple[Slice, ...]
    exports: tuple[str, ...]
    """The symbols that all slices export, spelled as `dlsym` expects them."""
    pod: Pod | None = None


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    """The schema of manifest.json. `seal` hashes the encoded JSON, so the field order must not change."""

    format: int = FORMAT
    made_by: str = ""
    """The name and version of the tool that wrote the manifest."""
    target: str
    """The name of the output directory, such as `ios`, `ios-dynamic`, `linux-x86_64` or `macos-universal`."""
    recipe: str
    """The recipe name, or an empty string for prebuilt binaries."""
    runtime_version: str
    pod_version: str = ""
    deployment_target: str = ""
    """The value of `--min-ios`, or an empty string if the flag was omitted."""
    linkage: Linkage
    fingerprint: str
    """A hash of all build inputs."""
    options: dict[str, str] = {}
    flags: tuple[str, ...] = ()
    sources: tuple[Pin, ...] = ()
    patches: tuple[Pin, ...] = ()
    tools: tuple[Pin, ...] = ()
    ops: dict[str, tuple[int, int]] | None = None
    """The minimum and maximum version of every included operator, or None if the operators are unknown."""
    selective: bool = False
    op_types: dict[str, tuple[str, ...]] | None = None
    """The tensor types that a selective build supports, by operator name."""
    waived: tuple[str, ...] = ()
    emulated: dict[str, str] = {}
    """The smoke test that ran, by slice name. An untested slice has the value `NOT_RUN` or no entry."""
    libraries: tuple[Library, ...] = ()
    files: dict[str, FileDigest] = {}
    """All files in the output directory except the manifest, by relative path."""
    seal: str = ""
    """A hash of all other fields, which detects edits to the manifest."""

    def describe_untested_slices(self) -> str:
        """Return a sentence that names the slices that no smoke test ran, or an empty string."""
        names = sorted({slice_.name for library in self.libraries for slice_ in library.slices})
        untested = [name for name in names if self.emulated.get(name, NOT_RUN) == NOT_RUN]
        return f"No smoke test ran these slices of {self.target}: {', '.join(untested)}." if untested else ""

    def add_seal(self) -> Manifest:
        """Return a copy whose `seal` is the hash of the other fields."""
        unsealed_manifest = msgspec.structs.replace(self, seal="")
        return msgspec.structs.replace(self, seal=compute_json_sha256(unsealed_manifest))


def write_manifest(manifest: Manifest, directory: Path) -> None:
    (directory / FILENAME).write_bytes(msgspec.json.format(msgspec.json.encode(manifest)) + b"\n")


def read_manifest(directory: Path) -> Manifest:
    """Read the manifest in `directory`. Raise InputError if it is invalid or has a path traversal."""
    path = directory / FILENAME
    manifest = decode_stored_json(
        path,
        Manifest,
        origin=str(path),
        description="manifest",
        expected_format=FORMAT,
        fix=_INVALID_MANIFEST_HINT,
    )
    library_paths = [name for library in manifest.libraries for name in (library.path, library.archive)]
    for relative_path in (manifest.target, *manifest.files, *library_paths):
        if is_path_traversal(relative_path):
            raise InputError(
                f"{path} lists the path {relative_path!r}, which is outside its directory.",
                _INVALID_MANIFEST_HINT,
            )
    return manifest


def is_build_directory(directory: Path) -> bool:
    """Return whether `directory` has a build manifest, even a corrupt one, rather than a web app manifest.

    The result only decides whether to read the manifest. Replacing the directory requires a valid manifest.
    """
    path = directory / FILENAME
    if not path.is_file():
        return False
    with path.open("rb") as file:
        content = file.read(_MAX_PROBE_BYTES)
    return all(key in content for key in (b'"target"', b'"fingerprint"', b'"runtime_version"'))


def read_build_hashes(directory: Path) -> dict[str, str]:
    """Return the SHA-256 hashes of the files that a build wrote to `directory`. The manifest's is empty."""
    return {FILENAME: ""} | {name: file.sha256 for name, file in read_manifest(directory).files.items()}


def find_build_directories(dist_directory: Path) -> list[Path]:
    """Return the subdirectories of `dist_directory` that are build outputs."""
    directories = sorted(path.parent for path in dist_directory.glob(f"*/{FILENAME}"))
    return [path for path in directories if path.name != "release" and not path.name.startswith(".")]


def find_changed_files(manifest: Manifest, directory: Path) -> list[str]:
    """Return the files in `manifest` that are missing from `directory` or have a different hash."""
    return [
        name
        for name, file in manifest.files.items()
        if not (directory / name).is_file() or compute_sha256(directory / name) != file.sha256
    ]
