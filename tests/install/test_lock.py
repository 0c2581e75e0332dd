"""Installing again: from the lock file, from another release, and after the plugin has changed."""

import json
import shutil

import pytest

from tests.install.projects import (
    APP_PUBSPEC,
    COPY,
    CURRENT_PLUGIN,
    DESKTOP_FILES,
    OLD_PLUGIN,
    PODSPEC,
    WITH_PACKAGE,
    commit_all,
    create_flutter_app,
    format_xcode_project,
    install,
    read_files,
    read_files_without_lock,
    uninstall,
    write_files,
)
from tests.support import models
from tests.support.commands import run_forge
from tests.support.ruby import evaluate_podspec
from tests.support.stub_releases import CORE
from tflite_forge.core.errors import ForgeError, InputError
from tflite_forge.core.files import compute_sha256
from tflite_forge.projects.formats import pubspec
from tflite_forge.projects.formats.mappings import read_yaml
from tflite_forge.projects.lockfile import LOCK_FILENAME

NO_METAL = {"lib/main.dart": "void main() {}\n"}
BINARY = f"{COPY}/ios/tflite_flutter/{CORE}.xcframework/ios-arm64/{CORE}.framework/{CORE}"


def upgrade_plugin(app, files):
    """As if the override were taken out, and `flutter pub get` had fetched version 0.13.0."""
    files = (
        CURRENT_PLUGIN | {"pubspec.yaml": CURRENT_PLUGIN["pubspec.yaml"].replace("0.12.1", "0.13.0")} | files
    )
    cached = write_files(app.parent / ".pub-cache/hosted/pub.dev/tflite_flutter-0.13.0", files)
    config = {"packages": [{"name": "tflite_flutter", "rootUri": cached.as_uri()}]}
    pubspec_text = APP_PUBSPEC.replace("0.12.1", "0.13.0")
    write_files(app, {"pubspec.yaml": pubspec_text, ".dart_tool/package_config.json": json.dumps(config)})


def test_the_lock_records_the_release_the_plugin_and_every_file(release, tmp_path):
    app, _ = create_flutter_app(tmp_path, DESKTOP_FILES)
    before = read_files(app)
    install(release, app)
    lock = json.loads((app / LOCK_FILENAME).read_text())
    recorded_names = {
        name
        for part in lock["parts"].values()
        for kind in ("written", "edited")
        for name in part.get(kind, ())
    }
    assert recorded_names == {
        name for name, data in read_files_without_lock(app).items() if before.get(name) != data
    }
    assert lock["plugin"]["version"] == "0.12.1"
    assert {*lock["parts"]["ios"]["release"]["archives"].values()} < {
        compute_sha256(archive) for archive in release.glob("*.zip")
    }
    assert f'"{tmp_path}' not in (app / LOCK_FILENAME).read_text()


@pytest.mark.parametrize("vendor", [False, True])
def test_install_without_a_release_restores_the_locked_files(url, tmp_path, monkeypatch, vendor):
    app, cached = create_flutter_app(tmp_path, DESKTOP_FILES)
    install(url, app, is_vendored=vendor)
    installed = read_files(app)
    assert install("", app).changes == []
    shutil.rmtree(app / "third_party")
    write_files(app, DESKTOP_FILES | {"macos/tflite_forge.sh": "Damaged.\n"})
    monkeypatch.setenv("PUB_CACHE", str(cached.parents[2]))
    config = (app / ".dart_tool").rename(tmp_path / "config")
    result = run_forge("install", "--into", app)
    assert result.returncode == 0, result.stderr
    config.rename(app / ".dart_tool")
    assert read_files(app) == installed
    assert (app / ".tflite-forge/kept-1/macos/tflite_forge.sh").read_text() == "Damaged.\n"


def test_a_release_that_has_changed_since_is_not_restored(release, newer_release, tmp_path):
    app, _ = create_flutter_app(tmp_path)
    install(shutil.copytree(release, tmp_path / "release"), app)
    shutil.copytree(newer_release, tmp_path / "release", dirs_exist_ok=True)
    (app / BINARY).unlink()
    with pytest.raises(ForgeError, match="no longer has the ios-dynamic"):
        install("", app)


