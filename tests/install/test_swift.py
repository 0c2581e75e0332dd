"""The plugin's Swift package. Under --full, a real Swift toolchain reads it."""

import json
import random
import shutil
from contextlib import suppress
from pathlib import Path

import pytest

from tests.apple.cross import CrossCompiler
from tests.install.projects import (
    COPY,
    CURRENT_PLUGIN,
    OLD_PLUGIN,
    PACKAGE,
    PLUGIN_PACKAGE,
    SHARED,
    WITH_PACKAGE,
    create_flutter_app,
    format_xcode_project,
    install,
    write_files,
)
from tests.support.fixtures import IOS_ARM64_BUILD
from tests.support.ruby import evaluate_podspec
from tests.support.stub_releases import CORE, METAL
from tests.support.swift import run_in_swift_chroot
from tflite_forge.binary import read_slices
from tflite_forge.core.errors import ForgeError, InputError
from tflite_forge.install.integrations.swiftpm import LOADER_TARGET
from tflite_forge.projects.formats.swift_package import PackageManifest, get_name, is_runtime_dependency

FLUTTER = {
    "FlutterFramework/Sources/FlutterFramework/a.swift": "",
    "FlutterFramework/Package.swift": """// swift-tools-version: 5.9
import PackageDescription
let package = Package(name: "FlutterFramework", targets: [.target(name: "FlutterFramework")])
package.products = [.library(name: "FlutterFramework", targets: ["FlutterFramework"])]
""",
}
GOOGLE_PACKAGE_URL = "https://example.com/some/TensorFlowLiteSwift.git"


def test_an_app_with_no_podfile_needs_none(release, tmp_path):
    app, _ = create_flutter_app(tmp_path)
    (app / "ios/Podfile").unlink()
    result = install(release, app)
    manifest = PackageManifest(Path(), (app / COPY / PACKAGE).read_text())
    assert [get_name(target) for target in manifest.list_elements("targets")] == [LOADER_TARGET, CORE, METAL]
    assert not any("pod install" in step for step in result.next_steps)


def test_a_package_keeps_its_own_sources_and_dependencies(release, tmp_path):
    install(release, write_files(tmp_path, WITH_PACKAGE))
    text = (tmp_path / PACKAGE).read_text()
    removed_lines = [line for line in PLUGIN_PACKAGE.splitlines() if line not in text.splitlines()]
    assert all(
        "TensorFlowLite" in line or "products:" in line or "platforms:" in line for line in removed_lines
    )
    assert "TensorFlowLiteSwift" not in text and '[.iOS("12.0"), .macOS("10.15")]' in text


def test_shared_darwin_sources_get_the_frameworks_for_ios_alone(release, tmp_path):
    install(release, write_files(tmp_path, SHARED))
    spec = evaluate_podspec(tmp_path / "darwin/tflite_flutter.podspec")
    assert all((tmp_path / "darwin" / path).is_dir() for path in spec["ios"]["vendored_frameworks"])
    assert "vendored_frameworks" not in spec and not (tmp_path / "ios").exists()


def test_a_plugin_with_sources_and_no_package_is_left_to_cocoapods(release, tmp_path):
    result = install(release, write_files(tmp_path, OLD_PLUGIN))
    assert not (tmp_path / PACKAGE).exists() and any("will need CocoaPods" in note for note in result.notes)


def test_the_loader_keeps_both_frameworks_in_an_app_that_names_neither(release, toolchain, tmp_path):
    directory = (write_files(tmp_path, CURRENT_PLUGIN) / PACKAGE).parent
    install(release, tmp_path)
    cross = CrossCompiler(toolchain, "arm64-ios", tmp_path)
    main = cross.compile_source(cross.write_file("main.c", "int main(void) { return 0; }"))
    flags = ["-dead_strip", "-dead_strip_dylibs"]
    for name in (CORE, METAL):
        flags += ["-F", directory / f"{name}.xcframework/ios-arm64", "-framework", name]

    def list_loaded_frameworks(*objects):
        return [
            Path(path).name
            for path in read_slices(cross.link_binary(*objects, *flags))[0].needed
            if "Tensor" in path
        ]

    assert list_loaded_frameworks(main) == []
    assert list_loaded_frameworks(
        main, cross.compile_source(directory / f"Sources/{LOADER_TARGET}/loader.c", "-O2")
    ) == [CORE, METAL]


