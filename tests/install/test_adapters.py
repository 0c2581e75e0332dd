"""The edits in each type of project, with no compiler.

The release has text files in place of binaries, so the audit, which reads binaries, is the one part that is
mocked.
"""

import json
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.install import projects
from tests.install.projects import (
    COPY,
    PACKAGE,
    PODSPEC,
    create_flutter_app,
    install,
    snapshot_tree,
    uninstall,
    write_files,
)
from tflite_forge.core.files import compute_file_digest
from tflite_forge.dist.build_output import BuildOutput
from tflite_forge.dist.manifest import Library, Manifest, Pod
from tflite_forge.install import checks, installer
from tflite_forge.install.integrations import gradle
from tflite_forge.install.source import Download, FetchedBuild
from tflite_forge.platforms.base import Slice

URL = "https://example.com/releases/download/v1"
AAR = "tensorflowlite_c-android.aar"
DEVICE = (Slice("ios", "arm64", "12.0"),)
FRAMEWORKS = {"TensorFlowLiteC": "TfLiteVersion", "TensorFlowLiteCMetal": "TFLGpuDelegateCreate"}
UNITY_PLUGINS = "Packages/com.github.asus4.tflite/Plugins"


def create_build(directory, target, linkage, libraries, names):
    write_files(directory / target, dict.fromkeys(names, f"\0{target}"))
    files = {name: compute_file_digest(directory / target / name) for name in names}
    fields = {"recipe": "", "runtime_version": "2.22.0", "fingerprint": ""}
    manifest = Manifest(target=target, linkage=linkage, libraries=tuple(libraries), files=files, **fields)
    return BuildOutput(directory / target, manifest)


def create_builds(directory):
    for target, linkage, suffix in (
        ("ios", "static", "framework"),
        ("ios-dynamic", "dynamic", "xcframework"),
    ):
        libraries = [
            Library(
                name=name,
                path=f"{name}.{suffix}",
                archive=f"{name}.zip",
                slices=DEVICE,
                exports=(symbol,),
                pod=Pod(name[15:] or "Core"),
            )
            for name, symbol in FRAMEWORKS.items()
        ]
        yield create_build(
            directory, target, linkage, libraries, [f"{library.path}/{library.name}" for library in libraries]
        )
    for system, path in (
        ("linux", "lib/library.so"),
        ("macos", "lib/library.dylib"),
        ("windows", "lib/library.dll"),
    ):
        library = Library(
            name="tensorflowlite_c",
            path=path,
            archive="all.zip",
            slices=(Slice(system, "x86_64"),),
            exports=(),
        )
        yield create_build(directory, f"{system}-x86_64", "dynamic", [library], [path])
    slices = (Slice("android", "aarch64", "21"),)
    libraries = [
        Library(name=name, path="jniLibs", archive=AAR, slices=slices, exports=())
        for name in sorted(gradle.REQUIRED_LIBRARIES)
    ]
    yield create_build(directory, "android", "dynamic", libraries, [AAR])


@dataclass
class StubSource:
    builds: list
    location: str | Path = URL
    tag: str = "v1"

    def fetch_build(self, build, parent_directory):
        downloads = {
            library.archive: Download(f"{URL}/{library.archive}", "0" * 64)
            for library in build.manifest.libraries
        }
        return FetchedBuild(build.directory, build.manifest, downloads)


@pytest.fixture(autouse=True)
def stub_release(tmp_path, monkeypatch):
    source = StubSource(list(create_builds(tmp_path / "dist")))
    monkeypatch.setattr(installer, "open_source", lambda *_: source)
    monkeypatch.setattr(checks, "audit_build", lambda *_: None)


