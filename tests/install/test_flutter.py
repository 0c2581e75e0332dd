import json
import os

import pytest

from tests.install.projects import (
    APP_PUBSPEC,
    COPY,
    CURRENT_PLUGIN,
    OLD_PLUGIN,
    PODSPEC,
    create_flutter_app,
    format_xcode_project,
    install,
    read_files,
    write_files,
)
from tests.support.commands import require_program, run_command, run_forge
from tests.support.ruby import evaluate_podspec
from tests.support.stub_releases import CORE, METAL
from tflite_forge.binary import read_slices
from tflite_forge.core.errors import ForgeError, InputError
from tflite_forge.projects.formats.mappings import read_yaml

STATIC = [f"{CORE}.xcframework", f"{METAL}.xcframework"]
BUNDLES = [f"tflite_flutter/{name}" for name in STATIC]


def read_core_kind(ios):
    (binary,) = ios.rglob(f"ios-arm64/{CORE}.framework/{CORE}")
    return read_slices(binary)[0].kind


def test_an_app_gets_its_own_copy_of_the_plugin_with_dynamic_frameworks(release, tmp_path):
    app, cached = create_flutter_app(tmp_path)
    before = read_files(cached)
    result = run_forge("install", "--release", release, "--into", app, env={"PATH": ""})
    assert result.returncode == 0, result.stderr
    assert "flutter pub get" in result.stdout
    assert read_files(cached) == before
    override = f"\ndependency_overrides:\n  tflite_flutter:\n    path: {COPY}\n"
    assert (app / "pubspec.yaml").read_text() == APP_PUBSPEC + override
    assert (app / ".tflite-forge/backup-1/pubspec.yaml").read_text() == APP_PUBSPEC
    assert {path.name for path in (app / COPY).iterdir()} == {"pubspec.yaml", "lib", "ios"}
    assert read_core_kind(app / COPY / "ios") == "shared"
    assert os.access(app / COPY / f"ios/{BUNDLES[0]}/ios-arm64/{CORE}.framework/{CORE}", os.X_OK)
    spec = evaluate_podspec(app / COPY / PODSPEC)
    assert (spec["dependencies"], spec["vendored_frameworks"]) == ({"Flutter": []}, BUNDLES)
    assert (spec["static_framework"], spec["platforms"]) == (True, {"ios": "13.0"})
    assert (spec["version"], spec["license"]) == ("0.0.1", {"file": f"{CORE}-LICENSES.txt"})
    assert spec["pod_target_xcconfig"] == {"DEFINES_MODULE": "YES"}
    assert "source_files" not in spec


def test_dry_lists_the_changes_and_makes_none(release, tmp_path):
    app, _ = create_flutter_app(tmp_path)
    before = sorted(tmp_path.rglob("*"))
    result = run_forge("--dry", "install", "--release", release, "--into", app)
    assert f"+ {COPY}/{PODSPEC}" in result.stdout, result.stderr
    output_lines = result.stdout.splitlines()
    assert {
        "--- a/pubspec.yaml",
        "+dependency_overrides:",
        "-  s.dependency 'TensorFlowLiteSwift', pinned",
    } < {*output_lines}
    assert len(output_lines) < 120
    assert sorted(tmp_path.rglob("*")) == before


@pytest.mark.parametrize("plugin", [CURRENT_PLUGIN, OLD_PLUGIN], ids=["current", "0.9"])
@pytest.mark.parametrize("linkage", ["static", "dynamic"])
def test_a_second_run_changes_nothing_and_keeps_the_users_edits(release, tmp_path, plugin, linkage):
    app, _ = create_flutter_app(tmp_path, plugin=plugin)
    install(release, app, linkage=linkage)
    write_files(app / COPY, {"lib/mine.dart": "// An edit.\n"})
    before = read_files(app)
    result = install(release, app, linkage=linkage)
    assert (result.changes, result.backup_directories, read_files(app)) == ([], [], before)


def test_version_0_9_keeps_its_sources_without_the_harmful_flags(release, tmp_path):
    plugin = write_files(tmp_path / "plugin", OLD_PLUGIN)
    (backup,) = install(release, plugin / "ios", linkage="static").backup_directories
    spec = evaluate_podspec(plugin / PODSPEC)
    assert (spec["source_files"], spec["vendored_frameworks"]) == ("Classes/**/*", STATIC)
    assert spec["pod_target_xcconfig"] == {"DEFINES_MODULE": "YES", "OTHER_LDFLAGS": "$(inherited) -all_load"}
    assert spec["user_target_xcconfig"] == {"STRIP_STYLE": "non-global"}
    assert all((plugin / "ios" / path).is_file() for (path,) in spec["resource_bundles"].values())
    assert read_core_kind(plugin / "ios") == "object"
    replaced = (PODSPEC, f"ios/{CORE}.framework/{CORE}")
    assert {name: (backup / name).read_text() for name in replaced} == {
        name: OLD_PLUGIN[name] for name in replaced
    }
    assert not (plugin / f"ios/{CORE}.framework").exists()


