"""Hashing files, and replacing files and directories atomically."""

import hashlib
import os
import shutil
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath, PureWindowsPath

import msgspec


class FileDigest(msgspec.Struct, frozen=True):
    """The SHA-256 hash and the size in bytes of a file."""

    sha256: str
    size: int


def compute_file_digest(path: Path) -> FileDigest:
    return FileDigest(compute_sha256(path), path.stat().st_size)


def compute_sha256(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def compute_json_sha256(value: object) -> str:
    """Return the SHA-256 hash of the JSON encoding of `value`."""
    return hashlib.sha256(msgspec.json.encode(value)).hexdigest()


def list_files_recursively(directory: Path) -> dict[str, Path]:
    """Return all files under `directory`, keyed and sorted by relative POSIX path."""
    files = {path.relative_to(directory).as_posix(): path for path in directory.rglob("*") if path.is_file()}
    return dict(sorted(files.items()))


def is_path_traversal(relative_path: str) -> bool:
    """Return whether `relative_path` could escape the directory that it is joined to, on POSIX or Windows."""
    paths = (PurePosixPath(relative_path), PureWindowsPath(relative_path))
    return any(path.anchor or ".." in path.parts for path in paths)


def compute_directory_size(directory: Path) -> int:
    """Return the total size in bytes of the files under `directory`, without following symlinks."""
    paths = (Path(parent, name) for parent, _, filenames in os.walk(directory) for name in filenames)
    return sum(path.lstat().st_size for path in paths if os.path.lexists(path))


def remove_tree(directory: Path) -> None:
    """Delete `directory` if it exists, including read-only subdirectories. Symlinks are never followed."""
    if directory.is_symlink():
        directory.unlink()
    elif directory.exists():
        directory.chmod(stat.S_IRWXU)
        for parent, subdirectory_names, _ in os.walk(directory):
            for name in subdirectory_names:
                subdirectory = Path(parent, name)
                if not subdirectory.is_symlink():
                    subdirectory.chmod(stat.S_IRWXU)
        shutil.rmtree(directory)


def resolve_symlink(path: Path) -> Path:
    """Return the target of the symlink `path`, even if it is dangling. Return any other path unchanged."""
    return Path(os.path.realpath(path)) if path.is_symlink() else path


@contextmanager
def acquire_file_lock(lock_path: Path, on_wait: Callable[[], None] = lambda: None) -> Iterator[None]:
    """Acquire an inter-process lock. If the lock is contended, invoke the callback once and then block."""
    from filelock import FileLock, Timeout

    lock_path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(lock_path)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        on_wait()
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


@contextmanager
def replace_file_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write, which replaces `path` only if the block raises no exception.

    If `path` is a symlink, its target is replaced and the symlink is preserved.
    """
    path = resolve_symlink(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        yield temporary_path
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


@contextmanager
def replace_directory_atomically(directory: Path) -> Iterator[Path]:
    """Yield an empty staging directory, which replaces `directory` only if the block raises no exception.

    A lock serializes processes that replace the same directory, and the next process recovers from a
    killed one. If `directory` is a symlink, its target is replaced and the symlink is preserved.
    """
    directory = resolve_symlink(directory)
    directory.parent.mkdir(parents=True, exist_ok=True)
    staging_directory = directory.with_name(f".{directory.name}.new")
    backup_directory = directory.with_name(f".{directory.name}.old")
    lock_path = directory.with_name(f".{directory.name}.lock")

    def recover_and_clean_up() -> None:
        if backup_directory.exists() and not directory.exists():
            backup_directory.rename(directory)
        remove_tree(backup_directory)
        remove_tree(staging_directory)

    with acquire_file_lock(lock_path):
        recover_and_clean_up()
        staging_directory.mkdir()
        try:
            yield staging_directory
            if directory.exists():
                directory.rename(backup_directory)
            staging_directory.rename(directory)
        finally:
            recover_and_clean_up()
