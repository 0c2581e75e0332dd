"""Failures that app stores and loaders report, and files in real projects that must not cause findings."""

import zipfile

import pytest

from tests.audit.cases import (
    CORE,
    CORE_CODE,
    CORE_SYMBOLS,
    INFO_PLIST,
    assert_finding,
    get_findings,
    get_single_finding,
    get_violated_rules,
    make_app,
    make_framework,
    make_podspec,
    run_audit,
)
from tests.binary.factory import DEVICE, INTEL_SIMULATOR, generate_c_source
from tests.binary.packing import prefix_layout, write_layout_zip
from tests.diagnose.test_projects import format_project_with_strip_style
from tests.runtime import graphs
from tests.support import models
from tflite_forge.core.errors import InputError

IOS_16_TARGET = "arm64-apple-ios16.0"
DLL_EXPORT_FLAGS = [f"/export:{symbol}" for symbol in CORE_SYMBOLS]


def test_each_app_store_rule_reports_only_the_matching_defect(binary_factory, tmp_path):
    valid_dylib = binary_factory.link_macho(CORE_CODE, "-dylib")
    simulator_dylib = binary_factory.link_macho(CORE_CODE, "-dylib", target=INTEL_SIMULATOR)
    bitcode_flags = ["-sectcreate", "__LLVM", "__bundle", binary_factory.write_text_file("bundle", "BC")]
    frameworks_by_rule = {
        "loose-dylib": {"libLiteRt.dylib": valid_dylib},
        "bitcode": make_framework(binary_factory.link_macho(CORE_CODE, "-dylib", *bitcode_flags)),
        "ipa-simulator-slice": make_framework(binary_factory.create_fat_binary(valid_dylib, simulator_dylib)),
        "framework-newer": make_framework(
            binary_factory.link_macho(CORE_CODE, "-dylib", target=IOS_16_TARGET)
        ),
    }

    def find_store_violations(name, frameworks):
        report = run_audit(
            write_layout_zip(
                tmp_path / f"{name}.ipa", make_app(binary_factory.link_ios_executable(), frameworks)
            )
        )
        return [rule for rule in frameworks_by_rule if get_findings(report, rule)]

    for rule, frameworks in frameworks_by_rule.items():
        assert find_store_violations(rule, frameworks) == [rule]
    swift_runtime = {
        "libswiftCore.dylib": binary_factory.link_macho(generate_c_source(["swift_retain"]), "-dylib")
    }
    assert find_store_violations("valid", make_framework(valid_dylib) | swift_runtime) == []


def test_a_wheel_that_linux_cannot_load_is_reported(binary_factory, tmp_path):
    def audit_wheel(tag, *linker_flags, glibcxx_version="3.4.21"):
        libstdcxx = binary_factory.link_versioned_stub(
            "libstdc++.so.6", f"GLIBCXX_{glibcxx_version}", "Imported"
        )
        library = binary_factory.link_elf_library(
            generate_c_source(CORE_SYMBOLS, imported=["Imported"]), libstdcxx, *linker_flags
        )
        return run_audit(
            write_layout_zip(tmp_path / f"a-1-py3-none-{tag}.whl", {"libtensorflowlite_c.so": library})
        )

    tag = "manylinux_2_28_x86_64"
    assert get_violated_rules(audit_wheel(tag)) == []
    assert_finding(audit_wheel(tag, glibcxx_version="3.4.30"), "libstdcxx-floor", "GLIBCXX_3.4.30")
    assert_finding(audit_wheel("manylinux_2_28_aarch64"), "wheel-tag", " aarch64")
    assert_finding(audit_wheel(tag, "-z", "execstack"), "executable-stack", "noexecstack")


@pytest.mark.parametrize(
    ("name", "expected_severities"),
    [("VCRUNTIME140", ["warning"]), ("ucrtbased", ["error"]), ("KERNEL32", [])],
)
def test_a_dependency_on_the_visual_cpp_runtime_is_reported(
    binary_factory, write_layout, name, expected_severities
):
    def_file = binary_factory.write_text_file("runtime.def", f"LIBRARY {name}.dll\nEXPORTS\nImported\n")
    import_library = binary_factory.run_tool(
        "lld-link", "/lib", "/machine:x64", f"/def:{def_file}", output="a.lib", output_flag="/out:"
    )
    dll = binary_factory.link_dll(
        generate_c_source(CORE_SYMBOLS, imported=["Imported"]), import_library, *DLL_EXPORT_FLAGS
    )
    report = run_audit(write_layout({"tensorflowlite_c.dll": dll}))
    assert [finding.severity for finding in get_findings(report, "visual-cpp")] == expected_severities


def test_a_dll_without_exports_is_reported_as_a_static_library_build(binary_factory, write_layout):
    report = run_audit(
        write_layout({"tensorflowlite_c.dll": binary_factory.link_dll("void unexported(void) {}")})
    )
    assert_finding(report, "symbol-missing", "tensorflowlite_c.dll", "TFL_STATIC_LIBRARY_BUILD")


def test_a_missing_architecture_in_a_mac_app_is_not_reported_as_stripping(binary_factory, write_layout):
    arm_target = "arm64-apple-macos11.0"
    intel_target = "x86_64-apple-macos11.0"
    slices = [
        binary_factory.link_macho("int main(void) { return 0; }", target=target)
        for target in (arm_target, intel_target)
    ]
    files = {
        "MacOS/Runner": binary_factory.create_fat_binary(*slices),
        "Resources/lib.dylib": binary_factory.link_macho(CORE_CODE, "-dylib", target=arm_target),
        "Info.plist": INFO_PLIST,
    }
    report = run_audit(write_layout(prefix_layout("Runner.app/Contents", files)))
    assert_finding(report, "symbol-missing", "x86_64")
    assert not get_findings(report, "app-exports")


