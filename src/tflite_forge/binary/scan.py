"""Scanning files, directories and archives for binaries. Every binary is reported once."""

import os
import posixpath
import re
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING

from tflite_forge.binary import sniff
from tflite_forge.binary.reader import apply_default_elf_platform, read_slices_from_file
from tflite_forge.binary.tree import Binary, BundledModel, FileTree
from tflite_forge.core.command import FORGE
from tflite_forge.core.errors import InputError, attach_error_path, format_suggestion

if TYPE_CHECKING:
    from tflite_forge.binary.archives import ArchiveLimits

MAX_DOCUMENT_BYTES = 2 << 20
ARCHIVE_FILENAME_PATTERN = re.compile(r"(?i)\.(zip|ipa|aar|apks?|aab|whl|tar|tgz|tar\.(gz|xz|bz2))$")
MODEL_FILENAME_PATTERN = re.compile(r"(?i)\.(tflite|task)$")
IGNORED_PATH_PATTERN = re.compile(
    r"(^|/)(__MACOSX|\.git|\.tflite-forge|[^/]*\.dSYM|\._[^/]*|BUNDLE-METADATA)(/|$)"
)
ANDROID_PATH_PATTERN = re.compile(r"(?i)\.(apks?|aar|aab)/|/(jni(libs)?|arm64-v8a|armeabi(-v7a)?)/")
TEXT_LINK_PATTERN = re.compile(rb"Versions/\S+|[^\s\0]+\.(so|dylib)[.\d]*|(?s:.*\b(INPUT|GROUP) ?\(.*)")
"""The content of a symlink that was converted to a text file on Windows, or of a linker script."""


def format_display_path(path: Path) -> str:
    """Return `path` as the user typed it, or resolved if it has no name or contains `..`."""
    if not path.name or ".." in path.parts:
        path = path.resolve()
    return path.as_posix()


def scan_paths(paths: Iterable[Path], should_load: Callable[[str], bool] = lambda path: False) -> FileTree:
    """Read all binaries under `paths`, and load the models and small files that `should_load` accepts."""
    scanner = _Scanner(should_load)
    for path in paths:
        try:
            with attach_error_path(path):
                scanner.scan_root(path)
        except PermissionError as error:
            raise InputError(
                f"{error.filename} cannot be read: {error.strerror}.", "Check its permissions."
            ) from error
    scanner.tree.binaries = _remove_framework_duplicates(scanner.binaries_by_path)
    return scanner.tree


def scan_for_binaries(paths: Sequence[Path]) -> list[Binary]:
    """Return all slices under `paths`. Raise InputError if any of the paths contains no binary."""
    tree = scan_paths(paths)
    for path in paths:
        require_binary(tree, path)
    return tree.binaries


def require_binary(tree: FileTree, path: Path) -> None:
    """Raise InputError if `tree` has no binary under `path`."""
    root = format_display_path(path)
    if tree.find_binaries_under(root) or any(
        tree.find_binaries_under(str(link)) for link in _iter_symlinks(path)
    ):
        return
    reasons = [f" {file} {reason}." for file, reason in tree.skipped_files.items() if file.startswith(root)]
    if root.endswith(".dSYM"):
        reasons = [" A dSYM contains only debug data."]
    with attach_error_path(path):
        raise InputError(
            f"{root} contains no binary.{''.join(reasons[:3])}",
            "Pass a library, a framework or an app, or a directory or archive that contains one. "
            f"For an app's source code, run `{FORGE} diagnose`.",
        )


def _iter_symlinks(path: Path) -> Iterator[Path]:
    if path.is_dir():
        yield from (child for child in path.rglob("*") if child.is_symlink())


