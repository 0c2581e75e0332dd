"""Installations whose lock file was lost or merged, and tasks that were interrupted."""

import contextlib
import itertools
import shutil

import pytest

from tests.install.interruptions import run_interrupted
from tests.install.projects import (
    DESKTOP_FILES,
    RUNNER_CMAKE,
    commit_all,
    create_flutter_app,
    install,
    read_files,
    run_git,
    uninstall,
)
from tflite_forge.core.errors import InputError
from tflite_forge.projects.lockfile import LOCK_FILENAME
from tflite_forge.projects.private_text import WORK_DIRECTORY

LIBRARY = "blobs/libtensorflowlite_c-linux.so"
WITH_IGNORED_LIBRARY = {
    "linux/CMakeLists.txt": RUNNER_CMAKE,
    ".gitignore": "blobs/\n",
    LIBRARY: b"\0The user's library.",
}


def switch_branch(app):
    commit_all(app)
    run_git(app, "checkout", "--quiet", "HEAD~1")


@pytest.mark.parametrize("is_installed_again", [False, True])
@pytest.mark.parametrize(
    "lose_lock",
    [lambda app: (app / LOCK_FILENAME).unlink(), lambda app: run_git(app, "stash", "-u"), switch_branch],
    ids=["deleted", "stashed", "another branch"],
)
def test_an_ignored_library_is_restored_without_the_lock_file(
    release, tmp_path, lose_lock, is_installed_again
):
    app, _ = create_flutter_app(tmp_path, WITH_IGNORED_LIBRARY)
    commit_all(app)
    before = read_files(app)
    install(release, app)
    lose_lock(app)
    if is_installed_again:
        install(release, app)
    uninstall(app)
    assert read_files(app) == before


def test_a_backup_that_nothing_records_outlasts_uninstall(release, tmp_path):
    app, _ = create_flutter_app(tmp_path, WITH_IGNORED_LIBRARY)
    commit_all(app)
    install(release, app, ["linux"])
    run_git(app, "stash", "-u")
    shutil.rmtree(app / WORK_DIRECTORY / "records")
    install(release, app, ["linux"])
    uninstall(app)
    assert (app / WORK_DIRECTORY / "kept-1" / LIBRARY).read_bytes() == WITH_IGNORED_LIBRARY[LIBRARY]


def test_a_lock_conflict_that_was_resolved_with_ours_is_uninstalled_whole(release, tmp_path):
    app, _ = create_flutter_app(tmp_path, DESKTOP_FILES)
    commit_all(app)
    before = read_files(app)
    run_git(app, "branch", "ours")
    install(release, app, ["ios"])
    commit_all(app)
    run_git(app, "checkout", "--quiet", "ours")
    shutil.rmtree(app / WORK_DIRECTORY)  # The other branch came from another clone.
    install(release, app, ["linux"])
    commit_all(app)
    with pytest.raises(AssertionError, match="CONFLICT"):
        run_git(app, "merge", "-")
    run_git(app, "checkout", "--ours", LOCK_FILENAME)
    commit_all(app)

    without_history = shutil.copytree(app, tmp_path / "export", ignore=shutil.ignore_patterns(".git"))
    with pytest.raises(InputError, match=r"tflite_flutter\.podspec"):
        uninstall(without_history)
    uninstall(app)
    assert read_files(app) == before


@pytest.mark.parametrize("is_kill", [False, True], ids=["Ctrl-C", "kill"])
@pytest.mark.parametrize("task", ["install", "uninstall"])
def test_after_an_interruption_at_any_operation_uninstall_restores_everything(
    release, tmp_path, task, is_kill
):
    template, _ = create_flutter_app(tmp_path, WITH_IGNORED_LIBRARY)
    before, build = read_files(template), release.parent / "linux-x86_64"
    if task == "uninstall":
        install(build, template)
    for operation_index in itertools.count():
        app = shutil.copytree(template, tmp_path / str(operation_index))
        tasks = {"install": lambda app=app: install(build, app), "uninstall": lambda app=app: uninstall(app)}
        was_interrupted = run_interrupted(tasks[task], app, operation_index, is_kill)
        with contextlib.suppress(InputError):  # There may be nothing left to uninstall.
            uninstall(app)
        assert read_files(app) == before, operation_index
        if not was_interrupted:
            break
    assert operation_index > 10
