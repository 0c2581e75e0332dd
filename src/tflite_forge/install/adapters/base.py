"""What the installer asks of a project type."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from tflite_forge import platforms
from tflite_forge.core.errors import InputError
from tflite_forge.dist.build_output import BuildOutput
from tflite_forge.install.plan import InstallPlan
from tflite_forge.install.plugin_copy import ProjectPlugin
from tflite_forge.install.source import FetchedBuild
from tflite_forge.projects.detection import Project


class ProjectAdapter(Protocol):
    """An adapter subclasses this protocol to inherit its defaults."""

    project: Project
    profile_name: str
    """The audit profile with the functions that the project's plugin calls."""
    preferred_linkage: str = "dynamic"
    """No strip setting can remove the functions of a dynamic framework."""
    steps_after_uninstall: Sequence[str] = ()

    def supports_build(self, build: BuildOutput) -> bool: ...

    def plan_installation(self, plan: InstallPlan, build: FetchedBuild) -> Path | None:
        """Add the files of `build` to `plan`.

        Return the directory that the app's build downloads into, if any.
        """

    def list_systems(self) -> set[str]:
        """Return the systems that the project targets, or an empty set if its files do not declare them."""
        return set()

    def select_default_systems(self, available_systems: set[str]) -> set[str]:
        """Return the systems to install for if the user names none."""
        systems = self.list_systems()
        if systems and systems.isdisjoint(available_systems):
            raise InputError(
                f"{self.project.root} targets {', '.join(sorted(systems))}, "
                f"and the release has only {', '.join(sorted(available_systems))}.",
                "Use another release, or select what to install with --platform.",
            )
        return systems or available_systems

    def check_frameworks(self, plan: InstallPlan, build: BuildOutput) -> None:
        """Add an error to `plan` for each way in which the iOS `build` would break the project."""

    def list_models(self, plan: InstallPlan, build: BuildOutput) -> list[Path]:
        """Return the models that `build` must be able to run."""
        return []

    def get_plugin(self, plan: InstallPlan) -> ProjectPlugin | None:
        """Return the plugin, if its files get the libraries."""
        return None

    def plan_bindings(self, plan: InstallPlan) -> None:
        """Add the changes that depend on all installed builds together."""

    def list_markers(self) -> dict[Path, str]:
        """Return each file that `install` may write into, with a text that only `install` puts there."""
        return {}


def list_platform_directories(root: Path) -> set[str]:
    return {name for name in platforms.PLATFORMS_BY_NAME if (root / name).is_dir()}
