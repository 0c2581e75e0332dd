"""The rules of `verify-symbols`. They are outside `rules` so that the task does not import that package."""

from collections.abc import Callable, Iterable, Iterator

from tflite_forge.audit import builds, policy
from tflite_forge.audit.context import AuditContext
from tflite_forge.audit.findings import Finding, create_skip_note
from tflite_forge.audit.requirements import (
    compute_requirements,
    find_binaries_without_requirements,
    is_linked_directly,
)

type Rule = Callable[[AuditContext], Iterable[Finding]]


def check_required_symbols(context: AuditContext) -> Iterator[Finding]:
    requirements = compute_requirements(context)
    if any(requirement.find_missing_symbols() for requirement in requirements):
        from tflite_forge.audit.causes import explain_missing_symbols

        yield from explain_missing_symbols(context, requirements)


def report_default_symbols(context: AuditContext) -> Iterator[Finding]:
    if find_binaries_without_requirements(context):
        symbol_count = len(policy.load_profile(policy.DEFAULT_PROFILE).symbols)
        yield Finding(
            "default-symbols",
            "note",
            context.tree.roots[0],
            f"No option or manifest lists required symbols, so the default profile {policy.DEFAULT_PROFILE} "
            f"was checked: the {symbol_count} TensorFlow Lite C API functions that a simple app calls.",
            "Specify the app's requirements with --profile, --features, --require or --require-file.",
        )


def report_skipped_inputs(context: AuditContext) -> Iterator[Finding]:
    rule = "not-read"
    for path, predicate in context.tree.skipped_files.items():
        fix = "If this path should be a library, download or build it again."
        yield create_skip_note(rule, path, "This path", f"it {predicate}", fix)
    for binary in context.tree.binaries:
        if binary.facts.bitcode_member_count:
            reason = f"{binary.facts.bitcode_member_count:,} of its members are LLVM bitcode"
            yield create_skip_note(rule, binary.path, "Part of this archive", reason, "Check the linked app.")
    for app, executables in context.app_executables.items():
        if is_linked_directly(context, executables[0]):
            reason = "the consumer is linked against the runtime, so a built app need not export them"
            fix = "Check the frameworks instead of the app."
            yield create_skip_note(rule, app, "The list of symbols for --profile", reason, fix)


SYMBOL_RULES: dict[str, Rule] = {
    "symbol-missing": check_required_symbols,
    "manifest-symbol": builds.check_manifest_exports,
    "manifest-slice": builds.check_manifest_slices,
    "manifest-file": builds.check_manifest_files,
    "default-symbols": report_default_symbols,
    "not-read": report_skipped_inputs,
    "not-run": builds.report_untested_slices,
}
