"""The file layout of frameworks, xcframeworks and other packaged outputs."""

import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path

from tflite_forge.core.files import list_files_recursively
from tflite_forge.core.versions import max_version
from tflite_forge.dist.manifest import Library, Manifest
from tflite_forge.platforms import ios
from tflite_forge.platforms.base import Slice

PRIVACY_MANIFEST = "PrivacyInfo.xcprivacy"
MODULE_MAP = "Modules/module.modulemap"
FRAMEWORK_LICENSES = "Licenses"
DEBUG_SYMBOLS = "{}.dSYMs"
"""The name of the debug symbol directory, formatted with the framework's name.

It must be unique, because CocoaPods copies a pod's xcframeworks into one directory with `rsync --delete`.
"""
SYMBOLS_ARCHIVE_SUFFIX = "-symbols.zip"
DESKTOP_LICENSES = "licenses"


def group_slices_by_variant(slices: Iterable[Slice]) -> dict[str, tuple[Slice, ...]]:
    """Group `slices` by the name that Xcode gives their xcframework subdirectory, with the device first."""
    sorted_slices = sorted(slices)
    variants = {}
    for platform, suffix in (("ios", ""), ("ios-simulator", "-simulator")):
        platform_slices = tuple(slice_ for slice_ in sorted_slices if slice_.platform == platform)
        if platform_slices:
            architectures = "_".join(slice_.arch for slice_ in platform_slices)
            variants[f"ios-{architectures}{suffix}"] = platform_slices
    return variants


def get_primary_framework_path(library: Library) -> str:
    """Return the path of the `.framework` of `library`. In an xcframework, this is the device variant."""
    if library.path.endswith(".xcframework"):
        first_variant = next(iter(group_slices_by_variant(library.slices)))
        return f"{library.path}/{first_variant}/{library.name}.framework"
    return library.path


def get_deployment_target(manifest: Manifest) -> str:
    """Return the minimum iOS version that a podspec or a Swift package declares for `manifest`."""
    binary_min_version = ios.compute_deployment_target(
        slice_ for library in manifest.libraries for slice_ in library.slices
    )
    return max_version([binary_min_version, manifest.deployment_target or ios.XCODE_MIN_IOS_VERSION])


def get_notices_filename(manifest: Manifest) -> str:
    return f"{manifest.libraries[0].name}-LICENSES.txt"


def format_license_notices(manifest: Manifest, directory: Path) -> bytes:
    """Concatenate the distinct licences of the frameworks in `directory`.

    CocoaPods reads only one licence file from a pod.
    """
    sections = []
    for library in manifest.libraries:
        licenses_directory = directory / get_primary_framework_path(library) / FRAMEWORK_LICENSES
        for name, path in list_files_recursively(licenses_directory).items():
            text = path.read_text(encoding="utf-8", errors="replace").strip()
            sections.append(f"==== {name} ====\n\n{text}\n")
    return "\n".join(dict.fromkeys(sections)).encode()


def copy_files(files: Mapping[str, Path], destination_directory: Path) -> None:
    """Copy `files`, keyed by relative path, to `destination_directory`.

    Only the contents are copied, because Bazel's outputs are symbolic links to read-only files.
    """
    for name, source_path in files.items():
        destination_path = destination_directory / name
        destination_path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source_path, destination_path)
