"""Flutter apps and plugins, laid out as Flutter's tools leave them. Flutter itself is not run."""

import json

from tests.support.commands import require_program, run_command, run_forge
from tflite_forge.core.files import list_files_recursively
from tflite_forge.core.progress import Reporter
from tflite_forge.install import InstallRequest, install_release, uninstall_release
from tflite_forge.projects.lockfile import LOCK_FILENAME
from tflite_forge.projects.private_text import WORK_DIRECTORY
from tflite_forge.release.builds import ReleaseSelection
from tflite_forge.release.destination import parse_destination
from tflite_forge.release.stage import stage_release

TAG = "v2.14.1-1"
ASSETS = f"/acme/vision/releases/download/{TAG}"
COPY, PODSPEC = "third_party/tflite_flutter", "ios/tflite_flutter.podspec"
PACKAGE = "ios/tflite_flutter/Package.swift"

CURRENT_PLUGIN = {
    "pubspec.yaml": "name: tflite_flutter\nversion: 0.12.1\nflutter:\n  plugin:\n    platforms:\n"
    "      ios:\n        ffiPlugin: true\n",
    "lib/bindings.dart": "const mac = 'libtensorflowlite_c-mac.dylib';\nfinal made = CoreMlDelegate();\n",
    "example/lib/main.dart": "void main() {}\n",
    "ios/tflite_flutter.podspec": """\
Pod::Spec.new do |s|
  s.name = 'tflite_flutter'
  s.version = '0.0.1'
  s.summary = 'Models in Flutter'
  s.description = <<-TEXT
It's a plugin (for Flutter.
  TEXT
  s.license = { :file => '../LICENSE' }
  s.author = { 'A team' => 'team@example.com' }
  s.source = { :path => '.' }
  # s.source_files = 'Classes/**/*'
  s.dependency 'Flutter'
  pinned = '2.12.0'
  s.dependency 'TensorFlowLiteSwift', pinned
  s.dependency 'TensorFlowLiteSwift/CoreML', pinned
  s.platform = :ios, '11.0'
  s.static_framework = true
  s.pod_target_xcconfig = { 'DEFINES_MODULE' => 'YES', 'EXCLUDED_ARCHS[sdk=iphonesimulator*]' => 'i386' }
  s.swift_version = '5.0'
end
""",
}
OLD_PLUGIN = {
    "pubspec.yaml": "name: tflite_flutter\nversion: 0.9.0\nflutter:\n  plugin:\n    platforms:\n"
    "      ios:\n        pluginClass: TfliteFlutterPlugin\n",
    "lib/dlib.dart": "String name(String os, String ext) => 'libtensorflowlite_c-$os.$ext';\n",
    "ios/.gitignore": "TensorFlowLiteC.*framework/\n",
    "ios/Classes/TfliteFlutterPlugin.m": "// The plugin's class.\n",
    "ios/TensorFlowLiteC.framework/TensorFlowLiteC": "an old binary",
    "ios/tflite_flutter.podspec": """\
Pod::Spec.new do |s|
  s.name = 'tflite_flutter'
  s.version = '0.1.0'
  s.source_files = 'Classes/**/*'
  s.dependency 'Flutter'
  s.ios.vendored_frameworks = 'TensorFlowLiteC.framework'
  s.ios.deployment_target = '9.0'
  s.pod_target_xcconfig = { 'DEFINES_MODULE' => 'YES', 'VALID_ARCHS[sdk=iphonesimulator*]' => 'x86_64' }
  s.library = 'c++'
  s.xcconfig = { 'OTHER_LDFLAGS' => '-framework TensorFlowLiteC -all_load' }
end
""",
}
WITH_UNUSED_KOTLIN = CURRENT_PLUGIN | {
    "pubspec.yaml": CURRENT_PLUGIN["pubspec.yaml"] + "      android:\n        ffiPlugin: true\n",
    "android/build.gradle": "dependencies { implementation('com.google.ai.edge.litert:litert:1.4.0') }\n",
    "android/src/main/kotlin/Plugin.kt": "class Plugin\n",
}
APP_PUBSPEC = "name: my_app\n\ndependencies:\n  # Runs the model.\n  tflite_flutter: ^0.12.1\n"
RUNNER_CMAKE = "cmake_minimum_required(VERSION 3.13)\nproject(runner NONE)\n"
MAC_PROJECT = """\
// !$*UTF8*$!
{
\tobjects = {

/* Begin PBXNativeTarget section */
\t\tA1 /* Runner */ = {
\t\t\tisa = PBXNativeTarget;
\t\t\tbuildPhases = (
\t\t\t\tB1 /* Sources */,
\t\t\t);
\t\t\tproductType = "com.apple.product-type.application";
\t\t};
/* End PBXNativeTarget section */
\t};
}
"""
DESKTOP_FILES = {
    "linux/CMakeLists.txt": RUNNER_CMAKE,
    "windows/CMakeLists.txt": RUNNER_CMAKE.replace("\n", "\r\n").rstrip(),
    "macos/Runner.xcodeproj/project.pbxproj": MAC_PROJECT,
}
PLUGIN_PACKAGE = """\
// swift-tools-version: 5.9
import PackageDescription

let package = Package(
    name: "tflite_flutter",
    platforms: [.iOS(.v11), .macOS("10.15")],
    products: [.library(name: "tflite-flutter", targets: ["tflite_flutter"])],
    dependencies: [
        .package(name: "FlutterFramework", path: "../FlutterFramework"),
        // It's the runtime.
        .package(url: "https://example.com/some/TensorFlowLiteSwift.git", branch: "main")
    ],
    targets: [
        .target(
            name: "tflite_flutter",
            dependencies: [
                .product(name: "TensorFlowLiteSwift", package: "TensorFlowLiteSwift"),
                .product(name: "FlutterFramework", package: "FlutterFramework"),
                "TensorFlowLiteCMetal"
            ]
        ),
        .binaryTarget(name: "TensorFlowLiteCMetal", path: "TensorFlowLiteCMetal.xcframework")
    ]
)
"""
WITH_PACKAGE = CURRENT_PLUGIN | {
    PACKAGE: PLUGIN_PACKAGE,
    "ios/tflite_flutter/Sources/tflite_flutter/Plugin.swift": "public let name = 1\n",
    "ios/tflite_flutter/TensorFlowLiteCMetal.xcframework/Info.plist": "An old one.",
}
SHARED = {name.replace("ios/", "darwin/"): text for name, text in WITH_PACKAGE.items()} | {
    "pubspec.yaml": CURRENT_PLUGIN["pubspec.yaml"] + "        sharedDarwinSource: true\n"
}


