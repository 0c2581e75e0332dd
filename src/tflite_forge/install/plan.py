"""Everything that `install` or `uninstall` will do, collected before the project is changed."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from tflite_forge.audit.findings import Finding
from tflite_forge.core.errors import ForgeError, InputError, VerificationError
from tflite_forge.install import recovery
from tflite_forge.install.transaction import backups, components, git, journal
from tflite_forge.install.transaction.change_set import BackupPolicy, ChangeSet
from tflite_forge.projects import flutter, private_text
from tflite_forge.projects.contents import is_file_content
from tflite_forge.projects.formats import build_phase, pbxproj, pubspec
from tflite_forge.projects.formats.hunks import Hunk, revert_hunks
from tflite_forge.projects.lockfile import LOCK_FILENAME, InstalledComponent, Lock, encode_lock, read_lock

_UNCHANGED = "Nothing was changed."


@dataclass
class InstallPlan:
    changes: ChangeSet
    lock: Lock
    adopted_keys: list[str]
    """The components that were in place although the lock file did not record them."""
    notes: list[str] = field(default_factory=list)
    next_steps: list[str] = field(default_factory=list)
    copied_files: dict[Path, Path] = field(default_factory=dict)
    """The source of each file in a new copy of the plugin."""
    uninstalled_components: list[InstalledComponent] = field(default_factory=list)
    _private_texts: set[str] = field(default_factory=set)
    _errors: dict[str, ForgeError] = field(default_factory=dict)

    @property
    def root(self) -> Path:
        """The directory of the lock file."""
        return self.changes.root

    def add_error(self, error: ForgeError) -> None:
        """Planning continues, so that the user gets every error at once."""
        self._errors[str(error)] = error

    def add_finding(self, finding: Finding) -> None:
        self.add_error(ForgeError(f"{finding.message} [{finding.rule}]", finding.fix))

    @contextmanager
    def collect_errors(self) -> Iterator[None]:
        try:
            yield
        except ForgeError as error:
            self.add_error(error)

    def raise_errors(self) -> None:
        if not (errors := list(self._errors.values())):
            return
        error_types = (InputError, VerificationError, ForgeError)
        common_type = next(base for base in error_types if all(isinstance(error, base) for error in errors))
        if len(errors) == 1:
            raise common_type(errors[0].cause, f"{errors[0].fix}\n{_UNCHANGED}")
        lines = (f"- {error}".replace("\n", "\n  ") for error in errors)
        raise common_type("\n".join([f"There are {len(errors)} errors.", *lines]), _UNCHANGED)

    def revert_component(self, component: InstalledComponent, plugin_name: str) -> components.RevertConflicts:
        return components.revert_component(
            self.changes, component, functools.partial(_revert_edits, plugin_name)
        )

    def write_lock(self) -> None:
        self.lock.empty_directories = list(map(self.changes.get_name, self.changes.empty_directories))
        content, self._private_texts = encode_lock(self.lock, self._list_private_files())
        self.changes.set_content(self.root / LOCK_FILENAME, content)

    def validate_changes(self) -> None:
        """Raise an error if there is any reason not to apply the plan."""
        self.changes.drop_redundant_changes()
        pending_contents = self.changes.pending_contents
        directories = [self.root / private_text.WORK_DIRECTORY, *(path.parent for path in pending_contents)]
        followed_links = [
            path
            for path, content in pending_contents.items()
            if path.is_symlink() and is_file_content(content)
        ]
        with self.collect_errors():
            for path in dict.fromkeys([*directories, *followed_links]):
                flutter.validate_outside_pub_cache(path)
                backups.validate_inside_project(self.root, path)
        self.raise_errors()

    def apply_changes(self, project_root: Path) -> list[Path]:
        """Return the directories that have replaced files. Backups are cleared once nothing is installed."""
        if isinstance(content := self.changes.pending_contents.get(self.root / LOCK_FILENAME), bytes):
            with backups.lock_work_directory(self.root):
                private_text.store_texts(self.root, self._private_texts)
                recovery.save_record(self.root, content)
        directories = journal.apply_changes(self.changes)
        if not self.lock.components:
            for root in {self.root, project_root}:
                directories.extend(backups.clear_backups(root, self._is_disposable_backup))
        return list(filter(Path.exists, directories))

    def _is_disposable_backup(self, name: str, digest: str, is_newest: bool) -> bool:
        """A backup is disposable if `install` wrote it, or if it is from just before a reverted edit."""
        return any(
            component.written.get(name) == digest or (is_newest and name in component.edited)
            for component in self.uninstalled_components
        )

    def _list_private_files(self) -> set[str]:
        """Return the files that are not committed, and of which the lock has text that the user wrote."""
        names = set[str]()
        for component in self.lock.components.values():
            names.update(name for name, hunks in component.edited.items() if any(hunk.old for hunk in hunks))
            names.update(name for name, original in component.replaced.items() if original.text is not None)
        local_overrides = {name for name in names if name.rpartition("/")[2] == pubspec.OVERRIDES_FILENAME}
        return local_overrides | git.filter_ignored(self.root, names)


def open_plan(root: Path, list_markers: Callable[[], recovery.Markers], is_dry: bool) -> InstallPlan:
    """Roll back any killed run in `root`, and return an empty plan with the installation that is there."""
    has_recovered = journal.recover_killed_run(root, is_dry)
    changes = ChangeSet(root)
    changes.get_content(
        root / LOCK_FILENAME
    )  # This makes the plan fail if another run changes the lock file.
    changes.set_backup_policy(root / LOCK_FILENAME, BackupPolicy.NONE)
    lock = read_lock(root)
    plan = InstallPlan(changes, lock, recovery.adopt_unrecorded_components(changes, lock, list_markers()))
    changes.empty_directories.update(root / name for name in lock.empty_directories)
    if has_recovered:
        plan.notes.append("The changes of a killed run were rolled back.")
    if plan.adopted_keys:
        keys = ", ".join(sorted(plan.adopted_keys))
        plan.notes.append(
            f"These components were missing from {LOCK_FILENAME}, "
            f"and found in an earlier version of it: {keys}."
        )
    return plan


def _revert_edits(plugin_name: str, path: Path, text: str, hunks: list[Hunk]) -> str:
    """Pub and Xcode rearrange their files, so those are reverted by meaning, and not by lines."""
    if path.name == pbxproj.FILENAME:
        return build_phase.remove_phase(text)
    reverted_text = revert_hunks(text, hunks)
    if path.name in pubspec.FILENAMES:
        return pubspec.remove_override(path, text, plugin_name, reverted_text)
    if reverted_text is None:
        raise InputError(
            f"Some of the lines that install wrote in {path} have been changed.",
            f"Restore them, or remove all of them. {LOCK_FILENAME} lists them.",
        )
    return reverted_text
