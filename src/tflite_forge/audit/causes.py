"""Determining why a required symbol is not exported, and how to fix it."""

import difflib
import itertools
import posixpath
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tflite_forge.audit import policy
from tflite_forge.audit.context import API_PREFIXES, AuditContext, has_api_exports, has_interpreter
from tflite_forge.audit.findings import Finding
from tflite_forge.audit.requirements import SymbolRequirement
from tflite_forge.binary.facts import SymbolStatus
from tflite_forge.binary.sniff import is_runtime_path
from tflite_forge.binary.tree import Binary, is_within
from tflite_forge.core.command import FORGE
from tflite_forge.core.errors import format_truncated_list

KEEP_EXPORTS_FIX = (
    "Set STRIP_STYLE = non-global on the app's target, and protect the symbols from dead stripping: "
    f"`{FORGE} build-ios` marks them, or set DEAD_CODE_STRIPPING = NO. Dynamic frameworks need neither."
)
EXPORT_INSTRUCTIONS_BY_FORMAT = {
    "mach-o": "Rebuild with default visibility and the symbol in -exported_symbols_list",
    "elf": "Rebuild with default visibility and the symbol under `global:` in the version script",
    "pe": "Rebuild with __declspec(dllexport), or with the symbol in the .def file",
}
CORE_LIBRARY_NAMES = {
    "android": "libtensorflowlite_jni.so",
    "ios": "TensorFlowLiteC",
    "windows": "tensorflowlite_c.dll",
}
MIN_SUGGESTION_SIMILARITY = 0.85
MAX_CANDIDATE_COUNT = 2000
"""The number of exports, for each binary and prefix, that a missing symbol is compared with."""
MAX_SUGGESTION_COUNT = 50
"""The number of missing symbols, for each target, for which a similar name is searched."""


class Cause(NamedTuple):
    predicate: str
    """The part of the message that follows the symbols and "is" or "are"."""
    fix: str
    status: SymbolStatus = "absent"
    path: str = ""


def explain_missing_symbols(
    context: AuditContext, requirements: Sequence[SymbolRequirement]
) -> Iterator[Finding]:
    """Yield one finding for each group of symbols that are missing on the same targets for the same cause."""
    unmet_requirements: dict[tuple[Cause, str], list[SymbolRequirement]] = defaultdict(list)
    for requirement in requirements:
        for index, symbol in enumerate(requirement.find_missing_symbols()):
            cause = _find_cause(context, requirement, symbol, should_suggest=index < MAX_SUGGESTION_COUNT)
            unmet_requirements[cause, symbol].append(requirement)

    symbol_groups: dict[tuple[Cause, str, str], list[str]] = defaultdict(list)
    for (cause, symbol), symbol_requirements in unmet_requirements.items():
        targets = ", ".join(requirement.target for requirement in symbol_requirements)
        path = cause.path or _find_common_path(context, symbol_requirements)
        symbol_groups[cause, targets, path].append(symbol)

    for (cause, targets, path), symbols in symbol_groups.items():
        verb = "is" if len(symbols) == 1 else "are"
        message = f"{format_truncated_list(symbols)} {verb} {cause.predicate} ({cause.status} on {targets})."
        yield Finding("symbol-missing", "error", path, message, cause.fix)


def _find_common_path(context: AuditContext, requirements: list[SymbolRequirement]) -> str:
    """Return the common path, within one input, of the TensorFlow Lite binaries of `requirements`.

    If no binary exports the C API, use all the binaries.
    """
    binaries = [binary for requirement in requirements for binary in requirement.binaries]
    api_binaries = [binary for binary in binaries if has_api_exports(binary.facts)]
    paths = [binary.path for binary in api_binaries or binaries]
    root = next(root for root in context.tree.roots if is_within(paths[0], root))
    return posixpath.commonpath([path for path in paths if is_within(path, root)])


def _find_cause(
    context: AuditContext, requirement: SymbolRequirement, symbol: str, should_suggest: bool
) -> Cause:
    family = policy.find_family(symbol)
    if defining_binary := _find_binary_by_status(requirement, symbol, "hidden"):
        return _explain_hidden_symbol(defining_binary, symbol)
    if family and family.platforms and requirement.system not in (*family.platforms, "unknown"):
        return Cause(family.platform_restriction, family.other_platform_fix)
    if importer := _find_binary_by_status(requirement, symbol, "undefined"):
        provider = family.provider if family else "the library that defines it"
        fix = family.fix if family else "Ship that library too, and add it with another --path."
        predicate = f"only imported by {importer.name}, from {provider}, which is not among the inputs"
        return Cause(predicate, fix, "undefined", importer.path)
    if should_suggest and (suggestion := _find_similar_symbol(requirement, symbol)):
        return Cause(
            f"not in any input binary: did you mean {suggestion}?", "Correct the name in the caller."
        )
    return _explain_unusable_export(context, requirement, symbol) or _explain_absent_symbol(
        context, requirement, symbol
    )


