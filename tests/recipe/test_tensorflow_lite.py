"""Comparing the shipped recipe's tables with the upstream sources, and its builds with its export lists."""

import re

import pytest

from tests.support.commands import require_program, run_command
from tests.support.fixtures import IOS_ARM64_BUILD
from tflite_forge import platforms
from tflite_forge.backends.recipe.plan import RecipeRequest, make_plan
from tflite_forge.binary import model, read_slices
from tflite_forge.dist import manifest
from tflite_forge.recipe.load import load_recipe

METAL_EXPORTS = {
    "TFLGpuDelegateBindMetalBufferToTensor",
    "TFLGpuDelegateCreate",
    "TFLGpuDelegateDelete",
    "TFLGpuDelegateOptionsDefault",
}
CORE_ML_EXPORTS = {"TfLiteCoreMlDelegateCreate", "TfLiteCoreMlDelegateDelete"}
XCODE_TEXT_BYTES = 4_260_000


@pytest.fixture(scope="module")
def recipe():
    return load_recipe("tensorflow-lite")


@pytest.fixture(scope="module")
def lite_directory(toolchain):
    return toolchain.get_source("tensorflow") / "tensorflow" / "lite"


def read_without_comments(path):
    return re.sub(r"/\*.*?\*/|//[^\n]*", "", path.read_text(), flags=re.DOTALL)


def list_operators_with_kernels(recipe):
    return [(name, operator) for name, operator in recipe.operators.items() if operator.kernel]


def test_operator_table_matches_the_upstream_resolver(recipe, lite_directory):
    text = read_without_comments(lite_directory / "core" / "kernels" / "register.cc")
    builtin = re.findall(r"AddBuiltin\(\s*BuiltinOperator_(\w+),[^;(]*\(\)(?:,\s*(\d+),\s*(\d+))?\s*\)", text)
    custom = re.findall(r'AddCustom\("([\w.]+)",\s*tflite::ops::custom::(\w+)', text)
    assert len(builtin) == text.count("AddBuiltin(") > 150
    expected = {name: ((int(minimum or 1), int(maximum or 1)), "") for name, minimum, maximum in builtin}
    expected |= {name: ((1, 1), function) for name, function in custom}
    actual = {
        name: (operator.versions, operator.function) for name, operator in list_operators_with_kernels(recipe)
    }
    assert actual == expected


def test_operators_without_a_kernel_match_the_xnnpack_custom_operators(recipe, lite_directory):
    text = read_without_comments(lite_directory / "delegates/xnnpack/xnnpack_delegate.cc")
    expected_names = {
        *re.findall(r'custom_name,\s*"(\w+)"', text),
        *re.findall(r'kOdmlSDPA\S* = "(.*?)"', text),
    }
    assert recipe.operators.keys() - dict(list_operators_with_kernels(recipe)).keys() == expected_names


def parse_schema_enum(schema, enum_name):
    """Return the member names of the FlatBuffers enum `enum_name`, by value."""
    definition = re.search(rf"enum {enum_name} :[^}}]*", schema)[0]
    return {int(value): name for name, value in re.findall(r"(\w+) ?= ?(\d+)", definition)}


def test_model_reader_names_all_operators_and_types_in_the_schema(recipe, lite_directory):
    schema = read_without_comments(lite_directory.parent / "compiler/mlir/lite/schema/schema.fbs")
    assert model.get_operator_names() == parse_schema_enum(schema, "BuiltinOperator")
    assert model.get_tensor_type_names() == parse_schema_enum(schema, "TensorType")


def test_manifest_commit_and_library_version_match_the_sources(recipe, lite_directory):
    pins = {
        pin.name: pin
        for pin in make_plan(RecipeRequest(recipe, platforms.linux.create_target())).draft.sources
    }
    assert pins["tensorflow"].commit[:12] in recipe.file.excerpts["chromium"].file
    assert "flatc" not in pins
    version_components = re.findall(r"TF_\w+_VERSION=(\d+)", (recipe.directory / "options.bzl").read_text())
    assert ".".join(version_components) == recipe.file.version


def test_operators_are_defined_in_the_listed_kernel_files(recipe, lite_directory):
    for name, operator in list_operators_with_kernels(recipe):
        function = operator.function or f"Register_{name}"
        assert re.search(
            rf"\b{function}\(\)\s*{{",
            read_without_comments(lite_directory / "kernels" / f"{operator.kernel}.cc"),
        ), name


def test_all_functions_in_shipped_headers_are_exported(recipe, lite_directory):
    core = recipe.file.components["core"]
    headers = [*core.headers["tensorflow"], *core.desktop_headers["tensorflow"]]
    text = "".join(read_without_comments(lite_directory.parents[1] / header) for header in headers)
    declared_names = set(re.findall(r"[\w*]\s+\*?(TfLite\w+)\s*\((?!\*)", text))
    assert len(declared_names) > 150
    cpp_only_names = {"TfLiteTensorVariantRealloc", "TfLiteQuantizationClone"}
    assert declared_names - set(recipe.symbol_lists["exports/core.txt"]) == cpp_only_names


