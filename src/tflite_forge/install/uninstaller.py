"""Reverting the installation that a lock file records."""

from pathlib import Path

from tflite_forge.core.errors import ForgeError, InputError, format_truncated_list
from tflite_forge.install import recovery
from tflite_forge.install.adapters import open_project
from tflite_forge.install.adapters.base import ProjectAdapter
from tflite_forge.install.migrations import v0_1
from tflite_forge.install.plan import InstallPlan
from tflite_forge.install.report import InstallResult, execute_plan
from tflite_forge.install.transaction.backups import list_backups
from tflite_forge.install.transaction.change_set import BackupPolicy
from tflite_forge.install.transaction.components import RevertConflicts, clear_downloads
from tflite_forge.projects.flutter import DEFAULT_PLUGIN
from tflite_forge.projects.lockfile import LOCK_FILENAME, PLUGIN_COPY_KEY, InstalledComponent


def uninstall_release(
    directory: Path, plugin_name: str = DEFAULT_PLUGIN, is_dry: bool = False
) -> InstallResult:
    """At the root of a workspace, this uninstalls from every app."""
    adapter, plan = open_project(directory, plugin_name, is_dry)
    project = adapter.project
    app_name = plan.changes.get_name(project.root)
    is_lock_root = project.root == plan.root
    is_recorded = plan.lock.components and (is_lock_root or app_name in plan.lock.apps)
    if not is_recorded and not list_backups(project.root):
        raise InputError(
            f"No {LOCK_FILENAME} or backup records an installation in {project.root}.",
            "Pass the directory that install was given. Without either record, "
            "revert the installation with Git.",
        )
    remaining_apps = [] if is_lock_root else [name for name in plan.lock.apps if name != app_name]
    for key in sorted(plan.lock.components, key=lambda key: key == PLUGIN_COPY_KEY):
        if not remaining_apps or plan.lock.components[key].app == app_name:
            with plan.collect_errors():
                _revert_component(plan, adapter, key)
    if remaining_apps:
        plan.lock.apps = remaining_apps
        plan.write_lock()
        plan.notes.append(
            f"The workspace keeps the shared plugin, for {format_truncated_list(remaining_apps)}."
        )
    else:
        plan.changes.set_content(plan.root / LOCK_FILENAME, None)
        with plan.collect_errors():
            v0_1.revert_installation(plan, project)
        plan.raise_errors()
        with plan.collect_errors():
            recovery.validate_nothing_remains(plan.changes, adapter.list_markers())
    plan.validate_changes()
    plan.next_steps.extend(adapter.steps_after_uninstall)
    return execute_plan(plan, project.root, [], is_dry)


def _revert_component(plan: InstallPlan, adapter: ProjectAdapter, key: str) -> None:
    changes = plan.changes
    component = plan.lock.components.pop(key)
    conflicts = plan.revert_component(
        component, plan.lock.plugin.name if plan.lock.plugin else adapter.project.plugin_name
    )
    clear_downloads(changes, component)
    if conflicts.incomplete:
        plan.notes.append(
            f"The lines that install replaced in {format_truncated_list(conflicts.incomplete)} were private, "
            "so only the clone that ran install can restore them."
        )
        component = InstalledComponent(written=component.written)  # Backups of its edited files must stay.
    plan.uninstalled_components.append(component)
    for path, user_content in conflicts.user_modified.items():
        # With a package.json, Unity would continue to use the directory.
        if key == PLUGIN_COPY_KEY and path.name != "package.json":
            changes.set_content(path, user_content)
            plan.notes.append(f"{changes.get_name(path)} is not deleted, since it has changes of yours.")
        else:
            changes.set_backup_policy(path, BackupPolicy.PERMANENT)
    _report_unrecoverable_files(plan, conflicts)


def _report_unrecoverable_files(plan: InstallPlan, conflicts: RevertConflicts) -> None:
    """The files of the plugin's copy do not count, since the copy is about to be deleted."""
    copied_names = plan.lock.components.get(PLUGIN_COPY_KEY, InstalledComponent()).written
    originals = {
        name: original for name, original in conflicts.unrecoverable.items() if name not in copied_names
    }
    if committed_names := [name for name, original in originals.items() if original.git_blob]:
        raise ForgeError(
            f"The earlier {format_truncated_list(committed_names)} is only in Git's history, "
            "which this clone does not have.",
            f'Run `git fetch --unshallow`. To skip the file, remove it from "replaced" in {LOCK_FILENAME}.',
        )
    if originals:
        plan.notes.append(
            f"The earlier {format_truncated_list(originals)} was never committed, "
            "and this clone has no backup of it."
        )
