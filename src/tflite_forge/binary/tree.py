"""The result of a scan. An archive is treated as a directory, as in `App.ipa/Payload/Runner.app/Runner`."""

import os
import posixpath
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from tflite_forge.binary.facts import SliceFacts

if TYPE_CHECKING:
    from tflite_forge.binary.model import Model

MAX_LINK_DEPTH = 40
DEPENDENCY_AND_BUILD_DIRECTORIES = frozenset(
    ["node_modules", "build", "Pods", ".dart_tool", ".gradle", ".symlinks", ".venv"]
)


@dataclass(frozen=True, eq=False)
class Binary:
    """A slice of the file at `path`."""

    path: str
    facts: SliceFacts
    zip_offset: int | None = None
    """The offset of the file in a zip archive that stores it uncompressed, or else None."""

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    @property
    def directory(self) -> str:
        return posixpath.dirname(self.path)

    @property
    def target(self) -> str:
        return f"{self.facts.platform} {self.facts.arch}"


class BundledModel(NamedTuple):
    model: Model
    is_compressed: bool


def is_within(path: str, directory: str) -> bool:
    """Return whether `path` is `directory` or a descendant of it."""
    return path == directory or path.startswith(directory.rstrip("/") + "/")


def iter_parents(path: str) -> Iterator[str]:
    """Yield the ancestor directories of `path`, innermost first."""
    while (parent := posixpath.dirname(path)) and parent != path:
        yield parent
        path = parent


@dataclass
class FileTree:
    roots: list[str] = field(default_factory=list)
    binaries: list[Binary] = field(default_factory=list)
    documents: dict[str, bytes] = field(default_factory=dict)
    """The contents of the small files that the scan's `should_load` predicate accepted, by path."""
    skipped_files: dict[str, str] = field(default_factory=dict)
    """The reason why a possibly relevant file was skipped, by path. A reason completes "The file ..."."""
    models: dict[str, BundledModel] = field(default_factory=dict)
    """The models inside an app that the scan's `should_load` predicate accepted, by path."""
    archives: set[str] = field(default_factory=set)
    _archived_children: dict[str, set[str]] = field(default_factory=dict)
    _archived_link_targets: dict[str, str] = field(default_factory=dict)

    def add_archive_entry(self, archive_path: str, path: str, link_target: str) -> None:
        """Register `path` and its ancestors up to `archive_path`. `link_target` is empty except for links."""
        if link_target:
            target_path = posixpath.join(posixpath.dirname(path), link_target)
            self._archived_link_targets[path] = posixpath.normpath(target_path)
        for parent in iter_parents(path):
            is_registered = parent in self._archived_children
            self._archived_children.setdefault(parent, set()).add(posixpath.basename(path))
            if is_registered or parent == archive_path:
                return
            path = parent

    def is_scanned(self, path: str) -> bool:
        """Return whether the scan included everything under `path`."""
        return any(is_within(path, root) for root in self.roots)

    def is_dependency_or_build_path(self, path: str) -> bool:
        """Return whether `path` is in a dependency or build directory below its nearest scan root."""
        relative_paths = (path[len(root) :] for root in self.roots if is_within(path, root))
        shortest_path = min(relative_paths, key=len, default="")
        return not DEPENDENCY_AND_BUILD_DIRECTORIES.isdisjoint(shortest_path.split("/"))

    def find_containing_archive(self, path: str) -> str | None:
        """Return the innermost archive that contains `path`, or None."""
        return next((parent for parent in iter_parents(path) if parent in self.archives), None)

    def resolve(self, path: str) -> str:
        """Return the canonical form of `path`, with all links resolved. It is for comparison, not display."""
        return os.path.realpath(self._resolve_archived_links(path)).replace(os.sep, "/")

    def list_children(self, directory: str) -> list[str]:
        """Return the sorted names in `directory`, on disk or in an archive, or [] if it is no directory."""
        directory = self._resolve_archived_links(directory)
        if directory in self._archived_children:
            return sorted(self._archived_children[directory])
        try:
            return sorted(os.listdir(directory))  # noqa: PTH208
        except OSError, ValueError:
            return []

    def exists(self, path: str) -> bool:
        """Return whether `path` exists after following links. Its last component is case-sensitive."""
        directory, name = posixpath.split(posixpath.normpath(path))
        if name not in self.list_children(directory):
            return False
        target = self._resolve_archived_links(path)
        if self.find_containing_archive(target):
            return posixpath.basename(target) in self.list_children(posixpath.dirname(target))
        return os.path.exists(target)  # noqa: PTH110

    def _resolve_archived_links(self, path: str) -> str:
        """Return `path` with the links inside archives resolved."""
        link_targets = self._archived_link_targets
        path = posixpath.normpath(path)
        for _ in range(MAX_LINK_DEPTH):
            link_path = next(
                (prefix for prefix in (path, *iter_parents(path)) if prefix in link_targets), None
            )
            if link_path is None:
                break
            path = link_targets[link_path] + path[len(link_path) :]
        return path

    def find_binaries_under(self, path: str) -> list[Binary]:
        """Return the slices of the file at `path`, or of the files under it, following links."""
        resolved_path = self.resolve(path)
        return [
            binary
            for binary in self.binaries
            if is_within(binary.path, path) or is_within(self._resolved_paths[binary.path], resolved_path)
        ]

    @cached_property
    def _resolved_paths(self) -> dict[str, str]:
        return {binary.path: self.resolve(binary.path) for binary in self.binaries}