def read_framework_slices(output_directory, name):
    binaries = sorted(output_directory.glob(f"**/{name}.framework/{name}"))
    return [facts for binary in binaries for facts in read_slices(binary)]


@pytest.mark.real("ios")
def test_ios_core_exports_exactly_the_tflite_c_functions(build):
    (core,) = read_framework_slices(build(*IOS_ARM64_BUILD) / "ios", "TensorFlowLiteC")
    assert all(name.startswith("TfLite") for name in core.exports)
    assert {"TfLiteInterpreterCreate", "TfLiteXNNPackDelegateCreate", "TfLiteIntArrayCreate"} < set(
        core.exports
    )
    assert [name for name in core.hidden if re.fullmatch(r"TfLite\w+", name)] == []
    assert set(core.exports) <= set(core.no_dead_strip)


@pytest.mark.real("ios")
def test_ios_core_contains_all_operators_and_xnnpack(build, recipe, toolchain):
    output_directory = build(*IOS_ARM64_BUILD) / "ios"
    (core,) = read_framework_slices(output_directory, "TensorFlowLiteC")
    names = " ".join(core.hidden)
    for name, operator in list_operators_with_kernels(recipe):
        assert f"{operator.function or 'Register_' + name}Ev" in names
    assert "MaybeCreateXNNPACKDelegate" in names
    assert "xnn_f32_gemm_minmax_ukernel" in names
    assert manifest.read_manifest(output_directory).ops.keys() == recipe.operators.keys()
    size_output = run_command(
        toolchain.get_tool("llvm-size"),
        "-m",
        output_directory / "TensorFlowLiteC.framework" / "TensorFlowLiteC",
    )
    assert int(re.search(r"__text\): (\d+)", size_output)[1]) <= XCODE_TEXT_BYTES


@pytest.mark.real("ios")
def test_metal_framework_exports_only_the_delegate_api(build):
    (metal,) = read_framework_slices(build(*IOS_ARM64_BUILD) / "ios", "TensorFlowLiteCMetal")
    assert set(metal.exports) == METAL_EXPORTS <= set(metal.no_dead_strip)


@pytest.mark.real("linux")
def test_missing_external_delegate_returns_null(build, tmp_path):
    output_directory = build("build-linux", "--arch", "x86_64") / "linux-x86_64"
    (tmp_path / "app.c").write_text(
        '#include <stdio.h>\n#include "tensorflow/lite/delegates/external/external_delegate.h"\n'
        "int main(void) {\n"
        '  TfLiteExternalDelegateOptions options = TfLiteExternalDelegateOptionsDefault("./absent.so");\n'
        '  puts(TfLiteExternalDelegateCreate(&options) ? "a delegate" : "null");\n}\n'
    )
    link_flags = [f"-L{output_directory}/lib", "-ltensorflowlite_c", f"-Wl,-rpath,{output_directory}/lib"]
    run_command(
        require_program("cc"),
        "app.c",
        f"-I{output_directory}/include",
        *link_flags,
        "-o",
        "app",
        cwd=tmp_path,
    )
    assert run_command(tmp_path / "app", cwd=tmp_path) == "null\n"


@pytest.mark.full("ios")
@pytest.mark.parametrize(("linkage", "target"), [("static", "ios"), ("dynamic", "ios-dynamic")])
def test_default_ios_build_has_three_slices(build, recipe, linkage, target):
    output_directory = build("build-ios", "--metal", "--coreml", "--linkage", linkage) / target
    for suffix, exports in [
        ("", set(recipe.symbol_lists["exports/core.txt"])),
        ("Metal", METAL_EXPORTS),
        ("CoreML", CORE_ML_EXPORTS),
    ]:
        name = f"TensorFlowLiteC{suffix}"
        assert {
            (facts.platform, facts.arch): set(facts.exports)
            for facts in read_framework_slices(output_directory, name)
        } == {
            ("ios", "arm64"): exports,
            ("ios-simulator", "arm64"): exports,
            ("ios-simulator", "x86_64"): exports,
        }


@pytest.mark.full("macos")
def test_macos_library_is_universal_and_contains_metal(build, recipe):
    library = build("build-macos", "--metal") / "macos-universal" / "lib" / "libtensorflowlite_c.dylib"
    exports = {*recipe.symbol_lists["exports/core.txt"], *METAL_EXPORTS}
    assert {facts.arch: set(facts.exports) for facts in read_slices(library)} == {
        "arm64": exports,
        "x86_64": exports,
    }
