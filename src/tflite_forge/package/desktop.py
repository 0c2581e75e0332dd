"""Packaging of shared libraries for Linux, macOS and Windows, with headers, pkg-config and CMake files."""

import shutil
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from tflite_forge.core.errors import InputError
from tflite_forge.core.files import list_files_recursively
from tflite_forge.core.templating import render_template, write_utf8_text
from tflite_forge.core.versions import normalize_version
from tflite_forge.core.zips import write_zip
from tflite_forge.dist.manifest import Library, Manifest
from tflite_forge.package import fat
from tflite_forge.package.layout import DESKTOP_LICENSES
from tflite_forge.package.library import BuiltLibrary
from tflite_forge.package.names import validate_library_name
from tflite_forge.platforms.base import Platform, Target


def package_desktop(
    libraries: Sequence[BuiltLibrary], draft_manifest: Manifest, target: Target, output_directory: Path
) -> list[Library]:
    """Write `lib/`, `include/`, `licenses/` and a zip archive of all three to `output_directory`.

    Return the manifest entries of `libraries`.
    """
    archive_name = f"{validate_library_name(libraries[0].name)}-{draft_manifest.target}.zip"
    entries = []
    for library in libraries:
        relative_path = _write_binary(library, target.platform, output_directory)
        _merge_directory(library.headers, output_directory / "include")
        _merge_directory(library.licenses, output_directory / DESKTOP_LICENSES)
        entry = Library(
            name=library.name,
            path=relative_path,
            archive=archive_name,
            slices=tuple(sorted(library.binaries)),
            exports=library.exports,
        )
        entries.append(entry)
    _write_build_system_files(entries, normalize_version(draft_manifest.runtime_version), output_directory)
    write_zip(output_directory / archive_name, list_files_recursively(output_directory))
    return entries


def _write_binary(library: BuiltLibrary, platform: Platform, output_directory: Path) -> str:
    """Write the binary of `library` to `lib/`, and return its path relative to `output_directory`."""
    if len(library.binaries) > 1 and not platform.is_universal:
        slice_names = ", ".join(slice_.name for slice_ in library.binaries)
        raise InputError(
            f"{library.name} has the slices {slice_names}, which cannot be merged into one desktop library.",
            "Build one architecture at a time for Linux or Windows. Only macOS has universal binaries.",
        )
    first_slice, first_binary = next(iter(library.binaries.items()))
    filename = platform.library_file.format(validate_library_name(library.name))
    if first_binary.name.startswith(f"{filename}."):
        # Keep a versioned name such as libarmnn.so.33, because dependent libraries load it by that name.
        filename = first_binary.name
    output_path = output_directory / "lib" / filename
    output_path.parent.mkdir(exist_ok=True)
    fat.merge_thin_binaries({slice_.arch: path for slice_, path in library.binaries.items()}, output_path)
    output_path.chmod(0o755)
    if side_file := library.side_files.get(first_slice):
        shutil.copyfile(side_file, output_path.with_suffix(side_file.suffix))
    return f"lib/{filename}"


def _merge_directory(source_directory: Path, destination_directory: Path) -> None:
    for name, source_path in list_files_recursively(source_directory).items():
        destination_path = destination_directory / name
        if destination_path.exists() and destination_path.read_bytes() != source_path.read_bytes():
            raise InputError(
                f"Two libraries provide {destination_directory.name}/{name} with different contents.",
                "Rename one of the two files in the recipe.",
            )
        destination_path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source_path, destination_path)


def _write_build_system_files(libraries: Sequence[Library], version: str, output_directory: Path) -> None:
    package_name = libraries[0].name
    imported_targets = [
        (library.name, library.path, _get_import_library_path(library)) for library in libraries
    ]
    cmake_directory = output_directory / "lib" / "cmake" / package_name
    template_names = {
        output_directory / "lib" / "pkgconfig" / f"{package_name}.pc": "desktop/library.pc.j2",
        cmake_directory / f"{package_name}Config.cmake": "desktop/config.cmake.j2",
        cmake_directory / f"{package_name}ConfigVersion.cmake": "desktop/config-version.cmake.j2",
    }
    for path, template_name in template_names.items():
        text = render_template(
            template_name, package=package_name, version=version, libraries=imported_targets
        )
        write_utf8_text(path, text)


def _get_import_library_path(library: Library) -> str:
    """Return the path of the `.lib` file of `library`, or an empty string if it is not a DLL."""
    path = PurePosixPath(library.path)
    return str(path.with_suffix(".lib")) if path.suffix == ".dll" else ""