def _find_binary_by_status(
    requirement: SymbolRequirement, symbol: str, status: SymbolStatus
) -> Binary | None:
    return next(
        (binary for binary in requirement.binaries if binary.facts.get_symbol_status(symbol) == status), None
    )


def _explain_hidden_symbol(binary: Binary, symbol: str) -> Cause:
    facts = binary.facts
    if facts.format == "mach-o" and facts.kind == "executable":
        predicate = f"in {binary.name}, but omitted from its exports"
        return Cause(predicate, KEEP_EXPORTS_FIX, "hidden", binary.path)
    fix = f"No linker flag can export a hidden symbol. {EXPORT_INSTRUCTIONS_BY_FORMAT[facts.format]}"
    if symbol == "TFLGpuDelegateOptionsDefault":
        fix = f"Upstream's older export lists omit this symbol. `{FORGE} build-ios --metal` exports it"
    elif symbol.startswith(API_PREFIXES):
        fix += ", or ship a TensorFlow Lite library that exports it"
    return Cause(f"in {binary.name}, but local or private, so dlsym fails", f"{fix}.", "hidden", binary.path)


def _explain_unusable_export(
    context: AuditContext, requirement: SymbolRequirement, symbol: str
) -> Cause | None:
    """Return the cause if a binary exports `symbol`, but is unreachable or is for another architecture."""
    exporters = [binary for binary in context.tree.binaries if symbol in binary.facts.exports]
    for exporter in exporters:
        if exporter.target == requirement.target:
            return Cause(
                f"in {exporter.name}, which the app's process cannot load",
                "Link a static framework into the app instead of embedding it. "
                "An app extension's code runs in a separate process.",
                path=exporter.path,
            )
    for exporter in exporters:
        if exporter.facts.platform.startswith(requirement.system):
            return Cause(
                f"in {exporter.name}, but not for every architecture",
                f"Use a build of {exporter.name} that has every architecture, "
                "or exclude the missing architectures from the app.",
            )
    return None


def _explain_absent_symbol(context: AuditContext, requirement: SymbolRequirement, symbol: str) -> Cause:
    for binary in requirement.binaries:
        if is_runtime_path(binary.name) and binary.facts.format == "pe" and not binary.facts.exports:
            fix = f"Build the DLL without TFL_STATIC_LIBRARY_BUILD, or with `{FORGE} build-windows`."
            return Cause(f"not exported by {binary.name}, which has no exports", fix, path=binary.path)

    has_runtime = any(has_interpreter(binary) for binary in requirement.binaries)
    is_in_app = any(context.find_app(binary) in context.app_executables for binary in requirement.binaries)
    if is_in_app and not has_runtime and symbol.startswith(API_PREFIXES):
        return Cause("not in the built app: either never linked, or stripped", KEEP_EXPORTS_FIX)
    if family := policy.find_family(symbol):
        fix = f"{family.fix} If it is already linked: {KEEP_EXPORTS_FIX}" if is_in_app else family.fix
        return Cause(f"in {family.provider}, which is not among the inputs", fix)
    if not symbol.startswith("TfLite"):
        fix = "Check the name, and add the library that defines it with another --path."
        return Cause("not in any input binary", fix)
    if has_runtime:
        return Cause(
            "not in this build of TensorFlow Lite, which is another version or has a shorter export list",
            "Use the version that the caller was written for. "
            f"`{FORGE} symbols --path NEW --against OLD` compares two builds.",
        )
    library_name = CORE_LIBRARY_NAMES.get(requirement.system, "libtensorflowlite_c")
    return Cause(
        f"in {library_name}, which is not among the inputs",
        "Ship TensorFlow Lite's C library for each architecture, and add it with another --path.",
    )


def _find_similar_symbol(requirement: SymbolRequirement, symbol: str) -> str | None:
    """Return the name that `symbol` probably misspells. A symbol that a profile lists is not misspelled."""
    consumer_symbols = policy.collect_consumer_symbols()
    if symbol in consumer_symbols:
        return None
    prefixes = {symbol[:3], symbol[:1].swapcase() + symbol[1:3], "Tf", "TF"}
    candidates = {}
    for binary in requirement.binaries:
        for prefix in prefixes:
            for export in itertools.islice(
                binary.facts.exports.iter_with_prefix(prefix), MAX_CANDIDATE_COUNT
            ):
                candidates[export.lower()] = export
    candidates |= {name.lower(): name for name in consumer_symbols}
    matches = difflib.get_close_matches(symbol.lower(), candidates, n=1, cutoff=MIN_SUGGESTION_SIMILARITY)
    if not matches or candidates[matches[0]] == symbol:
        return None
    return candidates[matches[0]]
