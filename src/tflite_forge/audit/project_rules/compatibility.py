"""Whether a set of iOS frameworks fits a project.

`install` asks about the frameworks that it is about to install, and `diagnose` about those that are there.
"""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from tflite_forge.audit.findings import Finding
from tflite_forge.core.errors import format_truncated_list
from tflite_forge.core.versions import max_version, parse_version
from tflite_forge.platforms.delegates import IOS_DELEGATES, Delegate
from tflite_forge.platforms.ios import XCODE_MIN_IOS_VERSION
from tflite_forge.projects import flutter
from tflite_forge.projects.detection import ProjectType
from tflite_forge.projects.facts import ProjectFacts
from tflite_forge.projects.formats import pbxproj, swift_package
from tflite_forge.projects.formats.podfile import RUNTIME_POD
from tflite_forge.projects.formats.text import read_text


@dataclass(frozen=True)
class _RuntimeDependency:
    """A dependency through which the app gets a copy of the runtime."""

    path: Path
    description: str
    fix: str
    directory: Path | None = None
    """The dependency's directory, if it is local."""


def check_delegates(
    facts: ProjectFacts,
    is_provided: Callable[[Delegate], bool],
    suggest_fix: Callable[[Delegate], str],
    logged_names: Collection[str] = (),
) -> Iterator[Finding]:
    """Report each delegate that the app uses and does not get.

    `logged_names` are those that a log shows in use.

    Dart looks a symbol up only when it is called, so such an app builds, and then fails on a device.
    """
    for delegate in IOS_DELEGATES:
        usages = [usage for usage in facts.delegate_usages if usage.delegate is delegate]
        if not (usages or delegate.name in logged_names) or is_provided(delegate):
            continue
        locations = format_truncated_list(f"{usage.path}:{usage.line_number}" for usage in usages)
        yield Finding(
            f"{delegate.name}-missing",
            "error",
            str(usages[0].path if usages else facts.root),
            f"The app uses the {delegate.title} delegate{f' at {locations}' if usages else ''}, "
            f"and its runtime does not include {delegate.framework}.",
            suggest_fix(delegate),
        )


def check_deployment_target(facts: ProjectFacts, required_version: str) -> Iterator[Finding]:
    advised_version = max_version([required_version, XCODE_MIN_IOS_VERSION])
    for path, version in facts.deployment_targets:
        if parse_version(version) >= parse_version(required_version):
            continue
        if path == facts.podfile.path:
            line = f"platform :ios, '{advised_version}'"
        else:
            line = f"{pbxproj.DEPLOYMENT_TARGET_SETTING} = {advised_version}"
        yield Finding(
            "app-deployment-target",
            "error",
            str(path),
            f"{path} has the deployment target iOS {version}, and the frameworks need {required_version}.",
            f"Raise it to a version that Xcode 27 accepts too: {line}",
        )


def check_second_runtime(
    facts: ProjectFacts, runtime_name: str, runtime_path: Path | None = None, ignores_plugin: bool = True
) -> Iterator[Finding]:
    """Report each dependency that brings a runtime besides `runtime_name`, which is at `runtime_path`.

    With `ignores_plugin`, the plugin's own pods do not count, since `install` replaces them.
    """
    for dependency in (*_iter_pod_dependencies(facts, ignores_plugin), *_iter_package_dependencies(facts)):
        if runtime_path and dependency.directory and runtime_path.is_relative_to(dependency.directory):
            continue
        message = (
            f"According to {dependency.path}, {dependency.description}. "
            f"That is a second copy of TensorFlow Lite, which conflicts with {runtime_name}."
        )
        yield Finding("two-runtimes", "error", str(dependency.path), message, dependency.fix)


def _iter_pod_dependencies(facts: ProjectFacts, ignores_plugin: bool) -> Iterator[_RuntimeDependency]:
    for pod in facts.podfile.list_pods():
        if RUNTIME_POD.match(pod.name):
            yield _RuntimeDependency(
                facts.podfile.path, f"the app has the pod {pod.name}", "Remove that line."
            )
    for user, pod_name in facts.podfile_lock.map_runtime_users().items():
        if user != facts.project.plugin_name:
            fix = f"Remove the dependency {user}. If it is already removed, delete Podfile.lock."
        elif ignores_plugin:
            continue
        else:
            fix = (
                f"Remove either the dependency on {pod_name} or the vendored framework from {user}'s podspec."
            )
        yield _RuntimeDependency(facts.podfile_lock.path, f"the pod {user} depends on {pod_name}", fix)


def _iter_package_dependencies(facts: ProjectFacts) -> Iterator[_RuntimeDependency]:
    declared_locations = []
    for path, location in pbxproj.iter_swift_packages(facts.ios_directory):
        declared_locations.append(location)
        if swift_package.is_runtime_location(location):
            directory = (facts.ios_directory / location).resolve()
            description = f"the app has the Swift package {location}"
            yield _RuntimeDependency(path, description, "Remove that package in Xcode.", directory)
    if facts.project.type is not ProjectType.FLUTTER_APP:
        return
    for name, path, code in _iter_plugin_packages(facts):
        declared_locations.append(code)
        if name != facts.project.plugin_name:
            description = f"the plugin {name} has a runtime"
            yield _RuntimeDependency(path, description, f"Remove the dependency {name}.", path.parent)
    for path, url in pbxproj.iter_resolved_packages(facts.ios_directory):
        is_declared = any(url.removesuffix(".git") in location for location in declared_locations)
        if swift_package.is_runtime_location(url) and not is_declared:
            fix = "Remove that package. If it is already removed, delete this file."
            yield _RuntimeDependency(path, f"a Swift package depends on {url}", fix)


def _iter_plugin_packages(facts: ProjectFacts) -> Iterator[tuple[str, Path, str]]:
    """Yield a plugin's name, its Package.swift, and the code there that declares a runtime.

    Flutter lists the plugins' Swift packages only while it builds, so each is read in its own directory.
    """
    for name, directory in flutter.read_fetched_packages(facts.root).items():
        for platform in ("ios", "darwin"):
            path = directory / platform / name / swift_package.FILENAME
            if not path.is_file():
                continue
            calls = swift_package.PackageManifest(path, read_text(path)).iter_calls()
            for call in filter(swift_package.is_runtime_dependency, calls):
                yield name, path, swift_package.get_text(call)
