"""Applying a change set atomically. A journal lets the next run roll back the changes of a killed one."""

import errno
import itertools
import shutil
from contextlib import suppress
from pathlib import Path

import msgspec

from tflite_forge.core.errors import InputError
from tflite_forge.core.files import is_path_traversal, remove_tree, replace_file_atomically, resolve_symlink
from tflite_forge.install.transaction import backups
from tflite_forge.install.transaction.change_set import BackupPolicy, ChangeSet
from tflite_forge.projects.contents import (
    Content,
    RestoredFile,
    Symlink,
    compute_digest,
    is_file_content,
    load_bytes,
    read_content,
)
from tflite_forge.projects.private_text import WORK_DIRECTORY

JOURNAL_PATH = f"{WORK_DIRECTORY}/journal"


class _Step(msgspec.Struct):
    path: str
    new_digest: str = msgspec.field(name="new")
    backup_path: str = msgspec.field(name="kept")
    """The copy of the old content, or an empty string if there was none."""


class _Journal(msgspec.Struct):
    steps: list[_Step]
    new_directories: list[str] = msgspec.field(name="new_folders")


def apply_changes(changes: ChangeSet) -> list[Path]:
    """Return the directories that have the replaced files."""
    if not changes.pending_contents:
        return []
    root = changes.root
    with backups.lock_work_directory(root) as work:
        changes.validate_disk_unchanged()
        staging = work / "staging"
        backup = backups.choose_unused_path(work, "backup")
        permanent_backup = backups.choose_unused_path(work, "kept")
        directories = {
            BackupPolicy.UNTIL_UNINSTALL: backup,
            BackupPolicy.PERMANENT: permanent_backup,
            BackupPolicy.NONE: staging / "old",
        }
        remove_tree(staging)
        try:
            journal = _stage_changes(changes, staging, directories)
            _commit_changes(changes, journal, staging)
        except BaseException:
            _roll_back(root)
            _discard_redundant_backups(root, [backup, permanent_backup])
            remove_tree(staging)
            raise
        remove_tree(staging)
        for path, content in changes.pending_contents.items():
            if content is None:
                _remove_empty_directories(path.parent, {root, *changes.empty_directories})
    return list(filter(Path.exists, (backup, permanent_backup)))


def recover_killed_run(root: Path, is_dry: bool) -> bool:
    """Roll back the changes of a killed run. Return whether there was one."""
    if not (root / JOURNAL_PATH).exists():
        return False
    if is_dry:
        raise InputError(
            f"A run was killed while it changed {root}.", "Run this without --dry to roll that back."
        )
    with backups.lock_work_directory(root):
        return _roll_back(root)


def _discard_redundant_backups(root: Path, directories: list[Path]) -> None:
    """Delete each directory, but only if the project has the content of every file in it."""
    for directory in directories:
        if directory.exists() and not backups.list_differing_copies(root, directory):
            backups.discard_directory(root / WORK_DIRECTORY, directory)


def _resolve_write_path(path: Path, content: Content) -> Path:
    """A file is written through a symbolic link."""
    return resolve_symlink(path) if is_file_content(content) else path


def _stage_changes(
    changes: ChangeSet, staging: Path, backup_directories: dict[BackupPolicy, Path]
) -> _Journal:
    """Copy everything onto the project's disk first, so that a full disk fails before the project changes."""
    staging.mkdir()
    steps = []
    new_directories = set[Path]()
    for index, (path, content) in enumerate(changes.pending_contents.items()):
        write_path = _resolve_write_path(path, content)
        name = changes.get_name(path)
        _stage_content(content, staging / str(index), write_path)
        backup_name = ""
        if read_content(write_path) is not None:
            directory = backup_directories[changes.get_backup_policy(path)]
            staged_backup = staging / directory.name / name
            staged_backup.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(write_path, staged_backup, follow_symlinks=False)
            backup_name = changes.get_name(directory / name)
        steps.append(_Step(name, compute_digest(content), backup_name))
        new_directories.update(itertools.takewhile(lambda parent: not parent.exists(), path.parents))
    for policy in (
        BackupPolicy.UNTIL_UNINSTALL,
        BackupPolicy.PERMANENT,
    ):  # Each appears complete, or not at all.
        staged_directory = staging / backup_directories[policy].name
        if not staged_directory.exists():
            continue
        if policy is BackupPolicy.UNTIL_UNINSTALL:
            (staged_directory / backups.RECORDED_MARKER).touch()
        staged_directory.rename(backup_directories[policy])
    return _Journal(steps, sorted(map(changes.get_name, new_directories)))


