"""Installing a component again as a first install would, without losing the user's edits."""

from collections.abc import Iterator
from contextlib import contextmanager

from tflite_forge.core.errors import ForgeError, format_truncated_list
from tflite_forge.install.plan import InstallPlan
from tflite_forge.install.transaction import components
from tflite_forge.install.transaction.change_set import BackupPolicy
from tflite_forge.install.transaction.components import RevertConflicts
from tflite_forge.projects.contents import is_text, load_bytes
from tflite_forge.projects.installed_state import find_signed_framework
from tflite_forge.projects.lockfile import PLUGIN_COPY_KEY, InstalledComponent


class Reinstaller:
    def __init__(self, plan: InstallPlan, plugin_name: str, is_restore: bool) -> None:
        """With `is_restore`, the recorded files replace the user's versions, which get a permanent backup."""
        self._plan = plan
        self._plugin_name = plugin_name
        self._is_restore = is_restore
        self._reverted: dict[str, tuple[InstalledComponent, RevertConflicts]] = {}

    def revert_component(self, key: str) -> None:
        if component := self._plan.lock.components.pop(key, None):
            with self._plan.collect_errors():
                self._reverted[key] = component, self._plan.revert_component(component, self._plugin_name)

    @contextmanager
    def record_component(self, key: str, component: InstalledComponent) -> Iterator[None]:
        """Record the changes that the block makes as `component`."""
        plan = self._plan
        with plan.collect_errors():
            with plan.changes.record_changes() as previous_contents:
                yield
            plan.lock.components[key] = components.record_component(
                plan.changes, previous_contents, component
            )
            self.reconcile_component(key)
            if not component.paths and not component.release:
                del plan.lock.components[key]

    def reconcile_component(self, key: str) -> None:
        """Merge the state of the reverted component `key` into the newly recorded one."""
        if key not in self._reverted:
            return
        old, conflicts = self._reverted[key]
        new = self._plan.lock.components[key]
        # The old records stay, since Git's HEAD may by now have the installed file under that name.
        for name, original in old.replaced.items():
            is_same_file = name in new.replaced and new.replaced[name].sha256 == original.sha256
            if is_same_file or name in conflicts.unrecoverable:
                new.replaced[name] = original
        if new.download_directories != old.download_directories:
            components.clear_downloads(self._plan.changes, old)
        self._merge_user_changes(key, old, new, conflicts)

    def _merge_user_changes(
        self, key: str, old: InstalledComponent, new: InstalledComponent, conflicts: RevertConflicts
    ) -> None:
        plan = self._plan
        changes = plan.changes
        preserved_names = []
        conflicting_names = []
        unsigned_frameworks = set[str]()
        for path, user_content in conflicts.user_modified.items():
            name = changes.get_name(path)
            is_unchanged = changes.compute_digest(path) == old.written.get(name, "")
            if framework := find_signed_framework(plan.root, path):
                prefix = f"{changes.get_name(framework)}/"
                if _select_digests(old, prefix) == _select_digests(new, prefix):
                    changes.set_content(path, user_content)
                else:
                    changes.set_backup_policy(path, BackupPolicy.PERMANENT)
                    unsigned_frameworks.add(framework.name)
            elif self._is_restore and not (key == PLUGIN_COPY_KEY and is_unchanged):
                changes.set_backup_policy(path, BackupPolicy.PERMANENT)
            elif is_unchanged and is_text(load_bytes(user_content)):
                changes.set_content(path, user_content)
                preserved_names.append(name)
            else:
                conflicting_names.append(name)
        if preserved_names:
            plan.notes.append(f"Your changes to {format_truncated_list(preserved_names)} are kept.")
        if unsigned_frameworks:
            names = format_truncated_list(sorted(unsigned_frameworks))
            plan.next_steps.append(f"Sign {names} again: the old signature does not match this release.")
        if conflicting_names:
            raise ForgeError(
                f"{format_truncated_list(conflicting_names)} changed after the last install, "
                "and this install would overwrite that.",
                "Move each such file out of the project, install, and make the change again.",
            )


def _select_digests(component: InstalledComponent, prefix: str) -> dict[str, str]:
    return {name: digest for name, digest in component.written.items() if name.startswith(prefix)}
