"""A Flutter plugin's files, wherever pub keeps them."""

from pathlib import Path

from tflite_forge.install.integrations.gradle import list_script_paths
from tflite_forge.install.plugin_copy import ProjectPlugin, list_plugin_files
from tflite_forge.projects import flutter
from tflite_forge.projects.detection import ProjectType
from tflite_forge.projects.formats import gradle, pubspec
from tflite_forge.projects.formats.mappings import Fields, get_section, parse_yaml
from tflite_forge.projects.formats.text import remove_comment_lines
from tflite_forge.projects.lockfile import LOCK_FILENAME, LockedPlugin

_EXCLUDED_NAMES = frozenset({"example", "build", "test", "doc", "docs", "pubspec.lock", LOCK_FILENAME})
_MACOS_LIBRARY = "macos/libtensorflowlite_c-mac.dylib"
"""tflite_flutter includes this file for apps to copy by hand. It is most of the plugin's size."""


class FlutterPlugin(ProjectPlugin):
    copies_directory = flutter.COPIES_DIRECTORY

    @property
    def is_in_use(self) -> bool:
        """False for an app that does not depend on the plugin."""
        is_plugin = self.project.type is ProjectType.FLUTTER_PLUGIN
        return (
            is_plugin or self.is_copied or flutter.has_dependency(self.project.root, self.project.plugin_name)
        )

    def find_source(self) -> Path:
        if self.project.type is ProjectType.FLUTTER_PLUGIN:
            return self.project.root
        return flutter.find_dependency(self.project.root, self.project.plugin_name)

    def is_cached(self, source: Path) -> bool:
        return flutter.is_in_pub_cache(source)

    def read_version(self, directory: Path) -> str:
        return str(self.read_pubspec(directory).get("version", ""))

    def read_constraint(self) -> str:
        """Only a version range is returned, since a URL may contain a password."""
        source = get_section(flutter.read_pubspec(self.project.root), "dependencies").get(
            self.project.plugin_name
        )
        return source if isinstance(source, str) else ""

    def find_locked_version(self, locked: LockedPlugin) -> Path:
        if directory := flutter.find_cached_package(locked.name, locked.version):
            return directory
        raise self.create_missing_version_error(
            locked, f"Run `dart pub cache add {locked.name} --version {locked.version}`"
        )

    def list_copied_files(self, source: Path) -> dict[str, Path]:
        files = list_plugin_files(source, _EXCLUDED_NAMES)
        if _MACOS_LIBRARY in files and not _has_vendored_library(files[_MACOS_LIBRARY].parent):
            del files[_MACOS_LIBRARY]
        return files

    def read_pubspec(self, directory: Path) -> Fields:
        path = directory / pubspec.FILENAME
        return parse_yaml(self.plan.changes.read_text(path), path)

    def read_gradle_code(self) -> str:
        paths = list_script_paths(self.find_directory() / "android", "build")
        return remove_comment_lines("\n".join(map(self.plan.changes.read_text, paths)))

    def list_unused_kotlin_files(self) -> list[Path]:
        """Return the Kotlin sources of a plugin that has no Android class, and does not apply Kotlin.

        From 3.44, Flutter applies Kotlin to it. The build then fails: Kotlin and Java have different JVM
        targets.
        """
        directory = self.find_directory()
        settings = flutter.get_platform_settings(self.read_pubspec(directory), "android")
        if not settings or "pluginClass" in settings or gradle.has_kotlin_plugin(self.read_gradle_code()):
            return []
        return [
            path for path in self.plan.changes.list_files(directory / "android/src") if path.suffix == ".kt"
        ]


def _has_vendored_library(pod_directory: Path) -> bool:
    lines = (line for path in pod_directory.glob("*.podspec") for line in path.read_bytes().splitlines())
    return any(b"vendored_librar" in line.partition(b"#")[0] for line in lines)