def test_going_from_static_to_dynamic_leaves_no_path_or_flag_behind(release, core_only_build, tmp_path):
    plugin = write_files(tmp_path, CURRENT_PLUGIN)
    install(core_only_build, plugin)
    install(release, plugin)
    spec = evaluate_podspec(plugin / PODSPEC)
    assert (spec.get("resource_bundles"), spec["pod_target_xcconfig"]) == (None, {"DEFINES_MODULE": "YES"})
    install(core_only_build, plugin)
    assert not (plugin / "ios" / BUNDLES[1]).exists()


def test_git_sees_the_frameworks_and_not_the_backups(release, tmp_path):
    app, _ = create_flutter_app(tmp_path, plugin=OLD_PLUGIN)
    install(release, app)
    run_command(require_program("git"), "init", "--quiet", cwd=app)
    untracked_files = run_command("git", "ls-files", "--others", "--exclude-standard", cwd=app)
    assert f"{COPY}/ios/{CORE}.xcframework/Info.plist" in untracked_files
    assert "backup" not in untracked_files


def add_podspec_lines(lines):
    return CURRENT_PLUGIN | {PODSPEC: CURRENT_PLUGIN[PODSPEC].replace("\nend", f"\n{lines}\nend")}


def test_a_plugins_own_settings_are_carried_over(release, tmp_path):
    lines = """
      s.dependency('Other', '~> 1.0')
      s.frameworks = 'AVFoundation',
                     'Vision'
      s.vendored_frameworks = %w[Mine.xcframework old/TensorFlowLiteC.framework]
      s.resource_bundles = { 'mine' => 'Resources/it\\'s #{here}' }
      s.user_target_xcconfig = { "OTHER_LDFLAGS" => "-ObjC -all_load" }
      s.ios.deployment_target = '15.0'
    """
    files = add_podspec_lines(lines)
    plugin = write_files(tmp_path, files | {PODSPEC: "\ufeff" + files[PODSPEC].replace("\n", "\r\n")})
    install(release, plugin)
    spec = evaluate_podspec(plugin / PODSPEC)
    assert spec["dependencies"] == {"Flutter": [], "Other": ["~> 1.0"]}
    assert spec["frameworks"] == ["AVFoundation", "Vision", "Foundation"]
    assert spec["vendored_frameworks"] == ["Mine.xcframework", *BUNDLES]
    assert spec["resource_bundles"] == {"mine": "Resources/it's #{here}"}
    assert spec["user_target_xcconfig"] == {"OTHER_LDFLAGS": "$(inherited) -ObjC"}
    assert spec["platforms"] == {"ios": "15.0"}


def test_a_swift_package_that_would_shadow_static_frameworks_is_removed(release, tmp_path):
    name = "ios/tflite_flutter/Package.swift"
    (backup,) = install(
        release,
        write_files(tmp_path, CURRENT_PLUGIN | {name: "// Fetches other binaries.\n"}),
        linkage="static",
    ).backup_directories
    assert ((tmp_path / name).exists(), (backup / name).exists()) == (False, True)


