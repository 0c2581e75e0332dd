"""The rules for Android and Linux libraries."""

import zipfile

import pytest

from tests.audit.cases import (
    CORE_CODE,
    CORE_SYMBOLS,
    assert_finding,
    get_findings,
    get_single_finding,
    get_violated_rules,
    run_audit,
)
from tests.binary import samples
from tests.binary.factory import ANDROID, generate_c_source
from tests.binary.packing import write_layout_zip

INTEL_ANDROID = "x86_64-linux-android21"


def test_4_kb_alignment_is_an_error_only_for_64_bit_abis():
    findings = get_findings(run_audit(samples.get_jni_directory()), "page-alignment")
    assert [(finding.path.split("/")[-2], finding.severity) for finding in findings] == [
        ("arm64-v8a", "error"),
        ("x86_64", "error"),
    ]
    assert all("build-android" in finding.fix for finding in findings)


@pytest.mark.parametrize(
    ("abi", "min_sdk", "is_advised"),
    [("arm64-v8a", 21, True), ("armeabi-v7a", 19, False), ("x86", 21, False)],
)
def test_build_android_is_advised_only_for_a_supported_abi_and_api_level(abi, min_sdk, is_advised):
    (finding,) = get_findings(run_audit(samples.get_jni_library(abi), min_sdk=min_sdk), "min-sdk")
    assert ("build-android" in finding.fix) == is_advised


@pytest.mark.parametrize(("name", "directory"), [("a.apk", "lib"), ("a.aab", "base/lib"), ("a.aar", "jni")])
def test_a_valid_android_package_has_no_findings(binary_factory, tmp_path, name, directory):
    layout = {
        f"{directory}/arm64-v8a/libt.so": binary_factory.link_android_library(CORE_CODE),
        f"{directory}/x86_64/libt.so": binary_factory.link_android_library(
            CORE_CODE, target=INTEL_ANDROID, page_size=65536
        ),
    }
    assert (
        run_audit(write_layout_zip(tmp_path / name, layout), min_sdk=21, symbols=CORE_SYMBOLS).findings == []
    )


def test_android_rules_do_not_apply_to_a_linux_library(binary_factory, write_layout):
    libc = binary_factory.link_versioned_stub("libc.so.6", "GLIBC_2.17", "A")
    library = binary_factory.link_elf_library(CORE_CODE, libc, "-z", "max-page-size=4096")
    assert get_violated_rules(run_audit(write_layout({"Plugins/Linux/x86_64/libt.so": library}))) == []


@pytest.mark.parametrize(("is_aligned", "expected_rules"), [(False, ["apk-alignment"]), (True, [])])
def test_an_uncompressed_library_must_be_page_aligned_in_the_apk(
    binary_factory, tmp_path, is_aligned, expected_rules
):
    info = zipfile.ZipInfo("lib/arm64-v8a/libt.so")
    if is_aligned:
        local_header_size = 30 + len(info.filename)
        info.extra = bytes(16384 - local_header_size)
    with zipfile.ZipFile(tmp_path / "a.apk", "w") as apk:
        apk.writestr(info, binary_factory.link_android_library(CORE_CODE).read_bytes())
    assert get_violated_rules(run_audit(tmp_path / "a.apk")) == expected_rules


def test_a_library_must_match_the_abi_directory(binary_factory, write_layout):
    directory = write_layout({"jniLibs/arm64-v8a/libt.so": samples.get_jni_library("armeabi-v7a")})
    assert "armeabi-v7a" in get_single_finding(run_audit(directory), "abi-folder").fix
    linux_library = binary_factory.link_elf_library(
        CORE_CODE, binary_factory.link_versioned_stub("libc.so.6", "GLIBC_2.17", "A")
    )
    directory = write_layout({"jniLibs/x86_64/libt.so": linux_library})
    assert_finding(run_audit(directory), "abi-folder", "linux x86_64")
    assert not get_findings(run_audit(samples.get_jni_directory()), "abi-folder")


