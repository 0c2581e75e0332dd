"""Projects laid out as their tools leave them. The tools themselves are not run."""

import json
import random
import subprocess
import sys
from pathlib import Path

import pytest

from tests.install.projects import (
    APP_PUBSPEC,
    CURRENT_PLUGIN,
    OLD_PLUGIN,
    create_flutter_app,
    format_xcode_project,
    write_files,
)
from tests.runtime import graphs
from tests.support import models
from tests.support.commands import run_forge
from tflite_forge.core import log_patterns
from tflite_forge.diagnose import diagnose_project

CRASH = "Failed to lookup symbol (dlsym(RTLD_DEFAULT, TFLGpuDelegateCreate): symbol not found)"
STRIPPED = (
    "Failed to lookup symbol 'TfLiteModelCreate': dlsym(RTLD_DEFAULT, TfLiteModelCreate): symbol not found"
)
LOCK = "PODS:\n  - TensorFlowLiteC/Metal (2.12.0)\n  - TensorFlowLiteSwift (2.12.0)\n"
PROJECT = "ios/Runner.xcodeproj/project.pbxproj"
GRADLE = "android/app/build.gradle"


def list_errors(directory, log=""):
    return [
        finding.rule for finding in diagnose_project(directory, log).findings if finding.severity == "error"
    ]


def format_project_with_strip_style(target_setting="", base=False):
    head = "AC = {isa = XCBuildConfiguration; name = Release; "
    reference = "X = {path = Flutter/Release.xcconfig; };\n"
    settings = f"{'baseConfigurationReference = X; ' * base}buildSettings = {{ {target_setting}"
    return format_xcode_project().replace(f"{head}buildSettings = {{ ", f"{reference}{head}{settings}")


def test_the_fix_for_missing_metal_is_a_subspec_with_googles_pods(tmp_path):
    app, _ = create_flutter_app(tmp_path)
    first = diagnose_project(app / "ios", f"Launching...\r\n\r\n{CRASH}\r\n").findings[0]
    assert first.rule == "metal-missing" and "main.dart:2" in first.message and CRASH in first.message
    assert "pod 'TensorFlowLiteSwift/Metal'" in first.fix


def test_the_fix_for_missing_metal_is_a_build_with_a_vendored_framework(tmp_path):
    plugin = {name: text for name, text in OLD_PLUGIN.items() if ".framework" not in name}
    app, _ = create_flutter_app(tmp_path, plugin=plugin)
    first = diagnose_project(app, CRASH).findings[0]
    assert "build-ios --metal" in first.fix and f"install '{app}' --release dist" in first.fix
    assert list_errors(app, "Error (Xcode): Framework not found TensorFlowLiteC")[0] == "podspec-path"


def test_a_plugins_example_app_is_read_and_the_plugins_own_code_is_not_a_use(tmp_path):
    example = {
        "example/pubspec.yaml": "name: example\ndependencies:\n  tflite_flutter:\n    path: ../\n",
        "example/lib/main.dart": "final gpu = GpuDelegate();",
    }
    plugin = write_files(tmp_path, CURRENT_PLUGIN | example)
    assert list_errors(plugin / "example") == ["metal-missing"]
    assert list_errors(plugin) == []


def test_with_metal_linked_the_same_crash_is_the_archives_strip(tmp_path):
    app, _ = create_flutter_app(tmp_path, {"ios/Podfile.lock": LOCK})
    assert list_errors(app, CRASH) == list_errors(app, STRIPPED) == list_errors(app) == ["app-strip-style"]
    assert (
        "ios gets TensorFlow Lite 2.12.0, according to Podfile.lock"
        in diagnose_project(app, "").findings[-1].message
    )


@pytest.mark.parametrize(
    ("target_setting", "expected_rules"),
    [("", []), ('STRIP_STYLE = "non-global";', []), ("STRIP_STYLE = all;", ["app-strip-style"])],
)
def test_the_targets_strip_style_overrides_the_pods_xcconfig(tmp_path, target_setting, expected_rules):
    files = {
        "ios/Podfile.lock": LOCK,
        PROJECT: format_project_with_strip_style(target_setting, base=True),
        "ios/Flutter/Release.xcconfig": '\ufeff#include? "../Pods/Pods-Runner.xcconfig"\r\n'
        '#include "Release.xcconfig"\r\n',
        "ios/Pods/Pods-Runner.xcconfig": "// STRIP_STYLE = all\nSTRIP_STYLE = non-global\n",
        "ios/Flutter/Flutter.podspec": "Pod::Spec.new { |s| s.vendored_frameworks = 'path/to/nothing' }",
        "build/libtensorflowlite_c.so": "",
    }
    assert list_errors(create_flutter_app(tmp_path, files)[0]) == expected_rules


