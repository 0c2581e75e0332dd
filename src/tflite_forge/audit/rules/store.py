"""Rules for embedded libraries that the App Store rejects, even if the app runs."""

from collections.abc import Iterator

from tflite_forge.audit.context import AuditContext, find_framework, group_binaries
from tflite_forge.audit.findings import Finding
from tflite_forge.audit.rules.bundles import is_for_mobile_system
from tflite_forge.binary.tree import Binary
from tflite_forge.core.command import FORGE
from tflite_forge.core.versions import parse_version


def _find_embedded_dylibs(context: AuditContext) -> dict[str, list[Binary]]:
    """Return the slices of each dynamic library inside a mobile app, by path."""
    slices = (
        binary
        for binary in context.tree.binaries
        if binary.facts.kind == "shared" and context.find_app(binary) and is_for_mobile_system(binary.facts)
    )
    return group_binaries(slices, lambda binary: binary.path)


def check_standalone_dylibs(context: AuditContext) -> Iterator[Finding]:
    for path, (binary, *_) in _find_embedded_dylibs(context).items():
        # Swift's runtime libraries are allowed, and Xcode adds two more dylibs to a debug build.
        is_from_xcode = binary.name.startswith(("libswift", "__preview")) or binary.name.endswith(
            ".debug.dylib"
        )
        if not find_framework(binary) and not is_from_xcode:
            message = f"{binary.name} is a dynamic library outside a framework (ITMS-90426)."
            fix = "Wrap the library in a .framework, and embed the framework."
            yield Finding("loose-dylib", "error", path, message, fix)


def check_bitcode(context: AuditContext) -> Iterator[Finding]:
    for path, slices in _find_embedded_dylibs(context).items():
        name = slices[0].name
        if any(binary.facts.has_bitcode for binary in slices) and not name.startswith("libswift"):
            message = f"{name} contains bitcode, which the App Store no longer accepts."
            fix = f"Run `xcrun bitcode_strip -r` on {name} before it is signed, or use `{FORGE} build-ios`."
            yield Finding("bitcode", "error", path, message, fix)


def check_ipa_simulator_slices(context: AuditContext) -> Iterator[Finding]:
    for path, slices in _find_embedded_dylibs(context).items():
        simulator_slices = [binary for binary in slices if binary.facts.platform.endswith("-simulator")]
        is_in_ipa = (context.tree.find_containing_archive(path) or "").lower().endswith(".ipa")
        if simulator_slices and is_in_ipa:
            message = f"{slices[0].name} has a slice for {simulator_slices[0].target} (ITMS-90087)."
            fix = "Ship the library as an xcframework, from which Xcode embeds only the device slice."
            yield Finding("ipa-simulator-slice", "error", path, message, fix)


def check_framework_minimum_os(context: AuditContext) -> Iterator[Finding]:
    for path, slices in _find_embedded_dylibs(context).items():
        executables = context.app_executables.get(context.find_app(slices[0]) or "", ())
        app_versions = {executable.target: executable.facts.min_os for executable in executables}
        for binary in slices:
            app_version = app_versions.get(binary.target)
            if not app_version or binary not in context.reachable_binaries:
                continue
            required_version = binary.facts.min_os
            if parse_version(required_version) > parse_version(app_version):
                yield Finding(
                    "framework-newer",
                    "error",
                    path,
                    f"{binary.name} needs iOS {required_version}, "
                    f"but the app's deployment target is {app_version}.",
                    f"Raise the app's deployment target to {required_version}, "
                    f"or rebuild the framework for {app_version}.",
                )
