"""Rules for podspecs. A podspec is parsed and never executed, so a computed value is not checked."""

import posixpath
from collections.abc import Iterator

from tflite_forge.audit.context import (
    API_PREFIXES,
    PODSPEC_SUFFIXES,
    AuditContext,
    find_framework,
    has_api_exports,
    has_interpreter,
    is_exported_by_any,
)
from tflite_forge.audit.findings import Finding, create_skip_note
from tflite_forge.binary.tree import Binary
from tflite_forge.core.command import FORGE
from tflite_forge.core.errors import format_truncated_list
from tflite_forge.core.versions import parse_version
from tflite_forge.platforms.delegates import METAL
from tflite_forge.platforms.ios import XCODE_MIN_IOS_VERSION
from tflite_forge.projects.formats import podspec
from tflite_forge.projects.formats.podspec import APP_SETTINGS, VENDORED_ATTRIBUTES, Podspec
from tflite_forge.projects.formats.ruby import Computed

UPSTREAM_PODS = frozenset({"TensorFlowLiteC", "TensorFlowLiteSwift", "TensorFlowLiteObjC"})
FLUTTER_PLACEHOLDER_PATH = "path/to/nothing"
SYMBOL_RETENTION_SETTINGS = ("STRIP_STYLE", "STRIP_INSTALLED_PRODUCT", "DEAD_CODE_STRIPPING", "OTHER_LDFLAGS")


def read_podspecs(context: AuditContext) -> list[Podspec]:
    """Parse the scanned podspecs.

    The copies in Pods/Local Podspecs are skipped, because their relative paths do not resolve from there.
    """
    paths = context.find_documents(*PODSPEC_SUFFIXES)
    return [
        podspec.parse_podspec(path, context.get_document_text(path))
        for path in paths
        if "/Local Podspecs/" not in f"/{path}"
    ]


def _get_vendored_patterns(spec: Podspec) -> list[str]:
    """Return the vendored path patterns of `spec` that are string literals."""
    return [item for item in spec.list_values(*VENDORED_ATTRIBUTES) if item and isinstance(item, str)]


def _find_vendored_binaries(context: AuditContext, spec: Podspec) -> list[Binary]:
    paths = (
        path for pattern in _get_vendored_patterns(spec) for path in spec.find_matches(context.tree, pattern)
    )
    return [binary for path in paths for binary in context.tree.find_binaries_under(path)]


def _has_computed_value(values: list[str | Computed]) -> bool:
    return any(isinstance(value, Computed) for value in values)


def _create_computed_value_note(rule: str, spec: Podspec, item: str) -> Finding:
    reason = "Ruby code computes the value, and the audit does not execute podspecs"
    fix = "Save the output of `pod ipc spec` in the same directory as NAME.podspec.json, and audit that file."
    return create_skip_note(rule, spec.path, item, reason, fix)


def _split_setting_values(values: list[str | Computed]) -> list[str]:
    """Split the literal `values` of a build setting at commas and whitespace, and remove quotes."""
    literals = (value for value in values if isinstance(value, str))
    return [token.strip("\"'") for text in literals for token in text.replace(",", " ").split()]


def check_vendored_paths(context: AuditContext) -> Iterator[Finding]:
    for spec in read_podspecs(context):
        if _has_computed_value(spec.list_values(*VENDORED_ATTRIBUTES)):
            yield _create_computed_value_note("podspec-path", spec, "A vendored path")
        for pattern in _get_vendored_patterns(spec):
            if pattern == FLUTTER_PLACEHOLDER_PATH or spec.find_matches(context.tree, pattern):
                continue
            if spec.has_fetched_files():
                reason = "the path does not exist yet, but the pod downloads or prepares its files"
                fix = "Audit the built app, or the downloaded archive."
                yield create_skip_note("podspec-path", spec.path, pattern, reason, fix)
            else:
                yield Finding(
                    "podspec-path",
                    "error",
                    spec.path,
                    f"{spec.name} vendors {pattern}, which does not exist, "
                    'so Xcode fails with "Framework not found".',
                    f"Copy it to {posixpath.join(spec.directory, pattern)}, or correct the path; "
                    "then run `pod install`.",
                )


def check_metal_vendored(context: AuditContext) -> Iterator[Finding]:
    pods = [(spec, _find_vendored_binaries(context, spec)) for spec in read_podspecs(context)]
    if any(is_exported_by_any(METAL.entry_symbol, binaries) for _, binaries in pods):
        return
    for spec, vendored_binaries in pods:
        metal_binaries = [
            binary
            for binary in context.tree.find_binaries_under(spec.directory)
            if METAL.entry_symbol in binary.facts.exports and not context.find_app(binary)
        ]
        if not metal_binaries or any(name.endswith(f"/{METAL.subspec}") for name in spec.list_dependencies()):
            continue
        if _has_computed_value(spec.list_values(*VENDORED_ATTRIBUTES)):
            yield _create_computed_value_note("podspec-metal", spec, "Whether Metal is vendored")
        elif any(has_interpreter(binary) for binary in vendored_binaries):
            binary = metal_binaries[0]
            bundle = context.find_bundle(binary.path, ".xcframework") or find_framework(binary) or binary.path
            bundle_name = posixpath.basename(bundle)
            yield Finding(
                "podspec-metal",
                "error",
                spec.path,
                f"{bundle_name} is in the pod's directory, but {spec.name} does not vendor it, "
                f"so the app will not contain {METAL.entry_symbol}.",
                f"Add {bundle_name} to vendored_frameworks, "
                f"or generate the podspec with `{FORGE} podspec --flutter-plugin NAME`.",
            )


