"""Builds of the sample recipe with the real Bazel and linkers, for every target."""

import ctypes
import plistlib
import re
import zipfile

import pytest

from tests.support.commands import run_command, run_forge
from tests.support.ruby import evaluate_podspec
from tests.support.sample import SampleProject, hash_files
from tflite_forge.binary import read_slices
from tflite_forge.dist import manifest


@pytest.fixture(scope="module")
def ios_sample(tmp_path_factory, toolchain):
    sample = SampleProject(tmp_path_factory.mktemp("ios"))
    sample.result = sample.run_build("build-ios", "--metal", "--pod-version", "2.12.0")
    return sample


def read_uuids(toolchain, path):
    return re.findall(r"UUID: (\S+)", run_command(toolchain.get_tool("llvm-dwarfdump"), "--uuid", path))


def test_the_default_is_xcframeworks_for_the_device_and_both_simulators(ios_sample):
    for name, export in [("Sample", "SampleAdd"), ("SampleMetal", "SampleMetalDevices")]:
        bundle = ios_sample.dist / "ios" / f"{name}.xcframework"
        actual_slices = []
        for binary in sorted(bundle.glob(f"*/{name}.framework/{name}")):
            variant = binary.parts[-3]
            for slice_ in sorted(read_slices(binary), key=lambda slice_: slice_.arch):
                assert export in slice_.no_dead_strip
                actual_slices.append(
                    (variant, slice_.arch, slice_.platform, slice_.min_os, set(slice_.exports))
                )
        assert actual_slices == [
            ("ios-arm64", "arm64", "ios", "12.0", {export}),
            ("ios-arm64_x86_64-simulator", "arm64", "ios-simulator", "14.0", {export}),
            ("ios-arm64_x86_64-simulator", "x86_64", "ios-simulator", "12.0", {export}),
        ]
        assert zipfile.ZipFile(ios_sample.dist / "ios" / f"{name}_xcframework.zip").testzip() is None


def test_a_static_delegate_contains_a_private_copy_of_the_cores_hidden_symbols(ios_sample):
    (metal,) = read_slices(
        ios_sample.dist / "ios/SampleMetal.xcframework/ios-arm64/SampleMetal.framework/SampleMetal"
    )
    assert "_ZN6sample3SumEii" in metal.hidden
    assert not [name for name in metal.undefined if "ample" in name]


def test_headers_are_flat_and_include_the_core_through_its_framework(ios_sample):
    framework = ios_sample.dist / "ios/SampleMetal.xcframework/ios-arm64/SampleMetal.framework"
    assert "#include <Sample/core.h>" in (framework / "Headers" / "metal.h").read_text()
    assert (framework / "Licenses" / "sample-LICENSE").is_file()


def test_the_manifest_records_the_runtime_version_and_the_tools(ios_sample):
    build_manifest = manifest.read_manifest(ios_sample.dist / "ios")
    assert (build_manifest.runtime_version, build_manifest.pod_version) == ("1.2.3", "2.12.0")
    assert {("bazel", "7.7.1"), ("clang-21", "21.1.8")} <= {
        (pin.name, pin.version) for pin in build_manifest.tools
    }
    assert run_forge("verify-symbols", "--dist", ios_sample.dist).returncode == 0


def test_a_build_prints_sizes_and_hashes_and_writes_a_log(ios_sample):
    digest = hash_files(ios_sample.dist / "ios")["Sample_xcframework.zip"]
    static_row, _dynamic_row = [
        line for line in ios_sample.result.stdout.splitlines() if line.startswith("Sample_xcframework.zip")
    ]
    assert "kB" in static_row
    assert digest[:16] in static_row
    assert "\x1b" not in ios_sample.result.stderr
    assert "Building" in ios_sample.result.stderr
    assert "Build completed successfully" in (ios_sample.cache.logs / "sample-ios.log").read_text()


def test_every_dynamic_xcframework_variant_has_a_matching_dsym(ios_sample, toolchain):
    bundle = ios_sample.dist / "ios-dynamic/Sample.xcframework"
    for variant in plistlib.loads((bundle / "Info.plist").read_bytes())["AvailableLibraries"]:
        directory = bundle / variant["LibraryIdentifier"]
        dsym = directory / variant["DebugSymbolsPath"] / "Sample.framework.dSYM"
        binary_uuids = read_uuids(toolchain, directory / variant["BinaryPath"])
        assert binary_uuids == read_uuids(toolchain, dsym)
        assert len(binary_uuids) == len(variant["SupportedArchitectures"])
        dsym_symbols = run_command(
            toolchain.get_tool("llvm-nm"), "--arch=all", dsym / "Contents/Resources/DWARF/Sample"
        )
        assert "_SampleAdd" in dsym_symbols
        assert "_ZN6sample3SumEii" in dsym_symbols
        binary_symbols = run_command(
            toolchain.get_tool("llvm-nm"), "--arch=all", directory / variant["BinaryPath"]
        )
        assert "_SampleAdd" in binary_symbols
        assert "_ZN6sample3SumEii" not in binary_symbols
        assert variant["DebugSymbolsPath"] == "Sample.dSYMs"
    assert not list((ios_sample.dist / "ios").rglob("*.dSYM"))


