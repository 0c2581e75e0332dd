"""Rules for privacy manifests, and for the binaries inside a built Apple app."""

import posixpath
from collections.abc import Iterator

from tflite_forge.audit import privacy
from tflite_forge.audit.causes import KEEP_EXPORTS_FIX
from tflite_forge.audit.context import (
    API_PREFIXES,
    AuditContext,
    find_framework,
    group_binaries,
    has_api_exports,
    is_exported_by_any,
)
from tflite_forge.audit.findings import Finding, create_skip_note
from tflite_forge.audit.requirements import compute_requirements
from tflite_forge.audit.rules.bundles import find_bundles, is_for_device, is_for_mobile_system
from tflite_forge.binary.tree import Binary, is_within
from tflite_forge.core.command import FORGE
from tflite_forge.core.errors import format_truncated_list


def check_privacy_manifests(context: AuditContext) -> Iterator[Finding]:
    bundles = find_bundles(context)
    for bundle, slices in bundles.items():
        declared_names: set[str] = set()
        for path in _find_privacy_manifests(context, bundle, slices[0]):
            declared_names |= privacy.get_declared_categories(context.read_plist(path) or {})
        missing_categories = [
            f"{category} (for {format_truncated_list(symbols)})"
            for category, symbols in _find_imported_categories(slices).items()
            if category not in declared_names
        ]
        if missing_categories:
            yield Finding(
                "privacy-manifest",
                "error",
                bundle,
                f"{posixpath.basename(bundle)} imports required-reason APIs, and no privacy manifest "
                f"declares a reason for {format_truncated_list(missing_categories)} (ITMS-91053).",
                "Declare each category in the bundle's PrivacyInfo.xcprivacy. "
                f"`{FORGE} package --path PATH` generates that file for a framework.",
            )

    libraries = (
        binary
        for binary in context.tree.binaries
        if has_api_exports(binary.facts) and not context.find_app(binary)
    )
    for path, slices in group_binaries(libraries, lambda binary: binary.path).items():
        if find_framework(slices[0]) not in bundles and (categories := _find_imported_categories(slices)):
            reason = (
                f"one is required for {format_truncated_list(categories)}, but the input is only the binary"
            )
            fix = "Audit the framework or app that contains the binary."
            yield create_skip_note("privacy-manifest", path, "The privacy manifest", reason, fix)


def _find_imported_categories(slices: list[Binary]) -> dict[str, list[str]]:
    """Return the required-reason symbols that the slices for mobile devices import, by category."""
    return privacy.find_required_categories(
        symbol
        for binary in slices
        if is_for_mobile_system(binary.facts) and is_for_device(binary.facts)
        for symbol in binary.facts.undefined
    )


def _find_privacy_manifests(context: AuditContext, bundle: str, main_binary: Binary) -> list[str]:
    """Return the paths of the privacy manifests that apply to `bundle`.

    A static framework is linked into the app, so a manifest outside it, such as a pod's resource, applies.
    """
    outer_bundle = context.find_bundle(bundle, ".xcframework") or bundle

    def is_applicable(path: str) -> bool:
        if is_within(path, bundle):
            return True
        if ".framework/" in path:
            return False
        if is_within(path, outer_bundle):
            return True
        return main_binary.facts.is_static and context.find_scope(path) == context.find_scope(bundle)

    return [path for path in context.find_documents(".xcprivacy") if is_applicable(path)]


def check_embedded_static_libraries(context: AuditContext) -> Iterator[Finding]:
    """Report static libraries in an app's Frameworks directory.

    Xcode replaces the binary of an embedded static framework with a stub dylib, which passes this rule.
    """
    embedded_libraries = (
        binary
        for binary in context.tree.binaries
        if binary.facts.is_static
        and (app := context.find_app(binary))
        and "/Frameworks/" in binary.path[len(app) :]
    )
    for path, (binary, *_) in group_binaries(embedded_libraries, lambda binary: binary.path).items():
        yield Finding(
            "embedded-static",
            "error",
            path,
            f"{binary.name} is a static library embedded in the app. It cannot be loaded, and signing fails.",
            'In Xcode, set the framework to "Do Not Embed". It is still linked into the app.',
        )


def check_app_exports(context: AuditContext) -> Iterator[Finding]:
    """Check each app in isolation, because `dlsym` cannot find symbols in a framework outside the app."""
    symbols_by_target = {
        requirement.target: requirement.symbols for requirement in compute_requirements(context)
    }
    for app, executables in context.app_executables.items():
        for executable in executables:
            loaded_binaries = [
                binary
                for binary in context.reachable_binaries
                if is_within(binary.path, app) and binary.target == executable.target
            ]
            stripped_symbols = [
                symbol
                for symbol in symbols_by_target.get(executable.target, ())
                if not is_exported_by_any(symbol, loaded_binaries)
                and _was_stripped(context, executable, loaded_binaries, symbol)
            ]
            if stripped_symbols:
                yield Finding(
                    "app-exports",
                    "error",
                    executable.path,
                    f"The built app does not export {format_truncated_list(stripped_symbols)}, "
                    "so dlsym fails at run time. "
                    "Archiving can strip these exports even when a debug build works.",
                    KEEP_EXPORTS_FIX,
                )
                break


def _was_stripped(
    context: AuditContext, executable: Binary, loaded_binaries: list[Binary], symbol: str
) -> bool:
    """Return whether the missing `symbol` was probably removed from `executable` when the app was built.

    Stripping is not recorded in the binary, so it is assumed if the app exports none of the C API. It is
    not assumed if only one delegate, such as Metal, is missing.
    """
    static_libraries = (
        binary
        for binary in context.tree.binaries
        if binary.facts.is_static and binary.target == executable.target
    )
    if symbol in executable.facts.hidden or is_exported_by_any(symbol, static_libraries):
        return True
    app = context.find_app(executable)
    other_target_dylibs = (
        binary
        for binary in context.tree.binaries
        if binary.facts.kind == "shared"
        and context.find_app(binary) == app
        and binary.target != executable.target
    )
    if is_exported_by_any(symbol, other_target_dylibs):
        return False  # The library has no slice for this target, which `symbol-missing` reports.
    return symbol.startswith(API_PREFIXES) and not any(
        has_api_exports(binary.facts) for binary in loaded_binaries
    )