def check_all_load_flag(context: AuditContext) -> Iterator[Finding]:
    for spec in read_podspecs(context):
        linker_flags = spec.list_setting_values("OTHER_LDFLAGS", *APP_SETTINGS)
        if "-all_load" in _split_setting_values(linker_flags):
            yield Finding(
                "podspec-all-load",
                "error",
                spec.path,
                f"{spec.name} adds -all_load to the app's OTHER_LDFLAGS. That loads every member of every "
                "pod's archives, which causes duplicate symbols, and it does not prevent dead stripping.",
                "Move -all_load from xcconfig or user_target_xcconfig to pod_target_xcconfig.",
            )
        elif _has_computed_value(linker_flags):
            yield _create_computed_value_note("podspec-all-load", spec, "The app's OTHER_LDFLAGS")


def check_deployment_target(context: AuditContext) -> Iterator[Finding]:
    for spec in read_podspecs(context):
        # Flutter raises the target of its placeholder pod, and a build's podspec has the requested target.
        if spec.name == "Flutter" or context.find_build(spec.path):
            continue
        for version in _get_ios_deployment_targets(spec):
            if parse_version(version) < parse_version(XCODE_MIN_IOS_VERSION):
                message = (
                    f"{spec.name} targets iOS {version}, "
                    f"but Xcode 27 requires {XCODE_MIN_IOS_VERSION} or later."
                )
                fix = (
                    f"Set the pods' deployment target to {XCODE_MIN_IOS_VERSION} "
                    "in the Podfile's post_install."
                )
                yield Finding("podspec-floor", "warning", spec.path, message, fix)


def _get_ios_deployment_targets(spec: Podspec) -> list[str]:
    """Return the literal versions in `ios.deployment_target = VERSION` and `platform = :ios, VERSION`."""
    versions = []
    for assignment in spec.list_assignments("deployment_target"):
        if ".ios." in assignment.target and isinstance(assignment.value, str):
            versions.append(assignment.value)
    for assignment in spec.list_assignments("platform"):
        match list(podspec.flatten_value(assignment.value)):
            case ["ios" | ":ios", str(version)]:
                versions.append(version)
    return versions


def check_symbol_retention(context: AuditContext) -> Iterator[Finding]:
    """Check that a pod that links the runtime statically keeps the symbols that only `dlsym` references."""
    profile = context.request.profile
    if profile and "ios" in profile.links_on:
        return
    for spec in read_podspecs(context):
        dependencies = {name.partition("/")[0] for name in spec.list_dependencies()}
        uses_dlsym = profile is not None or "Flutter" in dependencies
        static_libraries = [
            binary
            for binary in _find_vendored_binaries(context, spec)
            if binary.facts.is_static and has_api_exports(binary.facts)
        ]
        uses_upstream_pod = not dependencies.isdisjoint(UPSTREAM_PODS - {spec.name})
        if not static_libraries and not (uses_dlsym and uses_upstream_pod):
            continue
        missing_settings = _find_missing_settings(spec, static_libraries)
        if not missing_settings:
            continue
        if any(
            _has_computed_value(spec.list_setting_values(name, *APP_SETTINGS))
            for name in SYMBOL_RETENTION_SETTINGS
        ):
            yield _create_computed_value_note(
                "podspec-keep-symbols", spec, "The retention of dlsym's symbols"
            )
            continue
        yield Finding(
            "podspec-keep-symbols",
            "error" if static_libraries and uses_dlsym else "warning",
            spec.path,
            f"{spec.name} links TensorFlow Lite statically, and symbols that only dlsym references "
            f"are removed by {format_truncated_list(missing_settings)}.",
            f"In user_target_xcconfig, set {format_truncated_list(missing_settings.values())}; "
            "or use dynamic frameworks.",
        )


def _find_missing_settings(spec: Podspec, static_libraries: list[Binary]) -> dict[str, str]:
    """Map each stage of a release build that would remove the symbols to the setting that prevents it."""

    def has_setting(name: str, *values: str) -> bool:
        return not set(values).isdisjoint(
            _split_setting_values(spec.list_setting_values(name, *APP_SETTINGS))
        )

    missing_settings = {}

    linker_flags = _split_setting_values(
        spec.list_setting_values("OTHER_LDFLAGS", "pod_target_xcconfig", *APP_SETTINGS)
    )
    has_archive = any(binary.facts.kind == "archive" for binary in static_libraries)
    if has_archive and {"-all_load", "-force_load", "-u"}.isdisjoint(linker_flags):
        missing_settings["the linker's selection of archive members"] = (
            "OTHER_LDFLAGS to -force_load the archive"
        )

    is_marked_no_dead_strip = all(
        symbol in binary.facts.no_dead_strip
        for binary in static_libraries
        for symbol in binary.facts.exports.iter_with_prefix(*API_PREFIXES)
    )
    if not (
        is_marked_no_dead_strip
        or has_setting("DEAD_CODE_STRIPPING", "NO")
        or has_setting("OTHER_LDFLAGS", "-u", "-export_dynamic")
    ):
        missing_settings["dead stripping"] = "DEAD_CODE_STRIPPING = NO"

    keeps_global_symbols = has_setting("STRIP_STYLE", "non-global", "debugging")
    if not keeps_global_symbols and not has_setting("STRIP_INSTALLED_PRODUCT", "NO"):
        missing_settings["the strip phase of Xcode's Archive action"] = "STRIP_STYLE = non-global"
    return missing_settings
