"""Checks third-party code that was written for Google's frameworks against the built frameworks."""

import re

import pytest

from tests.apple import macho
from tests.support.fixtures import IOS_ARM64_BUILD
from tests.support.real_files import fetch_npm_package
from tflite_forge.dist import manifest

pytestmark = pytest.mark.real("ios")

COMMENT_OR_STRING = re.compile(r'//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"', re.DOTALL)
C_NAME = r"\b(?:k?TfLite|TFLGpuDelegate)\w+"


@pytest.fixture(scope="module")
def ios(build):
    return build(*IOS_ARM64_BUILD) / "ios"


def read_code(paths):
    """Return the concatenated text of `paths`, without comments and string literals."""
    return "".join(COMMENT_OR_STRING.sub(" ", path.read_text()) for path in paths)


def read_exports(ios):
    return {name for library in manifest.read_manifest(ios).libraries for name in library.exports}


def test_react_native_fast_tflite_compiles_and_calls_only_exported_functions(toolchain, ios_compiler, ios):
    plugin = fetch_npm_package("react-native-fast-tflite", "3.0.1")
    nitro = fetch_npm_package("react-native-nitro-modules", "0.37.2")
    flat_headers = ios_compiler.directory / "NitroModules"  # CocoaPods flattens a pod's headers.
    flat_headers.mkdir()
    for header in [*nitro.glob("cpp/**/*.hpp"), *nitro.glob("ios/**/*.hpp")]:
        (flat_headers / header.name).symlink_to(header)
    jsi = fetch_npm_package("react-native", "0.86.3") / "ReactCommon/jsi"
    include_directories = [
        ios_compiler.directory,
        flat_headers,
        jsi,
        plugin / "nitrogen/generated/shared/c++",
    ]
    flags = ["--target=arm64-apple-ios15.1", "-std=c++20", "-DFAST_TFLITE_ENABLE_CORE_ML=1", "-F", ios]
    flags += ["-D_LIBCPP_DISABLE_AVAILABILITY"]  # conda-forge's annotations for C++20 do not parse.
    called_functions = set()
    for source in plugin.glob("cpp/*.cpp"):
        code = ios_compiler.compile_source(
            source, *flags, *(f"-I{directory}" for directory in include_directories)
        )
        called_functions |= {
            name[1:] for name in macho.read_imports(toolchain, code) if re.match(C_NAME, name[1:])
        }
    assert {"TfLiteInterpreterInvoke", "TfLiteCoreMlDelegateCreate"} < called_functions <= read_exports(ios)


@pytest.mark.parametrize("tree", ["released", pytest.param("current", marks=pytest.mark.full("ios"))])
@pytest.mark.parametrize("wrapper", ["objc/sources", "swift/Sources"])
def test_every_name_in_upstreams_wrappers_is_declared_and_exported(toolchain, ios, wrapper, tree):
    root = (
        toolchain.get_released_source() if tree == "released" else toolchain.get_complete_source("tensorflow")
    )
    code = read_code((root / "tensorflow/lite" / wrapper).iterdir())
    headers = read_code(ios.glob("*.framework/Headers/*.h"))
    wrapper_functions = set(re.findall(rf"\bfunc ({C_NAME})", code))
    assert set(re.findall(C_NAME, code)) - wrapper_functions <= set(re.findall(C_NAME, headers))
    called_functions = set(re.findall(rf"({C_NAME})\s*\(", code)) - wrapper_functions
    structs = set(
        re.findall(rf"\}}\s*({C_NAME});", headers)
    )  # Swift calls a struct's name as an initializer.
    assert {
        "TfLiteInterpreterCreate",
        "TFLGpuDelegateCreate",
        "TfLiteCoreMlDelegateCreate",
    } < called_functions
    assert called_functions - structs <= read_exports(ios)
