"""The plugin that gets the libraries. A plugin in a shared cache is first copied into the project."""

import os
from abc import ABC, abstractmethod
from collections.abc import Collection
from pathlib import Path

from tflite_forge.core.command import FORGE
from tflite_forge.core.errors import InputError
from tflite_forge.install.plan import InstallPlan
from tflite_forge.install.transaction.components import record_component
from tflite_forge.projects.detection import Project
from tflite_forge.projects.installed_state import list_missing_plugin_files
from tflite_forge.projects.lockfile import LOCK_FILENAME, PLUGIN_COPY_KEY, InstalledComponent, LockedPlugin


class ProjectPlugin(ABC):
    """A subclass supplies what depends on the package manager."""

    copies_directory: str
    """The directory of the project that the plugin is copied into."""

    def __init__(self, plan: InstallPlan, project: Project) -> None:
        self.plan = plan
        self.project = project
        self.copy_directory = plan.root / self.copies_directory / project.plugin_name

    @abstractmethod
    def find_source(self) -> Path:
        """Return the directory that the project takes the plugin from, before any change."""

    @abstractmethod
    def is_cached(self, source: Path) -> bool:
        """Return whether `source` is in a package cache, which must not be changed."""

    @abstractmethod
    def read_version(self, directory: Path) -> str: ...

    @abstractmethod
    def find_locked_version(self, locked: LockedPlugin) -> Path:
        """Return a directory with the `locked` version, or raise an error that explains how to fetch it."""

    def read_constraint(self) -> str:
        """Return the version range that the project requests, or an empty string."""
        return ""

    def list_copied_files(self, source: Path) -> dict[str, Path]:
        return list_plugin_files(source, ())

    @property
    def is_copied(self) -> bool:
        return PLUGIN_COPY_KEY in self.plan.lock.components

    def find_directory(self) -> Path:
        """Return the plugin's directory, whose files must be read through the plan's changes."""
        return self.copy_directory if self.is_copied else self.find_source()

    def ensure_writable(self) -> Path:
        """Return a directory of the plugin inside the project. This plans a copy if there is none."""
        if self.is_copied:
            return self.copy_directory
        source = self.find_source()
        if source in self.project.root.parents:
            raise InputError(
                f"This app is part of the plugin in {source}, and uses it from there.",
                "Pass the plugin's directory to --into.",
            )
        if not source.is_relative_to(self.plan.root) or self.is_cached(source):
            if self.plan.changes.list_files(self.copy_directory):
                raise InputError(
                    f"{self.copy_directory} already exists, but the project takes its plugin from {source}.",
                    "Move that directory away, or make the project use it.",
                )
            self.copy_from(source)
            return self.copy_directory
        if source != self.plan.root and (source / LOCK_FILENAME).is_file():
            raise InputError(
                f"The plugin in {source} has an installation of its own.", "Pass that directory to --into."
            )
        self.plan.lock.plugin = LockedPlugin(self.project.plugin_name, self.read_version(source))
        return source

    def copy_from(self, source: Path) -> None:
        plan = self.plan
        changes = plan.changes
        plan.copied_files = {
            self.copy_directory / name: file for name, file in self.list_copied_files(source).items()
        }
        with changes.record_changes() as previous_contents:
            for path, file in plan.copied_files.items():
                changes.set_content(path, file)
        plan.lock.components[PLUGIN_COPY_KEY] = record_component(
            changes, previous_contents, InstalledComponent()
        )
        copy_name = changes.get_name(self.copy_directory)
        plan.lock.plugin = LockedPlugin(
            self.project.plugin_name, self.read_version(source), self.read_constraint(), copy_name
        )
        plan.notes.append(f"{copy_name} is a copy of {source}.")

    def find_recopy_source(self, is_restore: bool) -> Path | None:
        """Return the directory to copy the plugin from again, or None if the project's copy is usable.

        If `is_restore` is true, copy again only when recorded files are missing, and use the locked
        version. Otherwise, also copy again when the project resolves the plugin to another directory.
        """
        locked = self.plan.lock.plugin
        if not locked or not self.is_copied:
            return None
        if locked.name != self.project.plugin_name:
            raise InputError(
                f"{LOCK_FILENAME} is for the plugin {locked.name}, not {self.project.plugin_name}.",
                f"Pass --plugin {locked.name}, or run `{FORGE} uninstall` first.",
            )
        try:
            source = self.find_source()
        except InputError:
            source = self.copy_directory
        has_other_source = source != self.copy_directory
        if has_other_source and not is_restore:
            return source
        is_complete = (
            not list_missing_plugin_files(self.plan.root, self.plan.lock)
            if is_restore
            else self.copy_directory.is_dir()
        )
        if is_complete:
            self._note_hidden_constraint(locked)
            return None
        if has_other_source and self.read_version(source) == locked.version:
            return source
        return self.find_locked_version(locked)

    def create_missing_version_error(self, locked: LockedPlugin, fetch_step: str) -> InputError:
        return InputError(
            f"Files are missing from {self.copy_directory}, "
            f"and {locked.name} {locked.version} is not on this machine.",
            f"{fetch_step}, or restore the files from Git.",
        )

    def _note_hidden_constraint(self, locked: LockedPlugin) -> None:
        constraint = self.read_constraint()
        if constraint not in (locked.constraint, "") and len(self.plan.lock.apps) == 1:
            self.plan.notes.append(
                f"The app now requests {locked.name} {constraint}, but the override keeps it on the copy of "
                f"{locked.version}. Remove the override, run `flutter pub get`, and install again."
            )


def list_plugin_files(source: Path, excluded_names: Collection[str]) -> dict[str, Path]:
    """Return the files to copy, by relative path. `excluded_names` applies to the top directory.

    Hidden files are left out: tflite_flutter 0.9 has a .gitignore that would keep the framework out of Git.
    """
    files = {}
    pending = [path for path in source.iterdir() if path.name not in excluded_names]
    while pending:
        path = pending.pop()
        if path.name.startswith("."):
            continue
        target = Path(os.path.realpath(path))
        is_cycle = target.is_dir() and any(parent.samefile(target) for parent in path.parents)
        if is_cycle or not target.is_relative_to(source.resolve()):
            raise InputError(
                f"{path} is a symbolic link that leaves the plugin or forms a cycle, "
                "so a copy would not work.",
                "Replace it with a copy of its target, or pass the plugin's directory to --into.",
            )
        if path.is_dir():
            pending.extend(path.iterdir())
        elif path.is_file():
            files[path.relative_to(source).as_posix()] = path
    return dict(sorted(files.items()))