@pytest.mark.parametrize(
    ("artifacts", "log", "rule"),
    [
        (
            ["org.tensorflow:tensorflow-lite:$v"],
            "libtensorflowlite_jni.so is not 16 KB aligned",
            "android-pages",
        ),
        (
            ["com.google.ai.edge.litert:litert:1.4.0"],
            'cannot locate symbol "strtod_l" referenced by',
            "android-api",
        ),
        (
            ["org.tensorflow:tensorflow-lite-gpu:${v}"],
            "R8: Missing class org.tensorflow.lite.gpu.G",
            "android-gpu-api",
        ),
        (
            ["org.tensorflow:tensorflow-lite:2.11.0", "com.google.ai.edge.litert:litert:1.4.1"],
            "Duplicate class org.tensorflow.lite.DataType found",
            "android-two-runtimes",
        ),
    ],
)
def test_gradles_dependencies_explain_androids_messages(tmp_path, artifacts, log, rule):
    lines = "".join(f'implementation "{artifact}"\n' for artifact in artifacts)
    app, _ = create_flutter_app(tmp_path, {GRADLE: f"def v = '2.11.0'\nminSdkVersion 21\n{lines}"})
    assert list_errors(app, log)[0] == rule
    write_files(app, {GRADLE: 'implementation "com.google.ai.edge.litert:litert:1.4.1"\n'})
    assert list_errors(app, log)[0] == "log"


def test_a_model_is_judged_by_each_platforms_runtime(tmp_path):
    old = CURRENT_PLUGIN | {"android/build.gradle": "implementation 'org.tensorflow:tensorflow-lite:2.3.0'"}
    files = {
        "assets/My Model.TFLITE": models.read_model_bytes("convnext.dynamic"),
        "assets/add.tflite": graphs.build_add_model(),
    }
    first = diagnose_project(
        create_flutter_app(tmp_path, files, old)[0], "Didn't find op for builtin opcode 'MEAN'"
    ).findings[0]
    assert first.rule == "model-runtime-version" and first.path.endswith("My Model.TFLITE")


@pytest.mark.parametrize(
    ("files", "rule", "expected_fix"),
    [
        (
            {
                "package.json": '{"dependencies": {"react-native": "0.80.0"}}',
                "App.tsx": "useTensorflowModel(model, 'core-ml')",
                "ios/Podfile.lock": "PODS:\n  - TensorFlowLiteC/Core (2.17.0)\n",
            },
            "coreml-missing",
            "$EnableCoreMLDelegate",
        ),
        (
            {
                "ProjectSettings/ProjectVersion.txt": "",
                "Assets/Plugins/Android/libtensorflowlite_jni.so": "version https://git-lfs.github.com/spec/v1\n",
            },
            "bad-input",
            "git lfs pull",
        ),
        (
            {"buildozer.spec": 'android.gradle_dependencies = "org.tensorflow:tensorflow-lite:+"'},
            "kivy-quotes",
            "quotes",
        ),
        (
            {
                "App.xcodeproj/project.pbxproj": format_xcode_project(),
                "Podfile": "pod 'TensorFlowLiteSwift', '2.17.0'",
                "App/Model.swift": "let gpu = MetalDelegate()",
            },
            "metal-missing",
            "TensorFlowLiteSwift/Metal",
        ),
        ({"Package.swift": "platforms: [.iOS(.v12)]"}, "package-floor", '.iOS("15.0")'),
    ],
)
def test_other_kinds_of_project(tmp_path, files, rule, expected_fix):
    first = diagnose_project(write_files(tmp_path, files), "").findings[0]
    assert first.rule == rule and expected_fix in first.fix


def test_every_fix_can_be_formatted_and_random_lines_do_not_hide_a_match():
    assert all(
        "{" not in failure.fix.format(forge="f", app="a") for failure in log_patterns.load_patterns().app
    )
    for seed in range(20):
        rng = random.Random(seed)
        lines = ["".join(rng.choices("ab (\t'\x1b[é", k=rng.randrange(3000))) for _ in range(9)]
        lines.insert(rng.randrange(9), f"[ERROR:flutter] {CRASH}")
        assert [
            match.failure.delegate
            for match in log_patterns.match_app_log(rng.choice(["\n", "\r\n"]).join(lines))
        ] == ["metal"]


@pytest.mark.slow
def test_the_task_reads_standard_input_and_rejects_invalid_arguments(tmp_path):
    app, _ = create_flutter_app(tmp_path)
    command = [Path(sys.executable).with_name("tflite-forge"), "diagnose", app, "--log", "-", "--json"]
    ended = subprocess.run(command, input=CRASH, capture_output=True, text=True)
    assert (ended.returncode, json.loads(ended.stdout)["findings"][0]["rule"]) == (1, "metal-missing")
    for arguments, expected_text in [
        ([tmp_path], f"--path {tmp_path}"),
        ([app, "--log", "gone.log"], "--log gone.log"),
    ]:
        ended = run_forge("diagnose", *arguments)
        assert ended.returncode == 2 and expected_text in ended.stderr


@pytest.mark.parametrize(
    "files",
    [
        {"lib/main.dart": "final options = InterpreterOptions()..useMetalDelegateForIOS = true;"},
        {
            "lib/main.dart": "",
            "pubspec.yaml": APP_PUBSPEC + "  ml: {path: ../ml}\n",
            "../ml/lib/ml.dart": "GpuDelegate();",
        },
    ],
    ids=["option", "path dependency"],
)
def test_diagnose_finds_each_use_of_metal_that_install_finds(tmp_path, files):
    assert "metal-missing" in list_errors(create_flutter_app(tmp_path, files)[0])
    assert "metal-missing" not in list_errors(
        create_flutter_app(tmp_path / "control", {"lib/main.dart": ""})[0]
    )