class _Scanner:
    def __init__(self, should_load: Callable[[str], bool]) -> None:
        self.tree = FileTree()
        self.binaries_by_path: dict[str, list[Binary]] = {}
        self._should_load = should_load
        self._visited_paths: set[str] = set()

    def scan_root(self, path: Path) -> None:
        root = format_display_path(path)
        self.tree.roots.append(root)
        if path.is_dir():
            self._scan_directory(root)
        elif path.is_file():
            self._scan_disk_file(root, is_root=True)
        else:
            raise _create_invalid_path_error(path)

    def _mark_visited(self, path: str) -> bool:
        """Record a visit to the real path of `path`, and return whether it is the first visit."""
        real_path = os.path.realpath(path)
        is_first_visit = real_path not in self._visited_paths
        self._visited_paths.add(real_path)
        return is_first_visit

    def _scan_directory(self, root: str) -> None:
        """Scan `root` recursively. Symlinks are scanned last, so a file's real path is preferred."""
        pending_directories = [root]
        pending_symlinks: list[str] = []
        while pending_directories or pending_symlinks:
            if not pending_directories:
                pending_directories.extend(self._scan_symlink(pending_symlinks.pop(0), root))
                continue
            directory = pending_directories.pop()
            if not self._mark_visited(directory):
                continue
            for entry in _list_directory(directory):
                path = posixpath.join(directory, entry.name)
                if entry.is_symlink():
                    pending_symlinks.append(path)
                elif entry.is_dir():
                    pending_directories.append(path)
                elif entry.is_file():
                    self._scan_disk_file(path)

    def _scan_symlink(self, path: str, root: str) -> list[str]:
        """Scan a symlink to a file. Return `[path]` for a symlink to a directory that is not above `root`."""
        target = Path(os.path.realpath(path))
        if target.is_dir():
            return [] if Path(root).resolve().is_relative_to(target) else [path]
        if target.is_file():
            self._scan_disk_file(path)
        elif sniff.is_library_path(path):
            self.tree.skipped_files[path] = "is a link to a file that does not exist"
        return []

    def _scan_disk_file(self, path: str, is_root: bool = False) -> None:
        if not self._should_load(path) and not self._mark_visited(path):
            return
        with Path(path).open("rb") as file:
            try:
                self._scan_stream(path, file, limits=None, depth=0, is_root=is_root)
            except InputError as error:
                if is_root or sniff.is_runtime_path(path) or not self.tree.is_dependency_or_build_path(path):
                    raise
                self._record_unreadable_file(path, error)

    def _record_unreadable_file(self, path: str, error: InputError) -> None:
        self.tree.skipped_files[path] = f"cannot be read ({error.cause.rstrip('.')})"

    def _scan_stream(
        self,
        path: str,
        stream: IO[bytes],
        limits: ArchiveLimits | None,
        depth: int,
        *,
        is_root: bool = False,
        zip_offset: int | None = None,
    ) -> None:
        """Dispatch on the file type of `stream`. `depth` is the number of archives that enclose it."""
        header = stream.read(sniff.HEADER_BYTES)
        if sniff.is_binary(header, path):
            with _open_seekable(header, stream, depth) as file:
                self._add_binary(path, file, zip_offset)
        elif MODEL_FILENAME_PATTERN.search(path) and self._should_load(path):
            with _open_seekable(header, stream, depth) as file:
                self._add_models(path, file, is_compressed=depth > 0 and zip_offset is None)
        elif sniff.is_archive(header) and (is_root or ARCHIVE_FILENAME_PATTERN.search(path)):
            with _open_seekable(header, stream, depth) as file:
                self._scan_archive(path, file, limits, depth + 1)
        elif self._should_load(path):
            self._add_document(path, header + stream.read(MAX_DOCUMENT_BYTES))
        elif is_root:
            raise sniff.create_file_type_error(path, header, "a binary or an archive")
        elif sniff.is_library_path(path) or ARCHIVE_FILENAME_PATTERN.search(path):
            self._handle_misnamed_file(path, header)

    def _handle_misnamed_file(self, path: str, header: bytes) -> None:
        """Reject or skip a file that is named like a library or an archive, but has other content.

        This is not always an error, because Android apps store data under such names.
        """
        if error := sniff.detect_failed_download(path, header):
            raise error
        if TEXT_LINK_PATTERN.fullmatch(header):
            return
        if sniff.is_framework_binary(path):
            raise sniff.create_file_type_error(path, header, "a binary")
        self.tree.skipped_files[path] = f"is {sniff.describe_file_type(header)}"

    def _add_binary(self, path: str, file: IO[bytes], zip_offset: int | None) -> None:
        root_parent = posixpath.dirname(self.tree.roots[-1])
        relative_path = path[len(root_parent) :]
        is_android_path = ANDROID_PATH_PATTERN.search(f"/{path}") or "android" in relative_path.lower()
        default_platform = "android" if is_android_path else "linux"
        binaries = [
            Binary(path, apply_default_elf_platform(facts, default_platform), zip_offset)
            for facts in read_slices_from_file(file, path)
        ]
        self.binaries_by_path[path] = binaries
        is_import_library = path.endswith((".lib", ".dll.a"))
        if not binaries and (path in self.tree.roots or not is_import_library):
            self.tree.skipped_files[path] = sniff.NO_CODE_REASON

    def _add_models(self, path: str, file: IO[bytes], is_compressed: bool) -> None:
        from tflite_forge.binary.model import read_models_from_file

        try:
            models = read_models_from_file(file, path)
        except InputError as error:
            self._record_unreadable_file(path, error)
        else:
            self.tree.models |= {name: BundledModel(model, is_compressed) for name, model in models.items()}

    def _add_document(self, path: str, content: bytes) -> None:
        if len(content) > MAX_DOCUMENT_BYTES:
            self.tree.skipped_files[path] = (
                f"exceeds the limit of {MAX_DOCUMENT_BYTES >> 20} MiB for its file type"
            )
        else:
            self.tree.documents[path] = content

    def _scan_archive(
        self, path: str, file: IO[bytes], outer_limits: ArchiveLimits | None, depth: int
    ) -> None:
        from tflite_forge.binary import archives

        limits = outer_limits or archives.ArchiveLimits(path)
        limits.check_limit(
            depth <= archives.MAX_NESTING_DEPTH, f"{archives.MAX_NESTING_DEPTH} nested archives"
        )
        self.tree.archives.add(path)
        with archives.open_archive(file, path, limits) as entries:
            for entry in entries:
                if not entry.name or IGNORED_PATH_PATTERN.search(entry.name):
                    continue
                entry_path = f"{path}/{entry.name}"
                self.tree.add_archive_entry(path, entry_path, entry.link_target)
                if entry.is_encrypted:
                    self.tree.skipped_files[path] = "is encrypted"
                elif entry.open:
                    with entry.open() as stream:
                        self._scan_stream(entry_path, stream, limits, depth, zip_offset=entry.zip_offset)


