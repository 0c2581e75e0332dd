"""A project's `.tflite-forge/`: backups of replaced files, and the copies that outlast `uninstall`."""

import itertools
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from tflite_forge.core.errors import InputError
from tflite_forge.core.files import acquire_file_lock, remove_tree
from tflite_forge.projects.contents import compute_digest, read_content
from tflite_forge.projects.private_text import WORK_DIRECTORY

RECORDED_MARKER = ".recorded"
"""Marks a backup of an installation that has a lock file."""


def validate_inside_project(root: Path, path: Path) -> None:
    """Reject a `path` that a symbolic link takes out of `root`, or into Git's own files."""
    target = Path(os.path.realpath(path))
    resolved_root = root.resolve()
    if target.is_relative_to(resolved_root) and ".git" not in target.relative_to(resolved_root).parts:
        return
    link = next((candidate for candidate in (path, *path.parents) if candidate.is_symlink()), path)
    raise InputError(
        f"{link} is a symbolic link to {os.path.realpath(link)}, which is not one of the project's files.",
        "Replace the link with a copy of its target, then run this again.",
    )


@contextmanager
def lock_work_directory(root: Path) -> Iterator[Path]:
    work = root / WORK_DIRECTORY
    for path in (work, *work.glob("*")):
        validate_inside_project(root, path)
    with acquire_file_lock(work / "lock"):
        ignore_file = work / ".gitignore"
        if not ignore_file.is_file() or not ignore_file.stat().st_size:
            ignore_file.write_text("*\n")
        yield work


def list_backups(root: Path, is_recorded: bool | None = None) -> list[Path]:
    """Return the backups, the oldest first. `is_recorded` selects those with or without the marker."""
    backups = sorted((root / WORK_DIRECTORY).glob("backup-*"), key=lambda path: (len(path.name), path.name))
    return [backup for backup in backups if is_recorded in (None, (backup / RECORDED_MARKER).exists())]


def choose_unused_path(work: Path, stem: str) -> Path:
    return next(path for number in itertools.count(1) if not (path := work / f"{stem}-{number}").exists())


def list_differing_copies(root: Path, directory: Path) -> list[str]:
    """Name the files in `directory` whose content the project does not have under the same name."""
    names = (
        (parent / name).relative_to(directory).as_posix()
        for parent, _, file_names in directory.walk()
        for name in file_names
    )
    return [
        name
        for name in sorted(names)
        if name != RECORDED_MARKER
        and compute_digest(read_content(directory / name)) != compute_digest(read_content(root / name))
    ]


def discard_directory(work: Path, directory: Path) -> None:
    """Delete `directory` atomically. A half-deleted backup could pass for one of version 0.1."""
    remove_tree(work / "trash")
    directory.rename(work / "trash")
    remove_tree(work / "trash")


def clear_backups(root: Path, is_disposable: Callable[[str, str, bool], bool]) -> list[Path]:
    """Delete the backups, and return the directories of the files that had to be kept.

    A file is kept unless the project has its content or `is_disposable(name, digest, is_newest)` is true.
    The whole work directory is deleted if it has no kept files.
    """
    if not (root / WORK_DIRECTORY).exists():
        return []
    kept_directories = []
    seen_names = set[str]()
    with lock_work_directory(root) as work:
        # Newest first, so that after a kill the oldest, which has the user's own files, remains.
        for backup in reversed(list_backups(root)):
            kept_directory = choose_unused_path(work, "kept")
            for name in list_differing_copies(root, backup):
                if not is_disposable(
                    name, compute_digest(read_content(backup / name)), name not in seen_names
                ):
                    (kept_directory / name).parent.mkdir(parents=True, exist_ok=True)
                    (backup / name).rename(kept_directory / name)
                seen_names.add(name)
            if kept_directory.exists():
                kept_directories.append(kept_directory)
            discard_directory(work, backup)
        for path in work.iterdir():
            if path.is_dir() and not path.name.startswith("kept-"):
                remove_tree(path)
    if not any(work.glob("kept-*")):
        remove_tree(work)
    return kept_directories
