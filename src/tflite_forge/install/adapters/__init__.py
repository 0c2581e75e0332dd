"""One adapter for each type of project.

To support another type, write its adapter and add it to `ADAPTERS`.
"""

from collections.abc import Callable
from pathlib import Path

from tflite_forge.core.command import FORGE
from tflite_forge.core.errors import InputError
from tflite_forge.install.adapters.base import ProjectAdapter
from tflite_forge.install.adapters.directory import DirectoryAdapter
from tflite_forge.install.adapters.flutter import FlutterAppAdapter, FlutterPluginAdapter
from tflite_forge.install.adapters.react_native import ReactNativeAdapter
from tflite_forge.install.adapters.unity import UnityAdapter
from tflite_forge.install.migrations import v0_2
from tflite_forge.install.plan import InstallPlan, open_plan
from tflite_forge.projects.detection import Project, ProjectType, detect_project
from tflite_forge.projects.flutter import validate_outside_pub_cache

ADAPTERS: dict[ProjectType, Callable[[Project], ProjectAdapter]] = {
    ProjectType.FLUTTER_APP: FlutterAppAdapter,
    ProjectType.FLUTTER_PLUGIN: FlutterPluginAdapter,
    ProjectType.REACT_NATIVE: ReactNativeAdapter,
    ProjectType.UNITY: UnityAdapter,
    ProjectType.XCODE: DirectoryAdapter,
    ProjectType.DIRECTORY: DirectoryAdapter,
}


def create_adapter(project: Project) -> ProjectAdapter:
    if project.type not in ADAPTERS:
        raise InputError(
            f"{project.root} is a {project.type.value} app, "
            "which gets its libraries through its own build tools.",
            f"For the desktop, use `{FORGE} wheels`. To get only the files, pass an empty directory.",
        )
    return ADAPTERS[project.type](project)


def open_project(directory: Path, plugin_name: str, is_dry: bool) -> tuple[ProjectAdapter, InstallPlan]:
    validate_outside_pub_cache(directory)
    if directory.exists() and not directory.is_dir():
        raise InputError(f"{directory} is not a directory.", "Pass the directory of an app or a plugin.")
    adapter = create_adapter(detect_project(directory, plugin_name))
    plan = open_plan(adapter.project.lock_root, adapter.list_markers, is_dry)
    v0_2.migrate_pubspec_records(plan.root, plan.lock)
    return adapter, plan
