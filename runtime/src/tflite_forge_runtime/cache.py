"""A persistent cache of compiled GPU kernels.

An entry is a directory that one load populates and then completes with a checksum file. A delegate receives
an entry only if the checksums still match, because a driver may crash on a corrupt binary.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import re
import shutil
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from tflite_forge_runtime import system
from tflite_forge_runtime.native import PathLike

CHECKSUM_FILENAME = "seal"
KEY_LENGTH = 32
ENTRY_NAME_PATTERN = re.compile(rf"kernels-[0-9a-f]{{{KEY_LENGTH}}}-\w+")
MAX_INCOMPLETE_AGE_SECONDS = 24 * 3600


@dataclass(frozen=True)
class CacheEntry:
    directory: Path
    is_populated: bool
    """True if `directory` contains kernels to load, and False if the delegate must write them."""

    def delete_files(self) -> None:
        shutil.rmtree(self.directory, ignore_errors=True)


@dataclass(frozen=True)
class KernelCache:
    folder: PathLike | None = None
    """The cache directory. The default is `kernels` in tflite-forge's user cache."""
    max_bytes: int = 1 << 30
    """Above this total size, the least recently used entries are deleted."""
    rebuild: bool = False
    """If true, compile the kernels again and replace the entry, even if it is valid."""

    def open_entry(self, *key_parts: object) -> CacheEntry | None:
        """Return the valid entry for `key_parts` or a new, empty entry. Return None if that fails."""
        key = hashlib.sha256(json.dumps(key_parts).encode()).hexdigest()[:KEY_LENGTH]
        try:
            root = Path(self.folder or system.get_cache_directory() / "kernels").expanduser().resolve()
            for checksum_path in sorted(root.glob(f"kernels-{key}-*/{CHECKSUM_FILENAME}")):
                entry = CacheEntry(checksum_path.parent, is_populated=True)
                if not self.rebuild and _has_valid_checksums(entry.directory):
                    return entry
                entry.delete_files()
            root.mkdir(parents=True, exist_ok=True)
            return CacheEntry(Path(tempfile.mkdtemp(prefix=f"kernels-{key}-", dir=root)), is_populated=False)
        except (OSError, RuntimeError):  # RuntimeError: the user has no home directory.
            return None

    def commit_entry(self, entry: CacheEntry) -> str | None:
        """Complete `entry` after the delegate has loaded. Return `loaded`, `saved`, or None if not stored."""
        if entry.is_populated and _has_valid_checksums(entry.directory):
            with contextlib.suppress(OSError):
                _mark_used(entry.directory)
            return "loaded"
        with contextlib.suppress(OSError):
            if _compute_size(entry.directory):
                (entry.directory / CHECKSUM_FILENAME).write_bytes(_compute_checksums(entry.directory))
                _mark_used(entry.directory)
                self._prune_entries(entry.directory)
                return "saved"
        entry.delete_files()
        return None

    def _prune_entries(self, newest_directory: Path) -> None:
        """Delete the entries that exceed `max_bytes`, and the incomplete entries that have expired."""
        directories = [
            path
            for path in newest_directory.parent.iterdir()
            if ENTRY_NAME_PATTERN.fullmatch(path.name) and path != newest_directory
        ]
        with contextlib.suppress(FileNotFoundError):  # Another process is pruning concurrently.
            total_bytes = _compute_size(newest_directory)
            newest_first = sorted(((path.stat().st_mtime, path) for path in directories), reverse=True)
            for modification_time, directory in newest_first:
                if (directory / CHECKSUM_FILENAME).exists():
                    total_bytes += _compute_size(directory)
                    should_delete = total_bytes > self.max_bytes
                else:
                    should_delete = time.time() - modification_time > MAX_INCOMPLETE_AGE_SECONDS
                if should_delete:
                    shutil.rmtree(directory, ignore_errors=True)


def _mark_used(directory: Path) -> None:
    now = time.time_ns()  # The file system's clock can have a resolution of several milliseconds.
    os.utime(directory, ns=(now, now))


def _list_kernel_files(directory: Path) -> list[Path]:
    return sorted(path for path in directory.iterdir() if path.name != CHECKSUM_FILENAME)


def _compute_size(directory: Path) -> int:
    return sum(path.stat().st_size for path in _list_kernel_files(directory))


def _compute_checksums(directory: Path) -> bytes:
    paths = _list_kernel_files(directory)
    return json.dumps({path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in paths}).encode()


def _has_valid_checksums(directory: Path) -> bool:
    try:
        return (directory / CHECKSUM_FILENAME).read_bytes() == _compute_checksums(directory)
    except OSError:
        return False
