"""The project rules for Xcode settings, applied to the projects and packages in an audited directory."""

from collections.abc import Iterator
from pathlib import Path

from tflite_forge.audit.context import AuditContext
from tflite_forge.audit.findings import Finding
from tflite_forge.audit.project_rules import xcode_settings
from tflite_forge.audit.rules.pods import read_podspecs
from tflite_forge.projects.formats import swift_package


def check_package_floor(subject: AuditContext) -> Iterator[Finding]:
    for path in subject.find_documents(f"/{swift_package.FILENAME}"):
        if not subject.tree.is_dependency_or_build_path(path) and "/ephemeral/" not in path:
            yield from xcode_settings.check_package_platform(path, subject.get_document_text(path))


def check_app_strip_style(subject: AuditContext) -> Iterator[Finding]:
    profile = subject.request.profile
    if profile and "ios" in profile.links_on:
        return
    pod_styles = set(map(xcode_settings.get_safe_strip_style, read_podspecs(subject))) - {""}
    for pod_style in sorted(pod_styles):
        for path in subject.find_documents(".xcodeproj/project.pbxproj"):
            is_ios_app = not subject.tree.is_dependency_or_build_path(path) and "/macos/" not in f"/{path}"
            if is_ios_app and Path(path).is_file():
                yield from xcode_settings.check_strip_style(Path(path), pod_style)