@pytest.mark.parametrize(
    "plugin", [CURRENT_PLUGIN, OLD_PLUGIN, WITH_PACKAGE], ids=["current", "0.9", "package"]
)
@pytest.mark.parametrize("linkage", ["static", "dynamic"])
def test_an_upgrade_equals_a_first_install(release, newer_release, tmp_path, plugin, linkage):
    (again, _), (first, _) = (
        create_flutter_app(tmp_path / name, NO_METAL, plugin) for name in ("again", "first")
    )
    install(release, again, linkage=linkage)
    notes = "\n".join(install(newer_release, again).notes)
    install(newer_release, first)
    for app in (again, first):
        (app / ".dart_tool/package_config.json").unlink()
    assert read_files(again) == read_files(first)
    assert (
        "2.22.0) replaces ios" in notes
        and "not have TensorFlowLiteCMetal" in notes
        and "downgrade" not in notes
    )
    assert any("This is a downgrade" in note for note in install(release, again).notes)


def test_a_generated_podspec_keeps_no_obsolete_settings(newer_release, tmp_path):
    lines = "  s.weak_frameworks = ['Metal']\n  s.user_target_xcconfig = { 'STRIP_STYLE' => 'non-global' }\n"
    text = f"# Written by tflite-forge.\nPod::Spec.new do |s|\n  s.name = 'tflite_flutter'\n{lines}end\n"
    install(newer_release, write_files(tmp_path, CURRENT_PLUGIN | {PODSPEC: text}))
    assert not {"weak_frameworks", "user_target_xcconfig"} & evaluate_podspec(tmp_path / PODSPEC).keys()


def test_an_upgraded_plugin_is_copied_again_with_the_users_edits(release, tmp_path):
    changed = {"lib/bindings.dart": "// The next version.\n", "lib/same.dart": "// Same.\n"}
    (again, _), (first, _) = (
        create_flutter_app(
            tmp_path / name,
            DESKTOP_FILES,
            CURRENT_PLUGIN | {"lib/gone.dart": "", "lib/same.dart": "// Same.\n"},
        )
        for name in ("again", "first")
    )
    install(release, again)
    edits = {"lib/same.dart": b"// Mine.\n", "lib/new.dart": b"// Mine too.\n"}
    write_files(again / COPY, edits)
    for app in (again, first):
        upgrade_plugin(app, changed)
    install(release, again, ["linux"])
    install(release, first)
    assert read_files(again / COPY) == read_files(first / COPY) | edits
    assert (again / LOCK_FILENAME).read_text() == (first / LOCK_FILENAME).read_text()


@pytest.mark.parametrize(
    ("name", "old", "new", "expected_text"),
    [
        (
            f"{COPY}/lib/bindings.dart",
            b"const",
            b"final",
            "third_party/tflite_flutter/lib/bindings.dart changed",
        ),
        (f"{COPY}/{PODSPEC}", b"'c++'", b"'z'", "lines that install wrote"),
        (BINARY, b"2.14.1", b"2.14.2", "third_party.*TensorFlowLiteC changed"),
    ],
)
def test_an_edit_that_would_be_overwritten_fails_the_install(
    release, tmp_path, name, old, new, expected_text
):
    app, _ = create_flutter_app(tmp_path)
    install(release, app)
    write_files(app, {name: (app / name).read_bytes().replace(old, new)})
    upgrade_plugin(app, {"lib/bindings.dart": "// The next version.\n"})
    before = read_files(app)
    with pytest.raises(ForgeError, match=expected_text):
        install(release, app)
    assert read_files(app) == before


def test_a_new_constraint_that_the_override_hides_is_pointed_out(release, tmp_path):
    app, _ = create_flutter_app(tmp_path)
    install(release, app)
    write_files(app, {"pubspec.yaml": (app / "pubspec.yaml").read_text().replace("0.12.1", "0.13.0")})
    assert any("tflite_flutter ^0.13.0" in note for note in install(release, app).notes)