def create_app_project(directory):
    root = create_flutter_app(
        directory,
        projects.DESKTOP_FILES | {"android/settings.gradle.kts": "\r\n"},
        projects.WITH_UNUSED_KOTLIN,
    )[0]
    return root, {
        "pubspec.yaml": f"path: {COPY}",
        f"{COPY}/{PODSPEC}": "TensorFlowLiteCMetal.xcframework",
        f"{COPY}/{PACKAGE}": ".binaryTarget(",
        "android/settings.gradle.kts": 'apply(from = "tflite-forge/runtime.gradle")\r\n',
        "linux/CMakeLists.txt": "libtensorflowlite_c-linux.so",
        "windows/CMakeLists.txt": "libtensorflowlite_c-win.dll",
        "macos/Runner.xcodeproj/project.pbxproj": "tflite_forge.sh",
    }


def create_plugin_project(directory):
    root = write_files(directory / "plugin", projects.WITH_PACKAGE | {"android/build.gradle": "// Empty.\n"})
    return root, {
        PODSPEC: "TensorFlowLiteC.xcframework",
        PACKAGE: '"TensorFlowLiteLoader"',
        "android/build.gradle": "apply from: 'tflite-forge/runtime.gradle'",
    }


def create_react_native_app(directory):
    spec = "Pod::Spec.new { |s| s.dependency 'TensorFlowLiteC', '2.17.0' }"
    files = {
        "package.json": json.dumps({"dependencies": {"react-native": "0.80.0"}}),
        "node_modules/react-native-fast-tflite/plugin.podspec": spec,
        "ios/Podfile": "target 'App' do\n  use_native_modules!\nend\n",
        "android/settings.gradle": "include ':app'\n",
    }
    return write_files(directory / "app", files), {
        "ios/Podfile": "  pod 'TensorFlowLiteC', :path => 'TensorFlowLiteC'\n  use_native_modules!",
        "ios/TensorFlowLiteC/TensorFlowLiteC.podspec": "s.version = '2.17.0'",
        "android/settings.gradle": "runtime.gradle",
    }


def create_unity_project(directory):
    files = {"ProjectSettings/ProjectVersion.txt": "", f"{UNITY_PLUGINS}/../package.json": "{}"}
    expected_texts = {}
    for name, target in (
        ("Linux/x86_64/libtensorflowlite_c.so", "linux-x86_64"),
        ("macOS/libtensorflowlite_c.dylib", "macos-x86_64"),
        ("Windows/libtensorflowlite_c.dll", "windows-x86_64"),
        ("iOS/TensorFlowLiteC.framework/TensorFlowLiteC", "ios"),
    ):
        meta_name = name.removesuffix("/TensorFlowLiteC") + ".meta"
        files |= {f"{UNITY_PLUGINS}/{name}": "\0old", f"{UNITY_PLUGINS}/{meta_name}": "guid: 1\n"}
        expected_texts[f"{UNITY_PLUGINS}/{name}"] = f"\0{target}"
    return write_files(directory / "game", files), expected_texts


def create_directory(directory):
    root = write_files(directory / "libraries", {"TensorFlowLiteC.podspec": "# The user's podspec.\n"})
    return root, {
        "TensorFlowLiteC.podspec": "s.subspec 'Metal'",
        "blobs/libtensorflowlite_c-linux.so": "\0linux",
    }


@pytest.mark.parametrize("is_vendored", [False, True], ids=["downloaded", "vendored"])
@pytest.mark.parametrize(
    "create_project",
    [
        create_app_project,
        create_plugin_project,
        create_react_native_app,
        create_unity_project,
        create_directory,
    ],
)
def test_install_edits_the_project_once_and_uninstall_restores_every_byte(
    tmp_path, create_project, is_vendored
):
    root, expected_texts = create_project(tmp_path)
    before = snapshot_tree(root)
    install(URL, root, is_vendored=is_vendored)
    for name, expected_text in expected_texts.items():
        assert expected_text.encode() in (root / name).read_bytes(), name
    assert install(URL, root, is_vendored=is_vendored).changes == []
    assert install("", root).changes == []
    uninstall(root)
    assert snapshot_tree(root) == before
