"""The packages of real builds, tested through the tools that consume them."""

import ctypes
import plistlib
import shutil

import pytest

from tests.apple.cross import CrossCompiler
from tests.install.projects import CURRENT_PLUGIN, OLD_PLUGIN, create_flutter_app, install, stage_test_release
from tests.package.consumers import run_with_cmake, run_with_pkg_config, write_client
from tests.support.commands import run_forge
from tests.support.fixtures import IOS_ARM64_BUILD
from tests.support.ruby import evaluate_podspec
from tests.support.stub_releases import CORE, METAL
from tflite_forge.audit import policy, privacy
from tflite_forge.binary import read_slices
from tflite_forge.core.files import list_files_recursively
from tflite_forge.dist import manifest as manifests

requires_ios_build = pytest.mark.real("ios")
requires_linux_build = pytest.mark.real("linux")
CLIENT_MAIN = """
int main(void) {
#ifdef __OBJC__
  TFLGpuDelegateOptions options = TFLGpuDelegateOptionsDefault();
  TFLGpuDelegateDelete(TFLGpuDelegateCreate(&options));
#endif
  return !TfLiteXNNPackDelegateCreate(0) + !TfLiteVersion();
}
"""


@pytest.fixture
def ios_directory(build):
    return build(*IOS_ARM64_BUILD) / "ios"


@pytest.fixture
def linux_directory(build):
    return build("build-linux", "--arch", "x86_64") / "linux-x86_64"


def ensure_list(value):
    return value if isinstance(value, list) else [value]


def get_linker_flags(pod_directory, specs):
    """Return the flags that CocoaPods derives from `specs` for an app that links the frameworks directly."""
    flags = [f"-F{pod_directory}"]
    for spec in specs:
        flags += [f"-l{name}" for name in ensure_list(spec["libraries"])]
        vendored_names = [path.removesuffix(".framework") for path in spec["vendored_frameworks"]]
        for name in vendored_names + spec.get("frameworks", []):
            flags += ["-framework", name]
        for name in spec.get("weak_frameworks", []):
            flags += ["-weak_framework", name]
    return flags


@requires_ios_build
@pytest.mark.parametrize("name", [CORE, METAL])
def test_framework_layout_matches_google_frameworks(ios_directory, tmp_path, name):
    framework = ios_directory / f"{name}.framework"
    expected_names = {name, "Headers", "Modules", "Licenses", "Info.plist", "PrivacyInfo.xcprivacy"}
    assert {path.name for path in framework.iterdir()} == expected_names
    [facts] = read_slices(framework / name)
    info = plistlib.loads((framework / "Info.plist").read_bytes())
    assert facts.kind == "object"
    assert facts.min_os == info["MinimumOSVersion"] == "12.0"
    privacy_manifest = plistlib.loads((framework / "PrivacyInfo.xcprivacy").read_bytes())
    assert (
        privacy.get_declared_categories(privacy_manifest)
        == privacy.find_required_categories(facts.undefined).keys()
    )
    assert any(
        "Apache License" in path.read_text()
        for path in list_files_recursively(framework / "Licenses").values()
    )
    shutil.unpack_archive(ios_directory / f"{name}_framework.zip", tmp_path)
    assert (tmp_path / framework.name / name).read_bytes() == (framework / name).read_bytes()


@requires_ios_build
@pytest.mark.parametrize(
    ("filename", "import_format"),
    [
        ("app.c", "#include <{0}/{0}.h>"),
        ("app.m", "#import <{0}/{0}.h>"),
        ("app.mm", "#import <{0}/{0}.h>"),
        ("module.m", "@import {0};"),
    ],
)
def test_client_compiles_and_links_with_podspec_flags(
    ios_directory, toolchain, tmp_path, filename, import_format
):
    compiler = CrossCompiler(toolchain, "arm64-ios", tmp_path)
    # The Metal header is Objective-C, so a C file cannot include it.
    names = [CORE] if filename.endswith(".c") else [CORE, METAL]
    source_path = compiler.write_file(filename, "\n".join([*map(import_format.format, names), CLIENT_MAIN]))
    module_flags = ["-fmodules", f"-fmodules-cache-path={tmp_path}"] if "@" in import_format else []
    object_path = compiler.compile_source(source_path, f"-F{ios_directory}", "-Werror", *module_flags)
    subspecs = evaluate_podspec(ios_directory / f"{CORE}.podspec")["subspecs"]
    result = compiler.try_link(
        object_path, "-dead_strip", "-lobjc", *get_linker_flags(ios_directory, subspecs)
    )
    assert (result.returncode, result.stderr) == (0, "")


@requires_ios_build
@pytest.mark.parametrize(
    ("plugin", "profile_name"), [(CURRENT_PLUGIN, "tflite-flutter"), (OLD_PLUGIN, "tflite-flutter-0.9")]
)
def test_app_with_installed_plugin_retains_the_dart_ffi_symbols(
    ios_directory, toolchain, tmp_path, plugin, profile_name
):
    shutil.copytree(ios_directory, tmp_path / "dist/ios")
    app, _ = create_flutter_app(tmp_path, plugin=plugin)
    install(stage_test_release(tmp_path / "dist"), app)
    pod_directory = app / "third_party/tflite_flutter/ios"
    compiler = CrossCompiler(toolchain, "arm64-ios", tmp_path)
    main_object = compiler.compile_source(compiler.write_file("app.c", "int main(void) { return 0; }"))
    flags = get_linker_flags(pod_directory, [evaluate_podspec(pod_directory / "tflite_flutter.podspec")])
    [facts] = read_slices(compiler.link_binary(main_object, "-dead_strip", "-lobjc", *flags))
    symbol_profile = policy.load_profile(profile_name)
    expected_symbols = {
        *symbol_profile.symbols,
        *symbol_profile.features["metal"].symbols,
        *symbol_profile.features["xnnpack"].symbols,
    }
    assert expected_symbols <= set(facts.exports)


@requires_ios_build
def test_generated_archives_can_be_repackaged(ios_directory, tmp_path):
    archives = sorted(ios_directory.glob("*_framework.zip"))
    result = run_forge("package", *archives, "--out", tmp_path)
    assert result.returncode == 0, result.stderr
    original_manifest = manifests.read_manifest(ios_directory)
    repackaged_manifest = manifests.read_manifest(tmp_path / "ios")
    assert repackaged_manifest.runtime_version == original_manifest.runtime_version
    expected_exports = sorted(library.exports for library in original_manifest.libraries)
    assert sorted(library.exports for library in repackaged_manifest.libraries) == expected_exports


@requires_linux_build
@pytest.mark.parametrize("run_client", [run_with_pkg_config, run_with_cmake])
def test_client_builds_against_the_archive_and_runs(linux_directory, tmp_path, run_client):
    prefix = tmp_path / "my libraries"
    shutil.unpack_archive(linux_directory / "tensorflowlite_c-linux-x86_64.zip", prefix)
    write_client(tmp_path, "tensorflow/lite/c/c_api.h")
    assert run_client(prefix, tmp_path) == "2.22.0"


@requires_linux_build
def test_installed_library_loads_and_exports_the_dart_ffi_symbols(linux_directory, tmp_path):
    install(linux_directory, tmp_path / "app")
    symbol_profile = policy.load_profile("tflite-flutter")
    library = ctypes.CDLL(str(tmp_path / "app/blobs" / symbol_profile.libraries["linux"]))
    expected_symbols = (*symbol_profile.symbols, *symbol_profile.features["xnnpack"].symbols)
    assert [symbol for symbol in expected_symbols if not hasattr(library, symbol)] == []
