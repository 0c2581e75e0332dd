"""A Flutter plugin, and a Flutter app, which gets its own copy of the plugin."""

import shlex
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from tflite_forge.core.errors import InputError
from tflite_forge.dist.build_output import BuildOutput
from tflite_forge.install import checks, struct_padding
from tflite_forge.install.adapters import flutter_ios
from tflite_forge.install.adapters.base import ProjectAdapter, list_platform_directories
from tflite_forge.install.adapters.flutter_plugin import FlutterPlugin
from tflite_forge.install.integrations import desktop, gradle
from tflite_forge.install.plan import InstallPlan
from tflite_forge.install.source import FetchedBuild
from tflite_forge.platforms import ios
from tflite_forge.projects import flutter
from tflite_forge.projects.detection import Project
from tflite_forge.projects.facts import ProjectFacts
from tflite_forge.projects.formats import pubspec
from tflite_forge.projects.formats.gradle import iter_runtime_artifacts
from tflite_forge.projects.formats.mappings import get_section, read_yaml
from tflite_forge.projects.lockfile import LOCK_FILENAME
from tflite_forge.projects.sources import is_model


@dataclass
class FlutterPluginAdapter(ProjectAdapter):
    project: Project
    profile_name = "tflite-flutter"
    _gradle_script_stem = "build"
    """Gradle never reads a plugin's settings."""
    _is_app = False

    def supports_build(self, build: BuildOutput) -> bool:
        if gradle.has_required_libraries(build):
            return bool(gradle.find_script(self.project.root, self._gradle_script_stem))
        return build.has_frameworks or desktop.supports_build(build)

    def list_systems(self) -> set[str]:
        return list_platform_directories(self.project.root) | {ios.PLATFORM.name}

    def list_markers(self) -> dict[Path, str]:
        root = self.project.root
        return gradle.list_markers(root) | desktop.list_markers(root) | flutter_ios.list_markers(root)

    def list_models(self, plan: InstallPlan, build: BuildOutput) -> list[Path]:
        return _list_bundled_models(self.project)

    def get_plugin(self, plan: InstallPlan) -> FlutterPlugin:
        return FlutterPlugin(plan, self.project)

    def plan_installation(self, plan: InstallPlan, build: FetchedBuild) -> Path | None:
        if build.has_frameworks:
            return self._plan_frameworks(plan, build)
        plugin = self.get_plugin(plan)
        if build.has_java:
            return self._plan_aar(plan, build, plugin)
        plugin_directory = None
        with suppress(InputError):  # The library has the current name unless the plugin is known to be old.
            plugin_directory = plugin.find_directory()
        return desktop.plan_library(plan, build, self.project.root, plugin_directory, self._is_app)

    def plan_bindings(self, plan: InstallPlan) -> None:
        struct_padding.pad_plugin_structs(plan, self.get_plugin(plan), "lib")

    def _plan_frameworks(self, plan: InstallPlan, build: FetchedBuild) -> Path | None:
        checks.note_missing_core_ml(plan, build)
        plan.next_steps.append("In each app, run `flutter pub get`, and build.")
        return flutter_ios.plan_plugin_frameworks(plan, build, self.get_plugin(plan), apps=[])

    def _plan_aar(self, plan: InstallPlan, build: FetchedBuild, plugin: FlutterPlugin) -> Path:
        dependent_module = ""
        if plugin.is_in_use:
            has_libraries = gradle.list_jni_libraries(
                plan.changes, build, plugin.find_directory() / "android"
            )
            if has_libraries or plugin.list_unused_kotlin_files():
                gradle.remove_jni_libraries(plan.changes, build, plugin.ensure_writable() / "android")
            if not any(iter_runtime_artifacts(plugin.read_gradle_code())):
                dependent_module = self.project.plugin_name
        plan.next_steps.append("Run `flutter pub get`, and build the Android app again.")
        return gradle.plan_aar(
            plan, build, gradle.find_script(self.project.root, self._gradle_script_stem), dependent_module
        )


