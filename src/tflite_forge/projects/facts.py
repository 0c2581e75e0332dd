"""What a project's files declare about its TensorFlow Lite. Each fact is read when it is first needed."""

import re
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from tflite_forge.binary import sniff
from tflite_forge.core.errors import InputError
from tflite_forge.platforms.delegates import CORE_ML
from tflite_forge.projects import flutter, node, sources
from tflite_forge.projects.detection import Project, ProjectType
from tflite_forge.projects.formats import gradle, pbxproj, podfile
from tflite_forge.projects.formats import podspec as podspecs
from tflite_forge.projects.formats.pbxproj import Declaration
from tflite_forge.projects.formats.podfile import Podfile, PodfileLock
from tflite_forge.projects.formats.ruby import flatten_value
from tflite_forge.projects.formats.text import read_code, read_optional_text
from tflite_forge.projects.installed_state import list_damaged_files
from tflite_forge.projects.lockfile import (
    LOCK_FILENAME,
    InstalledComponent,
    InstalledRelease,
    Lock,
    read_lock,
)
from tflite_forge.projects.sources import DelegateUsage

CORE_POD = "TensorFlowLiteC"
SWIFT_PACKAGE_PREFIX = "package "
"""The start of a Swift package's key in `ProjectFacts.apple_dependencies`."""
_GOOGLE_POD_PREFIX = "TensorFlowLite"
_RUNTIME_VERSION = re.compile(r"2\.\d")


