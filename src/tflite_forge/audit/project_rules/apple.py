"""The problems that a project's current iOS runtime and settings will cause."""

import functools
import shlex
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from tflite_forge.audit.context import CORE_SYMBOL, get_slice_system
from tflite_forge.audit.findings import Finding
from tflite_forge.audit.project_rules import compatibility, xcode_settings
from tflite_forge.binary.tree import Binary
from tflite_forge.core.command import FORGE
from tflite_forge.platforms.delegates import CORE_ML, Delegate
from tflite_forge.projects.facts import CORE_POD, SWIFT_PACKAGE_PREFIX, ProjectFacts
from tflite_forge.projects.formats import pbxproj, swift_package
from tflite_forge.projects.formats.text import read_code


def check_ios_project(
    facts: ProjectFacts, binaries: Sequence[Binary], logged_delegates: Collection[str]
) -> Iterator[Finding]:
    ios_binaries = [binary for binary in binaries if get_slice_system(binary.facts) == "ios"]
    # Google's pod downloads the frameworks of all its subspecs, whichever the app links.
    vendored_binaries = [binary for binary in ios_binaries if "/Pods/" not in f"/{binary.path}"]
    cores = [binary for binary in ios_binaries if CORE_SYMBOL in binary.facts.exports]
    if cores or facts.apple_dependencies or facts.plugin_podspec:
        is_provided = functools.partial(_is_provided, facts, vendored_binaries)
        suggest_fix = functools.partial(_suggest_delegate_fix, facts)
        yield from compatibility.check_delegates(facts, is_provided, suggest_fix, logged_delegates)
        yield from _check_strip_style(facts, cores)
        yield from _check_second_runtime(facts, [core for core in cores if core in vendored_binaries])
    for path in facts.all_files:
        if path.name == swift_package.FILENAME:
            yield from xcode_settings.check_package_platform(str(path), read_code(path))


def _is_provided(facts: ProjectFacts, vendored_binaries: Sequence[Binary], delegate: Delegate) -> bool:
    dependencies = facts.apple_dependencies
    if any(
        name.endswith(f"/{delegate.subspec}") or name.startswith(SWIFT_PACKAGE_PREFIX)
        for name in dependencies
    ):
        return True
    if facts.is_react_native and dependencies:
        return False  # A framework in the app's local pod is linked only if its subspec is requested.
    release = facts.installed_releases.get("ios")
    if release and delegate.framework in release.libraries:
        return True
    return any(delegate.entry_symbol in binary.facts.exports for binary in vendored_binaries)


def _suggest_delegate_fix(facts: ProjectFacts, delegate: Delegate) -> str:
    if facts.is_react_native and delegate is CORE_ML:
        return "Put `$EnableCoreMLDelegate=true` at the top of ios/Podfile, and run `pod install`."
    if facts.apple_dependencies:
        wrappers = [name for name in facts.apple_dependencies if "Swift" in name or "ObjC" in name]
        pod = min(wrappers or facts.apple_dependencies).partition("/")[0]
        return (
            f"Add `pod '{pod}/{delegate.subspec}'` to the app's target in the Podfile, and run `pod install`."
        )
    app = shlex.quote(str(facts.root))
    return f"Run `{FORGE} build-ios --{delegate.name}`, then `{FORGE} install {app} --release dist`."


def _check_strip_style(facts: ProjectFacts, cores: Sequence[Binary]) -> Iterator[Finding]:
    pod_style = xcode_settings.get_safe_strip_style(facts.plugin_podspec) if facts.plugin_podspec else ""
    has_static_core = any(core.facts.is_static for core in cores)
    has_swift_pod = any("Swift" in name for name in facts.apple_dependencies)
    if facts.is_flutter and (has_static_core or has_swift_pod or pod_style):
        for path in pbxproj.list_projects(facts.ios_directory):
            yield from xcode_settings.check_strip_style(path, pod_style)


def _check_second_runtime(facts: ProjectFacts, vendored_cores: Sequence[Binary]) -> Iterator[Finding]:
    replaces_google_pod = any(
        pod.is_local and pod.name.startswith(CORE_POD) for pod in facts.podfile.list_pods()
    )
    if vendored_cores and not replaces_google_pod:
        path = vendored_cores[0].path
        yield from compatibility.check_second_runtime(
            facts, path, Path(path).resolve(), facts.has_outdated_pods
        )