class FlutterAppAdapter(FlutterPluginAdapter):
    steps_after_uninstall = ("Run `flutter pub get`, and `pod install` in ios/ if the app has a Podfile.",)
    _gradle_script_stem = "settings"
    """Gradle reads an app's settings before it configures any module."""
    _is_app = True

    def __init__(self, project: Project) -> None:
        if "plugin" in get_section(flutter.read_pubspec(project.root), "flutter"):
            raise InputError(
                f"The plugin in {project.root} gets TensorFlow Lite from {project.plugin_name}, "
                "and an app cannot link a second copy.",
                "Install into the app instead.",
            )
        super().__init__(project)

    def list_systems(self) -> set[str]:
        systems = list_platform_directories(self.project.root)
        if (self.project.root / ".ios").is_dir():  # A Flutter module generates this directory.
            systems.add(ios.PLATFORM.name)
        return systems

    def list_markers(self) -> dict[Path, str]:
        markers = super().list_markers()
        copy_directory = self.project.lock_root / flutter.COPIES_DIRECTORY / self.project.plugin_name
        if not (copy_directory / LOCK_FILENAME).exists():
            markers |= flutter_ios.list_markers(copy_directory)
        return markers

    def check_frameworks(self, plan: InstallPlan, build: BuildOutput) -> None:
        for app in self._list_apps(plan):
            checks.check_ios_app(plan, app, app.root / "ios", build)

    def list_models(self, plan: InstallPlan, build: BuildOutput) -> list[Path]:
        apps = self._list_apps(plan) if build.has_frameworks else [self.project]
        return [path for app in apps for path in _list_bundled_models(app)]

    def plan_bindings(self, plan: InstallPlan) -> None:
        packages = {
            package
            for app in self._list_apps(plan)
            for package in flutter.list_local_packages(app.root, app.plugin_name)
        }
        struct_padding.reject_short_structs(plan, sorted(package / "lib" for package in packages))
        plugin = self.get_plugin(plan)
        if plugin.is_in_use:
            struct_padding.pad_plugin_structs(plan, plugin, "lib")
        if plugin.is_copied:
            self._add_override(plan)
            for path in plugin.list_unused_kotlin_files():
                plan.changes.remove_path(path)

    def _list_apps(self, plan: InstallPlan) -> list[Project]:
        """Return this app, and the other apps of the workspace that share its plugin."""
        roots = dict.fromkeys([self.project.root, *(plan.root / name for name in plan.lock.apps)])
        return [replace(self.project, root=root) for root in roots if root.is_dir()]

    def _plan_frameworks(self, plan: InstallPlan, build: FetchedBuild) -> Path | None:
        root = self.project.root
        command = f"cd {shlex.quote(str(root))} && flutter pub get"
        if (root / "ios/Podfile").is_file():
            command += " && cd ios && pod install"
        plan.next_steps.append(f"Run `{command}`.")
        apps = [ProjectFacts(app) for app in self._list_apps(plan)]
        return flutter_ios.plan_plugin_frameworks(plan, build, self.get_plugin(plan), apps)

    def _add_override(self, plan: InstallPlan) -> None:
        name = self.project.plugin_name
        for member in flutter.list_workspace_members(plan.root):
            if name in flutter.read_overrides(member):
                raise InputError(
                    f"{member} overrides {name}, and pub allows a workspace only one override of it.",
                    f"Move that override to the pubspec in {plan.root}.",
                )
        paths = [plan.root / pubspec.FILENAME]
        # The local file hides the overrides of pubspec.yaml. It is seldom committed, so CI needs both.
        if pubspec.OVERRIDES_KEY in read_yaml(plan.root / pubspec.OVERRIDES_FILENAME):
            paths.append(plan.root / pubspec.OVERRIDES_FILENAME)
        for path in paths:
            text = pubspec.add_override(
                path, plan.changes.read_text(path), name, f"{flutter.COPIES_DIRECTORY}/{name}"
            )
            plan.changes.write_text(path, text)


def _list_bundled_models(project: Project) -> list[Path]:
    packages = flutter.list_local_packages(project.root, project.plugin_name)
    assets = (path for package in packages for path in flutter.list_assets(package))
    return list(filter(is_model, dict.fromkeys(assets)))