PROJECT = "ios/Runner.xcodeproj/project.pbxproj"
LOCK = "PODS:\n  - scanner (1.0):\n    - TensorFlowLiteObjC (= 2.17.0)\n\nDEPENDENCIES:\n  - scanner\n"


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (
            {"lib/ml/a.dart": "/* One\r\nTwo */\r\nvar d = tfl.CoreMlDelegate();"},
            r"a\.dart:3.*coreml-missing",
        ),
        ({"lib/a.dart": "var u = 'https://a', d = CoreMlDelegate();"}, "coreml-missing"),
        (
            {
                "pubspec.yaml": APP_PUBSPEC + "  ml: {path: ml}\n",
                "ml/lib/ml.dart": "var d = CoreMlDelegate();",
            },
            r"ml\.dart:1.*coreml-missing",
        ),
        ({"ios/Podfile": '\ufeffplatform :ios, "11.0"\r\n'}, "Podfile.*11.0.*app-deployment-target"),
        ({PROJECT: format_xcode_project("9.3")}, r"(?s)9.3.*12.0.*TARGET = 15\.0"),
        ({PROJECT: format_xcode_project("13.0", app='"11.0"')}, "iOS 11.0"),
        ({PROJECT: "{ objects = { <<<<<<< HEAD"}, "not a readable Xcode project"),
        ({PROJECT: "(" * 500_000}, "nests more than"),
        ({"ios/Podfile": "  pod 'TensorFlowLiteSwift'\n"}, "TensorFlowLiteSwift.*two-runtimes"),
        ({"ios/Podfile.lock": LOCK}, "scanner.*TensorFlowLiteObjC.*two-runtimes"),
        ({".dart_tool/package_config.json": '{"packages": []}'}, "flutter pub get"),
        ({".dart_tool/package_config.json": "[1"}, "cannot be read"),
        (
            {".dart_tool/package_config.json": '{"packages": []}', "pubspec.yaml": "name: a\n"},
            "does not depend",
        ),
        ({"pubspec.yaml": "name: a\ndependencies:\n\ta: b\n"}, "not valid YAML, at line 3"),
        ({"pubspec.yaml": APP_PUBSPEC.encode("utf-16")}, "not UTF-8"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_incompatible_app_is_rejected_unchanged(release, tmp_path, files, message):
    app, _ = create_flutter_app(tmp_path, files)
    before = sorted(tmp_path.rglob("*")), read_files(tmp_path)
    with pytest.raises(ForgeError, match=message):
        install(release, app)
    assert (sorted(tmp_path.rglob("*")), read_files(tmp_path)) == before


def test_an_app_that_uses_metal_rejects_a_release_without_metal(core_only_build, tmp_path):
    app, _ = create_flutter_app(
        tmp_path, {"lib/a.dart": "var o = InterpreterOptions()..useMetalDelegateForIOS = true;"}
    )
    with pytest.raises(ForgeError, match=r"a\.dart:1.*main\.dart:2.*metal-missing"):
        install(core_only_build, app)


def test_the_apps_own_target_decides_and_the_plugins_old_pods_are_no_clash(release, tmp_path):
    files = {
        PROJECT: format_xcode_project("11.0", app="12.0"),
        "ios/Podfile.lock": LOCK.replace("scanner", "tflite_flutter"),
    }
    app, _ = create_flutter_app(tmp_path, files)
    install(release, app)
    assert read_core_kind(app / COPY / "ios") == "shared"


def test_pubs_cache_is_never_written_to(release, tmp_path, monkeypatch):
    app, cached = create_flutter_app(tmp_path)
    link = app / "ios/.symlinks/plugins/tflite_flutter"
    link.parent.mkdir(parents=True)
    link.symlink_to(cached)
    monkeypatch.setenv("PUB_CACHE", str(tmp_path / "elsewhere"))
    (app / "third_party").symlink_to(cached.parent)
    for directory in (
        cached,
        link / "ios",
        write_files(tmp_path / "elsewhere/git/plugin", CURRENT_PLUGIN),
        app,
    ):
        with pytest.raises(InputError, match="shared cache"):
            install(release, directory)
    assert read_files(cached).keys() == CURRENT_PLUGIN.keys()


def test_a_fork_inside_the_app_is_edited_in_place(release, tmp_path):
    text = "name: my_app\ndependencies:\n  tflite_flutter:\n    path: packages/fork\n"
    app, _ = create_flutter_app(tmp_path, {"pubspec.yaml": text})
    fork = write_files(app / "packages/fork", CURRENT_PLUGIN)
    install(release, app)
    assert (read_core_kind(fork / "ios"), (app / "pubspec.yaml").read_text()) == ("shared", text)


def test_an_example_app_and_a_dependent_plugin_are_rejected(release, tmp_path):
    write_files(
        tmp_path / "a",
        CURRENT_PLUGIN | {"example/pubspec.yaml": "dependencies:\n  tflite_flutter: {path: ../}\n"},
    )
    with pytest.raises(InputError, match="part of the plugin"):
        install(release, tmp_path / "a/example")
    with pytest.raises(InputError, match="second copy"):
        install(release, write_files(tmp_path / "b", {"pubspec.yaml": APP_PUBSPEC + "flutter:\n  plugin:\n"}))


def test_an_app_in_a_workspace_with_local_overrides(release, tmp_path):
    local = "dependency_overrides:\n  other:\n    path: ../other\n"
    files = {"pubspec.yaml": "workspace: [my app]\n", "pubspec_overrides.yaml": local}
    app, cached = create_flutter_app(tmp_path, {"pubspec.yaml": APP_PUBSPEC + "resolution: workspace\n"})
    relative = "../" + cached.relative_to(tmp_path).as_posix().replace(" ", "%20")
    config = json.dumps({"packages": [{"name": "tflite_flutter", "rootUri": relative}]})
    write_files(tmp_path, files | {".dart_tool/package_config.json": config})
    (app / ".dart_tool/package_config.json").unlink()
    install(release, app)
    for name in files:
        assert read_yaml(tmp_path / name)["dependency_overrides"]["tflite_flutter"] == {"path": COPY}
