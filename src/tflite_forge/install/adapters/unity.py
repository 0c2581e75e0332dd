"""A Unity project with tf-lite-unity-sample's package.

Its libraries are replaced, and their .meta files stay.
"""

from dataclasses import dataclass
from pathlib import Path

from tflite_forge.audit import policy
from tflite_forge.core.errors import ForgeError, InputError, format_truncated_list
from tflite_forge.core.versions import parse_version
from tflite_forge.dist.build_output import BuildOutput
from tflite_forge.install import checks, struct_padding
from tflite_forge.install.adapters.base import ProjectAdapter
from tflite_forge.install.integrations import desktop
from tflite_forge.install.plan import InstallPlan
from tflite_forge.install.plugin_copy import ProjectPlugin
from tflite_forge.install.source import FetchedBuild
from tflite_forge.package import layout
from tflite_forge.platforms import ios
from tflite_forge.platforms.delegates import METAL
from tflite_forge.projects import unity
from tflite_forge.projects.detection import Project
from tflite_forge.projects.facts import ProjectFacts
from tflite_forge.projects.lockfile import LockedPlugin
from tflite_forge.projects.node import read_package_json

META_SUFFIX = ".meta"


class UnityPackage(ProjectPlugin):
    """Unity uses a copy in Packages/ without any further setting."""

    copies_directory = unity.PACKAGES_DIRECTORY

    def find_source(self) -> Path:
        return unity.find_package(self.project.root, self.project.plugin_name)

    def is_cached(self, source: Path) -> bool:
        return source.is_relative_to(self.plan.root / unity.CACHE_DIRECTORY)

    def read_version(self, directory: Path) -> str:
        return str(read_package_json(directory).get("version", ""))

    def find_locked_version(self, locked: LockedPlugin) -> Path:
        raise self.create_missing_version_error(locked, "Open the project in Unity")


@dataclass
class UnityAdapter(ProjectAdapter):
    project: Project
    profile_name = "unity"
    preferred_linkage = "static"

    def supports_build(self, build: BuildOutput) -> bool:
        return build.has_frameworks or desktop.supports_build(build)

    def list_models(self, plan: InstallPlan, build: BuildOutput) -> list[Path]:
        return ProjectFacts(self.project).model_paths

    def get_plugin(self, plan: InstallPlan) -> UnityPackage:
        return UnityPackage(plan, self.project)

    def check_frameworks(self, plan: InstallPlan, build: BuildOutput) -> None:
        requirements = [
            (build.manifest.linkage == "static", "links static frameworks", "--linkage static"),
            (checks.has_delegate(build, METAL), "links the Metal delegate", "--metal"),
            (bool(ios.filter_device_slices(build.slices)), "is built for devices", "--arch arm64"),
        ]
        for is_met, description, flag in requirements:
            if not is_met:
                plan.add_error(
                    ForgeError(
                        f"On iOS, Unity's package {description}.",
                        f"Install a release that was built with {flag}.",
                    )
                )
        declared_version = unity.read_min_ios_version(plan.root)
        required_version = ios.compute_deployment_target(build.slices)
        if declared_version and parse_version(declared_version) < parse_version(required_version):
            cause = (
                f"The project's Target minimum iOS Version is {declared_version}, "
                f"and these frameworks need {required_version}."
            )
            plan.add_error(ForgeError(cause, "Raise it in the Player settings."))

    def plan_installation(self, plan: InstallPlan, build: FetchedBuild) -> None:
        changes = plan.changes
        plugins_directory = self.get_plugin(plan).ensure_writable() / "Plugins"
        directory = plugins_directory / unity.get_plugin_slot(build.target).directory
        if not build.has_frameworks:
            # Unity does not import a directory whose name ends in a tilde.
            changes.copy_tree(
                plugins_directory / "Licenses~" / build.target, build.directory / layout.DESKTOP_LICENSES
            )
        libraries = _map_libraries(build)
        imported_names = {
            path.stem
            for path in changes.list_files(directory)
            if path.parent == directory and path.suffix == META_SUFFIX
        }
        if (core_name := next(iter(libraries))) not in imported_names:
            raise InputError(
                f"There is no {directory / core_name}{META_SUFFIX}, "
                "so Unity has no import settings for that library.",
                "Use a version of the package that has it, or select other systems with --platform.",
            )
        for name in libraries.keys() & imported_names:
            if libraries[name].is_dir():
                changes.copy_tree(directory / name, libraries[name], preserved_suffix=META_SUFFIX)
            else:
                libraries[name].chmod(0o755)
                changes.set_content(directory / name, libraries[name])
        if other_names := sorted(
            name for name in imported_names - libraries.keys() if "tensorflowlite" in name.lower()
        ):
            plan.notes.append(
                f"The release has no {format_truncated_list(other_names)} for {build.target}, "
                "so the package keeps its own."
            )
        plan.next_steps.append(
            "Close Unity if it is open, and open the project again: it loads libraries only once."
        )

    def plan_bindings(self, plan: InstallPlan) -> None:
        struct_padding.reject_short_structs(plan, [self.project.root / "Assets"])
        struct_padding.pad_plugin_structs(plan, self.get_plugin(plan), "Runtime")


def _map_libraries(build: FetchedBuild) -> dict[str, Path]:
    """Return the build's libraries by their names in the package, with the core first."""
    if build.has_frameworks:
        return {
            f"{library.name}.framework": build.directory / layout.get_primary_framework_path(library)
            for library in build.manifest.libraries
        }
    core, *others = build.manifest.libraries
    core_name = policy.load_profile("unity").libraries[build.platform.name]
    return {core_name: build.directory / core.path} | {
        Path(library.path).name: build.directory / library.path for library in others
    }
