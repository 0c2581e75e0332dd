"""The `package` task, on Google's Xcode-built frameworks and on stub frameworks."""

import plistlib
import shutil

import pytest

from tests.apple.cross import CrossCompiler
from tests.install.projects import (
    CURRENT_PLUGIN,
    create_flutter_app,
    install,
    stage_test_release,
    write_files,
)
from tests.support.commands import run_command, run_forge
from tests.support.real_files import fetch_react_native_fast_tflite
from tests.support.ruby import evaluate_podspec
from tests.support.stub_releases import ARM_SIMULATOR, CORE, DEVICE, INTEL_SIMULATOR, METAL
from tflite_forge import pipeline
from tflite_forge.backends.prebuilt.backend import plan_prebuilt_jobs
from tflite_forge.backends.prebuilt.inputs import PrebuiltRequest
from tflite_forge.binary import read_slices
from tflite_forge.core.errors import InputError
from tflite_forge.core.progress import Reporter
from tflite_forge.dist import manifest as manifests

CORE_ML = "TensorFlowLiteCCoreML"


def get_device_framework(output_directory, name=CORE):
    return output_directory / f"{name}.xcframework/ios-arm64/{name}.framework"


def read_plist(path):
    return plistlib.loads(path.read_bytes())


def package_prebuilt(dist_directory, *paths, **request_fields):
    """Package `paths`, and return the build results and the notes."""
    with plan_prebuilt_jobs(paths, PrebuiltRequest(**request_fields)) as (jobs, notes):
        return [pipeline.run_build_job(job, dist_directory, Reporter()) for job in jobs], notes


@pytest.fixture(scope="module")
def google_output(tmp_path_factory):
    """The output directory of packaging Google's frameworks."""
    dist_directory = tmp_path_factory.mktemp("dist")
    result = run_forge("package", "--path", fetch_react_native_fast_tflite() / "ios", "--out", dist_directory)
    assert result.returncode == 0, result.stderr
    assert "[simulator-slice]" in result.stderr
    # The licence in the parent directory belongs to the plugin, so it must not be used.
    assert "--license" in result.stderr
    return dist_directory / "ios"


def test_missing_metadata_is_added_to_google_frameworks(google_output):
    manifest = manifests.read_manifest(google_output)
    assert manifest.runtime_version == "2.16.0"
    assert manifest.recipe == ""
    assert manifest.ops is None
    export_counts = [(library.name, len(library.exports)) for library in manifest.libraries]
    assert export_counts == [(CORE, 203), (CORE_ML, 2)]
    framework = get_device_framework(google_output)
    assert read_plist(framework / "Info.plist")["MinimumOSVersion"] == "12.0"
    assert "FileTimestamp" in (framework / "PrivacyInfo.xcprivacy").read_text()
    core, core_ml = evaluate_podspec(google_output / f"{CORE}.podspec")["subspecs"]
    assert core["frameworks"] == ["Foundation"]
    assert core_ml["weak_frameworks"] == ["CoreML"]


def test_original_files_of_google_frameworks_are_unchanged(google_output, toolchain, tmp_path):
    original_framework = fetch_react_native_fast_tflite() / f"ios/{CORE}.framework"
    packaged_framework = get_device_framework(google_output)
    run_command(
        toolchain.get_tool("lipo"), original_framework / CORE, "-thin", "arm64", "-output", tmp_path / CORE
    )
    assert (packaged_framework / CORE).read_bytes() == (tmp_path / CORE).read_bytes()
    for name in ("Modules/module.modulemap", f"Headers/{CORE}.h"):
        assert (packaged_framework / name).read_bytes() == (original_framework / name).read_bytes()


def test_podspec_flags_protect_google_symbols_from_dead_stripping(google_output, toolchain, tmp_path):
    compiler = CrossCompiler(toolchain, "arm64-ios", tmp_path)
    main_object = compiler.compile_source(compiler.write_file("app.c", "int main(void) { return 0; }"))
    binaries = [get_device_framework(google_output, name) / name for name in (CORE, CORE_ML)]
    retention_flags = []
    for subspec in evaluate_podspec(google_output / f"{CORE}.podspec")["subspecs"]:
        for driver_flag in subspec["user_target_xcconfig"]["OTHER_LDFLAGS"].split():
            retention_flags += driver_flag.split(",")[1:]

    def link_and_read_exports(*extra_flags):
        flags = ("-all_load", "-dead_strip", "-undefined", "dynamic_lookup", *extra_flags)
        executable = compiler.link_binary(main_object, *binaries, *flags)
        return set(read_slices(executable)[0].exports)

    assert "TfLiteCoreMlDelegateCreate" not in link_and_read_exports()
    libraries = manifests.read_manifest(google_output).libraries
    expected_symbols = {symbol for library in libraries for symbol in library.exports}
    assert expected_symbols <= link_and_read_exports(*retention_flags)


