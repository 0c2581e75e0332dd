"""Packaging for iOS: frameworks or xcframeworks, their zip archives, and their podspec."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from tflite_forge.core.errors import InputError
from tflite_forge.core.files import compute_file_digest, list_files_recursively
from tflite_forge.core.templating import render_template, write_utf8_text
from tflite_forge.core.zips import zip_paths
from tflite_forge.dist.manifest import Library, Manifest, Pod
from tflite_forge.package import fat, layout, originals, plists, podspec
from tflite_forge.package.library import BuiltLibrary
from tflite_forge.package.names import validate_module_name
from tflite_forge.platforms.base import Linkage, Slice, Target


def package_ios(
    libraries: Sequence[BuiltLibrary], draft_manifest: Manifest, target: Target, output_directory: Path
) -> list[Library]:
    """Write a bundle and a zip archive for each of `libraries`, and their podspec, to `output_directory`.

    Return the manifest entries of the libraries.
    """
    entries = [
        _package_library(library, draft_manifest, output_directory, is_xcframework=target.xcframework)
        for library in libraries
    ]
    manifest = replace(draft_manifest, libraries=tuple(entries))
    manifest = write_license_notices(manifest, output_directory)
    spec = podspec.create_framework_podspec(manifest)
    write_utf8_text(output_directory / spec.path, spec.to_ruby())
    return entries


def write_license_notices(manifest: Manifest, directory: Path) -> Manifest:
    """Write the licences of the frameworks in `directory` to one file, and return `manifest` with it listed.

    If the frameworks contain no licence, write nothing and return `manifest` unchanged.
    """
    content = layout.format_license_notices(manifest, directory)
    if not content:
        return manifest
    path = directory / layout.get_notices_filename(manifest)
    path.write_bytes(content)
    return replace(manifest, files=manifest.files | {path.name: compute_file_digest(path)})


def _package_library(
    library: BuiltLibrary, draft_manifest: Manifest, output_directory: Path, *, is_xcframework: bool
) -> Library:
    extension = "xcframework" if is_xcframework else "framework"
    bundle_name = f"{validate_module_name(library.name)}.{extension}"
    archive_name = f"{library.name}_{extension}.zip"
    slices = tuple(sorted(library.binaries))
    if is_xcframework:
        _write_xcframework(library, slices, draft_manifest, output_directory / bundle_name)
    else:
        _write_framework(library, slices, draft_manifest, output_directory / bundle_name)
    zip_paths(output_directory / archive_name, output_directory, [bundle_name])
    return Library(
        name=library.name,
        path=bundle_name,
        archive=archive_name,
        slices=slices,
        exports=library.exports,
        pod=library.pod,
    )


def _write_xcframework(
    library: BuiltLibrary, slices: Sequence[Slice], draft_manifest: Manifest, bundle_directory: Path
) -> None:
    variants = layout.group_slices_by_variant(slices)
    info = plists.create_xcframework_info(library.name, variants, has_symbols=bool(library.side_files))
    plists.write_plist(bundle_directory / "Info.plist", info)
    for variant, variant_slices in variants.items():
        framework_directory = bundle_directory / variant / f"{library.name}.framework"
        _write_framework(library, variant_slices, draft_manifest, framework_directory)
        if library.side_files:
            symbols_directory = bundle_directory / variant / layout.DEBUG_SYMBOLS.format(library.name)
            dsym_directory = symbols_directory / f"{framework_directory.name}.dSYM"
            _write_dsym(library, variant_slices, draft_manifest, dsym_directory)


def _write_framework(
    library: BuiltLibrary, slices: Sequence[Slice], draft_manifest: Manifest, framework_directory: Path
) -> None:
    binaries = {slice_.arch: library.binaries[slice_] for slice_ in slices}
    if len(binaries) < len(slices):
        slice_names = ", ".join(slice_.name for slice_ in slices)
        raise InputError(
            f"{framework_directory.name} cannot contain the slices {slice_names}, "
            "because two of them have the same architecture.",
            "Package them as an xcframework.",
        )
    framework_directory.mkdir(parents=True)
    binary_path = framework_directory / library.name
    fat.merge_thin_binaries(binaries, binary_path)
    if draft_manifest.linkage == "dynamic":
        binary_path.chmod(0o755)
    _write_module_interface(library, draft_manifest.linkage, framework_directory)
    layout.copy_files(
        list_files_recursively(library.licenses), framework_directory / layout.FRAMEWORK_LICENSES
    )
    info = plists.create_framework_info(library.name, draft_manifest.runtime_version, slices)
    plists.write_plist(framework_directory / "Info.plist", info)
    privacy_manifest = plists.create_privacy_manifest(binary_path)
    plists.write_plist(framework_directory / layout.PRIVACY_MANIFEST, privacy_manifest)
    if library.originals:
        originals.restore_original_files(library.originals[slices[0]], framework_directory)


def _write_dsym(
    library: BuiltLibrary, slices: Sequence[Slice], draft_manifest: Manifest, dsym_directory: Path
) -> None:
    info = plists.create_dsym_info(library.name, draft_manifest.runtime_version)
    plists.write_plist(dsym_directory / "Contents/Info.plist", info)
    dwarf_directory = dsym_directory / "Contents/Resources/DWARF"
    dwarf_directory.mkdir(parents=True)
    dwarf_files = {slice_.arch: library.side_files[slice_] for slice_ in slices}
    fat.merge_thin_binaries(dwarf_files, dwarf_directory / library.name)


def _write_module_interface(library: BuiltLibrary, linkage: Linkage, framework_directory: Path) -> None:
    """Write the headers, the umbrella header and the module map of `library` to `framework_directory`."""
    headers = list_files_recursively(library.headers)
    layout.copy_files(headers, framework_directory / "Headers")
    umbrella_name = f"{library.name}.h"
    if umbrella_name not in headers:
        included_headers = [name for name in headers if name.endswith(".h")]
        umbrella_header = render_template("apple/umbrella.h.j2", name=library.name, headers=included_headers)
        write_utf8_text(framework_directory / "Headers" / umbrella_name, umbrella_header)
    pod = library.pod or Pod(library.name)
    # A static framework does not autolink itself: Apple's ld cannot autolink a prelinked object, and warns.
    frameworks = (library.name, *pod.frameworks) if linkage == "dynamic" else pod.frameworks
    module_map = render_template(
        "apple/module.modulemap.j2", name=library.name, libraries=pod.libraries, frameworks=frameworks
    )
    write_utf8_text(framework_directory / layout.MODULE_MAP, module_map)
