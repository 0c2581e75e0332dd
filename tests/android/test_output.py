"""Tests of the files that `build-android --gpu` writes to dist/android."""

import re
import zipfile

import pytest

from tests.android.facts import TABLE
from tests.support.commands import run_command, run_forge
from tests.support.real_files import fetch_npm_package
from tflite_forge.binary import read_slices
from tflite_forge.dist import manifest
from tflite_forge.platforms.android import DEFAULT_ABIS

pytestmark = pytest.mark.full("android")

CORE = "libtensorflowlite_c.so"
ALIASES = ("libtensorflowlite_gpu_delegate.so", "libtensorflowlite_gpu_jni.so", "libtensorflowlite_jni.so")
AAR = "tensorflowlite_c-android.aar"


@pytest.mark.parametrize("abi", DEFAULT_ABIS)
def test_libraries_can_load_on_the_minimum_api_level(android_directory, toolchain, abi):
    files = sorted((android_directory / "jniLibs" / abi).iterdir())
    assert [file.name for file in files] == [CORE, *ALIASES]
    allowed_imports = {name for group in TABLE["imports"] for name in group["symbols"]}
    allowed_imports.add("_ZN6tflite16UseGemmlowpOnX86Ev")  # A hook that an app may define.
    for file in files:
        (binary_slice,) = read_slices(file)
        assert (binary_slice.min_os, binary_slice.load_alignment) == ("21", 16384)
        assert set(binary_slice.needed) <= {CORE, *(f"{name}.so" for name in TABLE["libraries"])}
        assert {
            name for name in binary_slice.undefined if "_functions_" not in name
        } <= allowed_imports  # Includes weak imports.
        layout = run_command(toolchain.get_tool("llvm-readelf"), "--dynamic", "--program-headers", file)
        assert "(HASH)" in layout
        assert not re.search(r"TEXTREL|\(RELR\)|ANDROID_REL|\bTLS\b", layout)
    assert max(file.stat().st_size for file in files[1:]) < 64_000


def test_reserved_register_x18_is_unused(android_directory, toolchain):
    disassembly = run_command(
        toolchain.get_tool("llvm-objdump"),
        "-d",
        "--no-show-raw-insn",
        android_directory / "jniLibs/arm64-v8a" / CORE,
    )
    assert re.findall(r".*\b[xw]18\b.*", disassembly) == []


def test_every_abi_passed_the_smoke_test(android_directory):
    assert [
        summary.rpartition(": ")[2] for summary in manifest.read_manifest(android_directory).emulated.values()
    ] == ["cpu ok"] * 3


@pytest.mark.parametrize(
    "profile", ["tflite-flutter", "tflite-flutter-0.9", "react-native-fast-tflite", "unity"]
)
def test_build_passes_the_audit_for_each_profile(android_directory, profile):
    result = run_forge("audit", android_directory, "--profile", profile)
    assert result.returncode == 0, result.stdout + result.stderr


def test_aar_uses_googles_library_and_class_names(android_directory):
    with zipfile.ZipFile(android_directory / AAR) as aar, zipfile.ZipFile(aar.open("classes.jar")) as classes:
        assert {f"jni/{abi}/{name}" for abi in DEFAULT_ABIS for name in (CORE, *ALIASES)} <= set(
            aar.namelist()
        )
        assert {"org/tensorflow/lite/Interpreter.class", "org/tensorflow/lite/gpu/GpuDelegate.class"} <= set(
            classes.namelist()
        )
        assert all(name.startswith("org/tensorflow/lite/") for name in classes.namelist())
        assert b"-keep class org.tensorflow.lite.gpu.* { *; }" in aar.read("proguard.txt")


def test_package_recognizes_the_alias_libraries(android_directory, tmp_path):
    assert run_forge("package", "--path", android_directory / "jniLibs", "--out", tmp_path).returncode == 0
    assert manifest.read_manifest(tmp_path / "android").libraries[0].name == "tensorflowlite_c"


def test_the_headers_that_react_native_fast_tflite_includes_compile(android_directory, toolchain, tmp_path):
    plugin = fetch_npm_package("react-native-fast-tflite", "1.6.1") / "cpp"
    included = set(
        re.findall(r"#include <(?:tflite|tensorflow)/.*", (plugin / "TensorflowPlugin.cpp").read_text())
    )
    assert len(included) >= 3
    zipfile.ZipFile(android_directory / AAR).extractall(tmp_path)
    source = "\n".join([*included, "auto options = TfLiteNnapiDelegateOptionsDefault();"])
    options = ["-fsyntax-only", f"-I{tmp_path}/headers", "-xc++", "-"]
    run_command(toolchain.get_tool("clang"), *toolchain.get_linux_flags().cxx, *options, input=source)


@pytest.mark.parametrize("abi", DEFAULT_ABIS)
def test_the_library_has_a_stack_protector_and_symbols_of_the_same_build(
    android_directory, toolchain, tmp_path, abi
):
    library = android_directory / "jniLibs" / abi / CORE
    assert "__stack_chk_fail" in read_slices(library)[0].undefined
    with zipfile.ZipFile(android_directory / "tensorflowlite_c-android-symbols.zip") as archive:
        symbols = archive.extract(f"{abi}/{CORE}.dbg", tmp_path)
    listings = [
        run_command(toolchain.get_tool("llvm-readelf"), "--notes", "--symbols", path)
        for path in (library, symbols)
    ]
    assert len({re.search(r"Build ID: (\w+)", listing)[1] for listing in listings}) == 1
    assert ["xnn_create_runtime" in listing for listing in listings] == [False, True]
