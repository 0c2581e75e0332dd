"""Finding the output directories of builds, and checking their files against their manifests."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from tflite_forge.audit.context import AuditContext, AuditedBuild, is_exported_by_any
from tflite_forge.audit.findings import Finding
from tflite_forge.binary.scan import format_display_path
from tflite_forge.binary.tree import Binary
from tflite_forge.core.command import FORGE
from tflite_forge.core.errors import format_truncated_list
from tflite_forge.dist import manifest as manifests
from tflite_forge.dist.manifest import Library
from tflite_forge.platforms import android, linux
from tflite_forge.platforms.base import Slice, normalize_arch

MISSING_EXPORT_FIX = "Run the build again. If it fails the same way, check the recipe's export list."
MAX_LISTED_EXPORT_COUNT = 20


def find_builds(path: Path) -> list[AuditedBuild]:
    """Return the builds that `path` selects.

    `path` can be an output directory, the parent of output directories, or one library of a build.
    """
    path = Path(format_display_path(path))
    if manifests.is_build_directory(path):
        return [read_build(path)]
    if directories := list(filter(manifests.is_build_directory, manifests.find_build_directories(path))):
        return [read_build(directory) for directory in directories]
    directory = next(filter(manifests.is_build_directory, path.parents[:-1]), None)
    if directory is None:
        return []
    manifest = manifests.read_manifest(directory)
    relative_path = path.relative_to(directory).as_posix()
    libraries = [
        library for library in manifest.libraries if relative_path in (library.path, library.archive)
    ]
    if not libraries:
        return []
    return [AuditedBuild(directory.as_posix(), manifest, tuple(libraries), is_complete=False)]


def read_build(directory: Path) -> AuditedBuild:
    manifest = manifests.read_manifest(directory)
    return AuditedBuild(format_display_path(directory), manifest, manifest.libraries)


def check_manifest_files(context: AuditContext) -> Iterator[Finding]:
    for build in context.builds:
        if not build.is_complete:
            continue
        changed_names = manifests.find_changed_files(build.manifest, Path(build.directory))
        modified_names = [name for name in changed_names if Path(build.directory, name).exists()]
        missing_names = [name for name in changed_names if name not in modified_names]
        for names, state in ((missing_names, "missing"), (modified_names, "modified: the SHA-256 differs")):
            if names:
                verb = "is" if len(names) == 1 else "are"
                message = f"{format_truncated_list(names)} {verb} {state}."
                yield Finding("manifest-file", "error", build.directory, message, manifests.REBUILD_HINT)


def report_untested_slices(context: AuditContext) -> Iterator[Finding]:
    for build in context.builds:
        if message := build.manifest.describe_untested_slices():
            fix = (
                "Run a model on each slice before you ship it: on a device, "
                f"or with `{FORGE} emulate --path PATH`."
            )
            yield Finding("not-run", "note", build.directory, message, fix)


def check_manifest_slices(context: AuditContext) -> Iterator[Finding]:
    for path, library, binaries in _iter_library_copies(context):
        for expected_slice in library.slices:
            if _find_matching_binaries(binaries, expected_slice):
                continue
            message = f"{library.name} has no {expected_slice.platform} {expected_slice.arch} slice"
            if library.exports:
                message += f", so it exports none of {format_truncated_list(library.exports)}"
            actual_targets = format_truncated_list(binary.target for binary in binaries) or "no binary"
            message += f". It contains {actual_targets}."
            yield Finding("manifest-slice", "error", path, message, manifests.REBUILD_HINT)


def check_manifest_exports(context: AuditContext) -> Iterator[Finding]:
    for _, library, binaries in _iter_library_copies(context):
        for expected_slice in library.slices:
            matches = _find_matching_binaries(binaries, expected_slice)
            if not matches:
                continue
            binary = matches[0]
            missing_exports = [
                f"{symbol} ({binary.facts.get_symbol_status(symbol)})"
                for symbol in library.exports
                if not is_exported_by_any(symbol, matches)
            ]
            if missing_exports:
                listing = format_truncated_list(missing_exports, MAX_LISTED_EXPORT_COUNT)
                message = f"The {binary.target} slice of {library.name} does not export {listing}."
                yield Finding("manifest-symbol", "error", binary.path, message, MISSING_EXPORT_FIX)


def collect_manifest_exports(context: AuditContext) -> dict[Binary, list[str]]:
    """Return the exports that the manifests declare, by slice."""
    exports: dict[Binary, list[str]] = {}
    for _, library, binaries in _iter_library_copies(context):
        for binary in binaries:
            exports.setdefault(binary, []).extend(library.exports)
    return exports


def _iter_library_copies(context: AuditContext) -> Iterator[tuple[str, Library, list[Binary]]]:
    """Yield the path, manifest entry and slices of every library: first unpacked, then in its archive."""
    tree = context.tree
    for build in context.builds:
        for library in build.libraries:
            unpacked_path = f"{build.directory}/{library.path}"
            archive_path = f"{build.directory}/{library.archive}"
            binary_names = {library.name, Path(library.path).name}
            if tree.is_scanned(unpacked_path):
                binaries = tree.find_binaries_under(unpacked_path)
                binary_names.update(binary.name for binary in binaries)
                yield unpacked_path, library, binaries
            if library.archive and archive_path != unpacked_path and archive_path in tree.archives:
                binaries = [
                    binary for binary in tree.find_binaries_under(archive_path) if binary.name in binary_names
                ]
                yield archive_path, library, binaries


def _find_matching_binaries(binaries: Iterable[Binary], expected_slice: Slice) -> list[Binary]:
    return [
        binary
        for binary in binaries
        if normalize_arch(binary.facts.arch) == normalize_arch(expected_slice.arch)
        and _is_for_platform(binary, expected_slice.platform)
    ]


def _is_for_platform(binary: Binary, platform_name: str) -> bool:
    # Only the dependencies of an ELF file show whether it is for Linux or for Android.
    is_ambiguous = binary.facts.format == "elf" and not binary.facts.needed
    if is_ambiguous and platform_name in (linux.PLATFORM.name, android.PLATFORM.name):
        return True
    return binary.facts.platform == platform_name
