import itertools
import os
from pathlib import Path

import pytest

from tests.install.projects import read_files, write_files
from tflite_forge.core.errors import ForgeError
from tflite_forge.install.transaction import backups, journal
from tflite_forge.install.transaction.change_set import ChangeSet

OLD = {"a.txt": b"old", "folder/one": b"old", "gone/two": b"old"}
NEW = {"a.txt": b"new", "folder/three": b"new", "deep/er/b.txt": b"new"}
MARKER_FILE = {backups.RECORDED_MARKER: b""}


def create_changes(tmp_path, name):
    root, source = write_files(tmp_path / name, OLD), write_files(tmp_path / "source", {"three": b"new"})
    changes = ChangeSet(root)
    changes.set_content(root / "a.txt", b"new")
    changes.copy_tree(root / "folder", source)
    changes.remove_path(root / "gone")
    changes.set_content(root / "deep/er/b.txt", b"new")
    return changes


def test_replaced_files_are_backed_up_and_no_backup_is_overwritten(tmp_path):
    changes = create_changes(tmp_path, "project")
    (first,) = journal.apply_changes(changes)
    assert read_files(changes.root) == NEW
    changes = ChangeSet(changes.root)
    changes.set_content(changes.root / "a.txt", b"newer")
    (second,) = journal.apply_changes(changes)
    assert (read_files(first), read_files(second)) == (OLD | MARKER_FILE, {"a.txt": b"new"} | MARKER_FILE)


@pytest.mark.parametrize("after_the_step", [False, True])
def test_an_interruption_at_any_step_puts_everything_back(tmp_path, monkeypatch, after_the_step):
    def interrupt_at(move, steps, index):
        def move_or_interrupt(source, target):
            if next(steps) != index:
                return move(source, target)
            if after_the_step:
                move(source, target)
            raise KeyboardInterrupt

        return move_or_interrupt

    for index in range(4):
        changes, steps = create_changes(tmp_path, str(index)), itertools.count()
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            for name in ("rename", "replace"):
                patch.setattr(Path, name, interrupt_at(getattr(Path, name), steps, index))
            journal.apply_changes(changes)
        assert read_files(changes.root) == OLD
        assert not (changes.root / "deep").exists()


@pytest.mark.parametrize("index", range(3))
def test_the_next_run_rolls_back_a_killed_run(tmp_path, index):
    changes, steps, move = create_changes(tmp_path, "project"), itertools.count(), journal._move_file
    if not (child := os.fork()):
        journal._move_file = lambda *paths: os._exit(9) if next(steps) == index else move(*paths)
        journal.apply_changes(changes)
        os._exit(0)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 9
    assert read_files(changes.root) != OLD
    assert journal.recover_killed_run(changes.root, is_dry=False)
    assert read_files(changes.root) == OLD


def test_a_concurrent_edit_fails_the_transaction(tmp_path):
    changes = create_changes(tmp_path, "project")
    write_files(changes.root, {"a.txt": "saved just now"})
    with pytest.raises(ForgeError, match=r"a\.txt changed"):
        journal.apply_changes(changes)
    assert read_files(changes.root) == OLD | {"a.txt": b"saved just now"}
