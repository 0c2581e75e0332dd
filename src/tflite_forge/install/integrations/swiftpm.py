"""A Flutter plugin's Swift package, with the frameworks as binary targets. An existing package is edited."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from tflite_forge.core.templating import render_template
from tflite_forge.core.versions import parse_version
from tflite_forge.dist.manifest import Library
from tflite_forge.install.plan import InstallPlan
from tflite_forge.install.source import FetchedBuild
from tflite_forge.install.transaction.change_set import ChangeSet
from tflite_forge.package.names import validate_library_name, validate_module_name
from tflite_forge.platforms.ios import compute_deployment_target
from tflite_forge.projects.formats import swift_package
from tflite_forge.projects.formats.swift_package import (
    PackageManifest,
    find_argument,
    get_callee,
    get_name,
    get_text,
    is_runtime_dependency,
)

if TYPE_CHECKING:
    from tree_sitter import Node

LOADER_TARGET = "TensorFlowLiteLoader"
"""A target that references a function of each framework.

A linker may drop a framework that no code references.
"""


def supports_build(build: FetchedBuild) -> bool:
    """A package can contain neither a plain framework nor the app's settings that static frameworks need."""
    has_xcframeworks = all(library.path.endswith(".xcframework") for library in build.manifest.libraries)
    return has_xcframeworks and build.manifest.linkage == "dynamic"


def plan_package(
    plan: InstallPlan, build: FetchedBuild, directory: Path, min_ios: str, is_shared: bool
) -> None:
    """`directory` has the plugin's name. `is_shared` is true if macOS uses the package too."""
    changes = plan.changes
    path = directory / swift_package.FILENAME
    product_name = directory.name.replace("_", "-")
    if changes.has_file(path):
        source = changes.read_text(path)
    else:
        source = render_template(
            "install/Package.swift.j2", name=directory.name, product=product_name, min_ios=min_ios
        )
    manifest = PackageManifest(path, source)
    dependencies = [
        f'.target(name: "{name}", condition: .when(platforms: [.iOS]))' if is_shared else f'"{name}"'
        for name in map(validate_module_name, build.library_names)
    ]
    _replace_runtime(manifest, dependencies)
    _raise_ios_version(manifest, compute_deployment_target(build.slices))

    product = next(
        (call for call in manifest.list_elements("products") if get_name(call) == product_name), None
    )
    manifest.prepend_elements(
        _get_target_array(manifest, product, f'a library called "{product_name}"'), [f'"{LOADER_TARGET}"']
    )
    targets = [
        f'.target(name: "{LOADER_TARGET}", dependencies: [{", ".join(dependencies)}])',
        *(_format_binary_target(build, library) for library in build.manifest.libraries),
    ]
    manifest.prepend_elements(
        _get_target_array(manifest, manifest.package_call, "a list of targets"), targets
    )
    changes.write_text(path, manifest.source)
    _write_loader(changes, build, directory / "Sources" / LOADER_TARGET)
    if any(download.url.startswith("http:") for download in build.downloads.values()):
        plan.notes.append("Swift Package Manager downloads only from https://. To use it, add --vendor.")


def _format_binary_target(build: FetchedBuild, library: Library) -> str:
    if download := build.downloads.get(library.archive):
        return (
            f'.binaryTarget(\n    name: "{library.name}",\n    url: "{download.url}",\n    checksum: '
            f'"{download.sha256}"\n)'
        )
    return f'.binaryTarget(name: "{library.name}", path: "{validate_library_name(library.path)}")'


def _write_loader(changes: ChangeSet, build: FetchedBuild, directory: Path) -> None:
    functions = [
        min(filter(str.isidentifier, library.exports))
        for library in build.manifest.libraries
        if library.exports
    ]
    changes.set_content(
        directory / "loader.c", render_template("install/loader.c.j2", functions=functions).encode()
    )
    changes.set_content(
        directory / f"include/{LOADER_TARGET}.h",
        b"// Written by tflite-forge. A C target must have a header.\n",
    )


def _get_target_array(manifest: PackageManifest, call: Node | None, description: str) -> Node:
    array = find_argument(call, "targets") if call else None
    if not array or array.type != "array_literal":
        manifest.raise_error(
            f"does not have {description}, which Flutter needs",
            "Add that, with `targets:` as an array literal",
        )
    return array


def _replace_runtime(manifest: PackageManifest, new_dependencies: list[str]) -> None:
    """Remove every other TensorFlow Lite.

    A target that used one gets `new_dependencies`, so that it still compiles.
    """
    targets = manifest.list_elements("targets")
    binary_names = {
        get_name(target)
        for target in targets
        if is_runtime_dependency(target) or get_name(target) == LOADER_TARGET
    }
    source_names = set(map(get_name, targets)) - binary_names

    def is_runtime_reference(node: Node) -> bool:
        name = get_name(node)
        has_runtime_name = swift_package.RUNTIME_NAME.search(
            f"{name} {get_text(find_argument(node, 'package'))}"
        )
        return name in binary_names or bool(has_runtime_name and name not in source_names)

    def iter_runtime_references(calls: list[Node], label: str) -> Iterator[Node]:
        return filter(
            is_runtime_reference, (node for call in calls for node in manifest.list_elements(label, call))
        )

    def remove_all(iter_nodes: Callable[[], Iterator[Node]]) -> None:
        while node := next(iter_nodes(), None):
            manifest.remove_element(node)

    user_names = [
        get_name(target)
        for target in targets
        if get_name(target) in source_names and any(iter_runtime_references([target], "dependencies"))
    ]
    remove_all(lambda: iter_runtime_references(manifest.list_elements("targets"), "dependencies"))
    remove_all(lambda: iter_runtime_references(manifest.list_elements("products"), "targets"))
    remove_all(lambda: filter(is_runtime_dependency, manifest.list_elements("dependencies")))
    remove_all(
        lambda: (target for target in manifest.list_elements("targets") if get_name(target) in binary_names)
    )
    if any(map(is_runtime_dependency, manifest.iter_calls())):
        manifest.raise_error("adds TensorFlow Lite through code", "Remove that code")
    for name in user_names:
        target = next(target for target in manifest.list_elements("targets") if get_name(target) == name)
        if array := find_argument(target, "dependencies"):
            manifest.prepend_elements(array, new_dependencies)


def _raise_ios_version(manifest: PackageManifest, required_version: str) -> None:
    for platform in manifest.list_elements("platforms"):
        version = re.search(r"\d[\d._]*", get_text(platform)) if get_callee(platform) == "iOS" else None
        if version and parse_version(version[0].replace("_", ".")) < parse_version(required_version):
            manifest.replace_node(platform, f'.iOS("{required_version}")')
            return
