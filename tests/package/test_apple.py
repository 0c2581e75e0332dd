import os
import plistlib
import zipfile

import pytest

from tests.apple.cross import CrossCompiler
from tests.support.commands import run_command
from tests.support.stub_releases import (
    ALL_IOS_SLICES,
    CORE,
    DEVICE,
    INTEL_SIMULATOR,
    METAL,
    create_draft_manifest,
)
from tflite_forge import platforms
from tflite_forge.binary import read_slices
from tflite_forge.core.errors import InputError
from tflite_forge.core.files import list_files_recursively
from tflite_forge.dist import manifest as manifests
from tflite_forge.package.apple import package_ios

SIMULATOR_VARIANT = "ios-arm64_x86_64-simulator"


@pytest.fixture(scope="module")
def ios_directory(stub_release_factory, tmp_path_factory):
    return stub_release_factory.create_ios_build(tmp_path_factory.mktemp("dist"))


def read_plist(path):
    return plistlib.loads(path.read_bytes())


def test_output_contains_bundles_archives_and_podspec(ios_directory):
    bundles = {f"{name}{suffix}" for name in (CORE, METAL) for suffix in (".xcframework", "_xcframework.zip")}
    expected_names = bundles | {f"{CORE}.podspec", f"{CORE}-LICENSES.txt", "manifest.json"}
    assert {path.name for path in ios_directory.iterdir()} == expected_names


def test_xcframework_info_plist_matches_the_binary_slices(ios_directory):
    bundle = ios_directory / f"{CORE}.xcframework"
    info = read_plist(bundle / "Info.plist")
    assert info["CFBundlePackageType"] == "XFWK"
    assert info["XCFrameworkFormatVersion"] == "1.0"
    entries = info["AvailableLibraries"]
    assert [entry["LibraryIdentifier"] for entry in entries] == ["ios-arm64", SIMULATOR_VARIANT]
    for entry in entries:
        slices = read_slices(bundle / entry["LibraryIdentifier"] / entry["BinaryPath"])
        platform = "-".join(filter(None, [entry["SupportedPlatform"], entry.get("SupportedPlatformVariant")]))
        assert {slice_.platform for slice_ in slices} == {platform}
        assert sorted(slice_.arch for slice_ in slices) == entry["SupportedArchitectures"]


@pytest.mark.parametrize(
    ("variant", "platform", "min_os_version"),
    [("ios-arm64", "iPhoneOS", "12.0"), (SIMULATOR_VARIANT, "iPhoneSimulator", "14.0")],
)
def test_info_plist_has_the_required_app_store_keys(ios_directory, variant, platform, min_os_version):
    info = read_plist(ios_directory / f"{METAL}.xcframework" / variant / f"{METAL}.framework/Info.plist")
    assert info["CFBundleExecutable"] == METAL
    assert info["CFBundlePackageType"] == "FMWK"
    assert info["CFBundleVersion"] == info["CFBundleShortVersionString"] == "2.14.1"
    assert info["CFBundleSupportedPlatforms"] == [platform]
    assert info["MinimumOSVersion"] == min_os_version


@pytest.mark.parametrize("variant", ["ios-arm64", SIMULATOR_VARIANT])
def test_privacy_manifest_declares_the_imported_apis(ios_directory, variant):
    def read_declared_apis(name):
        path = ios_directory / f"{name}.xcframework" / variant / f"{name}.framework/PrivacyInfo.xcprivacy"
        return [tuple(entry.values()) for entry in read_plist(path)["NSPrivacyAccessedAPITypes"]]

    assert read_declared_apis(CORE) == [("NSPrivacyAccessedAPICategoryFileTimestamp", ["C617.1"])]
    assert read_declared_apis(METAL) == []


@pytest.mark.parametrize("linkage", ["static", "dynamic"])
def test_lipo_extracts_unchanged_slices_from_a_fat_framework(
    stub_release_factory, toolchain, tmp_path, linkage
):
    slices = (DEVICE, INTEL_SIMULATOR)
    output_directory = stub_release_factory.create_ios_build(tmp_path, linkage, slices, xcframework=False)
    fat_path = output_directory / f"{CORE}.framework/{CORE}"
    for slice_ in slices:
        thin_path = tmp_path / slice_.name
        run_command(toolchain.get_tool("lipo"), fat_path, "-thin", slice_.arch, "-output", thin_path)
        assert thin_path.read_bytes() == stub_release_factory.get_binary(CORE, slice_, linkage).read_bytes()
    assert (output_directory / f"{CORE}_framework.zip").is_file()


@pytest.mark.parametrize(("linkage", "flags"), [("static", ["-framework", CORE]), ("dynamic", [])])
def test_client_imports_the_modules_and_links_without_warnings(
    stub_release_factory, toolchain, tmp_path, linkage, flags
):
    output_directory = stub_release_factory.create_ios_build(tmp_path, linkage)
    compiler = CrossCompiler(toolchain, "x86_64-ios-simulator", tmp_path)
    search_flags = [f"-F{output_directory}/{name}.xcframework/{SIMULATOR_VARIANT}" for name in (CORE, METAL)]
    program = f"@import {CORE};\n@import {METAL};\nint main(void) {{ return !TfLiteVersion(); }}"
    source_path = compiler.write_file("app.m", program)
    object_path = compiler.compile_source(
        source_path, "-fmodules", f"-fmodules-cache-path={tmp_path}", "-Werror", *search_flags
    )
    result = compiler.try_link(object_path, *search_flags, *flags)
    assert (result.returncode, result.stderr) == (0, "")


def test_archive_contains_the_bundle_and_is_reproducible(ios_directory, stub_release_factory, tmp_path):
    previous_umask = os.umask(0o077)
    try:
        rebuilt_directory = stub_release_factory.create_ios_build(tmp_path / "second directory")
    finally:
        os.umask(previous_umask)
    assert manifests.read_manifest(rebuilt_directory).files == manifests.read_manifest(ios_directory).files
    bundle_name = f"{CORE}.xcframework"
    with zipfile.ZipFile(ios_directory / f"{CORE}_xcframework.zip") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
        assert {entry.date_time[0] for entry in archive.infolist()} == {1980}
    bundle_files = list_files_recursively(ios_directory / bundle_name)
    assert members == {f"{bundle_name}/{name}": path.read_bytes() for name, path in bundle_files.items()}
    assert f"{bundle_name}/ios-arm64/{CORE}.framework/Licenses/little/LICENSE" in members


def test_framework_with_a_duplicate_architecture_is_rejected(stub_release_factory, tmp_path):
    library = stub_release_factory.create_library(CORE, ALL_IOS_SLICES, "static")
    with pytest.raises(InputError) as exc_info:
        package_ios(
            [library], create_draft_manifest("ios", "static"), platforms.ios.create_target("fat"), tmp_path
        )
    assert all(slice_.name in exc_info.value.cause for slice_ in ALL_IOS_SLICES)
    assert "xcframework" in exc_info.value.fix