def test_google_frameworks_install_into_an_app_that_uses_core_ml(google_output, tmp_path):
    app, _ = create_flutter_app(tmp_path, {"lib/main.dart": "var d = CoreMlDelegate();"})
    install(google_output, app)
    spec = evaluate_podspec(app / "third_party/tflite_flutter/ios/tflite_flutter.podspec")
    linker_flags = set(spec["user_target_xcconfig"]["OTHER_LDFLAGS"].split())
    assert {"-Wl,-u,_TfLiteModelCreate", "-Wl,-u,_TfLiteCoreMlDelegateCreate"} <= linker_flags


@pytest.fixture
def create_framework(stub_release_factory, tmp_path):
    """A function that creates a framework, containing only a binary, in `subdirectory` of `tmp_path`."""

    def write_framework(subdirectory, name=CORE, slice_=DEVICE, linkage="static"):
        bundle = tmp_path / subdirectory / f"{name}.framework"
        return write_files(
            bundle, {name: stub_release_factory.get_binary(name, slice_, linkage).read_bytes()}
        )

    return write_framework


@pytest.mark.parametrize(("archive_format", "linkage"), [("zip", "static"), ("gztar", "dynamic")])
def test_separate_builds_in_an_archive_are_merged_and_can_be_released(
    create_framework, tmp_path, archive_format, linkage
):
    for slice_ in (DEVICE, ARM_SIMULATOR, INTEL_SIMULATOR):
        create_framework(f"in/{slice_.name}", CORE, slice_, linkage)
        create_framework(f"in/{slice_.name}", METAL, slice_, linkage)
    extra_files = {f"__MACOSX/{CORE}.framework/._{CORE}": "metadata", "ios-arm64/LICENSE.txt": "Terms."}
    write_files(tmp_path / "in", extra_files)
    archive = tmp_path / shutil.make_archive(tmp_path / "prebuilt binaries", archive_format, tmp_path / "in")
    [result], notes = package_prebuilt(tmp_path / "dist", archive)
    assert result.manifest.linkage == linkage
    assert result.warnings == []
    assert notes == []
    assert [len(library.slices) for library in result.manifest.libraries] == [3, 3]
    assert (
        get_device_framework(result.output_directory, METAL) / "Licenses/LICENSE.txt"
    ).read_text() == "Terms."

    plugin = write_files(tmp_path / "plugin", CURRENT_PLUGIN)
    install(stage_test_release(tmp_path / "dist"), plugin)
    install_directory = plugin / ("ios" if linkage == "static" else "ios/tflite_flutter")
    installed_binary = get_device_framework(install_directory, METAL) / METAL
    assert read_slices(installed_binary)[0].is_static == (linkage == "static")
    assert install(tmp_path / "dist", plugin).changes == ["~ tflite-forge.lock"]


def test_original_property_lists_are_merged_with_generated_entries(create_framework, tmp_path):
    original_info = {"CFBundleIdentifier": "com.example.ml", "CFBundleVersion": "", "MinimumOSVersion": "9.0"}
    original_entry = {
        "NSPrivacyAccessedAPIType": "NSPrivacyAccessedAPICategoryDiskSpace",
        "NSPrivacyAccessedAPITypeReasons": ["85F4.1"],
    }
    files = {
        "Info.plist": plistlib.dumps(original_info, fmt=plistlib.FMT_BINARY),
        "PrivacyInfo.xcprivacy": plistlib.dumps({"NSPrivacyAccessedAPITypes": [original_entry]}),
        "_CodeSignature/CodeResources": "stale",
        "data.bin": "preserved",
    }
    bundle = write_files(create_framework("in"), files)
    write_files(tmp_path, {"secret": "must not be packaged"})
    (bundle / "secret").symlink_to(tmp_path / "secret")
    [result], _ = package_prebuilt(tmp_path / "dist", bundle / CORE)
    framework = get_device_framework(result.output_directory)
    merged_info = read_plist(framework / "Info.plist")
    assert [merged_info[key] for key in original_info] == ["com.example.ml", "2.14.1", "12.0"]
    preserved_entry, added_entry = read_plist(framework / "PrivacyInfo.xcprivacy")[
        "NSPrivacyAccessedAPITypes"
    ]
    assert preserved_entry == original_entry
    assert added_entry["NSPrivacyAccessedAPITypeReasons"] == ["C617.1"]
    assert (framework / "data.bin").exists()
    assert not (framework / "_CodeSignature").exists()
    assert not (framework / "secret").exists()


