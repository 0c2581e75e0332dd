"""Where a project's files and pods differ from what `install` recorded."""

import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from tflite_forge.audit.findings import Finding
from tflite_forge.core.command import FORGE
from tflite_forge.core.errors import format_truncated_list
from tflite_forge.core.versions import parse_version
from tflite_forge.platforms.ios import XCODE_MIN_IOS_VERSION
from tflite_forge.projects.facts import ProjectFacts
from tflite_forge.projects.installed_state import has_missing_pod_downloads, list_damaged_files
from tflite_forge.projects.lockfile import LOCK_FILENAME


def check_installed_files(facts: ProjectFacts) -> Iterator[Finding]:
    for root, lock in facts.locks.items():
        damaged_names = list_damaged_files(root, lock, allow_edits=True)
        if names := sorted(
            {name for key in facts.select_components(lock) for name in damaged_names.get(key, ())}
        ):
            yield Finding(
                "install-damaged",
                "error",
                str(root / LOCK_FILENAME),
                f"These installed files are missing, changed or outdated: {format_truncated_list(names)}.",
                f"Run `{FORGE} install {shlex.quote(str(root))}` to restore them.",
            )


def check_pods(facts: ProjectFacts) -> Iterator[Finding]:
    has_missing_downloads = any(
        has_missing_pod_downloads(root, component, facts.ios_directory)
        for root, lock in facts.locks.items()
        for component in facts.select_components(lock).values()
    )
    if facts.has_outdated_pods:
        message = "Podfile.lock is older than the installation, and still has Google's TensorFlow Lite."
    elif has_missing_downloads:
        message = "Pods/ exists, but the frameworks are not downloaded, so the app would have no runtime."
    else:
        return
    fix = f"Run `pod install` in {facts.ios_directory}."
    yield Finding("pods-outdated", "error", str(facts.podfile_lock.path), message, fix)


def merge_floor_findings(facts: ProjectFacts, findings: Sequence[Finding]) -> list[Finding]:
    """`install` gives the pod and the package the app's deployment target, so the app is the one cause."""
    targets = facts.deployment_targets if "ios" in facts.installed_releases else []
    lowest = min(targets, key=lambda target: parse_version(target.value), default=None)
    if not lowest or parse_version(lowest.value) >= parse_version(XCODE_MIN_IOS_VERSION):
        return list(findings)
    installed_paths = {
        root / name
        for root, lock in facts.locks.items()
        for component in lock.components.values()
        for name in component.paths
    }
    other_findings = [
        finding
        for finding in findings
        if finding.rule not in ("podspec-floor", "package-floor")
        or Path(finding.path).resolve() not in installed_paths
    ]
    message = f"The app is for iOS {lowest.value}, and Xcode 27 builds nothing below {XCODE_MIN_IOS_VERSION}."
    fix = (
        f"Raise its deployment target to {XCODE_MIN_IOS_VERSION}, "
        f"and run `{FORGE} install` with --release again."
    )
    return [*other_findings, Finding("app-floor", "warning", str(lowest.path), message, fix)]