def test_the_podspec_declares_ios_15_and_includes_the_licenses(ios_sample):
    spec = evaluate_podspec(ios_sample.dist / "ios/Sample.podspec")
    assert spec["platforms"] == {"ios": "15.0"}
    assert (ios_sample.recipe / "LICENSE").read_text().strip() in (
        ios_sample.dist / "ios" / spec["license"]["file"]
    ).read_text()


def test_dynamic_frameworks_link_the_same_objects(ios_sample):
    assert (
        ios_sample.build_and_list_compiled_files(
            "build-ios", "--metal", "--linkage", "dynamic", "--arch", "fat"
        )
        == []
    )
    binary = ios_sample.dist / "ios-dynamic/SampleMetal.framework/SampleMetal"
    assert {(slice_.arch, slice_.platform) for slice_ in read_slices(binary)} == {
        ("arm64", "ios"),
        ("x86_64", "ios-simulator"),
    }
    for slice_ in read_slices(binary):
        assert slice_.install_name == "@rpath/SampleMetal.framework/SampleMetal"
        assert "@rpath/Sample.framework/Sample" in slice_.needed
        assert "/System/Library/Frameworks/Metal.framework/Metal" in slice_.needed
        assert "SampleAdd" in slice_.undefined
        assert slice_.sdk == "18.0"


def test_min_ios_is_written_to_the_binary_plist_and_podspec(sample):
    sample.run_build("build-ios", "--arch", "ARM64", "--min-ios", "13", "--linkage", "static")
    framework = sample.dist / "ios" / "Sample.framework"
    assert [slice_.min_os for slice_ in read_slices(framework / "Sample")] == ["13.0"]
    assert plistlib.loads((framework / "Info.plist").read_bytes())["MinimumOSVersion"] == "13.0"
    assert evaluate_podspec(sample.dist / "ios/Sample.podspec")["platforms"] == {"ios": "13.0"}
    assert not (sample.dist / "ios-dynamic").exists()
    assert not (sample.dist / "ios" / "SampleMetal.framework").exists()


def test_the_linux_library_runs_and_needs_no_cpp_runtime(sample):
    sample.run_build("build-linux")
    library = sample.dist / "linux-x86_64" / "lib" / "libsample.so"
    assert ctypes.CDLL(str(library)).SampleAdd(20, 22) == 42
    (facts,) = read_slices(library)
    assert set(facts.exports) == {"SampleAdd"}
    assert not [name for name in facts.needed if "stdc++" in name or "gcc" in name]
    assert (sample.dist / "linux-x86_64" / "include" / "sample" / "core.h").is_file()


def test_the_macos_library_is_universal_signed_and_contains_the_delegate(sample, toolchain):
    sample.run_build("build-macos", "--metal")
    library = sample.dist / "macos-universal" / "lib" / "libsample.dylib"
    assert {slice_.arch: set(slice_.exports) for slice_ in read_slices(library)} == {
        arch: {"SampleAdd", "SampleMetalDevices"} for arch in ("arm64", "x86_64")
    }
    commands = run_command(
        toolchain.get_tool("llvm-objdump"), "--macho", "--private-headers", "--arch=all", library
    )
    assert commands.count("LC_CODE_SIGNATURE") == 2


@pytest.mark.full("windows")
def test_the_dll_imports_only_system_libraries(sample):
    sample.run_build("build-windows")
    directory = sample.dist / "windows-x86_64" / "lib"
    (facts,) = read_slices(directory / "sample.dll")
    assert set(facts.exports) == {"SampleAdd"}
    assert all(name.lower().startswith(("kernel32", "api-ms-win-crt")) for name in facts.needed)
    assert b"SampleAdd" in (directory / "sample.lib").read_bytes()


def test_dry_prints_the_plan_and_writes_no_files(tmp_path):
    result = run_forge(
        "--dry", "build-ios", "--metal", cwd=tmp_path, env={"TFLITE_FORGE_CACHE": tmp_path / "cache"}
    )
    assert result.returncode == 0
    for expected in ("tensorflow-lite 2.22.0", "ios-simulator-arm64", "TensorFlowLiteCMetal", "xnnpack"):
        assert expected in result.stdout
    assert list(tmp_path.iterdir()) == []


def test_with_builds_a_component_that_only_the_recipe_declares(sample):
    sample.append_text("recipe.toml", '[components.extra]\nplatforms = ["linux"]\n')
    sample.append_text("recipe.toml", 'targets = ["//recipe:extra"]\nexports = "extra.txt"\n')
    sample.append_text("BUILD.bazel", 'cc_library(name = "extra", srcs = ["extra.c"])\n')
    sample.append_text(
        "extra.c", '__attribute__((visibility("default"))) int SampleExtra(void) { return 7; }\n'
    )
    sample.append_text("extra.txt", "SampleExtra\n")
    sample.run_build("build-linux", "--with", "extra")
    assert ctypes.CDLL(str(sample.dist / "linux-x86_64/lib/libsample.so")).SampleExtra() == 7
