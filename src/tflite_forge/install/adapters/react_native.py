"""An app with react-native-fast-tflite. A local pod and an AAR replace Google's."""

import re
import shlex
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from tflite_forge.audit import policy
from tflite_forge.core.errors import InputError
from tflite_forge.core.templating import format_ruby_literal
from tflite_forge.dist.build_output import BuildOutput
from tflite_forge.install import checks
from tflite_forge.install.adapters.base import ProjectAdapter, list_platform_directories
from tflite_forge.install.integrations import frameworks, gradle
from tflite_forge.install.integrations.cocoapods import GENERATED_HEADER
from tflite_forge.install.plan import InstallPlan
from tflite_forge.install.source import FetchedBuild
from tflite_forge.package import podspec
from tflite_forge.platforms import ios
from tflite_forge.platforms.delegates import CORE_ML
from tflite_forge.projects import node
from tflite_forge.projects.detection import Project
from tflite_forge.projects.facts import CORE_POD, ProjectFacts
from tflite_forge.projects.formats import podfile
from tflite_forge.projects.formats import podspec as podspecs
from tflite_forge.projects.formats.text import read_text
from tflite_forge.projects.lockfile import LockedPlugin

_PODFILE_COMMENT = "# From tflite-forge: this takes the place of Google's pod."


@dataclass
class ReactNativeAdapter(ProjectAdapter):
    project: Project
    profile_name = node.REACT_NATIVE_PLUGIN
    steps_after_uninstall = ("Run `pod install` in ios/ if the app has a Podfile.",)

    @property
    def _ios_directory(self) -> Path:
        return self.project.root / "ios"

    def supports_build(self, build: BuildOutput) -> bool:
        """The plugin has no use for a desktop library, even if the app has a macos/ or windows/ directory."""
        has_gradle_build = bool(gradle.find_script(self.project.root, "settings"))
        return build.has_frameworks or (gradle.has_required_libraries(build) and has_gradle_build)

    def list_systems(self) -> set[str]:
        return list_platform_directories(self.project.root) | {ios.PLATFORM.name}

    def list_markers(self) -> dict[Path, str]:
        return gradle.list_markers(self.project.root) | {
            self._ios_directory / podfile.FILENAME: _PODFILE_COMMENT,
            self._ios_directory / CORE_POD / f"{CORE_POD}.podspec": GENERATED_HEADER,
        }

    def check_frameworks(self, plan: InstallPlan, build: BuildOutput) -> None:
        checks.check_ios_app(plan, self.project, self._ios_directory, build)

    def list_models(self, plan: InstallPlan, build: BuildOutput) -> list[Path]:
        return ProjectFacts(self.project).model_paths

    def plan_installation(self, plan: InstallPlan, build: FetchedBuild) -> Path | None:
        if build.has_frameworks:
            return self._plan_pod(plan, build)
        download_directory = gradle.plan_aar(plan, build, gradle.find_script(self.project.root, "settings"))
        if "x86" not in gradle.list_abis(build):
            plan.notes.append(
                "The AAR has no x86, so remove that from reactNativeArchitectures "
                "in android/gradle.properties."
            )
        plan.next_steps.append("Build the Android app again.")
        return download_directory

    def _plan_pod(self, plan: InstallPlan, build: FetchedBuild) -> Path | None:
        with plan.collect_errors():
            self._add_pod_to_podfile(plan)
        core_name = build.manifest.libraries[0].name
        if core_name != CORE_POD:
            raise InputError(
                f"The plugin needs a framework called {CORE_POD}, not {core_name}.", "Use another release."
            )
        version = self._read_pinned_version(plan)
        build = _select_usable_libraries(build, version)
        pod_directory = self._ios_directory / CORE_POD
        spec = podspec.create_framework_podspec(
            frameworks.plan_frameworks(plan.changes, build, pod_directory, [ProjectFacts(self.project)])
        )
        attributes = spec.attributes | {
            "default_subspecs": spec.attributes["default_subspecs"][:1],
            "download_script": frameworks.format_download_script(build.downloads.values()),
        }
        plan.changes.write_text(
            pod_directory / spec.path, podspecs.Podspec.from_attributes(attributes).to_ruby()
        )
        frameworks.plan_notices(plan.changes, build, pod_directory)
        if version and version != build.manifest.runtime_version:
            plan.notes.append(
                f"The pod declares version {version}, since the plugin requires exactly that version."
            )
        plan.next_steps.append(f"Run `cd {shlex.quote(str(self._ios_directory))} && pod install`.")
        return pod_directory / podspecs.DOWNLOADS_DIRECTORY if build.downloads else None

    def _read_pinned_version(self, plan: InstallPlan) -> str:
        """Return the pod version that the plugin requires, or an empty string if it accepts any."""
        name = self.project.plugin_name
        if not (plugin := node.find_node_package(self.project.root, name)):
            raise InputError(
                f"The React Native app in {self.project.root} has no {name} in node_modules.",
                f"Run `npm install {name}` there. For any other plugin, install into an empty directory.",
            )
        plan.lock.plugin = LockedPlugin(name, str(node.read_package_json(plugin).get("version", "")))
        for path in sorted(plugin.glob("*.podspec")):
            for statement in podspecs.parse_podspec(str(path), read_text(path)).list_assignments(
                "dependency"
            ):
                arguments = statement.value
                if not isinstance(arguments, list) or arguments[:1] != [CORE_POD]:
                    continue
                is_computed = len(arguments) > 1 and not isinstance(arguments[1], str)
                if is_computed and (pin := policy.load_profile(name).pinned):
                    return pin.version
                version = re.search(r"\d[\w.-]*", str(arguments[1:2]))
                return version[0] if version else ""
        raise InputError(
            f"{name} {plan.lock.plugin.version} does not get its runtime from the pod {CORE_POD}.",
            "Use a version of the plugin that does.",
        )

    def _add_pod_to_podfile(self, plan: InstallPlan) -> None:
        """The pod goes into the target in which React Native adds the plugin."""
        path = self._ios_directory / podfile.FILENAME
        if not plan.changes.has_file(path):
            raise InputError(
                f"There is no {path}.",
                "In an Expo app, run `npx expo prebuild` first, and install again after each --clean.",
            )
        lines = [
            _PODFILE_COMMENT,
            f"pod {format_ruby_literal(CORE_POD)}, :path => {format_ruby_literal(CORE_POD)}",
        ]
        source = podfile.Podfile(path, plan.changes.read_text(path)).insert_beside_call(
            "use_native_modules!", lines
        )
        if source is None:
            raise InputError(f"{path} does not call use_native_modules!.", "Use React Native's autolinking.")
        plan.changes.write_text(path, source)


def _select_usable_libraries(build: FetchedBuild, pod_version: str) -> FetchedBuild:
    """The plugin cannot call Metal, so only the core and the Core ML delegate are installed."""
    core, *delegates = build.manifest.libraries
    libraries = (core, *(library for library in delegates if CORE_ML.entry_symbol in library.exports))
    archives = {library.archive for library in libraries}
    return replace(
        build,
        manifest=msgspec.structs.replace(build.manifest, libraries=libraries, pod_version=pod_version),
        downloads={name: download for name, download in build.downloads.items() if name in archives},
    )
