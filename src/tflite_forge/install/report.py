"""The result of `install` or `uninstall`, with the plan's changes as a short list and as a diff."""

import difflib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from tflite_forge.install.plan import InstallPlan
from tflite_forge.projects.contents import Content, read_content, try_decode_text
from tflite_forge.projects.formats.podspec import DOWNLOADS_DIRECTORY
from tflite_forge.projects.lockfile import LOCK_FILENAME, PLUGIN_COPY_KEY

_COLLAPSED_DIRECTORY = re.compile(rf".*?(\.(xc)?framework|-licenses|/Licenses~|{DOWNLOADS_DIRECTORY})/")
"""Matches a directory whose files are not listed individually."""


@dataclass(frozen=True, kw_only=True)
class InstallResult:
    project_root: Path
    releases: Sequence[str]
    changes: Sequence[str]
    """One line for each path: `+` is added, `-` is deleted, and `~` is changed."""
    diff: Sequence[str]
    """Only a dry run has one."""
    backup_directories: Sequence[Path]
    notes: Sequence[str]
    next_steps: Sequence[str]


def execute_plan(
    plan: InstallPlan, project_root: Path, releases: Sequence[str], is_dry: bool
) -> InstallResult:
    """Apply `plan`, unless `is_dry`, and describe it."""
    changes = _list_changes(plan)
    diff = list(_iter_diff_lines(plan)) if is_dry else []
    return InstallResult(
        project_root=project_root,
        releases=releases,
        changes=changes,
        diff=diff,
        backup_directories=[] if is_dry else plan.apply_changes(project_root),
        notes=list(dict.fromkeys(plan.notes)),
        next_steps=[] if is_dry else list(dict.fromkeys(plan.next_steps)),
    )


def _list_changes(plan: InstallPlan) -> list[str]:
    marks_by_name: dict[str, list[str]] = {}
    for path, content in sorted(plan.changes.pending_contents.items()):
        mark = "~"
        if content is None:
            mark = "-"
        elif read_content(path) is None:
            mark = "+"
        marks_by_name.setdefault(_get_listed_name(plan, path, content), []).append(mark)
    lines = []
    for name, marks in sorted(marks_by_name.items()):
        mark = marks[0] if len(set(marks)) == 1 else "~"
        lines.append(f"{mark} {name} ({len(marks)} files)" if len(marks) > 1 else f"{mark} {name}")
    return lines


def _get_listed_name(plan: InstallPlan, path: Path, content: Content) -> str:
    """Return the name of `path`, or of the directory that represents it."""
    name = plan.changes.get_name(path)
    copy_directory = plan.lock.plugin.copy_directory if plan.lock.plugin else ""
    is_copy_removed = PLUGIN_COPY_KEY not in plan.lock.components
    is_verbatim_copy = content == plan.copied_files.get(path, path)
    if copy_directory and name.startswith(f"{copy_directory}/") and (is_copy_removed or is_verbatim_copy):
        return f"{copy_directory}/"
    match = _COLLAPSED_DIRECTORY.match(name)
    return match[0] if match else name


def _iter_diff_lines(plan: InstallPlan) -> Iterator[str]:
    """Compare the texts that are written or edited, except licences.

    A new copy is compared with its source.
    """
    for path, new_content in sorted(plan.changes.pending_contents.items()):
        name = plan.changes.get_name(path)
        old_content = read_content(path) or plan.copied_files.get(path)
        is_copy = isinstance(new_content, Path) and (
            old_content in (None, new_content) or path in plan.copied_files
        )
        is_omitted = _COLLAPSED_DIRECTORY.match(name) or name.endswith((LOCK_FILENAME, "-LICENSES.txt"))
        if new_content is None or is_copy or is_omitted:
            continue
        before = "" if old_content is None else try_decode_text(old_content)
        after = try_decode_text(new_content)
        if before is not None and after is not None:
            old_name = f"a/{name}" if old_content else "/dev/null"
            yield from difflib.unified_diff(
                before.splitlines(), after.splitlines(), old_name, f"b/{name}", lineterm=""
            )
