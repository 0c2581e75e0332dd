"""Lists the files of a checkout that the build copies, hashes them, and archives them."""

import hashlib
import io
import os
import stat
import tarfile
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from tflite_forge.cache.layout import Cache
from tflite_forge.core.errors import InputError
from tflite_forge.core.files import compute_sha256, replace_file_atomically

MAX_FILE_COUNT = 300_000

_IGNORED_NAMES = {".git", "__pycache__", ".DS_Store"}
_CONFIGURE_OUTPUTS = {".tf_configure.bazelrc", ".litert_configure.bazelrc", "tools/python_bin_path.sh"}


@dataclass(frozen=True)
class Snapshot:
    root: Path
    files: dict[str, os.stat_result]
    """The status of each file and symlink, by relative POSIX path."""

    def compute_digest(self) -> str:
        """Hash the names, contents and executable bits. The result is cached until a size or time changes."""
        metadata_digest = _hash_value(
            [
                (name, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
                for name, status in self.files.items()
            ]
        )
        cache_path = Cache().state / "upstream-digests" / _hash_value(str(self.root))[:16]
        if cache_path.is_file():
            cached_metadata_digest, _, cached_digest = cache_path.read_text().partition(" ")
            if cached_metadata_digest == metadata_digest:
                return cached_digest
        entries = [
            (name, status.st_mode & stat.S_IXUSR, self._identify_content(name))
            for name, status in self.files.items()
        ]
        digest = _hash_value(entries)
        with replace_file_atomically(cache_path) as temporary_path:
            temporary_path.write_text(f"{metadata_digest} {digest}")
        return digest

    def write_tar(self, tar_path: Path, patched_files: Mapping[str, str]) -> None:
        """Archive the files. `patched_files` replace their originals, so no write can follow a symlink."""
        with tarfile.open(tar_path, "w", format=tarfile.GNU_FORMAT) as tar:
            for name in self.files:
                if name not in patched_files:
                    tar.add(self.root / name, name, recursive=False)
            for name, text in patched_files.items():
                content = text.encode(errors="surrogateescape")
                entry = tarfile.TarInfo(name)
                entry.size = len(content)
                tar.addfile(entry, io.BytesIO(content))

    def _identify_content(self, name: str) -> str:
        """Return the target of a symlink, or the SHA-256 of a regular file."""
        path = self.root / name
        return str(path.readlink()) if path.is_symlink() else compute_sha256(path)


def take_snapshot(root: Path, excluded_directories: Collection[Path]) -> Snapshot:
    """List `root`, except Git metadata, outputs of `configure` and Bazel, and `excluded_directories`."""
    excluded_paths = {str(directory.resolve()) for directory in excluded_directories}
    files: dict[str, os.stat_result] = {}
    pending_directories = [(str(root), "")]
    while pending_directories:
        directory, prefix = pending_directories.pop()
        for entry in list(os.scandir(directory)):
            name = prefix + entry.name
            if entry.name in _IGNORED_NAMES or name in _CONFIGURE_OUTPUTS or entry.path in excluded_paths:
                continue
            if entry.is_symlink() and name.startswith("bazel-"):
                continue
            if entry.is_dir(follow_symlinks=False):
                pending_directories.append((entry.path, f"{name}/"))
            elif entry.is_symlink() or entry.is_file():
                files[name] = entry.stat(follow_symlinks=False)
        if len(files) > MAX_FILE_COUNT:
            raise InputError(
                f"{root} contains more than {MAX_FILE_COUNT:,} files.", "Set --upstream to a clean checkout."
            )
    return Snapshot(root, dict(sorted(files.items())))


def _hash_value(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()