def test_min_sdk_lists_only_the_imports_above_the_api_level():
    library = samples.get_jni_library("x86")
    finding = assert_finding(run_audit(library, min_sdk=24), "min-sdk", "strtod_l (API 26)")
    assert "__register_atfork" not in finding.message
    assert_finding(run_audit(library, min_sdk=21), "min-sdk", "__register_atfork (API 23)")
    assert not get_findings(run_audit(library, min_sdk=26), "min-sdk")
    assert_finding(run_audit(library), "min-sdk", "API 26", severity="note")


def test_min_sdk_is_read_from_the_manifest_of_an_aar(tmp_path):
    layout = {
        "AndroidManifest.xml": '<uses-sdk android:minSdkVersion="19"/>',
        "jni/x86/libt.so": samples.get_jni_library("x86"),
    }
    assert_finding(run_audit(write_layout_zip(tmp_path / "a.aar", layout)), "min-sdk", "API 19")


def test_min_sdk_ignores_weak_imports_and_imports_from_bundled_libraries(binary_factory, write_layout):
    source = generate_c_source(CORE_SYMBOLS, imported=["strtod_l"])
    assert_finding(run_audit(binary_factory.link_android_library(source), min_sdk=21), "min-sdk", "strtod_l")
    assert run_audit(
        binary_factory.link_android_library("__attribute__((weak)) int strtod_l(void);\n" + source),
        min_sdk=21,
    ).ok
    shim = binary_factory.link_android_library(generate_c_source(["strtod_l"]), name="libshim.so")
    assert run_audit(
        write_layout({"libt.so": binary_factory.link_android_library(source, shim), "libshim.so": shim}),
        min_sdk=21,
    ).ok


def test_the_glibc_limit_comes_from_the_option_the_wheel_tag_or_the_default(binary_factory, tmp_path):
    libc = binary_factory.link_versioned_stub("libc.so.6", "GLIBC_2.34", "New")
    library = binary_factory.link_elf_library(generate_c_source(CORE_SYMBOLS, imported=["New"]), libc)
    assert_finding(run_audit(library), "glibc-floor", "glibc 2.34", "New", severity="warning")
    assert_finding(run_audit(library, max_glibc="2.31"), "glibc-floor", "2.31 (--max-glibc)")
    assert not get_findings(run_audit(library, max_glibc="2.34"), "glibc-floor")
    wheel = write_layout_zip(tmp_path / "a-1-py3-none-manylinux_2_28_x86_64.whl", {"libt.so": library})
    assert_finding(run_audit(wheel), "glibc-floor", "2.28", "wheel")


def test_googles_manylinux2014_wheel_exceeds_the_glibc_version_of_the_tag():
    assert_finding(run_audit(samples.get_linux_wheel()), "glibc-floor", "glibc 2.29")
    entry_symbols = ("PyInit__pywrap_tensorflow_interpreter_wrapper",)
    assert run_audit(samples.get_linux_wheel(), symbols=entry_symbols, max_glibc="2.29").findings == []


def test_dependencies_of_unrelated_linux_libraries_are_only_noted(binary_factory, write_layout):
    engine = binary_factory.link_elf_library(
        generate_c_source(["Window"]),
        binary_factory.link_elf_library(generate_c_source(["A"]), name="libgtk-3.so.0"),
    )
    report = run_audit(
        write_layout({"libflutter.so": engine, "libt.so": binary_factory.link_elf_library(CORE_CODE)})
    )
    assert_finding(report, "needed-library", "libgtk-3.so.0", severity="note")


