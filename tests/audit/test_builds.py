"""The output directories of builds: manifests, the audit gate, and models against operator tables."""

import re
import shutil

import pytest

from tests.audit.cases import (
    CORE_CODE,
    CORE_SYMBOLS,
    INFO_PLIST,
    METAL,
    METAL_CODE,
    METAL_SYMBOLS,
    assert_finding,
    get_findings,
    get_single_finding,
    make_framework,
    make_xcframework,
    run_audit,
    verify_symbols,
    write_build_output,
    write_ios_output,
)
from tests.binary import samples
from tests.binary.factory import ARM_SIMULATOR, INTEL_SIMULATOR, generate_c_source
from tests.binary.packing import write_layout_zip
from tests.support import models
from tests.support.fixtures import IOS_ARM64_BUILD
from tflite_forge.audit.gate import validate_build_output
from tflite_forge.audit.rules.models import SELECTIVE_BUILD_FIX
from tflite_forge.core.errors import InputError, VerificationError
from tflite_forge.dist.manifest import Library
from tflite_forge.platforms.base import Slice

PASSED_SMOKE_TESTS = dict.fromkeys(["ios-arm64", "ios-simulator-arm64", "ios-simulator-x86_64"], "cpu ok")


def write_device_output(make, directory, source=None, info=INFO_PLIST, **manifest_fields):
    layout = make_framework(make.compile_object(source or generate_c_source(["Hello"])), "Sample", info)
    slices = (Slice("ios", "arm64", "12.0"),)
    library = Library(
        name="Sample", path="Sample.framework", archive="a.zip", slices=slices, exports=("Hello",)
    )
    return write_build_output(directory, layout, [library], **manifest_fields)


def test_a_valid_build_has_no_findings(binary_factory, tmp_path):
    write_ios_output(binary_factory, tmp_path / "ios-dynamic", emulated=PASSED_SMOKE_TESTS)
    directory = write_ios_output(binary_factory, tmp_path / "ios", emulated=PASSED_SMOKE_TESTS)
    assert validate_build_output(directory) == []
    for path in (tmp_path, directory, directory / f"{METAL}.xcframework", directory / f"{METAL}.zip"):
        report = run_audit(path)
        assert report.findings == []
        assert {status for statuses in report.slices.values() for status in statuses.values()} == {"exported"}


def test_a_device_only_build_passes_the_gate_with_one_warning(binary_factory, tmp_path):
    (warning,) = validate_build_output(write_device_output(binary_factory, tmp_path / "ios"))
    assert warning.rule == "simulator-slice"
    assert warning.path == "Sample.framework/Sample"


def test_a_slice_with_a_hidden_manifest_symbol_is_named(binary_factory, tmp_path):
    intel_slice = binary_factory.compile_object(
        generate_c_source(METAL_SYMBOLS[1:], hidden=METAL_SYMBOLS[:1]), INTEL_SIMULATOR
    )
    simulator_binary = binary_factory.create_fat_binary(
        binary_factory.compile_object(METAL_CODE, ARM_SIMULATOR), intel_slice
    )
    metal_layout = make_xcframework(binary_factory, METAL, METAL_CODE, simulator_binary)
    directory = write_ios_output(binary_factory, tmp_path / "ios", metal_layout)
    expected_values = ["ios-simulator x86_64", METAL, "TFLGpuDelegateCreate (hidden)"]
    finding = assert_finding(verify_symbols(directory), "manifest-symbol", *expected_values)
    with pytest.raises(VerificationError, match=re.escape(f"{finding.message} [manifest-symbol]")):
        validate_build_output(directory)


def test_a_missing_framework_is_reported_with_the_manifest_symbols(binary_factory, tmp_path):
    directory = write_ios_output(binary_factory, tmp_path / "ios")
    shutil.rmtree(directory / f"{METAL}.xcframework")
    report = verify_symbols(directory)
    findings = get_findings(report, "manifest-slice")
    assert len(findings) == 3
    assert all("TFLGpuDelegateCreate" in finding.message for finding in findings)
    assert_finding(report, "manifest-file", f"{METAL}.xcframework")


def test_the_archive_of_a_library_is_checked(binary_factory, tmp_path):
    directory = write_device_output(binary_factory, tmp_path / "ios")
    write_layout_zip(
        directory / "a.zip",
        make_framework(binary_factory.compile_object(generate_c_source(["Other"])), "Sample"),
    )
    report = verify_symbols(directory)
    assert get_single_finding(report, "manifest-symbol").path.endswith("a.zip/Sample.framework/Sample")
    assert_finding(report, "manifest-file", "a.zip", "SHA-256")


def test_the_gate_runs_every_rule_and_applies_waivers(binary_factory, tmp_path):
    invalid_info = {"CFBundleName": "A"}
    with pytest.raises(VerificationError, match=r"\[info-plist\]"):
        validate_build_output(write_device_output(binary_factory, tmp_path / "a", info=invalid_info))
    with pytest.raises(VerificationError, match=r"\[leaked-symbols\]"):
        validate_build_output(
            write_device_output(
                binary_factory, tmp_path / "b", source=generate_c_source(["Hello", "_Z4leakv"])
            )
        )
    waived_rules = ("info-plist", "simulator-slice")
    assert (
        validate_build_output(
            write_device_output(binary_factory, tmp_path / "c", info=invalid_info, waived=waived_rules)
        )
        == []
    )


