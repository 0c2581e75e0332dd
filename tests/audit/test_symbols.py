"""Each missing symbol is reported with its probable cause and a fix."""

import pytest

from tests.audit.cases import (
    CORE,
    CORE_CODE,
    CORE_SYMBOLS,
    METAL,
    METAL_CODE,
    assert_finding,
    get_findings,
    get_single_finding,
    make_framework,
    make_xcframework,
    run_audit,
    verify_symbols,
)
from tests.binary import samples
from tests.binary.factory import INTEL_SIMULATOR, generate_c_source
from tflite_forge.audit import policy
from tflite_forge.core.errors import InputError


def get_missing_symbol_finding(*paths, **options):
    return get_single_finding(verify_symbols(*paths, **options), "symbol-missing")


def assert_platform_restriction(finding, symbol):
    """Assert that `finding` reports that `symbol` does not exist on the platform of the input."""
    family = policy.find_family(symbol)
    assert family.platform_restriction in finding.message
    assert finding.fix == family.other_platform_fix


def test_a_missing_metal_symbol_names_the_metal_framework(binary_factory, write_layout):
    finding = get_missing_symbol_finding(
        samples.get_ios_framework(), require="TfLiteVersion TFLGpuDelegateCreate"
    )
    assert "TFLGpuDelegateCreate" in finding.message
    assert METAL in finding.message
    assert "TfLiteVersion" not in finding.message
    assert "build-ios --metal" in finding.fix
    metal_binary = binary_factory.create_fat_binary(
        binary_factory.compile_object(METAL_CODE), binary_factory.compile_object(METAL_CODE, INTEL_SIMULATOR)
    )
    metal_directory = write_layout(make_framework(metal_binary, METAL))
    assert verify_symbols(
        samples.get_ios_framework(), metal_directory, require="TfLiteVersion TFLGpuDelegateCreate"
    ).ok


def test_a_symbol_is_required_on_every_architecture(binary_factory, write_layout):
    metal_directory = write_layout(make_framework(binary_factory.compile_object(METAL_CODE), METAL))
    finding = get_missing_symbol_finding(
        samples.get_ios_framework(), metal_directory, require="TFLGpuDelegateCreate"
    )
    assert "(absent on ios-simulator x86_64)" in finding.message
    assert METAL in finding.fix
    assert "--metal" not in finding.fix


def test_a_device_slice_does_not_satisfy_the_arm64_simulator(binary_factory, write_layout):
    directory = write_layout(
        make_xcframework(binary_factory) | make_framework(binary_factory.compile_object(METAL_CODE), METAL)
    )
    finding = get_missing_symbol_finding(directory, require="TFLGpuDelegateCreate")
    assert "ios-simulator arm64" in finding.message


def test_a_hidden_symbol_in_a_real_library_is_reported():
    report = verify_symbols(samples.get_mediapipe_library(), require="TFLGpuDelegateCreate")
    assert list(report.slices.values()) == [{"TFLGpuDelegateCreate": "hidden"}] * 2
    assert_finding(report, "symbol-missing", "hidden", "-exported_symbols_list")


def test_an_imported_symbol_is_reported_as_undefined(binary_factory):
    binary = binary_factory.compile_object(generate_c_source(imported=["TFLGpuDelegateCreate"]))
    finding = get_missing_symbol_finding(binary, require="TFLGpuDelegateCreate")
    assert binary.name in finding.message
    assert "undefined on ios arm64" in finding.message
    assert "--metal" in finding.fix


@pytest.mark.parametrize(
    "get_library",
    [samples.get_ios_framework, samples.get_windows_dll, lambda: samples.get_jni_library("x86")],
)
def test_a_leading_underscore_is_accepted(get_library):
    report = verify_symbols(get_library(), require="_TfLiteVersion TfLiteVersion")
    assert report.ok
    assert all(statuses == {"TfLiteVersion": "exported"} for statuses in report.slices.values())


def test_an_underscore_that_is_part_of_the_name_is_preserved(binary_factory):
    library = binary_factory.compile_object(generate_c_source(["_helper", "_Z3foov"]))
    assert verify_symbols(library, require="_helper __helper _Z3foov __Z3foov").ok


@pytest.mark.parametrize(
    ("misspelled_symbol", "expected_suggestion"),
    [
        ("TfLiteModelCreat", "TfLiteModelCreate"),
        ("TFLiteModelCreate", "TfLiteModelCreate"),
        ("TFLGPUDelegateCreate", "TFLGpuDelegateCreate"),
        ("TfLiteXNNPackWeightsCacheDelete", "TfLiteXNNPackDelegateWeightsCacheDelete"),
    ],
)
def test_a_misspelled_symbol_gets_a_suggestion(misspelled_symbol, expected_suggestion):
    finding = get_missing_symbol_finding(samples.get_ios_framework(), require=misspelled_symbol)
    assert f" {expected_suggestion}?" in finding.message


