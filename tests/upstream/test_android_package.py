"""The `package` task on Android libraries: Google's, from react-native-fast-tflite, and stub libraries."""

import io
import json
import re
import shutil
import zipfile
from xml.etree import ElementTree

import pytest

from tests.support.commands import require_program, run_command, run_forge
from tests.support.real_files import fetch_react_native_fast_tflite
from tests.upstream import mocks
from tflite_forge.core.files import compute_sha256, list_files_recursively
from tflite_forge.dist import manifest as manifests

ANDROID_NAMESPACE = "{http://schemas.android.com/apk/res/android}"
LIBRARY_NAME = "libtensorflowlite_jni.so"
AAR_NAME = "tensorflowlite_jni-android.aar"
ABIS = ("arm64-v8a", "armeabi-v7a", "x86", "x86_64")


@pytest.fixture(scope="module")
def google_directory():
    return fetch_react_native_fast_tflite() / "android/src/main/cpp/lib/tensorflow"


@pytest.fixture(scope="module")
def packaged_directory(google_directory, tmp_path_factory):
    dist = tmp_path_factory.mktemp("dist")
    result = run_forge("package", "--path", google_directory, "--ignore", "page-alignment", "--out", dist)
    assert result.returncode == 0, result.stderr
    return dist / "android"


@pytest.fixture
def link_stub_library(toolchain, tmp_path):
    def link_library(file_name, symbols, *flags, arch="aarch64", directory_name="in"):
        output_path = tmp_path / directory_name / file_name
        output_path.parent.mkdir(exist_ok=True)
        compiler = [toolchain.get_tool("clang"), "--no-default-config", f"--target={arch}-linux-android21"]
        options = ["-shared", "-nostdlib", "-fuse-ld=lld", "-Wl,-z,max-page-size=16384", "-DNDK=r25c"]
        source_code = mocks.generate_c_source(symbols, "2.16.1")
        run_command(*compiler, *options, *flags, "-xc", "-", "-o", output_path, input=source_code)
        return output_path

    return link_library


def run_package_task(tmp_path, *paths):
    path_options = [argument for path in paths for argument in ("--path", path)]
    return run_forge("package", *path_options, "--out", tmp_path / "dist")


def test_4_kb_alignment_is_reported_and_nothing_is_written(google_directory, tmp_path):
    result = run_package_task(tmp_path, google_directory)
    assert result.returncode == 1
    reported_abis = re.findall(r"(?m)^ *jniLibs/([\w-]+)/.* 4 KB.*\[page-alignment\]", result.stderr)
    assert sorted(reported_abis) == ["arm64-v8a", "x86_64"]
    assert not (tmp_path / "dist/android").exists()


def test_waiver_is_recorded_in_manifest_but_not_in_aar(packaged_directory, tmp_path):
    assert manifests.read_manifest(packaged_directory).waived == ("page-alignment",)
    result = run_forge("audit", "--path", shutil.copy(packaged_directory / AAR_NAME, tmp_path))
    assert result.returncode == 1
    assert "page-alignment" in result.stdout
    assert "two-copies" not in result.stdout


def test_packaged_libraries_are_identical_to_originals(google_directory, packaged_directory):
    with zipfile.ZipFile(packaged_directory / AAR_NAME) as aar:
        for abi in ABIS:
            original = (google_directory / "jni" / abi / LIBRARY_NAME).read_bytes()
            assert (packaged_directory / "jniLibs" / abi / LIBRARY_NAME).read_bytes() == original
            assert aar.read(f"jni/{abi}/{LIBRARY_NAME}") == original
            assert (
                aar.read(f"prefab/modules/tensorflowlite_jni/libs/android.{abi}/{LIBRARY_NAME}") == original
            )
        assert not zipfile.ZipFile(io.BytesIO(aar.read("classes.jar"))).namelist()


def test_android_manifest_declares_native_libraries_of_gpu_delegate(packaged_directory, tensorflow_tree):
    with zipfile.ZipFile(packaged_directory / AAR_NAME) as aar:
        actual_manifest = ElementTree.fromstring(aar.read("AndroidManifest.xml"))
    upstream_manifest = ElementTree.parse(tensorflow_tree / "tensorflow/lite/java/AndroidManifestGpu.xml")
    xpath = "application/uses-native-library"
    actual_entries = [element.attrib for element in actual_manifest.findall(xpath)]
    upstream_entries = [element.attrib for element in upstream_manifest.findall(xpath)]
    assert len(upstream_entries) == 3
    # The delegate opens a vendor's OpenCL library through libvndksupport.so, which upstream does not declare.
    vndk_entry = {f"{ANDROID_NAMESPACE}name": "libvndksupport.so", f"{ANDROID_NAMESPACE}required": "false"}
    assert actual_entries == [*upstream_entries, vndk_entry]
    assert actual_manifest.find("uses-sdk").get(f"{ANDROID_NAMESPACE}minSdkVersion") == "26"


