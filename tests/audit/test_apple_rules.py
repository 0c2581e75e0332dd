"""The rules for Apple's frameworks, xcframeworks and apps."""

import re

import pytest

from tests.audit.cases import (
    CORE,
    CORE_CODE,
    CORE_SYMBOLS,
    INFO_PLIST,
    METAL,
    METAL_CODE,
    METAL_SYMBOLS,
    assert_finding,
    get_findings,
    get_single_finding,
    get_violated_rules,
    make_app,
    make_framework,
    make_xcframework,
    run_audit,
    verify_symbols,
)
from tests.binary import samples
from tests.binary.factory import ARM_SIMULATOR, INTEL_SIMULATOR, MAC, generate_c_source
from tests.binary.packing import Link, prefix_layout, write_layout_zip
from tflite_forge.audit.privacy import build_accessed_api_types, find_required_categories

REQUIRED_REASON_CODE = generate_c_source(CORE_SYMBOLS, imported=["fstat", "mach_absolute_time"])
STRIPPABLE_CODE = generate_c_source(CORE_SYMBOLS)


def make_privacy_manifest(*imports):
    return {"PrivacyInfo.xcprivacy": {"NSPrivacyAccessedAPITypes": build_accessed_api_types(imports)}}


def test_valid_xcframeworks_violate_no_rule(binary_factory, write_layout):
    """As in Xcode's output, the arm64 simulator slice requires iOS 14 although the Info.plist declares 12."""
    directory = write_layout(
        make_xcframework(binary_factory) | make_xcframework(binary_factory, METAL, METAL_CODE)
    )
    assert get_violated_rules(run_audit(directory, features="metal")) == []


def test_a_real_multi_platform_xcframework_has_no_findings():
    report = run_audit(
        samples.get_libsodium_directory() / "libsodium-apple/Clibsodium.xcframework", symbols=("sodium_init",)
    )
    assert report.findings == []
    assert len(report.slices) > 20


def test_googles_framework_violates_three_bundle_rules():
    report = run_audit(samples.get_ios_framework())
    assert_finding(report, "simulator-slice", "arm64", severity="warning")
    finding = assert_finding(report, "info-plist", "no Info.plist")
    assert finding.path == samples.get_ios_framework().as_posix()
    assert_finding(report, "privacy-manifest", "FileTimestamp", " fstat", " stat")
    assert len(get_violated_rules(report)) == 3


def test_bundle_rules_are_skipped_if_only_the_binary_is_passed():
    report = run_audit(samples.get_ios_framework() / CORE)
    assert report.ok
    assert_finding(report, "privacy-manifest", "FileTimestamp", severity="note")


def test_an_xcframework_entry_must_match_the_architectures(binary_factory, write_layout):
    layout = make_xcframework(
        binary_factory, simulator_binary=binary_factory.compile_object(CORE_CODE, ARM_SIMULATOR)
    )
    finding = get_single_finding(run_audit(write_layout(layout)), "xcframework-slice")
    assert re.search(r"arm64 and x86_64.* arm64\.$", finding.message)


def test_an_xcframework_entry_must_match_the_platform(binary_factory, write_layout):
    simulator_binary = binary_factory.create_fat_binary(
        binary_factory.compile_object(CORE_CODE), binary_factory.compile_object(CORE_CODE, INTEL_SIMULATOR)
    )
    layout = make_xcframework(binary_factory, simulator_binary=simulator_binary)
    finding = get_single_finding(run_audit(write_layout(layout)), "xcframework-slice")
    assert re.search(r"ios-simulator.* arm64 .* ios\.$", finding.message)


def test_an_xcframework_needs_an_info_plist_and_a_binary_for_each_entry(binary_factory, write_layout):
    layout = make_xcframework(binary_factory)
    layout_without_device = {name: file for name, file in layout.items() if "/ios-arm64/" not in name}
    finding = assert_finding(run_audit(write_layout(layout_without_device)), "xcframework-slice", "no binary")
    assert finding.path.endswith(f"/ios-arm64/{CORE}.framework")
    del layout[f"{CORE}.xcframework/Info.plist"]
    assert_finding(run_audit(write_layout(layout)), "info-plist", "AvailableLibraries")


@pytest.mark.parametrize("key", INFO_PLIST)
@pytest.mark.parametrize("value", [None, "", "$(UNEXPANDED)"])
def test_a_missing_or_invalid_version_key_is_an_error(binary_factory, write_layout, key, value):
    info = INFO_PLIST | {key: value}
    if value is None:
        del info[key]
    directory = write_layout(make_framework(binary_factory.compile_object(CORE_CODE), info=info))
    assert_finding(run_audit(directory), "info-plist", key)


def test_a_malformed_info_plist_is_an_error(binary_factory, write_layout):
    layout = make_framework(
        binary_factory.compile_object(CORE_CODE), info="<?xml version='1.0'?><plist><dict><key>"
    )
    assert_finding(run_audit(write_layout(layout)), "info-plist", "property list")


