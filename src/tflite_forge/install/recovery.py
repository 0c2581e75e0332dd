"""Finding installed components that the lock file does not record, as after it was deleted, stashed or
merged.
"""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from msgspec.structs import replace

from tflite_forge.core.errors import InputError, format_truncated_list
from tflite_forge.core.files import replace_file_atomically
from tflite_forge.install.transaction import git
from tflite_forge.install.transaction.change_set import ChangeSet
from tflite_forge.projects.formats.hunks import contains_hunks
from tflite_forge.projects.lockfile import (
    BINDINGS_KEY,
    LOCK_FILENAME,
    PLUGIN_COPY_KEY,
    InstalledComponent,
    Lock,
    parse_lock,
)
from tflite_forge.projects.private_text import WORK_DIRECTORY

RECORDS_DIRECTORY = f"{WORK_DIRECTORY}/records"
"""This directory has a copy of each lock file that was written in this clone.

Git's commands do not change it.
"""

type Markers = Mapping[Path, str]
"""For each file that `install` may write into, a text that only `install` puts there."""


def save_record(root: Path, content: bytes) -> None:
    with replace_file_atomically(
        root / RECORDS_DIRECTORY / f"{hashlib.sha256(content).hexdigest()[:16]}.json"
    ) as partial:
        partial.write_bytes(content)


def adopt_unrecorded_components(changes: ChangeSet, lock: Lock, markers: Markers) -> list[str]:
    """Add to `lock` what earlier lock files recorded and is still in place. Return the components' keys."""
    records = sorted(
        (changes.root / RECORDS_DIRECTORY).glob("*.json"), key=lambda path: -path.stat().st_mtime_ns
    )
    keys = _adopt_from_versions(changes, lock, map(Path.read_bytes, records))
    recorded_names = {name for component in lock.components.values() for name in component.paths}
    if set(_iter_marked_files(changes, markers)) - recorded_names:
        keys += _adopt_from_versions(changes, lock, git.iter_versions(changes.root, LOCK_FILENAME))
    return keys


def validate_nothing_remains(changes: ChangeSet, markers: Markers) -> None:
    """`changes` must contain the complete uninstallation."""
    if names := list(_iter_marked_files(changes, markers)):
        raise InputError(
            f"{format_truncated_list(names)} would keep lines of an installation "
            f"that {LOCK_FILENAME} does not record.",
            "Restore the lock file that was written with them, or delete those lines, then run this again.",
        )


def _iter_marked_files(changes: ChangeSet, markers: Markers) -> Iterator[str]:
    for path, marker in markers.items():
        if marker.encode() in changes.read_bytes(path):
            yield changes.get_name(path)


def _adopt_from_versions(changes: ChangeSet, lock: Lock, versions: Iterable[bytes]) -> list[str]:
    """For each key that `lock` does not have, adopt the version with the most files in place."""
    best_matches: dict[str, tuple[InstalledComponent, Lock]] = {}
    for content in dict.fromkeys(versions):
        try:
            earlier_lock = parse_lock(changes.root, content)
        except InputError:
            continue  # A lock file may have been committed with a merge conflict in it.
        remainders = {
            key: _select_remaining_changes(changes, key, component)
            for key, component in earlier_lock.components.items()
            if key not in lock.components
        }
        # A copy of the plugin alone may be one that the user made by hand.
        if not any(
            remainder.paths
            for key, remainder in remainders.items()
            if key not in (PLUGIN_COPY_KEY, BINDINGS_KEY)
        ):
            continue
        for key, remainder in remainders.items():
            best_path_count = len(best_matches[key][0].paths) if key in best_matches else 0
            if len(remainder.paths) > best_path_count:
                best_matches[key] = remainder, earlier_lock
    for key, (component, earlier_lock) in best_matches.items():
        lock.components[key] = component
        lock.apps = sorted({*lock.apps, *earlier_lock.apps})
        lock.empty_directories.extend(earlier_lock.empty_directories)
        if key == PLUGIN_COPY_KEY or not lock.plugin:
            lock.plugin = earlier_lock.plugin
    return list(best_matches)


def _select_remaining_changes(
    changes: ChangeSet, key: str, component: InstalledComponent
) -> InstalledComponent:
    """Return `component` without the changes that have been reverted."""
    digests = {name: changes.compute_digest(changes.root / name) for name in component.paths}
    written = {name: digest for name, digest in component.written.items() if digests[name] == digest}
    edited = {
        name: hunks
        for name, hunks in component.edited.items()
        if digests[name] and contains_hunks(changes.read_text(changes.root / name), hunks)
    }
    if key == PLUGIN_COPY_KEY and written:
        written = component.written  # Other components, and the user, edit the copy.
    replaced = {}
    for name, original in component.replaced.items():
        is_still_removed = name not in component.written and not digests[name]
        if name in written or (is_still_removed and (written or edited)):
            replaced[name] = original
    return replace(component, written=written, edited=edited, replaced=replaced)
