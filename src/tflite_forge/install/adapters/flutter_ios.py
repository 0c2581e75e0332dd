"""Adding frameworks to a Flutter plugin, through its podspec and its Swift package."""

import re
from collections.abc import Sequence
from pathlib import Path

from tflite_forge.core.errors import InputError
from tflite_forge.core.versions import parse_version
from tflite_forge.dist.manifest import Manifest
from tflite_forge.install.adapters.flutter_plugin import FlutterPlugin
from tflite_forge.install.integrations import frameworks, swiftpm
from tflite_forge.install.integrations.cocoapods import FIRST_LINE, PodspecEditor
from tflite_forge.install.plan import InstallPlan
from tflite_forge.install.source import FetchedBuild
from tflite_forge.package import layout, podspec
from tflite_forge.platforms.ios import XCODE_MIN_IOS_VERSION
from tflite_forge.projects import flutter
from tflite_forge.projects.facts import ProjectFacts
from tflite_forge.projects.formats import swift_package
from tflite_forge.projects.formats.podspec import DOWNLOADS_DIRECTORY, Podspec

_WRAPPER_IMPORT = re.compile(rb"(?m)^\s*(@?import\s+TensorFlowLite\b|[#@]import\b.*\bTFLTensorFlowLite\b)")


def list_markers(plugin_directory: Path) -> dict[Path, str]:
    loaders = plugin_directory.glob(f"*/*/Sources/{swiftpm.LOADER_TARGET}/loader.c")
    return dict.fromkeys(plugin_directory.glob("*/*.podspec"), FIRST_LINE) | dict.fromkeys(
        loaders, "tflite-forge"
    )


def plan_plugin_frameworks(
    plan: InstallPlan, build: FetchedBuild, plugin: FlutterPlugin, apps: Sequence[ProjectFacts]
) -> Path | None:
    """Return the directory that the podspec downloads into, if it does."""
    changes = plan.changes
    name = plugin.project.plugin_name
    plugin_directory = plugin.ensure_writable()
    fields = plugin.read_pubspec(plugin_directory)
    directory = plugin_directory / flutter.get_apple_directory_name(fields)
    is_shared = directory.name != "ios"
    podspec_path = directory / f"{name}.podspec"
    package_path = directory / name / swift_package.FILENAME
    editor = (
        PodspecEditor(podspec_path, changes.read_text(podspec_path), is_shared)
        if changes.has_file(podspec_path)
        else None
    )
    has_package = changes.has_file(package_path)
    has_sources = "pluginClass" in flutter.get_platform_settings(fields, "ios") or bool(
        editor and editor.has_sources
    )
    if has_package or has_sources:
        _reject_wrapper_imports(plan, directory)
    uses_package = swiftpm.supports_build(build) and (has_package or not has_sources)
    manifest = frameworks.plan_frameworks(changes, build, directory, apps, name if uses_package else "")

    if uses_package:
        # A package must not need a newer iOS than Flutter's own, which keeps its default until a build raises
        # it.
        min_ios = min(layout.get_deployment_target(manifest), XCODE_MIN_IOS_VERSION, key=parse_version)
        with plan.collect_errors():
            swiftpm.plan_package(plan, build, package_path.parent, min_ios, is_shared)
    else:
        _remove_package(plan, build, package_path, has_podspec=bool(editor))
    if editor:
        _edit_podspec(plan, build, editor, manifest)
    elif not has_package:
        attributes = podspec.create_plugin_podspec(name, manifest).attributes
        script = frameworks.format_download_script(build.downloads.values())
        changes.write_text(
            podspec_path, Podspec.from_attributes(attributes | {"download_script": script}).to_ruby()
        )
        frameworks.plan_notices(changes, build, directory)
    return directory / DOWNLOADS_DIRECTORY if build.downloads else None


def _edit_podspec(plan: InstallPlan, build: FetchedBuild, editor: PodspecEditor, manifest: Manifest) -> None:
    attributes = podspec.get_vendoring_attributes(manifest)
    editor.remove_runtime(list(build.library_names), attributes)
    editor.raise_deployment_target(layout.get_deployment_target(manifest))
    editor.add_attributes(attributes)
    plugin_license = ""
    if notices_name := podspec.find_notices_file(manifest):
        plugin_license = editor.set_license_file(notices_name, plan.changes.read_text)
    if script := frameworks.format_download_script(build.downloads.values()):
        editor.add_download_script(script)
    plan.changes.write_text(editor.path, editor.render_source())
    plan.notes.extend(editor.notes)
    frameworks.plan_notices(plan.changes, build, editor.path.parent, plugin_license)


def _remove_package(plan: InstallPlan, build: FetchedBuild, package_path: Path, has_podspec: bool) -> None:
    if swiftpm.supports_build(build):
        reason = "the plugin has sources, and no Swift package for them"
    else:
        reason = "these are not dynamic xcframeworks"
    note = f"The plugin will need CocoaPods: {reason}."
    if plan.changes.has_file(package_path):
        if not has_podspec:
            raise InputError(
                f"The plugin has only {package_path}, and {reason}.",
                "Use a release with dynamic xcframeworks.",
            )
        note += " Its Package.swift is removed, since Flutter would prefer that."
    plan.notes.append(note)
    plan.changes.remove_path(package_path)


def _reject_wrapper_imports(plan: InstallPlan, directory: Path) -> None:
    for path in plan.changes.list_files(directory):
        is_source = path.suffix in (".swift", ".m", ".mm", ".h") and "framework/" not in path.as_posix()
        if is_source and _WRAPPER_IMPORT.search(plan.changes.read_bytes(path)):
            cause = (
                f"{plan.copied_files.get(path, path)} needs Google's wrapper, which a release does not have."
            )
            plan.add_error(InputError(cause, "Make it import TensorFlowLiteC, or use another plugin."))
