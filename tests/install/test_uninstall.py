import pytest

from tests.install.projects import (
    APP_PUBSPEC,
    COPY,
    CURRENT_PLUGIN,
    DESKTOP_FILES,
    OLD_PLUGIN,
    SHARED,
    WITH_PACKAGE,
    commit_all,
    create_flutter_app,
    install,
    read_files,
    run_git,
    snapshot_tree,
    uninstall,
    write_files,
)
from tests.support import released
from tests.support.commands import run_forge
from tests.support.stub_releases import CORE
from tflite_forge.core.errors import ForgeError

PLUGINS = pytest.mark.parametrize(
    "plugin", [CURRENT_PLUGIN, OLD_PLUGIN, WITH_PACKAGE, SHARED], ids=["current", "0.9", "package", "shared"]
)
OLD_BINARY = f"ios/{CORE}.framework/{CORE}"


@PLUGINS
@pytest.mark.parametrize("from_url", [False, True])
def test_uninstall_restores_every_byte_of_an_app(release, url, tmp_path, plugin, from_url):
    app_files = {"pubspec.yaml": "\ufeff" + APP_PUBSPEC.replace("\n", "\r\n").rstrip()}
    app, _ = create_flutter_app(tmp_path, DESKTOP_FILES | app_files, plugin)
    (app / "third_party").mkdir()
    before = snapshot_tree(app)
    install(release, app, linkage="static")
    install(url if from_url else release, app)
    installed = snapshot_tree(app)
    assert "-dependency_overrides:" in run_forge("--dry", "uninstall", app).stdout
    assert snapshot_tree(app) == installed
    result = run_forge("uninstall", "--path", app)
    assert result.returncode == 0, result.stderr
    assert snapshot_tree(app) == before


@PLUGINS
@pytest.mark.parametrize("line_ends", ["false", "true"], ids=["LF", "CRLF"])
def test_uninstall_works_in_a_new_clone_after_several_installs(release, tmp_path, plugin, line_ends):
    def clone(name):
        run_git(tmp_path, "clone", "--quiet", "-c", f"core.autocrlf={line_ends}", "origin", name)
        return tmp_path / name

    origin = write_files(tmp_path / "origin", plugin | {OLD_BINARY: b"\0" * 100_000, "ios/.gitignore": ""})
    (origin / OLD_BINARY).chmod(0o755)
    commit_all(origin)
    before = snapshot_tree(clone("before"))
    for linkage in ("static", "dynamic"):
        install(release, origin, ["ios"], linkage)
        commit_all(origin)
    assert install("", clone("after")).changes == []
    uninstall(tmp_path / "after")
    after = snapshot_tree(tmp_path / "after")
    assert after == before or (line_ends == "true" and after.keys() == before.keys())
    assert (
        run_git(tmp_path / "after", "add", "--all")
        + run_git(tmp_path / "after", "diff", "--cached", "HEAD~2")
        == ""
    )


def test_a_shallow_clone_without_a_replaced_binary_is_rejected(release, tmp_path):
    origin = write_files(tmp_path / "origin", CURRENT_PLUGIN | {OLD_BINARY: b"\0" * 100})
    commit_all(origin)
    install(release, origin)
    commit_all(origin)
    run_git(tmp_path, "clone", "--quiet", "--depth=1", origin.as_uri(), "clone")
    with pytest.raises(ForgeError, match="--unshallow"):
        uninstall(tmp_path / "clone")


def test_later_edits_are_kept(release, url, tmp_path):
    app, _ = create_flutter_app(tmp_path, DESKTOP_FILES)
    before = read_files(app)
    install(url, app)
    write_files(
        app, {f"{COPY}/ios/tflite-forge-downloads/0123/{CORE}": b"\0", "macos/tflite_forge.sh": "# Mine.\n"}
    )
    edits = {
        "pubspec.yaml": lambda text: text.replace(b"dependencies:\n", b"dependencies:\n  http: any\n"),
        "linux/CMakeLists.txt": lambda text: b"# Mine.\n" + text + b"add_library(mine)\n",
        "macos/Runner.xcodeproj/project.pbxproj": lambda text: text.replace(b"\t", b"  "),
    }
    write_files(app, {name: edit((app / name).read_bytes()) for name, edit in edits.items()})
    user_files = {f"{COPY}/lib/bindings.dart": b"// Mine.\n", f"{COPY}/lib/new.dart": b"// Mine.\n"}
    uninstall(write_files(app, user_files))
    assert read_files(app) == before | {name: edit(before[name]) for name, edit in edits.items()} | user_files
    assert (app / ".tflite-forge/kept-1/macos/tflite_forge.sh").read_text() == "# Mine.\n"


def test_another_override_that_was_added_later_stays(release, tmp_path):
    app, _ = create_flutter_app(tmp_path)
    install(release, app)
    write_files(app, {"pubspec.yaml": (app / "pubspec.yaml").read_text() + "  http: 1.0.0\n"})
    uninstall(app)
    assert (app / "pubspec.yaml").read_text() == APP_PUBSPEC + "\ndependency_overrides:\n  http: 1.0.0\n"


def test_a_project_with_no_record_is_rejected(tmp_path):
    result = run_forge("uninstall", create_flutter_app(tmp_path)[0])
    assert (result.returncode, "records an installation" in result.stderr) == (2, True)


@pytest.mark.parametrize("installed_again", [False, True])
@pytest.mark.parametrize("kind", ["app", "plugin"])
def test_an_installation_by_the_released_version_is_undone(
    release, tmp_path, monkeypatch, kind, installed_again
):
    app, cached = create_flutter_app(tmp_path, DESKTOP_FILES)
    monkeypatch.setenv("PUB_CACHE", str(cached.parents[2]))
    project = app if kind == "app" else write_files(tmp_path / "plugin", OLD_PLUGIN)
    before = read_files(project)
    for linkage in ("static", "dynamic"):
        released.run_released_forge("install", "--release", release, "--into", project, "--linkage", linkage)
    if installed_again:
        install(release, project)
    uninstall(project)
    assert read_files(project) == before
    assert not any(path.name.endswith(".dart") for path in project.glob(".tflite-forge/**/*"))