def _list_directory(directory: str) -> list[os.DirEntry[str]]:
    """Return the entries of `directory` that are not ignored, sorted by name."""
    with os.scandir(directory) as iterator:
        entries = [entry for entry in iterator if not IGNORED_PATH_PATTERN.search(entry.name)]
    return sorted(entries, key=lambda entry: entry.name)


@contextmanager
def _open_seekable(header: bytes, stream: IO[bytes], depth: int) -> Iterator[IO[bytes]]:
    """Yield `stream` if it is a file on disk. Copy an archive entry to an anonymous temporary file."""
    if depth == 0:
        yield stream
        return
    with tempfile.TemporaryFile() as temporary_file:
        temporary_file.write(header)
        shutil.copyfileobj(stream, temporary_file)
        temporary_file.flush()
        yield temporary_file


def _remove_framework_duplicates(binaries_by_path: dict[str, list[Binary]]) -> list[Binary]:
    """Drop the copies of `Versions/A` that `zip` without `-y` creates from a macOS framework's symlinks."""
    duplicate_paths = set()
    for path in binaries_by_path:
        if match := re.fullmatch(r"(.*\.framework)/Versions/(?!Current/)[^/]+/(.*)", path):
            framework, relative_path = match.groups()
            duplicate_paths.add(f"{framework}/{relative_path}")
            duplicate_paths.add(f"{framework}/Versions/Current/{relative_path}")
    unique_paths = sorted(binaries_by_path.keys() - duplicate_paths)
    return [binary for path in unique_paths for binary in binaries_by_path[path]]


def _create_invalid_path_error(path: Path) -> InputError:
    if path.exists():
        return InputError(f"{path} is a pipe or a device, not a file.", "Save its content to a file first.")
    if path.is_symlink():
        return InputError(f"{path} is a link to {path.readlink()}, which does not exist.", "Fix the link.")
    sibling_names = [sibling.name for sibling in path.parent.iterdir()] if path.parent.is_dir() else []
    return InputError(
        f"{path} does not exist.", f"{format_suggestion(path.name, sibling_names)}Check the path."
    )
