"""Recording changes as a component of the lock file, and reverting such a component."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import filterfalse
from pathlib import Path

from msgspec.structs import replace

from tflite_forge.install.transaction.change_set import BackupPolicy, ChangeSet
from tflite_forge.install.transaction.replaced_files import describe_replaced_file, find_replaced_content
from tflite_forge.projects.contents import Content, compute_digest, try_decode_text
from tflite_forge.projects.formats.hunks import Hunk, compute_hunks
from tflite_forge.projects.formats.podspec import DOWNLOADS_DIRECTORY
from tflite_forge.projects.installed_state import SIGNATURE_DIRECTORY, find_framework
from tflite_forge.projects.lockfile import InstalledComponent, ReplacedFile
from tflite_forge.projects.private_text import is_placeholder

type EditReverter = Callable[[Path, str, list[Hunk]], str]
"""Takes a path, its text and the recorded hunks, and returns the text without those hunks."""


@dataclass
class RevertConflicts:
    user_modified: dict[Path, Content] = field(default_factory=dict)
    """The user's version of each installed file that was changed afterwards.

    It is reverted like the others.
    """
    unrecoverable: dict[str, ReplacedFile] = field(default_factory=dict)
    """The replaced files that no source has any more."""
    incomplete: list[str] = field(default_factory=list)
    """The files whose replaced lines were private, and are stored only in the clone that ran `install`."""


def record_component(
    changes: ChangeSet, previous_contents: dict[Path, Content], component: InstalledComponent
) -> InstalledComponent:
    """Add to `component` how each path of `previous_contents` has changed, and return it."""
    for path, old_content in sorted(previous_contents.items()):
        name = changes.get_name(path)
        new_content = changes.get_content(path)
        if compute_digest(old_content) == compute_digest(new_content):
            continue
        if isinstance(new_content, bytes) and (hunks := _compute_text_hunks(old_content, new_content)):
            component.edited[name] = hunks
            continue
        if new_content is not None:
            component.written[name] = compute_digest(new_content)
        if old_content is None:
            _preserve_empty_ancestor(changes, path)
        else:
            component.replaced[name] = describe_replaced_file(changes.root, name, old_content)
    return component


def revert_component(
    changes: ChangeSet, component: InstalledComponent, revert_edits: EditReverter
) -> RevertConflicts:
    conflicts = RevertConflicts()
    for name, hunks in component.edited.items():
        path = changes.root / name
        if not changes.has_file(path):
            continue
        available_hunks = [replace(hunk, old=tuple(filterfalse(is_placeholder, hunk.old))) for hunk in hunks]
        if available_hunks != hunks:
            conflicts.incomplete.append(name)
        changes.write_text(path, revert_edits(path, changes.read_text(path), available_hunks))
        changes.set_backup_policy(path, BackupPolicy.NONE)
    _remove_signatures(changes, component, conflicts)
    for name in dict.fromkeys([*component.written, *component.replaced]):
        _revert_file(changes, component, name, conflicts)
    return conflicts


def clear_downloads(changes: ChangeSet, component: InstalledComponent) -> None:
    for name in component.download_directories:
        directory = changes.root / name
        if directory.name != DOWNLOADS_DIRECTORY:
            continue
        for path in changes.list_files(directory):
            is_signature = SIGNATURE_DIRECTORY in path.parts
            changes.set_backup_policy(path, BackupPolicy.PERMANENT if is_signature else BackupPolicy.NONE)
        changes.remove_path(directory)


def _compute_text_hunks(old_content: Content, new_content: bytes) -> list[Hunk]:
    old_text = try_decode_text(old_content)
    new_text = try_decode_text(new_content)
    if old_text is None or new_text is None:
        return []
    return compute_hunks(old_text.removeprefix("\ufeff"), new_text.removeprefix("\ufeff"))


def _preserve_empty_ancestor(changes: ChangeSet, path: Path) -> None:
    """If the nearest existing ancestor of a new file is an empty directory, `uninstall` must leave it."""
    ancestor = next(filter(Path.exists, path.parents))
    if changes.root in ancestor.parents and ancestor.is_dir() and not any(ancestor.iterdir()):
        changes.empty_directories.add(ancestor)


def _remove_signatures(changes: ChangeSet, component: InstalledComponent, conflicts: RevertConflicts) -> None:
    """A code signature that the user added counts as a modification of the installed framework."""
    frameworks = {find_framework(changes.root, changes.root / name) for name in component.written}
    for framework in filter(None, frameworks):
        for path in changes.list_files(framework):
            if SIGNATURE_DIRECTORY in path.parts and changes.get_name(path) not in component.paths:
                conflicts.user_modified[path] = changes.get_content(path)
                changes.set_content(path, None)


def _revert_file(
    changes: ChangeSet, component: InstalledComponent, name: str, conflicts: RevertConflicts
) -> None:
    path = changes.root / name
    original = component.replaced.get(name)
    current_digest = changes.compute_digest(path)
    if original and current_digest == original.sha256:
        return
    if current_digest in ("", component.written.get(name)):
        changes.set_backup_policy(path, BackupPolicy.NONE)
    else:
        conflicts.user_modified[path] = changes.get_content(path)
    original_content = find_replaced_content(changes.root, name, original) if original else None
    if original and original_content is None:
        conflicts.unrecoverable[name] = original
    changes.set_content(path, original_content)