def test_third_party_files_are_skipped_but_a_damaged_runtime_is_rejected(binary_factory, write_layout):
    unrelated_files = {
        "node_modules/a/test.zip": b"PK\x03\x04 and no more",
        "node_modules/b/empty.so": b"",
        "build/tool": binary_factory.link_elf_library(generate_c_source(["unrelated"]), "-z", "execstack"),
        **prefix_layout(".tflite-forge/backup", make_podspec("s.vendored_frameworks = 'Missing.framework'")),
        **make_podspec(
            "s.vendored_frameworks = 'path/to/nothing'\ns.ios.deployment_target = '12.0'", "Flutter"
        ),
    }
    layout = unrelated_files | make_framework(binary_factory.compile_object(CORE_CODE, DEVICE))
    assert get_violated_rules(run_audit(write_layout(layout))) == ["simulator-slice"]
    with pytest.raises(InputError, match=r"build/libtensorflowlite_c\.so.*empty"):
        run_audit(write_layout(layout | {"build/libtensorflowlite_c.so": b""}))


def test_the_metal_delegate_is_checked_only_on_ios(binary_factory, write_layout):
    directory = write_layout(
        make_framework(binary_factory.compile_object(CORE_CODE))
        | {"linux/lib.so": binary_factory.link_elf_library(CORE_CODE)}
    )
    finding = get_single_finding(run_audit(directory, symbols=("TFLGpuDelegateCreate",)), "symbol-missing")
    assert "linux" not in finding.message + finding.fix
    findings = get_findings(run_audit(directory, profile="tflite-flutter"), "consumer-delegate")
    (metal_finding,) = [finding for finding in findings if "TFLGpuDelegateCreate" in finding.message]
    assert " ios" in metal_finding.message
    assert metal_finding.path.endswith(f"{CORE}.framework/{CORE}")


def test_a_python_wheel_need_not_export_the_c_api(binary_factory, tmp_path):
    layout = {"a/_wrapper.so": binary_factory.link_elf_library(generate_c_source(["PyInit__wrapper"]))}
    assert run_audit(write_layout_zip(tmp_path / "a-1-cp311-cp311-manylinux_2_28_x86_64.whl", layout)).ok


@pytest.mark.parametrize("line", ["s.platform = :ios, '{}'", "s.ios.deployment_target = '{}'"])
def test_a_pod_below_the_minimum_deployment_target_gets_a_warning(write_layout, line):
    report = run_audit(write_layout(make_podspec(line.format("11.0"))))
    assert_finding(report, "podspec-floor", "iOS 11.0", severity="warning")
    assert not get_findings(run_audit(write_layout(make_podspec(line.format("15.0")))), "podspec-floor")


def test_models_inside_an_apk_are_checked_without_the_model_option(binary_factory, tmp_path):
    bundle = write_layout_zip(
        tmp_path / "hands.task",
        {
            "detector.tflite": models.read_model_bytes("convnext.dynamic"),
            "__MACOSX/._detector.tflite": b"\0\5\26\7",
        },
        zipfile.ZIP_STORED,
    )
    files = {
        "lib/arm64-v8a/libtensorflowlite_jni.so": binary_factory.link_android_library(CORE_CODE),
        "assets/hands.task": bundle,
        "assets/flutter_assets/add.tflite": graphs.build_add_model(),
        "assets/encrypted.tflite": "not a model",
    }
    report = run_audit(write_layout_zip(tmp_path / "a.apk", files), runtime_version="2.14.0")
    assert get_findings(report, "model-runtime-version")[0].path.endswith("hands.task/detector.tflite")
    assert_finding(report, "model-compressed", "noCompress", severity="warning")
    assert get_single_finding(report, "not-read", "note").path.endswith("encrypted.tflite")

    uncompressed_apk = write_layout_zip(tmp_path / "b.apk", files, zipfile.ZIP_STORED)
    report = run_audit(uncompressed_apk, models=(bundle,), runtime_version="2.14.0")
    assert not get_findings(report, "model-compressed")
    assert [finding.severity for finding in get_findings(report, "model-runtime-version")].count("error") == 2


@pytest.mark.parametrize(("ios_version", "expected_count"), [("12", 1), ("15", 0)])
def test_a_swift_package_below_the_minimum_deployment_target_is_reported(
    write_layout, ios_version, expected_count
):
    text = f"// .iOS(.v9)\nlet package = Package(platforms: [.iOS(.v{ios_version})])"
    layout = make_podspec("") | {"Package.swift": text, "node_modules/a/Package.swift": ".iOS(.v9)"}
    assert len(get_findings(run_audit(write_layout(layout)), "package-floor")) == expected_count


@pytest.mark.parametrize(("setting", "expected_count"), [("STRIP_STYLE = all;", 1), ("", 0)])
def test_an_app_strip_style_that_overrides_the_pod_is_reported(write_layout, setting, expected_count):
    layout = make_podspec("s.user_target_xcconfig = { 'STRIP_STYLE' => 'non-global' }")
    layout["ios/Runner.xcodeproj/project.pbxproj"] = format_project_with_strip_style(setting)
    assert len(get_findings(run_audit(write_layout(layout)), "app-strip-style")) == expected_count
