"""Finding the libraries that an app for one chip would link."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tflite_forge.binary.scan import scan_for_binaries
from tflite_forge.binary.tree import Binary
from tflite_forge.core.errors import InputError, format_truncated_list
from tflite_forge.core.versions import max_version
from tflite_forge.dist import manifest as manifests
from tflite_forge.emulator.backends import BACKENDS, CPU
from tflite_forge.emulator.chips import Chip
from tflite_forge.package.podspec import list_retained_symbols


@dataclass(frozen=True)
class RuntimeLibraries:
    binaries: dict[str, Path]
    """The library that implements each backend, by backend name."""
    min_os: str
    dependencies: tuple[Path, ...] = ()
    """The other libraries in the same directory that the core library loads."""
    kept_symbols: tuple[str, ...] = ()
    """The symbols that the build's podspec passes to the linker with `-u`."""


def scan_build_directory(directory: Path) -> list[Binary]:
    """Return the binaries that the manifest of `directory` lists, or all of them if it has no manifest."""
    library_paths = set()
    if manifests.is_build_directory(directory):
        library_paths = {directory / library.path for library in manifests.read_manifest(directory).libraries}
    return scan_for_binaries(sorted(library_paths) or [directory])


def find_libraries(directory: Path, chip: Chip, binaries: Sequence[Binary]) -> RuntimeLibraries:
    """Select the libraries for `chip` from `binaries`, the result of scanning `directory`."""
    candidates = [
        binary
        for binary in binaries
        if chip.matches_slice(binary.facts.platform, binary.facts.arch) and Path(binary.path).is_file()
    ]
    binaries_by_backend = {}
    for backend_name, backend in BACKENDS.items():
        if binary := _find_defining_binary(candidates, backend.entry_symbol):
            binaries_by_backend[backend_name] = binary
    if CPU not in binaries_by_backend:
        raise InputError(
            f"{directory} contains no unpacked TensorFlow Lite library for {chip.platform} on {chip.arch}.",
            "Set --path to the directory that contains the core library and its delegates, "
            "or choose another --chip.",
        )
    min_os_versions = [binary.facts.min_os or chip.min_os_version for binary in binaries_by_backend.values()]
    dependency_names = binaries_by_backend[CPU].facts.needed
    return RuntimeLibraries(
        binaries={name: Path(binary.path) for name, binary in binaries_by_backend.items()},
        min_os=max_version(min_os_versions),
        dependencies=tuple(Path(binary.path) for binary in candidates if binary.name in dependency_names),
        kept_symbols=_read_kept_symbols(directory),
    )


def _find_defining_binary(candidates: Sequence[Binary], symbol: str) -> Binary | None:
    """Return the binary that defines `symbol`, ignoring aliases. Raise InputError if several do."""
    matches = [
        binary for binary in candidates if binary.facts.get_symbol_status(symbol) in ("exported", "hidden")
    ]
    match_names = [binary.name for binary in matches]
    matches = [binary for binary in matches if not binary.facts.is_alias_of(*match_names)]
    if len({Path(binary.path).resolve() for binary in matches}) > 1:
        raise InputError(
            f"More than one binary defines {symbol}: "
            f"{format_truncated_list(binary.path for binary in matches)}.",
            "Set --path to the directory of a single build.",
        )
    return matches[0] if matches else None


def _read_kept_symbols(directory: Path) -> tuple[str, ...]:
    if not manifests.is_build_directory(directory):
        return ()
    manifest = manifests.read_manifest(directory)
    return tuple(
        symbol for library in manifest.libraries for symbol in list_retained_symbols(manifest, library)
    )