def test_waived_rule_passes_the_audit_and_is_recorded(
    create_framework, stub_release_factory, toolchain, tmp_path
):
    compiler = CrossCompiler(toolchain, "arm64-ios", tmp_path)
    bundle = create_framework("in")
    leaking_object = compiler.compile_source(
        compiler.write_file("leak.cc", "namespace absl { int leaked() { return 1; } }")
    )
    core_binary = stub_release_factory.get_binary(CORE, DEVICE, "static")
    run_command(toolchain.get_tool("libtool"), "-static", "-o", bundle / CORE, leaking_object, core_binary)

    unwaived_result = run_forge("package", "--path", bundle, cwd=tmp_path)
    assert unwaived_result.returncode == 1, unwaived_result.stderr
    assert "[leaked-symbols]" in unwaived_result.stderr
    assert not (tmp_path / "dist/ios").exists()

    misspelled_result = run_forge("package", "--path", bundle, "--ignore", "leaked-symbol")
    assert misspelled_result.returncode == 2
    # The rule appears as the suggestion, and in the list of valid values.
    assert misspelled_result.stderr.count("leaked-symbols") == 2

    assert run_forge("package", "--path", bundle, "--ignore", "Leaked-Symbols", cwd=tmp_path).returncode == 0
    assert manifests.read_manifest(tmp_path / "dist/ios").waived == ("leaked-symbols",)


def test_unsupported_slice_is_skipped_with_a_note(create_framework, tmp_path):
    create_framework("in/ios")
    create_framework("in/mac", slice_=manifests.Slice("macos", "arm64"))
    [result], notes = package_prebuilt(tmp_path / "dist", tmp_path / "in")
    assert result.manifest.libraries[0].slices == (DEVICE,)
    for value in ("macos", "arm64", f"{CORE}.framework"):
        assert value in notes[0]


def test_unreadable_version_requires_the_runtime_version_flag(create_framework, tmp_path):
    bundle = create_framework("in")
    (bundle / CORE).write_bytes((bundle / CORE).read_bytes().replace(b"2.14.1", b"custom"))
    with pytest.raises(InputError, match="--runtime-version"):
        package_prebuilt(tmp_path / "dist", bundle)
    [result], _ = package_prebuilt(tmp_path / "dist", bundle, runtime_version="2.5.0")
    assert result.manifest.runtime_version == "2.5.0"


def create_nonexistent_path(create_framework):
    return create_framework("in").with_name("absent")


def create_directory_without_binaries(create_framework):
    return write_files(create_framework("in").with_name("docs"), {"a.txt": "text"})


def create_error_page_as_zip(create_framework):
    return write_files(create_framework("in"), {"a.zip": "Not Found"}) / "a.zip"


def create_git_lfs_pointer(create_framework):
    return write_files(create_framework("in"), {CORE: "version https://git-lfs.github.com/spec/v1"})


def create_truncated_plist(create_framework):
    return write_files(create_framework("in"), {"Info.plist": "<plist><dict>"})


def create_renamed_framework(create_framework):
    bundle = create_framework("in")
    return bundle.rename(bundle.with_stem("Renamed"))


def create_delegate_without_core(create_framework):
    return create_framework("in", METAL)


def create_conflicting_builds(create_framework):
    binary_path = create_framework("in/b") / CORE
    binary_path.write_bytes(binary_path.read_bytes().replace(b"2.14.1", b"2.14.0"))
    return create_framework("in/a").parents[1]


@pytest.mark.parametrize(
    ("create_input", "expected_values"),
    [
        (create_nonexistent_path, ["in/absent", "--path"]),
        (create_directory_without_binaries, ["in/docs", ".xcframework"]),
        (create_error_page_as_zip, ["a.zip", "Not Found"]),
        (create_git_lfs_pointer, ["Git LFS"]),
        (create_truncated_plist, [f"in/{CORE}.framework/Info.plist"]),
        (create_renamed_framework, ["in/Renamed.framework"]),
        (create_delegate_without_core, [METAL, "TfLiteInterpreterCreate"]),
        (create_conflicting_builds, ["in/a/", "in/b/", DEVICE.name]),
    ],
)
def test_invalid_input_is_named_in_the_error(create_framework, tmp_path, create_input, expected_values):
    with pytest.raises(InputError) as exc_info:
        package_prebuilt(tmp_path / "dist", create_input(create_framework))
    for value in expected_values:
        assert value in str(exc_info.value)
    assert not (tmp_path / "dist/ios").exists()