@pytest.mark.parametrize(
    ("declared_version", "is_valid"), [("9.0", False), ("11.4", False), ("12", True), ("100.0", True)]
)
def test_the_declared_minimum_os_must_not_be_below_the_binary(
    binary_factory, write_layout, declared_version, is_valid
):
    info = INFO_PLIST | {"MinimumOSVersion": declared_version}
    report = run_audit(write_layout(make_framework(binary_factory.compile_object(CORE_CODE), info=info)))
    if is_valid:
        assert report.ok
    else:
        message = get_single_finding(report, "minimum-os").message
        assert re.search(rf"12\.0.*MinimumOSVersion.*{re.escape(declared_version)}", message)


def test_a_macos_framework_needs_neither_minimum_os_nor_privacy_manifest(binary_factory, write_layout):
    layout = {
        f"Versions/A/{CORE}": binary_factory.link_macho(REQUIRED_REASON_CODE, "-dylib", target=MAC),
        "Versions/A/Resources/Info.plist": {"CFBundleVersion": "1", "CFBundleShortVersionString": "1"},
        "Versions/Current": Link("A"),
        "Resources": Link("Versions/Current/Resources"),
        CORE: Link(f"Versions/Current/{CORE}"),
    }
    assert get_violated_rules(run_audit(write_layout(prefix_layout(f"{CORE}.framework", layout)))) == []


def test_a_privacy_manifest_must_declare_every_imported_category(binary_factory, write_layout):
    binary = binary_factory.compile_object(REQUIRED_REASON_CODE)
    partial_manifest = make_privacy_manifest("fstat")
    complete_manifest = make_privacy_manifest("fstat", "mach_absolute_time")
    report = run_audit(write_layout(make_framework(binary, extra_files=partial_manifest)))
    finding = assert_finding(report, "privacy-manifest", "SystemBootTime")
    assert "FileTimestamp" not in finding.message
    assert run_audit(write_layout(make_framework(binary, extra_files=complete_manifest))).ok
    assert run_audit(write_layout(make_framework(binary) | complete_manifest)).ok
    other_framework = make_framework(
        binary_factory.compile_object(METAL_CODE), METAL, extra_files=complete_manifest
    )
    assert not run_audit(write_layout(make_framework(binary) | other_framework)).ok


def test_an_app_can_have_the_privacy_manifest_in_a_resource_bundle(binary_factory, write_layout):
    layout = make_app(binary_factory.link_ios_executable(extra_source=REQUIRED_REASON_CODE))
    assert_finding(run_audit(write_layout(layout)), "privacy-manifest", "Runner.app")
    layout |= prefix_layout(
        "Payload/Runner.app/a.bundle", make_privacy_manifest("fstat", "mach_absolute_time")
    )
    assert run_audit(write_layout(layout)).ok


def test_imports_are_mapped_to_required_reason_categories():
    assert find_required_categories(["stat$INODE64", "malloc"]) == {
        "NSPrivacyAccessedAPICategoryFileTimestamp": ["stat"]
    }
    assert len(find_required_categories(["getattrlist"])) == 2


def test_an_embedded_static_framework_does_not_satisfy_required_symbols(binary_factory, write_layout):
    report = run_audit(
        write_layout(
            make_app(
                binary_factory.link_ios_executable(), make_framework(binary_factory.compile_object(CORE_CODE))
            )
        )
    )
    assert_finding(report, "embedded-static", "Do Not Embed")
    finding = get_single_finding(report, "symbol-missing")
    assert finding.path.endswith(f"/Frameworks/{CORE}.framework/{CORE}")


def test_the_stub_dylib_from_xcode_violates_no_rule(binary_factory, write_layout):
    stub = make_framework(
        binary_factory.link_macho("", "-dylib"), info=INFO_PLIST | {"MinimumOSVersion": "100.0"}
    )
    assert (
        get_violated_rules(
            run_audit(
                write_layout(make_app(binary_factory.link_ios_executable(extra_source=CORE_CODE), stub))
            )
        )
        == []
    )


def test_two_copies_of_the_runtime_are_an_error(binary_factory, write_layout):
    core_framework = make_framework(binary_factory.compile_object(CORE_CODE))
    task_framework = make_framework(
        binary_factory.create_archive(binary_factory.compile_object(STRIPPABLE_CODE)),
        "TensorFlowLiteTaskVision",
    )
    report = run_audit(write_layout(core_framework), write_layout(task_framework))
    assert_finding(report, "two-copies", "duplicate symbols")
    app = make_app(
        binary_factory.link_ios_executable(extra_source=CORE_CODE),
        make_framework(binary_factory.link_macho(CORE_CODE, "-dylib")),
    )
    finding = get_single_finding(run_audit(write_layout(app)), "two-copies")
    assert "duplicate symbols" not in finding.message


