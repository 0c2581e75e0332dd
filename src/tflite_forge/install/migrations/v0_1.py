"""Reverting an installation by version 0.1, which left backups and no lock file.

Nothing records what that version wrote, so a file is deleted without a backup only if it is known to be a
copy.
"""

from pathlib import Path

from tflite_forge.audit import policy
from tflite_forge.core.files import list_files_recursively
from tflite_forge.install.integrations import desktop, frameworks
from tflite_forge.install.integrations.cocoapods import GENERATED_HEADER
from tflite_forge.install.plan import InstallPlan
from tflite_forge.install.transaction.backups import list_backups
from tflite_forge.install.transaction.change_set import BackupPolicy, ChangeSet
from tflite_forge.projects import flutter
from tflite_forge.projects.detection import Project
from tflite_forge.projects.formats import pubspec, swift_package
from tflite_forge.projects.formats.hunks import compute_hunks
from tflite_forge.projects.formats.mappings import parse_yaml
from tflite_forge.projects.formats.text import append_paragraph, read_text
from tflite_forge.projects.lockfile import InstalledComponent
from tflite_forge.projects.sources import list_source_files


def revert_installation(plan: InstallPlan, project: Project) -> None:
    if not (backups := list_backups(project.root, is_recorded=False)):
        return
    if _revert_overrides(plan, project, backups):
        _remove_plugin_copy(plan.changes, project)
    for path in list_source_files(project.root):
        if path.suffix == ".podspec" and plan.changes.read_text(path).startswith(GENERATED_HEADER):
            _revert_pod(plan.changes, project.root, path, backups)
    libraries = [
        *policy.load_profile("tflite-flutter").libraries.items(),
        ("macos", desktop.OLD_MACOS_LIBRARY),
    ]
    for system, filename in libraries:
        _revert_desktop_library(plan, project, system, filename, backups)


def _find_first_backup(backups: list[Path], name: str) -> Path | None:
    return next((backup for backup in backups if (backup / name).is_file()), None)


def _revert_overrides(plan: InstallPlan, project: Project, backups: list[Path]) -> bool:
    """Return whether the installation added an override, and so copied the plugin."""
    has_override = False
    for name in pubspec.FILENAMES:
        if backup := _find_first_backup(backups, name):
            before = read_text(backup / name)
            directory = f"{flutter.COPIES_DIRECTORY}/{project.plugin_name}"
            after = pubspec.add_override(backup / name, before, project.plugin_name, directory)
            _revert_edit(plan, project, project.root / name, before, after)
            has_override |= before != after
    return has_override


def _revert_edit(plan: InstallPlan, project: Project, path: Path, before: str, after: str) -> None:
    if before != after:
        component = InstalledComponent(edited={plan.changes.get_name(path): compute_hunks(before, after)})
        plan.revert_component(component, project.plugin_name)


def _remove_plugin_copy(changes: ChangeSet, project: Project) -> None:
    copy = project.root / flutter.COPIES_DIRECTORY / project.plugin_name
    fields = parse_yaml(changes.read_text(copy / pubspec.FILENAME), copy / pubspec.FILENAME)
    cached_plugin = flutter.find_cached_package(project.plugin_name, str(fields.get("version")))
    for bundle in frameworks.list_bundle_paths(copy / "ios"):
        for path in changes.list_files(bundle):
            changes.set_backup_policy(path, BackupPolicy.NONE)
    for path in changes.list_files(copy):
        if cached_plugin and changes.compute_digest(path) == changes.compute_digest(
            cached_plugin / path.relative_to(copy)
        ):
            changes.set_backup_policy(path, BackupPolicy.NONE)
    _remove_with_backup(changes, copy)


def _revert_pod(changes: ChangeSet, root: Path, podspec_path: Path, backups: list[Path]) -> None:
    """A podspec from the `podspec` task has the same header, but no backup."""
    installed_paths = [podspec_path, *frameworks.list_bundle_paths(podspec_path.parent)]
    replaced_paths = [*installed_paths, podspec_path.parent / podspec_path.stem / swift_package.FILENAME]
    for backup in backups:
        if not any((backup / path.relative_to(root)).exists() for path in replaced_paths):
            continue
        for path in installed_paths:
            _remove_with_backup(changes, path)
        old_podspec = backup / podspec_path.relative_to(root)
        if not (old_podspec.is_file() and read_text(old_podspec).startswith(GENERATED_HEADER)):
            for path in replaced_paths:
                _restore_path(changes, path, backup / path.relative_to(root))
        return


def _revert_desktop_library(
    plan: InstallPlan, project: Project, system: str, filename: str, backups: list[Path]
) -> None:
    changes = plan.changes
    script_name = f"{system}/CMakeLists.txt"
    library_name = f"{desktop.LIBRARY_DIRECTORY}/{filename}"
    library = project.root / library_name
    licenses = library.with_name(desktop.get_licenses_name(filename))
    if first_backup := _find_first_backup(backups, script_name):
        before = read_text(first_backup / script_name)
        after = append_paragraph(before, desktop.format_cmake_rule(filename))
        _revert_edit(plan, project, project.root / script_name, before, after)
    if changes.has_file(library) and (first_backup or changes.list_files(licenses)):
        _remove_with_backup(changes, library)
        _remove_with_backup(changes, licenses)
        for backup in [first_backup] if first_backup else reversed(backups):
            _restore_path(changes, library, backup / library_name)


def _remove_with_backup(changes: ChangeSet, path: Path) -> None:
    for file in (path, *changes.list_files(path)):
        if changes.get_backup_policy(file) is not BackupPolicy.NONE:
            changes.set_backup_policy(file, BackupPolicy.PERMANENT)
    changes.remove_path(path)


def _restore_path(changes: ChangeSet, path: Path, backup_path: Path) -> None:
    files = {"": backup_path} if backup_path.is_file() else list_files_recursively(backup_path)
    for name, file in files.items():
        changes.set_backup_policy(path / name, BackupPolicy.PERMANENT)
        changes.set_content(path / name, file)
