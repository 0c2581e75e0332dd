"""Any directory, an Xcode project's included. It gets copies of the libraries, and a podspec."""

from dataclasses import dataclass, replace
from pathlib import Path

from tflite_forge.audit import policy
from tflite_forge.core.templating import format_ruby_literal
from tflite_forge.dist.build_output import BuildOutput
from tflite_forge.install import checks, struct_padding
from tflite_forge.install.adapters.base import ProjectAdapter
from tflite_forge.install.integrations import desktop, frameworks
from tflite_forge.install.plan import InstallPlan
from tflite_forge.install.source import FetchedBuild
from tflite_forge.package import podspec
from tflite_forge.platforms import ios
from tflite_forge.projects import unity
from tflite_forge.projects.detection import Project, is_unity_project
from tflite_forge.projects.facts import ProjectFacts


@dataclass
class DirectoryAdapter(ProjectAdapter):
    project: Project
    profile_name = policy.DEFAULT_PROFILE

    @property
    def _ios_directories(self) -> list[Path]:
        return [self.project.root, self.project.root / "ios"]

    def supports_build(self, build: BuildOutput) -> bool:
        return build.has_frameworks or desktop.supports_build(build)

    def select_default_systems(self, available_systems: set[str]) -> set[str]:
        if any(self.project.root.glob("*.xcodeproj")) and ios.PLATFORM.name in available_systems:
            return {ios.PLATFORM.name}
        return available_systems

    def check_frameworks(self, plan: InstallPlan, build: BuildOutput) -> None:
        for directory in self._ios_directories:
            checks.check_ios_app(plan, self.project, directory, build, links_runtime=False)

    def plan_installation(self, plan: InstallPlan, build: FetchedBuild) -> Path | None:
        if not build.has_frameworks:
            return desktop.plan_library(plan, build, self.project.root, None, is_flutter_app=False)
        root = self.project.root
        checks.note_missing_core_ml(plan, build)
        build = replace(build, downloads={})
        apps = [ProjectFacts(self.project, directory) for directory in self._ios_directories]
        spec = podspec.create_framework_podspec(frameworks.plan_frameworks(plan.changes, build, root, apps))
        frameworks.plan_notices(plan.changes, build, root)
        plan.changes.set_content(root / spec.path, spec.to_ruby().encode())
        line = (
            f"pod {format_ruby_literal(spec.name)}, "
            f":path => {format_ruby_literal(self._get_path_from_podfile())}"
        )
        plan.next_steps.append(
            f"Put `{line}` in your Podfile, instead of any other {spec.name}, and run `pod install`."
        )
        return None

    def plan_bindings(self, plan: InstallPlan) -> None:
        for root in filter(is_unity_project, self.project.root.parents):
            names = ("Assets", unity.PACKAGES_DIRECTORY, unity.CACHE_DIRECTORY)
            struct_padding.reject_short_structs(plan, [root / name for name in names])

    def _get_path_from_podfile(self) -> str:
        root = self.project.root
        if (root / "Podfile").is_file():
            return "."
        return ".." if (root / "ios/Podfile").is_file() else str(root)