def test_hidden_alternative_and_separately_distributed_copies_do_not_conflict(binary_factory, write_layout):
    core_framework = make_framework(binary_factory.compile_object(CORE_CODE))
    hidden_copy = make_framework(
        binary_factory.compile_object(generate_c_source(["MPPStart"], hidden=CORE_SYMBOLS)), "MediaPipe"
    )
    app = make_app(binary_factory.link_ios_executable(extra_source=CORE_CODE))
    alternatives = {
        "lib/libtflite.a": binary_factory.create_archive(binary_factory.compile_object(CORE_CODE)),
        "lib/libtflite.dylib": binary_factory.link_macho(CORE_CODE, "-dylib"),
    }
    for layout in (core_framework | hidden_copy, core_framework | app, alternatives):
        directory = write_layout(layout)
        write_layout_zip(directory / "download.zip", core_framework)
        assert not get_findings(run_audit(directory), "two-copies")


def test_exported_cpp_symbols_are_reported(binary_factory, write_layout):
    cpp_symbol = "_ZN4absl5Mutex4LockEv"
    source = generate_c_source([*CORE_SYMBOLS, cpp_symbol])
    assert_finding(
        run_audit(write_layout(make_framework(binary_factory.compile_object(source)))),
        "leaked-symbols",
        cpp_symbol,
    )
    assert_finding(
        run_audit(binary_factory.link_macho(source, "-dylib")),
        "leaked-symbols",
        cpp_symbol,
        severity="warning",
    )
    assert run_audit(
        write_layout(make_framework(binary_factory.link_macho(source, "-r", "-exported_symbol", "_TfLite*")))
    ).ok


def test_dead_stripping_removes_exports_without_the_no_dead_strip_flag(binary_factory, tmp_path):
    def audit_linked_app(source):
        executable = binary_factory.link_ios_executable(
            binary_factory.link_macho(source, "-r"), "-dead_strip"
        )
        return run_audit(
            write_layout_zip(tmp_path / "App.ipa", make_app(executable)), profile="tflite-flutter"
        )

    assert_finding(audit_linked_app(STRIPPABLE_CODE), "app-exports", "STRIP_STYLE")
    assert set(get_violated_rules(audit_linked_app(CORE_CODE))) == {"consumer-delegate"}


def test_frameworks_outside_an_app_do_not_satisfy_app_exports(binary_factory, write_layout):
    executable = binary_factory.link_ios_executable(
        binary_factory.compile_object(CORE_CODE), "-exported_symbol", "_main"
    )
    archive = prefix_layout("App.xcarchive/Products", make_app(executable))
    report = verify_symbols(write_layout(archive))
    assert_finding(report, "symbol-missing", "hidden on ios arm64", "Runner", "STRIP_STYLE")
    report = run_audit(write_layout(archive | make_framework(binary_factory.compile_object(CORE_CODE))))
    assert get_single_finding(report, "app-exports").path.endswith("/Runner.app/Runner")


def test_a_delegate_that_was_never_linked_is_not_reported_as_stripped(binary_factory, write_layout):
    report = run_audit(
        write_layout(make_app(binary_factory.link_ios_executable(extra_source=CORE_CODE))), features="metal"
    )
    assert_finding(report, "symbol-missing", METAL)
    assert not get_findings(report, "app-exports")


def test_an_app_that_is_linked_against_the_runtime_needs_no_exports(binary_factory, write_layout):
    report = run_audit(
        write_layout(make_app(binary_factory.link_ios_executable())), profile="react-native-fast-tflite"
    )
    assert report.ok
    finding = assert_finding(report, "not-read", "--profile", severity="note")
    assert finding.path.endswith("/Runner.app")


def test_only_binaries_in_the_main_process_of_an_app_are_checked(binary_factory, write_layout):
    other_processes = {
        "Watch/W.app/W": binary_factory.link_macho("int main(void) { return 0; }", target=INTEL_SIMULATOR),
        "PlugIns/E.appex/E": binary_factory.link_ios_executable(
            extra_source=generate_c_source(METAL_SYMBOLS)
        ),
    }
    layout = make_app(binary_factory.link_ios_executable(extra_source=CORE_CODE)) | prefix_layout(
        "Payload/Runner.app", other_processes
    )
    layout["SwiftSupport/libswiftCore.dylib"] = binary_factory.link_macho("", "-dylib", target=MAC)
    directory = write_layout(layout)
    assert verify_symbols(directory).ok
    assert not verify_symbols(directory, features="metal").ok


def test_a_linked_dynamic_framework_must_be_embedded(binary_factory, write_layout):
    dylib = binary_factory.link_macho(CORE_CODE, "-dylib", "-install_name", f"@rpath/{CORE}.framework/{CORE}")
    report = run_audit(write_layout(make_app(binary_factory.link_ios_executable(dylib))))
    assert_finding(report, "needed-library", f"@rpath/{CORE}.framework")
    report = run_audit(
        write_layout(make_app(binary_factory.link_ios_executable(dylib), make_framework(dylib)))
    )
    assert get_violated_rules(report) == []
