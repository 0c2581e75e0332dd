"""React Native, Unity, and projects that cannot be served."""

import json
import shutil

import pytest

from tests.install.projects import (
    format_xcode_project,
    install,
    list_diagnosed_errors,
    read_files,
    snapshot_tree,
    uninstall,
    write_files,
)
from tests.support import stub_releases as littles
from tests.support.commands import run_forge
from tests.support.fixtures import IOS_ARM64_BUILD
from tests.support.real_files import fetch_npm_archive, fetch_react_native_fast_tflite, unpack_cached_archive
from tests.support.ruby import evaluate_podspec
from tests.support.stub_releases import CORE, METAL
from tflite_forge.binary import read_slices
from tflite_forge.core.errors import ForgeError

PLUGIN = "node_modules/react-native-fast-tflite"
PODFILE = """\
platform :ios, min_ios_version_supported
# target 'Old' do use_native_modules! end
target 'Widget' do
end

target 'App' do
  config = use_native_modules!
end
"""
PLUGINS = "Packages/com.github.asus4.tflite/Plugins"
UNITY_FILES = [
    f"iOS/{CORE}.framework",
    f"iOS/{METAL}.framework",
    "Linux/x86_64/libtensorflowlite_c.so",
    "Linux/x86_64/libtensorflowlite_gpu_delegate.so",
    "Windows/libtensorflowlite_c.dll",
    "macOS/libtensorflowlite_c.dylib",
]


@pytest.fixture(scope="module")
def frameworks_with_current_headers(toolchain, tmp_path_factory):
    """Stub frameworks, whose headers have the type that the plugin's C++ names."""
    directory = write_files(
        tmp_path_factory.mktemp("little"), {f"{CORE}-headers/c_api_types.h": "enum { kTfLiteBFloat16 };\n"}
    )
    return littles.StubReleaseFactory(toolchain, directory).create_ios_build(
        directory / "dist", "dynamic", (littles.DEVICE,)
    )


def create_react_native_app(directory, files=(), plugin=None):
    plugin = (
        plugin or unpack_cached_archive(fetch_npm_archive("react-native-fast-tflite", "1.6.1")) / "package"
    )
    default_files = {
        "package.json": json.dumps({"dependencies": {"react-native": "0.80.0"}}),
        "ios/Podfile": PODFILE,
        "ios/App.xcodeproj/project.pbxproj": format_xcode_project("15.1"),
        "android/settings.gradle": "",
    }
    default_files |= {
        f"{PLUGIN}/{path.name}": path.read_bytes() for path in plugin.glob("*.*") if path.is_file()
    }
    return write_files(
        directory, {name: text for name, text in (default_files | dict(files)).items() if text is not None}
    )


def create_unity_project(directory, package="Packages/com.github.asus4.tflite"):
    files = {"package.json": '{"version": "2.19.0"}', "Runtime/Interpreter.cs": "class Interpreter {}\n"}
    for name in UNITY_FILES:
        binary = f"{name}/{name[4:-10]}" if name.endswith(".framework") else name
        files |= {f"Plugins/{binary}": b"\0old", f"Plugins/{name}.meta": f"guid: {name}\n"}
    write_files(directory / package, files)
    return write_files(directory, {"ProjectSettings/ProjectVersion.txt": "", "Assets/Game.cs": ""})


def test_react_native_gets_a_pod_with_the_version_that_the_plugin_pins(
    frameworks_with_current_headers, tmp_path
):
    before = snapshot_tree(create_react_native_app(tmp_path))
    for _ in range(2):
        install(frameworks_with_current_headers, tmp_path)
    spec = evaluate_podspec(tmp_path / f"ios/{CORE}/{CORE}.podspec")
    assert (spec["version"], spec["default_subspecs"], spec["platforms"]) == (
        "2.17.0",
        ["Core"],
        {"ios": "15.1"},
    )
    assert (tmp_path / f"ios/{CORE}" / spec["subspecs"][0]["vendored_frameworks"][0]).is_dir()
    assert (tmp_path / "ios/Podfile").read_text().splitlines()[7] == f"  pod '{CORE}', :path => '{CORE}'"
    assert {name.partition("/")[0] for name in read_files(tmp_path).keys() - before.keys()} == {
        "ios",
        "tflite-forge.lock",
    }
    lock = f"PODS:\n  - react-native-fast-tflite (1.6.1):\n    - {CORE} (= 2.17.0)\n  - {CORE} (2.17.0)\n"
    assert list_diagnosed_errors(write_files(tmp_path, {"ios/Podfile.lock": lock})) == ["pods-outdated"]
    lock += f"EXTERNAL SOURCES:\n  {CORE}:\n    :path: {CORE}\n"
    result = run_forge("diagnose", write_files(tmp_path, {"ios/Podfile.lock": lock}))
    assert result.returncode == 0 and "ios gets TensorFlow Lite 2.14.1" in result.stdout, result.stdout
    (tmp_path / "ios/Podfile.lock").unlink()
    uninstall(tmp_path)
    assert snapshot_tree(tmp_path) == before


