"""The rules for a profile's pod version, headers, option structs and library names."""

import pytest

from tests.audit.cases import (
    CORE,
    CORE_CODE,
    CORE_SYMBOLS,
    assert_finding,
    get_findings,
    get_single_finding,
    make_framework,
    make_podspec,
    run_audit,
    write_ios_output,
)
from tests.binary import samples
from tests.binary.factory import generate_c_source
from tests.binary.packing import prefix_layout, write_layout_zip
from tests.support.commands import run_command
from tflite_forge.audit import policy, structs

REACT_NATIVE = "react-native-fast-tflite"


def test_the_pod_version_must_equal_the_pinned_version(binary_factory, write_layout, tmp_path):
    def audit_with_version(expression):
        layout = make_framework(binary_factory.compile_object(CORE_CODE)) | make_podspec(
            f"s.version = {expression}", CORE
        )
        return run_audit(write_layout(layout), profile="tflite-flutter")

    rule = "consumer-version"
    assert_finding(audit_with_version("'2.14.1'"), rule, "2.12.0", "TensorFlowLiteSwift", "2.14.1")
    assert not get_findings(audit_with_version("'2.12.0'"), rule)
    assert_finding(audit_with_version("package['version']"), rule, severity="note")
    assert_finding(run_audit(samples.get_ios_framework(), profile=REACT_NATIVE), rule, severity="note")
    output_directory = write_ios_output(binary_factory, tmp_path / "ios", pod_version="2.12.0")
    assert not get_findings(run_audit(output_directory, profile="tflite-flutter"), rule)
    assert_finding(run_audit(output_directory, profile=REACT_NATIVE), rule, "--pod-version 2.17.0")


def test_googles_older_headers_do_not_satisfy_react_native():
    rule = "consumer-header"
    assert_finding(run_audit(samples.get_ios_framework(), profile=REACT_NATIVE), rule, "kTfLiteBFloat16")
    assert_finding(
        run_audit(samples.get_jni_directory().parent, profile=REACT_NATIVE), rule, "tflite/c/c_api.h"
    )
    assert_finding(run_audit(samples.get_jni_directory(), profile=REACT_NATIVE), rule, severity="note")


def test_a_framework_must_contain_the_headers_that_the_consumer_includes(binary_factory, write_layout):
    def audit_with_headers(headers):
        layout = make_framework(
            binary_factory.compile_object(CORE_CODE), extra_files=prefix_layout("Headers", headers)
        )
        return run_audit(write_layout(layout), profile=REACT_NATIVE)

    type_header = {"c_api_types.h": "enum { kTfLiteBFloat16 = 19 };"}
    assert_finding(audit_with_headers(type_header), "consumer-header", "TensorFlowLiteC.h")
    assert not get_findings(audit_with_headers(type_header | {"TensorFlowLiteC.h": ""}), "consumer-header")


def test_an_options_struct_larger_than_the_allocation_is_reported():
    rule = "consumer-struct"
    report = run_audit(samples.get_ios_framework(), profile="tflite-flutter-0.9", features="xnnpack")
    assert_finding(report, rule, " 4 bytes", "TfLiteXNNPackDelegateOptions", " 24 bytes")
    assert_finding(
        run_audit(samples.get_ios_framework(), profile="unity"), rule, " 16 bytes", severity="warning"
    )
    report = run_audit(samples.get_ios_framework().parent, profile="tflite-flutter", features="xnnpack")
    assert not get_findings(report, rule)
    assert_finding(run_audit(samples.get_jni_directory(), profile="tflite-flutter"), rule, severity="note")


@pytest.mark.parametrize(
    ("header_path", "name"),
    [
        ("xnnpack/xnnpack_delegate.h", "TfLiteXNNPackDelegateOptions"),
        ("gpu/delegate_options.h", "TfLiteGpuDelegateOptionsV2"),
        ("coreml/coreml_delegate.h", "TfLiteCoreMlDelegateOptions"),
        ("gpu/metal_delegate.h", "TFLGpuDelegateOptions"),
    ],
)
def test_struct_sizes_match_clang_and_the_flutter_profile(toolchain, header_path, name):
    header = (toolchain.get_source("tensorflow") / "tensorflow/lite/delegates" / header_path).read_text()
    size = structs.compute_struct_size(header, structs.find_struct_body(header, name))
    header_code = structs.strip_comments(header)
    terminator = f"}} {name};"
    definitions = header_code[header_code.index("typedef") : header_code.index(terminator)] + terminator
    includes = "#include <stdbool.h>\n#include <stdint.h>\n"
    source = f'{includes}{definitions}\n_Static_assert(sizeof({name}) == {size}, "");'
    flags = ["--target=arm64-apple-ios12", "-ffreestanding", "-fsyntax-only", "-xc"]
    run_command(toolchain.get_tool("clang"), *flags, "-", input=source)

    features = policy.load_profile("tflite-flutter").features.values()
    allocated_sizes = {feature.options.name: feature.options.size for feature in features if feature.options}
    # `install` adds this many bytes of padding to the plugin's struct.
    padding_size = 40 if name == "TfLiteXNNPackDelegateOptions" else 0
    assert size == allocated_sizes[name] + padding_size


@pytest.mark.parametrize("body", ["Other nested;", "int many[4];", "int a, b;", "\n#if X\nint a;\n#endif\n"])
def test_a_struct_with_an_unsupported_field_has_no_size(body):
    assert structs.compute_struct_size("", body) is None


def test_the_library_must_have_the_name_that_the_consumer_loads(tmp_path):
    apk = write_layout_zip(
        tmp_path / "a.apk", {"lib/x86/libtensorflowlite_jni.so": samples.get_jni_library("x86")}
    )
    finding = get_single_finding(run_audit(apk, profile="tflite-flutter-0.9"), "consumer-library")
    assert "libtensorflowlite_c.so" in finding.fix
    assert not get_findings(run_audit(apk, profile="tflite-flutter"), "consumer-library")


def test_flutter_0_9_requires_the_gpu_delegate_in_the_runtime_library(binary_factory, write_layout):
    gpu_symbols = policy.load_profile("tflite-flutter-0.9").features["gpu"].symbols
    separate_layout = {
        "libtensorflowlite_c.so": binary_factory.link_android_library(CORE_CODE),
        "libgpu.so": binary_factory.link_android_library(generate_c_source(gpu_symbols)),
    }
    combined_layout = {
        "libtensorflowlite_c.so": binary_factory.link_android_library(
            generate_c_source([*CORE_SYMBOLS, *gpu_symbols])
        )
    }
    report = run_audit(write_layout(separate_layout), profile="tflite-flutter-0.9", features="gpu")
    assert_finding(report, "consumer-library", "libtensorflowlite_c.so", gpu_symbols[0])
    assert run_audit(write_layout(combined_layout), profile="tflite-flutter-0.9", features="gpu").ok