def test_every_reason_to_refuse_comes_at_once(stub_release_factory, toolchain, tmp_path):
    dist = stub_release_factory.create_ios_build(tmp_path / "dist", names=(CORE,), ops={"ADD": (1, 9)})
    files = {
        "pubspec.yaml": APP_PUBSPEC + "flutter:\n  assets: [assets/]\n",
        "assets/flex.tflite": models.get_tensorflow_model(toolchain, "multi_add_flex").read_bytes(),
        "assets/face.tflite": models.read_model_bytes("face_landmark"),
        "assets/pointer.tflite": "version https://git-lfs.example/spec/v1\n",
        "test/not shipped.tflite": models.read_model_bytes("hand_landmark_lite"),
        "ios/Runner.xcodeproj/project.pbxproj": format_xcode_project("11.0"),
    }
    app, _ = create_flutter_app(tmp_path, files, CURRENT_PLUGIN | {PODSPEC: "eval File.read('other.rb')\n"})
    result = run_forge("install", app, "--release", dist)
    assert result.returncode == 1 and "5 errors" in result.stderr, result.stderr
    for expected_text in (
        "app-deployment-target",
        "metal-missing",
        "FlexAddV2",
        "face.tflite",
        "exactly one",
    ):
        assert expected_text in result.stderr
    assert "shipped" not in result.stderr and not (app / LOCK_FILENAME).exists()


def test_a_rule_about_models_can_be_waived_and_a_platform_left_out_is_named(
    newer_release, toolchain, tmp_path
):
    files = {
        "pubspec.yaml": APP_PUBSPEC + "flutter:\n  assets: [flex.tflite, pointer.tflite]\n",
        "flex.tflite": models.get_tensorflow_model(toolchain, "multi_add_flex").read_bytes(),
        "pointer.tflite": "version https://git-lfs.example/spec/v1\n",
    }
    app, _ = create_flutter_app(tmp_path, files | NO_METAL | DESKTOP_FILES)
    result = run_forge("install", app, "--release", newer_release, "--ignore", "model-flex")
    assert "linux, macos, windows" in result.stdout, result.stderr
    assert "A model was not checked" in result.stdout
    assert "No smoke test ran these slices of ios" in " ".join(result.stdout.split())


def test_a_workspace_has_one_copy_and_one_override(release, tmp_path):
    member = {"pubspec.yaml": APP_PUBSPEC + "resolution: workspace\n", "linux/CMakeLists.txt": "project(a)\n"}
    top, _ = create_flutter_app(tmp_path, {"pubspec.yaml": "workspace: [apps/*]\n"})
    first, second = (
        write_files(
            top / "apps" / name,
            member | {"ios/Runner.xcodeproj/project.pbxproj": format_xcode_project(version)},
        )
        for name, version in (("first", "13.0"), ("second", "16.0"))
    )
    commit_all(top)
    before = read_files(top)
    for app in (first, second):
        install(release, app)
    assert [
        path.parent for path in top.rglob("pubspec.yaml") if pubspec.OVERRIDES_KEY in read_yaml(path)
    ] == [top]
    assert [path.relative_to(top).as_posix() for path in top.glob("**/third_party/*")] == [COPY]
    assert evaluate_podspec(top / COPY / PODSPEC)["platforms"] == {"ios": "13.0"}
    installed = read_files(top)
    for app in (first, second):
        shutil.rmtree(app / "blobs")
    install("", top)
    assert read_files(top) == installed
    uninstall(first)
    assert (top / BINARY).exists() and (second / "blobs").exists() and not (first / "blobs").exists()
    uninstall(second)
    assert read_files(top) == before


@pytest.mark.parametrize(
    ("old", "new", "expected_text"),
    [
        ('"apps"', "<<<<<<< HEAD", "unfinished merge"),
        ('"format": 1', '"format": 2', "Upgrade tflite-forge"),
        ('"pubspec.yaml"', '"../pubspec.yaml"', "not one of the project's files"),
        ('"pubspec.yaml"', '".git/config"', "not one of the project's files"),
    ],
)
def test_a_damaged_lock_file_is_explained(release, tmp_path, old, new, expected_text):
    app, _ = create_flutter_app(tmp_path)
    install(release, app)
    write_files(app, {LOCK_FILENAME: (app / LOCK_FILENAME).read_text().replace(old, new)})
    with pytest.raises(InputError, match=expected_text):
        uninstall(app)