def test_the_gate_rejects_a_truncated_binary(binary_factory, tmp_path):
    directory = write_device_output(binary_factory, tmp_path / "ios")
    binary = directory / "Sample.framework/Sample"
    binary.write_bytes(binary.read_bytes()[:-20])
    with pytest.raises(VerificationError, match="truncated") as error:
        validate_build_output(directory)
    assert isinstance(error.value.__cause__, InputError)


def test_the_gate_enforces_the_glibc_version_in_the_manifest(binary_factory, tmp_path):
    binary = binary_factory.link_elf_library(
        generate_c_source(["Hello"], imported=["New"]),
        binary_factory.link_versioned_stub("libc.so.6", "GLIBC_2.34", "New"),
    )

    def write_linux_output(glibc_version):
        slices = (Slice("linux", "x86_64", glibc_version),)
        library = Library(name="a", path="lib/liba.so", archive="a.zip", slices=slices, exports=("Hello",))
        return write_build_output(tmp_path / glibc_version, {"lib/liba.so": binary}, [library])

    assert validate_build_output(write_linux_output("2.36")) == []
    with pytest.raises(VerificationError, match="glibc-floor"):
        validate_build_output(write_linux_output("2.17"))


def test_an_unrelated_manifest_json_is_ignored(binary_factory, write_layout):
    layout = make_framework(binary_factory.compile_object(CORE_CODE)) | {
        "manifest.json": '{"dependencies": {}}'
    }
    report = verify_symbols(write_layout(layout))
    assert report.ok
    assert get_findings(report, "default-symbols")


def test_flex_operators_require_the_flex_delegate(toolchain, binary_factory, write_layout):
    model_paths = (models.get_tensorflow_model(toolchain, "multi_add_flex"),)
    assert_finding(run_audit(samples.get_ios_framework(), models=model_paths), "model-flex", "FlexAddV2")
    flex_runtime = binary_factory.compile_object(generate_c_source([*CORE_SYMBOLS, "TF_AcquireFlexDelegate"]))
    assert run_audit(write_layout(make_framework(flex_runtime)), models=model_paths).ok


def test_a_custom_operator_is_a_warning_without_an_operator_table():
    report = run_audit(
        samples.get_ios_framework(), models=(models.get_mediapipe_model("selfie_segmentation"),)
    )
    assert_finding(report, "model-custom-op", "Convolution2DTransposeBias", severity="warning")


def test_a_custom_operator_must_be_in_the_operator_table(toolchain, binary_factory, tmp_path):
    model_paths = (models.get_tensorflow_model(toolchain, "custom_sinh"),)
    directory = write_device_output(binary_factory, tmp_path / "a", ops={"ADD": (1, 4)})
    assert_finding(run_audit(directory, models=model_paths), "model-custom-op", "Sinh")
    directory = write_device_output(binary_factory, tmp_path / "b", ops={"Sinh": (1, 1)})
    assert run_audit(directory, models=model_paths).ok


def test_builtin_operators_and_versions_must_be_in_the_operator_table(toolchain, binary_factory, tmp_path):
    operator_table = {"ADD": (1, 4), "DEQUANTIZE": (1, 1)}
    directory = write_device_output(binary_factory, tmp_path / "ios", ops=operator_table, selective=True)
    report = run_audit(directory, models=(models.get_mediapipe_model("face_landmark"),))
    finding = assert_finding(report, "model-op", "CONV_2D", "DEQUANTIZE version 2", "1 to 1")
    assert finding.fix == SELECTIVE_BUILD_FIX
    report = run_audit(directory, models=(models.get_tensorflow_model(toolchain, "add"),))
    assert [finding.rule for finding in report.findings] == ["simulator-slice", "not-run"]


def test_verify_symbols_names_each_slice_that_no_smoke_test_ran(binary_factory, tmp_path):
    results = {"ios-arm64": "cpu ok", "ios-simulator-arm64": "not run"}
    report = verify_symbols(write_ios_output(binary_factory, tmp_path / "ios", emulated=results))
    message = get_single_finding(report, "not-run", "note").message
    assert re.findall(r"\bios-[\w-]+", message) == ["ios-simulator-arm64", "ios-simulator-x86_64"]


def test_the_model_version_is_checked_against_a_runtime_without_a_manifest(toolchain):
    model_paths = (models.get_tensorflow_model(toolchain, "call_once_mul"),)

    def audit_with_version(version):
        return run_audit(samples.get_windows_dll(), models=model_paths, runtime_version=version)

    assert_finding(audit_with_version("2.5.0"), "model-runtime-version", "2.6.0", "2.5.0")
    assert not get_findings(audit_with_version("2.14.1"), "model-runtime-version")
    # Without --runtime-version, the version is read from the DLL.
    assert not get_findings(audit_with_version(""), "model-runtime-version")
    assert_finding(audit_with_version("2.14.1"), "model-op", severity="note")


@pytest.mark.real("ios")
def test_the_real_ios_build_satisfies_the_flutter_profile(build):
    dist = build(*IOS_ARM64_BUILD)
    model_paths = (models.get_mediapipe_model("face_landmark"),)
    report = run_audit(dist, profile="tflite-flutter-0.9", features="metal", models=model_paths)
    assert report.ok
    assert {finding.rule for finding in report.findings} == {"simulator-slice", "consumer-struct"}


@pytest.mark.real("linux")
def test_the_real_linux_build_has_no_findings(build):
    dist = build("build-linux", "--arch", "x86_64")
    assert run_audit(dist, models=(models.get_mediapipe_model("face_landmark"),)).findings == []
