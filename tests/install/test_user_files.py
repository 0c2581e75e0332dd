"""Symbolic links, private text and signatures in a user's project."""

import json
import shutil

import pytest

from tests.install.projects import (
    APP_PUBSPEC,
    COPY,
    CURRENT_PLUGIN,
    DESKTOP_FILES,
    WITH_UNUSED_KOTLIN,
    commit_all,
    create_flutter_app,
    install,
    list_diagnosed_errors,
    read_files,
    uninstall,
    write_files,
)
from tests.support.commands import run_forge
from tests.support.stub_releases import CORE
from tflite_forge.core.errors import InputError
from tflite_forge.projects.lockfile import LOCK_FILENAME
from tflite_forge.projects.private_text import WORK_DIRECTORY

NO_METAL = {"lib/main.dart": "void main() {}\n"}
SECRET = "s3cr3t"
FRAMEWORK = f"{COPY}/ios/tflite_flutter/{CORE}.xcframework"


def format_override(url):
    return f"dependency_overrides:\n  tflite_flutter:\n    git: {url}\n"


@pytest.mark.parametrize(
    ("link", "target"),
    [
        ("blobs/libtensorflowlite_c-linux.so", "../outside/library"),
        ("blobs/libtensorflowlite_c-linux.so", "../outside/absent"),
        ("blobs/libtensorflowlite_c-linux.so", ".git/config"),
        ("blobs", "../outside"),
        ("third_party", "../outside/empty"),
        (LOCK_FILENAME, "../outside/absent"),
        (WORK_DIRECTORY, "../outside"),
    ],
)
def test_nothing_is_written_through_a_link_that_leaves_the_project(release, tmp_path, link, target):
    app, _ = create_flutter_app(tmp_path, DESKTOP_FILES | {".git/config": "[core]\n"})
    (write_files(tmp_path / "outside", {"library": b"\0Not the project's."}) / "empty").mkdir()
    (app / link).parent.mkdir(exist_ok=True)
    (app / link).symlink_to((app / target).resolve())
    before = read_files(tmp_path)
    with pytest.raises(InputError, match="symbolic link"):
        install(release, app)
    assert read_files(tmp_path) == before and (app / ".git/config").read_text() == "[core]\n"


@pytest.mark.parametrize(
    "url", ["ssh://git@example.com/fork.git", f"https://me:{SECRET}@example.com/fork.git"]
)
def test_a_git_override_comes_back_and_later_dependencies_stay(release, tmp_path, url):
    app, _ = create_flutter_app(tmp_path, {"pubspec.yaml": APP_PUBSPEC + format_override(url)})
    original = (app / "pubspec.yaml").read_text()
    install(release, app)
    assert SECRET not in (app / LOCK_FILENAME).read_text()
    addition = ("dependencies:\n", "dependencies:\n  http: any\n", 1)
    write_files(app, {"pubspec.yaml": (app / "pubspec.yaml").read_text().replace(*addition)})
    install(release, app, linkage="static")
    clone = shutil.copytree(app, tmp_path / "clone", ignore=shutil.ignore_patterns(WORK_DIRECTORY))
    uninstall(app)
    assert (app / "pubspec.yaml").read_text() == original.replace(*addition)
    notes = uninstall(clone).notes
    text = (clone / "pubspec.yaml").read_text()
    assert "http: any" in text and "third_party" not in text and "<private" not in text
    assert (url in text, bool(notes)) == ((False, True) if SECRET in url else (True, False))


