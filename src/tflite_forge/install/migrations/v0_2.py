"""Repairing records in lock files of version 0.2."""

from pathlib import Path

from tflite_forge.install.transaction.replaced_files import find_replaced_content
from tflite_forge.projects.contents import try_decode_text
from tflite_forge.projects.flutter import COPIES_DIRECTORY
from tflite_forge.projects.formats import pubspec
from tflite_forge.projects.formats.hunks import compute_hunks
from tflite_forge.projects.lockfile import BINDINGS_KEY, Lock


def migrate_pubspec_records(root: Path, lock: Lock) -> None:
    """Record a pubspec as edited.

    Version 0.2 recorded it as replaced if an edited line had a URL with `@`.
    """
    component = lock.components.get(BINDINGS_KEY)
    if not component or not lock.plugin:
        return
    plugin_name = lock.plugin.name
    for name in pubspec.FILENAMES:
        if name not in component.written or name not in component.replaced:
            continue
        del component.written[name]
        original_content = find_replaced_content(root, name, component.replaced.pop(name))
        before = (try_decode_text(original_content) or "").removeprefix("\ufeff")
        after = pubspec.add_override(root / name, before, plugin_name, f"{COPIES_DIRECTORY}/{plugin_name}")
        component.edited[name] = compute_hunks(before, after) if before else []
