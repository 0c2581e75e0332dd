"""Rules for exports that conflict with other libraries."""

import itertools
from collections.abc import Iterator

from tflite_forge.audit.builds import collect_manifest_exports
from tflite_forge.audit.context import (
    API_PREFIXES,
    CORE_SYMBOL,
    AuditContext,
    get_slice_system,
    group_binaries,
    has_api_exports,
)
from tflite_forge.audit.findings import Finding
from tflite_forge.binary.tree import Binary
from tflite_forge.core.errors import format_truncated_list

FLEX_HOOK = "AcquireFlexDelegate"  # Upstream exports this weak C++ function intentionally.
MAX_LISTED_SYMBOL_COUNT = 3


def check_duplicate_runtimes(context: AuditContext) -> Iterator[Finding]:
    """Report the first pair of conflicting binaries for each scope and target."""
    providers = (binary for binary in context.reachable_binaries if has_api_exports(binary.facts))
    groups = group_binaries(providers, lambda binary: (context.find_scope(binary.path), binary.target))
    for binaries in groups.values():
        for first, second in itertools.combinations(binaries, 2):
            if symbols := _find_conflicting_symbols(first, second):
                yield _create_duplicate_finding(first, second, symbols)
                break


def _create_duplicate_finding(first: Binary, second: Binary, symbols: list[str]) -> Finding:
    is_static = first.facts.is_static or second.facts.is_static
    has_android_name_conflict = first.facts.platform == "android" and first.name == second.name
    is_fatal = is_static or has_android_name_conflict or get_slice_system(first.facts) == "ios"
    effect = "duplicate symbols at link time" if is_static else "two runtimes whose objects must not be mixed"
    return Finding(
        "two-copies",
        "error" if is_fatal else "warning",
        second.path,
        f"There are two copies of TensorFlow Lite: this file and {first.path} both export "
        f"{format_truncated_list(symbols, MAX_LISTED_SYMBOL_COUNT)}, which results in {effect}.",
        "Remove either the vendored copy, or the pod or AAR that adds the other copy. "
        "Renaming a file does not resolve the conflict.",
    )


def _find_conflicting_symbols(first: Binary, second: Binary) -> list[str]:
    """Return the C API symbols that both binaries export, or [] if the binaries do not conflict.

    In formats other than Mach-O a delegate may repeat helper functions, so only two interpreters conflict.
    """
    is_alias = second.facts.is_alias_of(first.name) or first.facts.is_alias_of(second.name)
    if _are_alternatives(first, second) or (is_alias and first.facts.platform == "android"):
        return []
    api_symbols = first.facts.exports.iter_with_prefix(*API_PREFIXES)
    symbols = [symbol for symbol in api_symbols if symbol in second.facts.exports]
    return symbols if first.facts.format == "mach-o" or CORE_SYMBOL in symbols else []


def _are_alternatives(first: Binary, second: Binary) -> bool:
    """Return whether the binaries are two forms of one library, of which an app uses only one.

    Examples are `libx.a` and `libx.dylib`, a library and its copy in an AAR, and an AAR's Prefab copy.
    """
    if first.directory == second.directory:
        return first.name.partition(".")[0] == second.name.partition(".")[0]
    is_aar_copy = (".aar/" in first.path) != (".aar/" in second.path)
    is_prefab_copy = any(".aar/prefab/" in binary.path for binary in (first, second))
    is_same_library = first.name == second.name and first.facts.exports == second.facts.exports
    return (is_aar_copy or is_prefab_copy) and is_same_library


def check_leaked_symbols(context: AuditContext) -> Iterator[Finding]:
    manifest_exports = collect_manifest_exports(context)
    libraries = (
        binary
        for binary in context.tree.binaries
        if binary.facts.format == "mach-o"
        and binary.facts.kind != "executable"
        and (binary in manifest_exports or has_api_exports(binary.facts))
    )
    for path, slices in group_binaries(libraries, lambda binary: binary.path).items():
        for binary in slices:
            cpp_symbols = (
                name for name in binary.facts.exports.iter_with_prefix("_Z") if FLEX_HOOK not in name
            )
            if listing := format_truncated_list(cpp_symbols, MAX_LISTED_SYMBOL_COUNT):
                yield Finding(
                    "leaked-symbols",
                    "error" if binary.facts.is_static else "warning",
                    path,
                    f"{binary.name} exports C++ symbols, which can collide with another library's copy of "
                    f"Abseil, FlatBuffers or TensorFlow: {listing}.",
                    "Link the library with an -exported_symbols_list that contains only the C API. "
                    "For a static framework, pass that list to `ld -r`.",
                )
                break