def _stage_content(content: Content, staged_path: Path, write_path: Path) -> None:
    if isinstance(content, Symlink):
        staged_path.symlink_to(content.target)
    elif isinstance(content, Path):
        shutil.copyfile(content, staged_path)
        staged_path.chmod(content.stat().st_mode & 0o777 | 0o600)
    elif content is not None:
        staged_path.write_bytes(load_bytes(content))
        if isinstance(content, RestoredFile):
            staged_path.chmod(staged_path.stat().st_mode | (0o111 if content.is_executable else 0))
        elif write_path.is_file():
            shutil.copymode(write_path, staged_path)


def _commit_changes(changes: ChangeSet, journal: _Journal, staging: Path) -> None:
    journal_path = changes.root / JOURNAL_PATH
    with replace_file_atomically(journal_path) as partial:
        partial.write_bytes(msgspec.json.encode(journal))
    for path, content in changes.pending_contents.items():
        if content is None:
            path.unlink()
    for index, (path, content) in enumerate(changes.pending_contents.items()):
        if content is not None:
            _move_file(staging / str(index), _resolve_write_path(path, content))
    journal_path.unlink()


def _read_journal(path: Path) -> _Journal:
    try:
        journal = msgspec.json.decode(path.read_bytes(), type=_Journal)
        step_names = (name for step in journal.steps for name in (step.path, step.backup_path))
        if any(map(is_path_traversal, [*journal.new_directories, *step_names])):
            raise ValueError("it names a file outside the project")
    except (ValueError, msgspec.DecodeError) as error:
        raise InputError(f"{path} cannot be read: {error}.", "Delete it, and check the project.") from None
    return journal


def _roll_back(root: Path) -> bool:
    """Return whether there was a journal."""
    journal_path = root / JOURNAL_PATH
    if not journal_path.exists():
        return False
    journal = _read_journal(journal_path)
    for step in reversed(journal.steps):
        _revert_step(root, step)
    for name in reversed(journal.new_directories):
        with suppress(OSError):
            (root / name).rmdir()
    journal_path.unlink()
    backup_paths = (
        step.backup_path for step in journal.steps if step.backup_path.startswith(f"{WORK_DIRECTORY}/")
    )
    _discard_redundant_backups(root, sorted({root.joinpath(*Path(path).parts[:2]) for path in backup_paths}))
    return True


def _revert_step(root: Path, step: _Step) -> None:
    """A file that the step did not reach, or that the user has changed since, is not touched."""
    path = root / step.path
    if compute_digest(read_content(path)) != step.new_digest:
        return
    write_path = resolve_symlink(path) if step.backup_path and path.is_file() else path
    backups.validate_inside_project(root, write_path.parent)
    if not step.backup_path:
        write_path.unlink(missing_ok=True)
        return
    backup = root / step.backup_path
    backups.validate_inside_project(root, backup.parent)
    if read_content(backup) is not None:
        _move_file(backup, write_path)


def _remove_empty_directories(directory: Path, preserved_directories: set[Path]) -> None:
    with suppress(OSError):
        while directory not in preserved_directories:
            directory.rmdir()
            directory = directory.parent


def _move_file(source: Path, target: Path) -> None:
    """A part of the project may be mounted from another file system."""
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        source.replace(target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        shutil.move(source, target)