class ProjectFacts:
    def __init__(
        self, project: Project, ios_directory: Path | None = None, podfile_source: str | None = None
    ) -> None:
        """`podfile_source` replaces the text of the Podfile, for a caller that is about to edit it."""
        self.project = project
        self.root = project.root
        default_directory = project.root if project.type is ProjectType.XCODE else project.root / "ios"
        self.ios_directory = ios_directory or default_directory
        self._podfile_source = podfile_source

    @property
    def is_flutter(self) -> bool:
        return self.project.type in (ProjectType.FLUTTER_APP, ProjectType.FLUTTER_PLUGIN)

    @property
    def is_react_native(self) -> bool:
        return self.project.type is ProjectType.REACT_NATIVE

    @cached_property
    def plugin_directory(self) -> Path | None:
        """The package that brings the runtime to a Flutter or React Native project."""
        name = self.project.plugin_name
        match self.project.type:
            case ProjectType.FLUTTER_PLUGIN:
                return self.root
            case ProjectType.FLUTTER_APP if flutter.has_dependency(self.root, name):
                return flutter.find_dependency(self.root, name)
            case ProjectType.REACT_NATIVE:
                return node.find_node_package(self.root, name)
            case _:
                return None

    @cached_property
    def profile_name(self) -> str:
        """The audit profile of the project's plugin, or an empty string."""
        if self.is_flutter and self.plugin_directory:
            version = str(flutter.read_pubspec(self.plugin_directory).get("version"))
            return "tflite-flutter-0.9" if re.match(r"0\.\d\.", version) else "tflite-flutter"
        profile_names = {ProjectType.REACT_NATIVE: node.REACT_NATIVE_PLUGIN, ProjectType.UNITY: "unity"}
        return profile_names.get(self.project.type, "")

    @cached_property
    def app_files(self) -> list[Path]:
        """The project's files, without those of a plugin that is inside the project."""
        if self.project.type is ProjectType.DIRECTORY:
            return []
        plugin_directories = (
            {self.root / flutter.COPIES_DIRECTORY / self.project.plugin_name} if self.is_flutter else set()
        )
        with suppress(InputError):  # A plugin that has not been fetched has no files to leave out.
            if self.plugin_directory and self.plugin_directory.is_relative_to(self.root):
                plugin_directories.add(self.plugin_directory)
        paths = sources.list_source_files(self.root)
        return [path for path in paths if plugin_directories.isdisjoint(path.resolve().parents)]

    @cached_property
    def all_files(self) -> list[Path]:
        """The app's files, and those of its plugin and of Google's pod, without their examples."""
        paths = list(self.app_files)
        for directory in filter(None, [self.ios_directory / "Pods" / CORE_POD, self.plugin_directory]):
            paths.extend(sources.list_source_files(directory, "example"))
        return paths

    @property
    def runtime_binaries(self) -> list[Path]:
        """The runtime's files. A framework is represented by its outermost directory."""
        paths = (
            path
            for path in self.all_files
            if sniff.is_runtime_path(path.name) and sniff.is_library_path(path.as_posix())
        )
        return list(dict.fromkeys(map(_find_outermost_bundle, paths)))

    @property
    def model_paths(self) -> list[Path]:
        return list(filter(sources.is_model, self.app_files))

    @cached_property
    def delegate_usages(self) -> list[DelegateUsage]:
        """The usages in the app's code and Podfile.

        Of Dart, only the code that is built into the app counts.
        """
        paths = [path for path in self.app_files if path.suffix != ".dart"]
        if self.project.type is ProjectType.FLUTTER_APP:
            for package in flutter.list_local_packages(self.root, self.project.plugin_name):
                paths.extend(sources.list_source_files(package / "lib"))
        usages = [usage for path in dict.fromkeys(paths) for usage in sources.scan_source_file(path)]
        return [*usages, *self._podfile_usages]

    @cached_property
    def _podfile_usages(self) -> list[DelegateUsage]:
        return list(sources.scan_code(self.podfile.path, self.podfile.code, "podfile"))

    @cached_property
    def podfile(self) -> Podfile:
        """An empty Podfile stands for a missing one."""
        path = self.ios_directory / podfile.FILENAME
        return Podfile(
            path, read_optional_text(path) if self._podfile_source is None else self._podfile_source
        )

    @cached_property
    def podfile_lock(self) -> PodfileLock:
        return podfile.read_podfile_lock(self.ios_directory)

    @cached_property
    def deployment_targets(self) -> list[Declaration]:
        """The literal iOS versions in the Podfile and in the Xcode projects' applications."""
        targets = [
            Declaration(self.podfile.path, version) for version in self.podfile.list_deployment_targets()
        ]
        for path in pbxproj.list_projects(self.ios_directory):
            targets.extend(Declaration(path, version) for version in pbxproj.list_deployment_targets(path))
        return list(dict.fromkeys(targets))

    @cached_property
    def plugin_podspec(self) -> podspecs.Podspec | None:
        if not (plugin := self.plugin_directory):
            return None
        apple_directory = plugin / flutter.get_apple_directory_name(flutter.read_pubspec(plugin))
        paths = [*sorted(apple_directory.glob("*.podspec")), *sorted(plugin.glob("*.podspec"))]
        return podspecs.parse_podspec(str(paths[0]), read_code(paths[0])) if paths else None

    @cached_property
    def locks(self) -> dict[Path, Lock]:
        """The lock files of the project and of its plugin, by directory."""
        directories = filter(None, [self.project.lock_root, self.plugin_directory])
        return {directory: read_lock(directory) for directory in directories}

    def select_components(self, lock: Lock) -> dict[str, InstalledComponent]:
        """Return the components of `lock`, except those for other apps of the workspace."""
        app_name = self.root.relative_to(self.project.lock_root).as_posix()
        return {
            key: component for key, component in lock.components.items() if component.app in ("", app_name)
        }

    @cached_property
    def installed_releases(self) -> dict[str, InstalledRelease]:
        """By system, the release that the lock file records, if its files are in place."""
        releases = {}
        for root, lock in self.locks.items():
            damaged_keys = list_damaged_files(root, lock, allow_edits=True).keys()
            for key, component in self.select_components(lock).items():
                if component.release and key not in damaged_keys:
                    releases[key.rpartition("/")[2]] = component.release
        return releases

    @cached_property
    def has_outdated_pods(self) -> bool:
        """Whether Podfile.lock is from before `install`, and so still has Google's pods."""
        if "ios" not in self.installed_releases or not self.podfile.path.is_file():
            return False
        if self.is_flutter:
            return self.project.plugin_name in self.podfile_lock.map_runtime_users()
        published_pods = self.podfile_lock.dependencies.keys() - self.podfile_lock.external_pods
        return self.is_react_native and CORE_POD in published_pods

    @cached_property
    def apple_dependencies(self) -> dict[str, Declaration]:
        """Google's pods, subspecs and Swift packages, each with its version if a file declares one."""
        dependencies = {
            name: Declaration(self.podfile_lock.path, version)
            for name, version in self.podfile_lock.versions.items()
            if name.startswith(_GOOGLE_POD_PREFIX)
        }
        if not dependencies or self.has_outdated_pods:
            dependencies = self._read_plugin_pods()
            self._add_podfile_pods(dependencies)
        pin_pattern = r'(?is)"(?:identity|package)" ?: "(tensorflowlite\w*)".{0,500}?"version" ?: "([\d.]+)'
        for path in self.app_files:
            if path.name == "Package.resolved":
                for name, version in re.findall(pin_pattern, read_code(path)):
                    dependencies[SWIFT_PACKAGE_PREFIX + name] = Declaration(path, version)
        return dependencies

    def _read_plugin_pods(self) -> dict[str, Declaration]:
        if not (spec := self.plugin_podspec):
            return {}
        path = Path(spec.path)
        version_variable = re.search(r"""=\s*['"](2\.\d+\.\d+)['"]""", read_code(path))
        has_core_ml = any(usage.delegate is CORE_ML for usage in self._podfile_usages)
        pods = {}
        for call in spec.list_assignments("dependency"):
            name, version, *_ = (*flatten_value(call.value), "", "")
            if not isinstance(name, str) or not name.startswith(_GOOGLE_POD_PREFIX):
                continue
            if self.is_react_native and call.conditional and CORE_ML.subspec in name and not has_core_ml:
                continue
            if not isinstance(version, str):
                version = version_variable[1] if version_variable else ""
            pods[name] = Declaration(path, version)
        return pods

    def _add_podfile_pods(self, pods: dict[str, Declaration]) -> None:
        for pod in self.podfile.list_pods():
            if pod.name.startswith(_GOOGLE_POD_PREFIX):
                pods.setdefault(pod.name, Declaration(self.podfile.path, pod.version))
                for subspec in pod.subspecs:
                    pods[f"{CORE_POD}/{subspec}"] = Declaration(self.podfile.path, "")

    @cached_property
    def gradle_scripts(self) -> list[Path]:
        return [path for path in self.all_files if path.name.endswith(gradle.SCRIPT_SUFFIXES)]

    @cached_property
    def android_dependencies(self) -> dict[str, Declaration]:
        """The version of each of Google's artifacts. An installed AAR replaces them all."""
        dependencies: dict[str, Declaration] = {}
        if "android" in self.installed_releases:
            return dependencies
        for path in self.gradle_scripts:
            for name, version in gradle.iter_runtime_artifacts(read_code(path)):
                dependencies.setdefault(name, Declaration(path, version))
        return dependencies

    @cached_property
    def declared_versions(self) -> dict[str, Declaration]:
        """By system, the runtime's version that a package manager or `install` provides."""
        candidates = [("ios", declaration) for declaration in self.apple_dependencies.values()]
        if artifact := self.android_dependencies.get("tensorflow-lite"):
            candidates.append(("android", artifact))
        versions: dict[str, Declaration] = {}
        for system, declaration in candidates:
            if _RUNTIME_VERSION.match(declaration.value):
                versions.setdefault(system, declaration)
        for system, release in self.installed_releases.items():
            versions[system] = Declaration(Path(LOCK_FILENAME), release.runtime_version)
        return versions


def _find_outermost_bundle(path: Path) -> Path:
    bundles = (parent for parent in reversed(path.parents) if parent.suffix in (".framework", ".xcframework"))
    return next(bundles, path)