def test_a_linux_dependency_must_be_bundled_and_on_the_run_path(binary_factory, write_layout):
    armnn = binary_factory.link_elf_library(generate_c_source(["A"]), name="libarmnn.so.33")
    with_run_path = binary_factory.link_elf_library(CORE_CODE, armnn, "-rpath", "$ORIGIN")
    without_run_path = binary_factory.link_elf_library(CORE_CODE, armnn)

    report = run_audit(write_layout({"d.so": with_run_path, "libarmnn.so": armnn}))
    assert_finding(report, "needed-library", "libarmnn.so.33")
    report = run_audit(write_layout({"d.so": without_run_path, "libarmnn.so.33": armnn}))
    assert_finding(report, "needed-library", "$ORIGIN", severity="warning")
    report = run_audit(write_layout({"d.so": with_run_path, "libarmnn.so.33": armnn}))
    assert get_violated_rules(report) == []


def test_an_android_dependency_must_be_bundled_for_the_same_abi(binary_factory, tmp_path):
    arm_libcxx = binary_factory.link_android_library(
        generate_c_source(["A"]), name="libc++_shared.so", target=ANDROID
    )
    intel_libcxx = binary_factory.link_android_library(
        generate_c_source(["A"]), name="libc++_shared.so", target=INTEL_ANDROID
    )
    layout = {"lib/arm64-v8a/libt.so": binary_factory.link_android_library(CORE_CODE, arm_libcxx)}
    invalid_apk = write_layout_zip(tmp_path / "a.apk", layout | {"lib/x86_64/libc++_shared.so": intel_libcxx})
    assert_finding(run_audit(invalid_apk), "needed-library", "libc++_shared.so")
    valid_apk = write_layout_zip(tmp_path / "b.apk", layout | {"lib/arm64-v8a/libc++_shared.so": arm_libcxx})
    assert run_audit(valid_apk).ok


def test_two_aars_conflict_but_an_aar_and_an_unpacked_copy_do_not(binary_factory, write_layout):
    layout = {"jni/arm64-v8a/libtensorflowlite_jni.so": binary_factory.link_android_library(CORE_CODE)}
    directory = write_layout(layout)
    layout["prefab/modules/t/libs/android.arm64-v8a/libtensorflowlite_jni.so"] = (
        binary_factory.link_android_library(CORE_CODE)
    )
    litert_aar = write_layout_zip(directory / "litert.aar", layout)
    tflite_aar = write_layout_zip(write_layout({}) / "tflite.aar", layout)
    assert not get_findings(run_audit(directory), "two-copies")
    finding = assert_finding(run_audit(litert_aar, tflite_aar), "two-copies", "litert.aar")
    assert "tflite.aar" in finding.path


@pytest.mark.parametrize(("relro_size", "is_rejected"), [(0x1000, True), (0x4000, False), (0x8000, False)])
def test_relro_followed_by_writable_data_must_end_on_a_16_kb_boundary(
    binary_factory, relro_size, is_rejected
):
    """As with GNU ld, one segment contains both RELRO and the writable data that follows it."""
    script = binary_factory.write_text_file(
        "layout.ld",
        "PHDRS { text PT_LOAD FILEHDR PHDRS; data PT_LOAD; dynamic PT_DYNAMIC; relro PT_GNU_RELRO; }"
        "SECTIONS { . = SIZEOF_HEADERS; .text : { *(.text*) } :text . = 0x8000;"
        f".dynamic : {{ *(.dynamic) }} :data :dynamic :relro"
        f" .got : {{ . += 1; . = ABSOLUTE({0x8000 + relro_size}); }} :data :relro"
        " .data : { *(.data) } :data }",
    )
    library = binary_factory.link_android_library(
        generate_c_source(["Function"]) + "int counter = 1;", "-T", script
    )
    assert len(get_findings(run_audit(library), "page-alignment")) == is_rejected


def test_relro_in_a_separate_segment_needs_no_alignment(binary_factory):
    library = binary_factory.link_android_library(
        generate_c_source(["Function"]) + "int counter = 1;", "-z", "common-page-size=4096"
    )
    assert get_findings(run_audit(library), "page-alignment") == []
