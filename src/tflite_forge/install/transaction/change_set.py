"""The changes that a task plans to make to a project. Its files can be read as if they were made."""

import codecs
import enum
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tflite_forge.core.errors import ForgeError
from tflite_forge.core.files import list_files_recursively
from tflite_forge.projects.contents import (
    Content,
    Symlink,
    compute_digest,
    is_file_content,
    load_bytes,
    read_content,
)
from tflite_forge.projects.formats.text import decode_text, validate_text_size


class BackupPolicy(enum.Enum):
    UNTIL_UNINSTALL = enum.auto()
    """The default: the old content goes into `backup-N`."""
    NONE = enum.auto()
    """The lock file records the old content, so it needs no backup."""
    PERMANENT = enum.auto()
    """The old content may be the user's only copy of some work.

    It goes into `kept-N`, which outlasts `uninstall`.
    """


class ChangeSet:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.pending_contents: dict[Path, Content] = {}
        self.empty_directories: set[Path] = set()
        """Directories that are not deleted when they become empty."""
        self._backup_policies: dict[Path, BackupPolicy] = {}
        self._previous_contents: dict[Path, Content] = {}
        self._signatures: dict[Path, tuple[int, int] | None] = {}

    def get_name(self, path: Path) -> str:
        """Return `path` as the lock file names it."""
        return path.relative_to(self.root).as_posix()

    def get_content(self, path: Path) -> Content:
        self._signatures.setdefault(path, _read_signature(path))
        return self.pending_contents[path] if path in self.pending_contents else read_content(path)

    def has_file(self, path: Path) -> bool:
        return is_file_content(self.get_content(path))

    def read_bytes(self, path: Path) -> bytes:
        return load_bytes(self.get_content(path))

    def read_text(self, path: Path) -> str:
        """Return an empty string if there is no file at `path`."""
        content = self.get_content(path)
        if isinstance(content, Path):
            validate_text_size(path, content.stat().st_size)
        return decode_text(path, load_bytes(content)) if is_file_content(content) else ""

    def compute_digest(self, path: Path) -> str:
        return compute_digest(self.get_content(path))

    def list_files(self, directory: Path) -> list[Path]:
        """Return the files and symbolic links below `directory`. Links are not followed."""
        paths = {parent / name for parent, _, names in directory.walk() for name in names}
        paths.update(path for path in self.pending_contents if path.is_relative_to(directory))
        return sorted(path for path in paths if self.pending_contents.get(path, path) is not None)

    def set_content(self, path: Path, content: Content) -> None:
        previous_content = self.get_content(path)
        if content is None and path not in self.pending_contents and path.is_symlink():
            previous_content = Symlink(str(path.readlink()))  # Only the link is deleted, and not its target.
        self._previous_contents.setdefault(path, previous_content)
        self.pending_contents[path] = content

    def write_text(self, path: Path, text: str) -> None:
        """An existing byte order mark is kept."""
        has_byte_order_mark = self.read_bytes(path).startswith(codecs.BOM_UTF8)
        self.set_content(path, text.encode("utf-8-sig" if has_byte_order_mark else "utf-8"))

    def copy_tree(self, directory: Path, source: Path, preserved_suffix: str = "") -> None:
        """Make `directory` a copy of `source`.

        Files whose names end in `preserved_suffix` are not deleted.
        """
        new_files = {directory / name: file for name, file in list_files_recursively(source).items()}
        for path in self.list_files(directory):
            if path not in new_files and not (preserved_suffix and path.name.endswith(preserved_suffix)):
                self.set_content(path, None)
        for path, file in new_files.items():
            self.set_content(path, file)

    def remove_path(self, path: Path) -> None:
        """Delete a file, a symbolic link, or a directory with everything in it."""
        paths = self.list_files(path) if self.get_content(path) is None else [path]
        for file in paths:
            self.set_content(file, None)

    def get_backup_policy(self, path: Path) -> BackupPolicy:
        return self._backup_policies.get(path, BackupPolicy.UNTIL_UNINSTALL)

    def set_backup_policy(self, path: Path, policy: BackupPolicy) -> None:
        """`PERMANENT` is never overridden."""
        if self.get_backup_policy(path) is not BackupPolicy.PERMANENT:
            self._backup_policies[path] = policy

    @contextmanager
    def record_changes(self) -> Iterator[dict[Path, Content]]:
        """Yield the previous content of each path that the block changes.

        A nested block has its own record.
        """
        outer_record = self._previous_contents
        self._previous_contents = {}
        try:
            yield self._previous_contents
        finally:
            self._previous_contents = outer_record

    def drop_redundant_changes(self) -> None:
        self.pending_contents = {
            path: content for path, content in self.pending_contents.items() if not _is_on_disk(path, content)
        }

    def validate_disk_unchanged(self) -> None:
        for path, signature in self._signatures.items():
            if _read_signature(path) != signature:
                raise ForgeError(f"{path} changed while this task ran.", "Nothing was changed. Run it again.")


def _is_on_disk(path: Path, content: Content) -> bool:
    current_content = read_content(path)
    if current_content is None or content is None:
        return current_content is content
    return compute_digest(current_content) == compute_digest(content)


def _read_signature(path: Path) -> tuple[int, int] | None:
    return (path.stat().st_mtime_ns, path.stat().st_size) if path.is_file() else None