@pytest.mark.parametrize("dependency_source", ["project", "plugin", "resolved"])
def test_a_second_copy_through_swiftpm_is_noticed(release, tmp_path, dependency_source):
    reference = (
        f'R = {{isa = XCRemoteSwiftPackageReference; repositoryURL = "{GOOGLE_PACKAGE_URL}"; }};\nP = {{'
    )
    resolved = {
        "ios/Runner.xcworkspace/xcshareddata/swiftpm/Package.resolved": json.dumps(
            {"location": GOOGLE_PACKAGE_URL}
        )
    }
    files = {
        "project": {
            "ios/Runner.xcodeproj/project.pbxproj": format_xcode_project().replace("P = {", reference, 1)
        },
        "plugin": {"scanner/ios/scanner/Package.swift": PLUGIN_PACKAGE},
        "resolved": resolved,
    }
    app, _ = create_flutter_app(tmp_path, files[dependency_source])
    config = json.loads((app / ".dart_tool/package_config.json").read_text())
    config["packages"].append({"name": "scanner", "rootUri": "../scanner"})
    write_files(app, {".dart_tool/package_config.json": json.dumps(config)})
    with pytest.raises(ForgeError, match="two-runtimes"):
        install(release, app)
    other_app, _ = create_flutter_app(tmp_path / "own", resolved, WITH_PACKAGE)
    for _ in range(2):
        install(release, other_app)


@pytest.mark.parametrize(
    ("files", "expected_text"),
    [
        ({PACKAGE: "let package = Package("}, "is not Swift"),
        (
            {PACKAGE: PLUGIN_PACKAGE.replace("    targets: [\n", "    targets: own + [\n")},
            "computes `targets:`",
        ),
        (
            {"ios/tflite_flutter/Sources/tflite_flutter/A.swift": "import TensorFlowLite\n"},
            "Google's wrapper",
        ),
    ],
)
def test_an_unsupported_package_is_rejected(release, tmp_path, files, expected_text):
    with pytest.raises(InputError, match=expected_text):
        install(release, write_files(tmp_path, WITH_PACKAGE | files))


def test_the_reader_survives_damaged_swift():
    rng, read = random.Random(3), 0
    for _ in range(300):
        index = rng.randrange(len(PLUGIN_PACKAGE))
        text = (
            PLUGIN_PACKAGE[:index]
            + rng.choice(["", *'[](),"é\\\0', "/*", '"""'])
            + PLUGIN_PACKAGE[index + 1 :]
        )
        with suppress(InputError):
            manifest = PackageManifest(Path(), text)
            dependencies = manifest.list_elements("dependencies")
            for dependency in list(filter(is_runtime_dependency, dependencies))[:1]:
                manifest.remove_element(dependency)
                assert len(manifest.list_elements("dependencies")) == len(dependencies) - 1
                read += 1
    assert read > 50