def test_program_compiles_and_links_against_prefab_module(packaged_directory, toolchain, tmp_path):
    shutil.unpack_archive(packaged_directory / AAR_NAME, tmp_path, "zip")
    package_metadata = json.loads((tmp_path / "prefab/prefab.json").read_text())
    assert package_metadata["name"] == "tensorflowlite_jni"
    assert package_metadata["version"] == manifests.read_manifest(packaged_directory).runtime_version
    module_directory = tmp_path / "prefab/modules/tensorflowlite_jni"
    library_name = json.loads((module_directory / "module.json").read_text())["library_name"]
    abi_metadata = json.loads((module_directory / "libs/android.x86_64/abi.json").read_text())
    library_path = module_directory / "libs/android.x86_64" / f"{library_name}.so"
    library_strings = run_command(toolchain.get_tool("llvm-strings"), "-n", "3", library_path)
    assert re.search(rf"(?m)^r{abi_metadata['ndk']}[a-z]?$", library_strings)
    assert abi_metadata["api"] == 26

    program = '#include "tensorflow/lite/c/c_api.h"\nconst char *version(void) { return TfLiteVersion(); }\n'
    compiler_flags = ["-Werror", "-fPIC", "-I", module_directory / "include", "-c", "-xc", "-"]
    run_command(require_program("gcc"), *compiler_flags, "-o", "a.o", input=program, cwd=tmp_path)
    run_command(
        toolchain.get_tool("ld.lld"),
        "-shared",
        "--no-undefined",
        "a.o",
        library_path,
        "-o",
        "a.so",
        cwd=tmp_path,
    )


@pytest.mark.full("upstream")
def test_repackaging_aar_is_idempotent(packaged_directory, tmp_path):
    aar_path = packaged_directory / AAR_NAME
    result = run_forge("package", "--path", aar_path, "--ignore", "page-alignment", "--out", tmp_path)
    assert result.returncode == 0, result.stderr
    assert compute_sha256(tmp_path / "android" / AAR_NAME) == compute_sha256(aar_path)


def test_release_contains_aar_and_zip(packaged_directory, tmp_path):
    shutil.copytree(packaged_directory, tmp_path / "android")
    result = run_forge("--dry", "release", "--dist", tmp_path, "--tag", "v1", "--repo", "a/b")
    assert result.returncode == 0, result.stderr
    assert {AAR_NAME, "tensorflowlite_jni-android.zip"} <= list_files_recursively(tmp_path / "release").keys()


def test_libraries_are_packaged_by_soname_and_abi_with_dependencies(link_stub_library, tmp_path):
    cxx_runtime = link_stub_library("libc++_shared.so", ["Unrelated"], "-Wl,-soname,libc++_shared.so")
    core_flags = ("-Wl,-soname,libtensorflowlite_c.so", cxx_runtime)
    link_stub_library("libtensorflowlite_c_arm64.so", ["TfLiteInterpreterCreate"], *core_flags)
    link_stub_library("libgpu.so", ["TfLiteGpuDelegateV2Create"])
    link_stub_library("libapp.so", ["main"])
    result = run_package_task(tmp_path, tmp_path / "in")
    assert result.returncode == 0, result.stderr
    assert "libapp.so" in result.stderr
    assert re.search(r"Prefab.*--path.*c_api\.h", result.stderr)
    output_directory = tmp_path / "dist/android"
    expected_files = {f"arm64-v8a/lib{name}.so" for name in ("c++_shared", "gpu", "tensorflowlite_c")}
    assert list_files_recursively(output_directory / "jniLibs").keys() == expected_files
    manifest = manifests.read_manifest(output_directory)
    assert [library.name for library in manifest.libraries] == ["tensorflowlite_c", "gpu"]
    assert manifest.runtime_version == "2.16.1"


@pytest.mark.parametrize(
    ("file_name", "symbols", "arch", "error_pattern"),
    [
        (
            "libcore.so",
            ["TfLiteInterpreterCreate", "TfLiteOther"],
            "aarch64",
            r"in/libcore\.so.*second/libcore\.so.*arm64-v8a",
        ),
        (
            "libother.so",
            ["TfLiteInterpreterCreate"],
            "aarch64",
            r"libcore\.so.*libother\.so.*InterpreterCreate",
        ),
        ("libgpu.so", ["TfLiteGpuDelegateV2Create"], "x86_64", r"libgpu\.so.*x86_64.*libcore\.so"),
    ],
)
def test_conflicting_libraries_are_rejected(
    link_stub_library, tmp_path, file_name, symbols, arch, error_pattern
):
    core_library = link_stub_library("libcore.so", ["TfLiteInterpreterCreate"])
    second_library = link_stub_library(file_name, symbols, arch=arch, directory_name="second")
    result = run_package_task(tmp_path, core_library, second_library)
    assert result.returncode == 2
    assert re.search(error_pattern, result.stderr), result.stderr


def test_error_page_saved_as_library_is_reported(link_stub_library, tmp_path):
    link_stub_library("libcore.so", ["TfLiteInterpreterCreate"])
    (tmp_path / "in/libgpu.so").write_text("Not Found")
    result = run_package_task(tmp_path, tmp_path / "in")
    assert result.returncode == 2
    assert "libgpu.so" in result.stderr


def test_tensorflow_and_tflite_header_trees_are_both_packaged(link_stub_library, tmp_path):
    input_directory = link_stub_library("libtensorflowlite_c.so", ["TfLiteInterpreterCreate"]).parent
    headers = {
        "tensorflow/lite/c/c_api.h": '#include "tflite/c/c_api.h"\n',
        "tflite/c/c_api.h": "int real;\n",
    }
    mocks.write_text_files(input_directory, headers)
    assert run_package_task(tmp_path, input_directory).returncode == 0
    with zipfile.ZipFile(next((tmp_path / "dist/android").glob("*.aar"))) as aar:
        assert {name: aar.read(f"headers/{name}").decode() for name in headers} == headers