@pytest.mark.real("ios")
def test_react_native_gets_core_ml_from_the_real_build(build, tmp_path):
    install(
        build(*IOS_ARM64_BUILD),
        create_react_native_app(tmp_path, {"ios/Podfile": f"$EnableCoreMLDelegate=true\n{PODFILE}"}),
    )
    assert [
        subspec["name"] for subspec in evaluate_podspec(tmp_path / f"ios/{CORE}/{CORE}.podspec")["subspecs"]
    ] == [
        "Core",
        "CoreML",
    ]


@pytest.mark.parametrize(
    ("files", "expected_text"),
    [
        ({"ios/Podfile": None}, "expo prebuild"),
        ({"ios/Podfile": f"$EnableCoreMLDelegate = true\n{PODFILE}"}, "coreml-missing"),
        ({"ios/Podfile": f"pod '{CORE}', '2.17.0'\n{PODFILE}"}, "two-runtimes"),
        ({"ios/Podfile": "target 'App' do\nend\n"}, "does not call use_native_modules"),
    ],
)
def test_a_react_native_app_that_would_not_build_is_refused(
    frameworks_with_current_headers, tmp_path, files, expected_text
):
    with pytest.raises(ForgeError, match=expected_text):
        install(frameworks_with_current_headers, create_react_native_app(tmp_path, files))


def test_a_plugin_with_its_own_frameworks_and_headers_that_are_too_old_are_refused(release, tmp_path):
    with pytest.raises(
        ForgeError, match=r"(?s)kTfLiteBFloat16.*1\.0\.0 does not get its runtime from the pod"
    ):
        install(release, create_react_native_app(tmp_path, plugin=fetch_react_native_fast_tflite()))


@pytest.mark.parametrize(
    "package", ["Packages/com.github.asus4.tflite", "Library/PackageCache/com.github.asus4.tflite@1a2b"]
)
def test_unitys_plugin_directories_are_filled_and_keep_their_meta_files(release, tmp_path, package):
    before = snapshot_tree(create_unity_project(tmp_path, package))
    result = install(release, tmp_path, ["ios", "linux-x86_64", "macos", "windows"])
    plugins = tmp_path / PLUGINS
    assert all((plugins / f"{name}.meta").read_text() == f"guid: {name}\n" for name in UNITY_FILES)
    assert [(facts.platform, facts.kind) for facts in read_slices(plugins / UNITY_FILES[1] / METAL)] == [
        ("ios", "object")
    ]
    assert [read_slices(plugins / UNITY_FILES[n])[0].platform for n in (2, 4, 5)] == [
        "linux",
        "windows",
        "macos",
    ]
    assert any("no libtensorflowlite_gpu_delegate.so" in note for note in result.notes)
    assert install("", tmp_path).changes == []
    uninstall(tmp_path)
    assert snapshot_tree(tmp_path) == before


def test_frameworks_that_unitys_package_cannot_use_are_rejected(newer_release, tmp_path):
    write_files(
        create_unity_project(tmp_path),
        {"ProjectSettings/ProjectSettings.asset": "  iOSTargetOSVersionString: 11.0\n"},
    )
    with pytest.raises(ForgeError, match=r"(?s)--linkage static.*--metal.*Version is 11\.0"):
        install(newer_release, tmp_path)


@pytest.mark.parametrize(
    ("files", "expected_text"),
    [
        ({"buildozer.spec": ""}, "is a Kivy app"),
        ({"ProjectSettings/ProjectVersion.txt": ""}, "does not use the package"),
        ({"package.json": '{"dependencies": {"expo": "54"}}'}, "has no react-native-fast-tflite"),
    ],
)
def test_an_unsupported_project_gets_an_error_with_the_cause(
    frameworks_with_current_headers, tmp_path, files, expected_text
):
    result = run_forge("install", write_files(tmp_path, files), "--release", frameworks_with_current_headers)
    assert result.returncode != 0 and expected_text in result.stderr, result.stderr
    assert read_files(tmp_path).keys() == files.keys()


def test_an_install_that_expo_prebuild_erased_is_diagnosed_and_restored(
    frameworks_with_current_headers, tmp_path
):
    install(frameworks_with_current_headers, create_react_native_app(tmp_path))
    installed = read_files(tmp_path)
    shutil.rmtree(tmp_path / "ios")
    assert list_diagnosed_errors(create_react_native_app(tmp_path)) == ["install-damaged"]
    install("", tmp_path)
    assert read_files(tmp_path) == installed