@pytest.mark.full("swift")
@pytest.mark.parametrize("from_url", [False, True])
@pytest.mark.parametrize("plugin", [CURRENT_PLUGIN, WITH_PACKAGE, SHARED], ids=["new", "edited", "shared"])
def test_real_swift_reads_the_plugins_package(release, url, tmp_path, plugin, from_url):
    install(url if from_url else release, write_files(tmp_path, plugin))
    (path,) = tmp_path.glob("*/tflite_flutter/Package.swift")
    path.write_text(path.read_text().replace("http://", "https://"))
    write_files(path.parents[1], FLUTTER)
    package = json.loads(
        run_in_swift_chroot(tmp_path, "swift", "package", "--package-path", path.parent, "dump-package")
    )
    targets = {target["name"]: target for target in package["targets"]}
    assert all(
        targets[name]["type"] == "binary" and ("url" in targets[name]) == from_url for name in (CORE, METAL)
    )
    assert [next(iter(dependency.values()))[0] for dependency in targets[LOADER_TARGET]["dependencies"]] == [
        CORE,
        METAL,
    ]
    assert [(product["name"], product["targets"][0]) for product in package["products"]] == [
        ("tflite-flutter", LOADER_TARGET)
    ]
    assert [dependency["fileSystem"][0]["identity"] for dependency in package["dependencies"]] == [
        "flutterframework"
    ]
    if not from_url:
        description = run_in_swift_chroot(
            tmp_path, "swift", "package", "--package-path", path.parent, "describe"
        )
        assert "loader.c" in description and ("Plugin.swift" in description) == (plugin is not CURRENT_PLUGIN)


@pytest.mark.full("swift")
def test_real_swift_reads_the_releases_package_and_agrees_with_its_checksums(release):
    package = json.loads(
        run_in_swift_chroot(release, "swift", "package", "--scratch-path", "/tmp/build", "dump-package")
    )
    assert [target["name"] for target in package["targets"]] == [CORE, METAL]
    for target in package["targets"]:
        command = [
            "swift",
            "package",
            "--scratch-path",
            "/tmp/build",
            "compute-checksum",
            Path(target["url"]).name,
        ]
        assert run_in_swift_chroot(release, *command).strip() == target["checksum"]


CLIENT = """import TensorFlowLiteC
import TensorFlowLiteCCoreML

public func run(path: String) -> Bool {
  var cpu = TfLiteXNNPackDelegateOptionsDefault(), coreML = TfLiteCoreMlDelegateOptions()
  coreML.enabled_devices = TfLiteCoreMlDelegateAllDevices
  let options = TfLiteInterpreterOptionsCreate()
  TfLiteInterpreterOptionsAddDelegate(options, TfLiteCoreMlDelegateCreate(&coreML))
  TfLiteInterpreterOptionsAddDelegate(options, TfLiteXNNPackDelegateCreate(&cpu))
  let interpreter = TfLiteInterpreterCreate(TfLiteModelCreateFromFile(path), options)
  return TfLiteInterpreterInvoke(interpreter) == kTfLiteOk
}
"""
METAL_CLIENT = """import TensorFlowLiteC
import TensorFlowLiteCMetal

func add(options: OpaquePointer) {
  var metal = TFLGpuDelegateOptionsDefault()
  metal.wait_type = TFLGpuDelegateWaitTypePassive
  TfLiteInterpreterOptionsAddDelegate(options, TFLGpuDelegateCreate(nil))
}
"""


@pytest.mark.full("swift")
def test_swift_clients_compile_for_linux_with_a_mock_for_apples_metal(build, tmp_path):
    """Metal's header is Objective-C, with which Swift on Linux can only check types."""
    for framework in build(*IOS_ARM64_BUILD).glob("ios/*.framework"):
        shutil.copytree(framework, tmp_path / framework.name)
    files = {
        "Metal.framework/Headers/Metal.h": "@protocol MTLBuffer\n@end\n",
        "Metal.framework/Modules/module.modulemap": 'framework module Metal { header "Metal.h" export * }',
    }
    write_files(tmp_path, files | {"client.swift": CLIENT, "metal.swift": METAL_CLIENT})
    compiler = ["swiftc", "-parse-as-library", "-F", "."]
    assert "@TfLiteCoreMlDelegateCreate" in run_in_swift_chroot(
        tmp_path, *compiler, "-emit-ir", "client.swift"
    )
    run_in_swift_chroot(
        tmp_path, *compiler, "-typecheck", "-Xfrontend", "-enable-objc-interop", "metal.swift"
    )