@pytest.mark.parametrize(
    "files",
    [
        {"pubspec_overrides.yaml": format_override(f"https://example.com/{SECRET}/fork.git")},
        {
            "pubspec_overrides.yaml": f"dependency_overrides: {{other: {{git: 'https://example.com/{SECRET}'}}}}\n"
        },
        {".gitignore": "linux/\n", "linux/CMakeLists.txt": f"set(KEY {SECRET})"},
        {".gitignore": "macos/\n", "macos/tflite_forge.sh": f"\0{SECRET}"},
        {".gitignore": "blobs/\n", "blobs/libtensorflowlite_c-linux-licenses/notes": SECRET},
    ],
    ids=["override", "flow style", "last line", "binary", "replaced file"],
)
def test_the_text_of_an_ignored_file_stays_out_of_the_lock_file(release, tmp_path, files):
    app, _ = create_flutter_app(tmp_path, DESKTOP_FILES | files)
    commit_all(app)
    before = read_files(app)
    for linkage in ("static", "dynamic"):
        install(release, app, linkage=linkage)
        assert SECRET not in (app / LOCK_FILENAME).read_text()
    assert install(release, app).changes == []
    uninstall(app)
    assert read_files(app) == before


def test_a_signature_stays_until_the_framework_changes_and_is_then_kept_aside(
    release, newer_release, tmp_path
):
    app, _ = create_flutter_app(tmp_path, NO_METAL)
    install(release, app)
    binary = f"{FRAMEWORK}/ios-arm64/{CORE}.framework/{CORE}"
    signed = {
        f"{FRAMEWORK}/_CodeSignature/CodeSignature": b"\0Of the xcframework.",
        f"{FRAMEWORK}/ios-arm64/{CORE}.framework/_CodeSignature/CodeResources": b"Of the slice.",
        binary: (app / binary).read_bytes() + b"\0Embedded.",
    }
    before = read_files(write_files(app, signed))
    assert "install-damaged" not in list_diagnosed_errors(app)
    for source in (release, ""):
        install(source, app)
        assert read_files(app) == before
    result = install(newer_release, app)
    assert any(step.startswith(f"Sign {CORE}.xcframework") for step in result.next_steps)
    assert not list((app / COPY).rglob("_CodeSignature"))
    uninstall(app)
    assert {name: (app / WORK_DIRECTORY / "kept-1" / name).read_bytes() for name in signed} == signed


@pytest.mark.parametrize("has_class", [False, True])
def test_the_copy_leaves_out_kotlin_that_the_plugin_does_not_use(release, tmp_path, has_class):
    pubspec = WITH_UNUSED_KOTLIN["pubspec.yaml"] + "        pluginClass: Plugin\n" * has_class
    app, _ = create_flutter_app(tmp_path, plugin=WITH_UNUSED_KOTLIN | {"pubspec.yaml": pubspec})
    before = read_files(app)
    install(release, app)
    assert len(list(app.rglob("*.kt"))) == has_class
    assert install("", app).changes == []
    uninstall(app)
    assert read_files(app) == before


def test_diagnose_reads_the_files_and_not_only_the_lock(release, tmp_path):
    app, _ = create_flutter_app(tmp_path, plugin=CURRENT_PLUGIN)
    install(release, app)
    assert list_diagnosed_errors(app) == []
    write_files(
        app,
        {"ios/Podfile.lock": "PODS:\n  - tflite_flutter (0.0.1):\n    - TensorFlowLiteSwift (= 2.12.0)\n"},
    )
    assert list_diagnosed_errors(app) == ["pods-outdated"]
    (app / "ios/Podfile.lock").unlink()
    shutil.rmtree(app / FRAMEWORK)
    assert list_diagnosed_errors(app)[0] == "install-damaged"


def test_an_old_deployment_target_is_blamed_on_the_app_and_not_on_the_installed_files(release, tmp_path):
    app, _ = create_flutter_app(tmp_path)
    install(release, app)
    findings = json.loads(run_forge("diagnose", app, "--json").stdout)["findings"]
    assert [finding["rule"] for finding in findings if finding["rule"].endswith("-floor")] == ["app-floor"]


def test_diagnose_knows_the_kotlin_failure_of_the_stock_plugin(tmp_path):
    log = "Execution failed for task ':tflite_flutter:compileDebugKotlin'."
    result = run_forge("diagnose", create_flutter_app(tmp_path, NO_METAL)[0], "--log", log, "--json")
    first = json.loads(result.stdout)["findings"][0]
    assert (first["rule"], first["severity"]) == ("log", "error") and " install " in first["fix"]
