"""Package.swift, and the xcframeworks that it requires when a build contains only single frameworks."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from tflite_forge.binary import read_slices
from tflite_forge.core.command import FORGE
from tflite_forge.core.templating import render_template
from tflite_forge.core.versions import parse_version
from tflite_forge.dist.build_output import BuildOutput
from tflite_forge.dist.manifest import Library
from tflite_forge.package import fat, layout, podspec
from tflite_forge.package.apple import package_ios
from tflite_forge.package.library import BuiltLibrary
from tflite_forge.package.names import validate_library_name, validate_module_name
from tflite_forge.platforms import ios
from tflite_forge.platforms.base import Slice
from tflite_forge.release.index import Asset
from tflite_forge.release.staging_area import StagingArea

FILENAME = "Package.swift"
STATIC_LINKAGE_WARNING = (
    f"{FILENAME} uses static frameworks, so each app must set linker flags and a strip style for them.\n"
    f"  Also run `{FORGE} build-ios --linkage dynamic`: dynamic frameworks need neither, and are preferred."
)
_FLAG_PREFIXES = {"libraries": "-l", "frameworks": "-framework ", "weak_frameworks": "-weak_framework "}
"""The linker flag that corresponds to each podspec attribute."""


def add_swift_package(staging_area: StagingArea, build: BuildOutput) -> list[str]:
    """Add the Package.swift of `build` to `staging_area`, and return the warnings.

    Every value in the generated Swift code is validated to need no escaping.
    """
    is_static = build.manifest.linkage == "static"
    archives = {
        validate_module_name(library.name): _ensure_xcframework_asset(staging_area, build, library)
        for library in build.manifest.libraries
    }
    version_components = parse_version(layout.get_deployment_target(build.manifest))
    package_source = render_template(
        "release/Package.swift.j2",
        tag=staging_area.destination.tag,
        core_name=build.library_names[0],
        min_ios_version=".".join(map(str, version_components)).removesuffix(".0"),
        archives=archives,
        get_download_url=staging_area.get_download_url,
        linker_flags=_collect_linker_flags(build) if is_static else [],
    )
    staging_area.add_asset(FILENAME, "swift-package", package_source)
    return [STATIC_LINKAGE_WARNING] if is_static else []


def _collect_linker_flags(build: BuildOutput) -> list[str]:
    """Return the linker flags that the podspec of `build` sets on an app."""
    flags = [podspec.INHERITED]
    for library in build.manifest.libraries:
        attributes = podspec.get_link_attributes(build.manifest, library)
        for attribute_name, prefix in _FLAG_PREFIXES.items():
            flags += [prefix + validate_library_name(name) for name in attributes.get(attribute_name, ())]
        app_settings = attributes.get("user_target_xcconfig", {})
        flags += app_settings.get(podspec.LINKER_FLAGS, "").split()
    return list(dict.fromkeys(flags))


def _ensure_xcframework_asset(staging_area: StagingArea, build: BuildOutput, library: Library) -> Asset:
    """Return the asset that contains `library` as an xcframework, and create it if necessary.

    A SwiftPM binary target accepts no other format.
    """
    if library.path.endswith(".xcframework"):
        archives = staging_area.find_assets("archive", build.target)
        return next(asset for asset in archives if asset.copy_of == library.archive)
    framework_directory = build.directory / library.path
    with tempfile.TemporaryDirectory(dir=build.directory) as directory_name:
        temporary_directory = Path(directory_name)
        built_library = BuiltLibrary(
            name=library.name,
            binaries=_split_by_slice(framework_directory / library.name, library.slices, temporary_directory),
            headers=framework_directory / "Headers",
            licenses=framework_directory / layout.FRAMEWORK_LICENSES,
            exports=library.exports,
            pod=library.pod,
        )
        [xcframework] = package_ios([built_library], build.manifest, ios.create_target(), temporary_directory)
        asset_name = f"{library.name}_xcframework-{build.target}.zip"
        archive_path = temporary_directory / xcframework.archive
        return staging_area.add_asset(asset_name, "swift-archive", archive_path, build.target, [library.name])


def _split_by_slice(binary_path: Path, slices: Sequence[Slice], output_directory: Path) -> dict[Slice, Path]:
    """Return a thin binary for each of `slices`, which the audit has verified to be in `binary_path`.

    `--arch fat` merges device and simulator slices, but an xcframework stores them separately.
    """
    thin_paths = fat.split_fat_binary(binary_path, output_directory / "slices")
    paths_by_arch = {read_slices(path)[0].arch: path for path in thin_paths}
    return {slice_: paths_by_arch[slice_.arch] for slice_ in slices}
