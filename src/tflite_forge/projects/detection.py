"""The type of the project in a directory."""

import enum
from dataclasses import dataclass
from pathlib import Path

from tflite_forge.projects import flutter, node, unity
from tflite_forge.projects.formats import pubspec, swift_package
from tflite_forge.projects.formats.mappings import get_section


class ProjectType(enum.Enum):
    """Each value is the type's name in messages."""

    FLUTTER_APP = "Flutter"
    FLUTTER_PLUGIN = "Flutter plugin"
    REACT_NATIVE = "React Native"
    UNITY = "Unity"
    KIVY = "Kivy"
    XCODE = "Xcode"
    DIRECTORY = "directory"


@dataclass(frozen=True)
class Project:
    type: ProjectType
    root: Path
    plugin_name: str = ""
    """The plugin that the project uses, or that it is."""

    @property
    def lock_root(self) -> Path:
        """The directory of the lock file. The apps of a pub workspace share one, as they share the plugin."""
        return flutter.find_workspace_root(self.root) if self.type is ProjectType.FLUTTER_APP else self.root


def detect_project(directory: Path, flutter_plugin: str = flutter.DEFAULT_PLUGIN) -> Project:
    """Return the project in `directory`. An app's `ios` or `android` directory stands for the app."""
    directory = directory.resolve()
    if directory.name in ("ios", "android"):
        parent = _classify_directory(directory.parent, flutter_plugin)
        if parent.type not in (ProjectType.XCODE, ProjectType.DIRECTORY):
            return parent
    return _classify_directory(directory, flutter_plugin)


def is_unity_project(directory: Path) -> bool:
    return (directory / "ProjectSettings/ProjectVersion.txt").exists()


def _classify_directory(root: Path, flutter_plugin: str) -> Project:
    if (root / pubspec.FILENAME).exists():
        return _classify_flutter_package(root, flutter_plugin.strip())
    if is_unity_project(root):
        return Project(ProjectType.UNITY, root, unity.DEFAULT_PACKAGE)
    if (root / "buildozer.spec").exists():
        return Project(ProjectType.KIVY, root)
    if node.is_react_native_app(root):
        return Project(ProjectType.REACT_NATIVE, root, node.REACT_NATIVE_PLUGIN)
    if (root / swift_package.FILENAME).exists() or any(root.glob("*.xcodeproj")):
        return Project(ProjectType.XCODE, root)
    return Project(ProjectType.DIRECTORY, root)


def _classify_flutter_package(root: Path, plugin_name: str) -> Project:
    """A plugin that depends on `plugin_name` gets its runtime as an app does, and so counts as one."""
    fields = flutter.read_pubspec(root)
    if "plugin" not in get_section(fields, "flutter") or plugin_name in get_section(fields, "dependencies"):
        return Project(ProjectType.FLUTTER_APP, root, flutter.validate_package_name(plugin_name, "--plugin"))
    name = flutter.validate_package_name(fields.get("name"), f"The name in {root / pubspec.FILENAME}")
    return Project(ProjectType.FLUTTER_PLUGIN, root, name)