def format_xcode_project(project="13.0", app=None, tests="9.0"):
    """Deployment targets for the project, for the app's target and for a target of tests."""

    def format_configurations(key, version):
        setting = f"IPHONEOS_DEPLOYMENT_TARGET = {version};" if version else ""
        return (
            f"{key}L = {{isa = XCConfigurationList; buildConfigurations = ({key}C /* Release */, ); }};\n"
            f"{key}C = {{isa = XCBuildConfiguration; name = Release; buildSettings = {{ {setting} }}; }};\n"
        )

    return (
        "// !$*UTF8*$!\n{ rootObject = P; objects = {\n"
        "P = {isa = PBXProject; buildConfigurationList = PL; };\n"
        'A = {productType = "com.apple.product-type.application"; buildConfigurationList = AL; };\n'
        'T = {productType = "com.apple.product-type.bundle.unit-test"; buildConfigurationList = TL; };\n'
        f"{format_configurations('P', project)}{format_configurations('A', app)}"
        f"{format_configurations('T', tests)}}}; }}\n"
    )


def write_files(directory, files):
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return directory


def create_flutter_app(parent_directory, files=(), plugin=CURRENT_PLUGIN):
    """An app after `flutter pub get`, and the plugin's directory in pub's cache."""
    cached = write_files(parent_directory / "my home/.pub-cache/hosted/pub.dev/tflite_flutter-0.12.1", plugin)
    config = {"configVersion": 2, "packages": [{"name": "tflite_flutter", "rootUri": cached.as_uri()}]}
    default_files = {
        "pubspec.yaml": APP_PUBSPEC,
        ".dart_tool/package_config.json": json.dumps(config),
        "lib/main.dart": "// No CoreMlDelegate() here.\nvar a = GpuDelegate(), b = 'CoreMlDelegate()';\n",
        "ios/Podfile": "# platform :ios, '9.0'\ntarget 'Runner' do\nend\n",
        "ios/Runner.xcodeproj/project.pbxproj": format_xcode_project(),
    }
    return write_files(parent_directory / "my app", default_files | dict(files)), cached


def read_files(directory):
    """Every file but install's own, and Git's."""
    files = list_files_recursively(directory).items()
    return {
        name: path.read_bytes() for name, path in files if WORK_DIRECTORY not in name and ".git/" not in name
    }


def read_files_without_lock(directory):
    return {name: data for name, data in read_files(directory).items() if name != LOCK_FILENAME}


def snapshot_tree(directory):
    """Every directory and file outside Git's own, with its bytes and whether it is a program."""
    paths = {path.relative_to(directory).as_posix(): path for path in directory.rglob("*")}
    return {
        name: path.is_file() and (path.read_bytes(), path.stat().st_mode & 0o100)
        for name, path in paths.items()
        if name.partition("/")[0] != ".git"
    }


def run_git(directory, *arguments):
    settings = ("-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "gc.auto=0")
    return run_command(require_program("git"), *settings, *arguments, cwd=directory)


def commit_all(directory):
    for command in (["init", "--quiet"], ["add", "--all"], ["commit", "--quiet", "--message", "Work"]):
        run_git(directory, *command)


def stage_test_release(dist, api_url="", repo="acme/vision", tag=TAG):
    return stage_release(
        dist, parse_destination(tag, repo, api_url, {}), ReleaseSelection(allow_no_simulator=True)
    ).release.directory


def map_assets(release):
    return {f"{ASSETS}/{path.name}": path.read_bytes() for path in release.iterdir() if path.is_file()}


def install(release, directory, platforms=(), linkage="", **options):
    """Do what the task does, in this process."""
    request = InstallRequest(
        directory=directory, release=str(release), platforms=platforms, linkage=linkage, **options
    )
    return install_release(request, Reporter())


def uninstall(directory):
    return uninstall_release(directory)


def list_diagnosed_errors(directory):
    report = json.loads(run_forge("diagnose", directory, "--json").stdout)
    return [finding["rule"] for finding in report["findings"] if finding["severity"] == "error"]