def test_a_symbol_that_a_profile_lists_gets_no_suggestion(binary_factory):
    binary = binary_factory.compile_object(generate_c_source(["TfLiteInterpreterCreate"]))
    finding = get_missing_symbol_finding(binary, require="TfLiteInterpreterDelete")
    assert "TfLiteInterpreterCreate" not in finding.message
    assert "--against" in finding.fix


@pytest.mark.parametrize("symbol", ["TfLiteGpuDelegateV2Create", "TfLiteNnapiDelegateCreate"])
def test_an_android_symbol_on_ios_reports_the_platform_restriction(symbol):
    finding = get_missing_symbol_finding(samples.get_ios_framework(), require=symbol)
    assert_platform_restriction(finding, symbol)
    assert "Android" in finding.message


def test_an_apple_symbol_on_android_reports_the_platform_restriction():
    finding = get_missing_symbol_finding(samples.get_jni_directory(), require="TFLGpuDelegateCreate")
    assert_platform_restriction(finding, "TFLGpuDelegateCreate")
    assert "Apple" in finding.message


def test_the_default_profile_is_checked_and_noted_if_nothing_is_required():
    report = verify_symbols(samples.get_windows_wheel())
    assert report.ok
    assert_finding(report, "default-symbols", "c-api", severity="note")
    assert (
        f" {CORE}," in get_missing_symbol_finding(samples.get_ios_framework("TensorFlowLiteCCoreML")).message
    )
    assert not get_findings(
        verify_symbols(samples.get_ios_framework(), require="TfLiteVersion"), "default-symbols"
    )


@pytest.mark.parametrize(
    "profile_name", ["tflite-flutter", "tflite-flutter-0.9", "react-native-fast-tflite", "unity"]
)
def test_googles_builds_satisfy_each_profile(profile_name):
    assert verify_symbols(samples.get_ios_framework(), samples.get_jni_directory(), profile=profile_name).ok


def test_the_arm_nn_profile_requires_the_external_delegate_symbols(binary_factory):
    library = binary_factory.link_elf_library(
        generate_c_source(["tflite_plugin_create_delegate", "tflite_plugin_destroy_delegate"])
    )
    assert verify_symbols(library, profile="armnn-delegate").ok
    report = verify_symbols(samples.get_jni_directory(), profile="armnn-delegate")
    assert_finding(report, "symbol-missing", "libarmnnDelegate.so")


def test_features_are_required_only_if_requested_and_only_on_supported_platforms():
    paths = [
        samples.get_ios_framework(),
        samples.get_ios_framework("TensorFlowLiteCCoreML"),
        samples.get_jni_directory(),
    ]
    assert verify_symbols(*paths, profile="tflite_flutter", features="CoreML,xnnpack").ok
    finding = get_missing_symbol_finding(*paths, profile="tflite-flutter", features="metal")
    assert "android" not in finding.message + finding.fix
    assert "libtensorflowlite_gpu_jni.so" in get_missing_symbol_finding(*paths, features="gpu").message


def test_a_feature_that_supports_no_input_platform_fails():
    finding = get_missing_symbol_finding(
        samples.get_ios_framework(), profile="tflite-flutter", features="gpu"
    )
    assert_platform_restriction(finding, "TfLiteGpuDelegateV2Create")


def test_a_feature_that_the_profile_does_not_support_is_rejected():
    with pytest.raises(InputError, match=r"react-native-fast-tflite.*metal"):
        verify_symbols(samples.get_ios_framework(), profile="react-native-fast-tflite", features="metal")


def test_every_profile_loads_and_uses_only_features_of_the_default_profile():
    default_profile = policy.load_profile(policy.DEFAULT_PROFILE)
    assert set(default_profile.symbols) <= set(CORE_SYMBOLS)
    for name in policy.list_profile_names():
        assert policy.load_profile(name).features.keys() <= default_profile.features.keys()


def test_bitcode_archive_members_are_reported_as_unread(binary_factory, write_layout):
    archive = binary_factory.create_archive(
        binary_factory.compile_object(CORE_CODE),
        binary_factory.compile_object(generate_c_source(["A"]), "arm64-apple-ios12.0", "-flto"),
    )
    assert_finding(verify_symbols(archive), "not-read", " 1 ", "LLVM bitcode", severity="note")
    assert not get_findings(run_audit(write_layout(make_xcframework(binary_factory))), "not-read")
