"""Selecting the builds of a release that a project gets: at most one for each system."""

import platform
from collections.abc import Sequence

from tflite_forge.core.errors import InputError, parse_choice
from tflite_forge.dist.build_output import BuildOutput
from tflite_forge.install.adapters.base import ProjectAdapter
from tflite_forge.install.integrations import gradle


def select_builds(
    builds: Sequence[BuildOutput], adapter: ProjectAdapter, platform_names: Sequence[str], linkage: str
) -> list[BuildOutput]:
    """`platform_names` are systems or targets. If it is empty, the project's own systems are selected."""
    builds = _filter_supported_builds(builds, adapter)
    systems = {build.platform.name for build in builds}
    choices = sorted(systems | {build.target for build in builds})
    requested_names = {parse_choice("--platform", name, choices) for name in platform_names}
    requested_names = requested_names or adapter.select_default_systems(systems)
    selected_builds = []
    for system in sorted(systems):
        candidates = [build for build in builds if build.platform.name == system]
        named_builds = [build for build in candidates if build.target in requested_names - systems]
        if len(named_builds) > 1:
            raise InputError(
                f"{' and '.join(build.target for build in named_builds)} "
                "would be installed under the same name.",
                "Pass only one of them to --platform.",
            )
        if named_builds or system in requested_names:
            selected_builds.append(
                _select_best_build(named_builds or candidates, linkage, adapter.preferred_linkage)
            )
    return selected_builds


def _filter_supported_builds(builds: Sequence[BuildOutput], adapter: ProjectAdapter) -> list[BuildOutput]:
    supported_builds = list(filter(adapter.supports_build, builds))
    if not supported_builds:
        targets = ", ".join(build.target for build in builds) or "no build"
        raise InputError(
            f"The release has {targets}, and nothing that can be installed in {adapter.project.root}.",
            "Use a release with TensorFlow Lite for one of the project's systems. "
            f"{gradle.BUILD_REQUIREMENT}",
        )
    return supported_builds


def _select_best_build(builds: Sequence[BuildOutput], linkage: str, preferred_linkage: str) -> BuildOutput:
    """Prefer `preferred_linkage`, and then this machine's architecture. `linkage` is a requirement."""
    if linkage and builds[0].has_frameworks:
        available_linkage = builds[0].manifest.linkage
        builds = [build for build in builds if build.manifest.linkage == linkage]
        if not builds:
            raise InputError(
                f"--linkage is {linkage}, and the release has only {available_linkage} frameworks.",
                "Leave out --linkage.",
            )
    arch = "aarch64" if platform.system() == "Linux" and platform.machine() == "aarch64" else "x86_64"
    return min(
        builds,
        key=lambda build: (
            build.manifest.linkage != preferred_linkage,
            all(slice_.arch != arch for slice_ in build.slices),
            build.target,
        ),
    )
