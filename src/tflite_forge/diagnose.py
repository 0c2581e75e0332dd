"""Collecting every finding about a project, and ranking first those that explain its log."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from tflite_forge.audit import inputs, policy
from tflite_forge.audit.context import CORE_SYMBOL, AuditContext, get_slice_system
from tflite_forge.audit.findings import Finding
from tflite_forge.audit.project_rules import android, apple, installation
from tflite_forge.audit.report import SEVERITIES, Report, create_bad_input_report, run_rules
from tflite_forge.audit.request import AuditRequest
from tflite_forge.audit.rules import ALL_RULES, models
from tflite_forge.binary.model import read_model
from tflite_forge.binary.tree import Binary, FileTree
from tflite_forge.binary.version import find_version_strings
from tflite_forge.core.command import FORGE
from tflite_forge.core.errors import InputError, attach_error_path, format_truncated_list
from tflite_forge.core.log_patterns import LogMatch, match_app_log
from tflite_forge.projects.detection import ProjectType, detect_project
from tflite_forge.projects.facts import ProjectFacts
from tflite_forge.projects.formats.pbxproj import Declaration

PROJECT_DEPENDENT_RULES = (
    "app-strip-style",
    "consumer-delegate",
    "consumer-header",
    "consumer-version",
    "package-floor",
    "podspec-keep-symbols",
    "podspec-metal",
)
"""The project's settings decide these, so the project rules replace the audit's rules for loose binaries."""
MAX_QUOTE_LENGTH = 200


def diagnose_project(directory: Path, log: str) -> Report:
    facts = _load_facts(directory)
    log_matches = match_app_log(log)
    context, audit_findings = _audit_runtime(facts)
    versions = _find_runtime_versions(facts, context.tree.binaries)
    findings = [
        *installation.check_installed_files(facts),
        *installation.check_pods(facts),
        *audit_findings,
        *apple.check_ios_project(
            facts, context.tree.binaries, {match.failure.delegate for match in log_matches}
        ),
        *android.check_android_project(facts),
        *_check_models(facts, versions),
    ]
    findings = installation.merge_floor_findings(facts, findings)
    findings.sort(key=lambda finding: SEVERITIES.index(finding.severity))

    explanations = list(dict.fromkeys(_explain_log_line(match, findings, facts) for match in log_matches))
    explained_keys = {(explanation.rule, explanation.path) for explanation in explanations}
    other_findings = [finding for finding in findings if (finding.rule, finding.path) not in explained_keys]
    notes = [_summarize_project(facts, versions)]
    if log.strip() and not log_matches:
        fix = "Pass the first error of the build or the run to --log, with the lines around it."
        notes.append(Finding("log", "note", str(facts.root), "Nothing in the log is a known failure.", fix))
    return Report({}, [*explanations, *other_findings, *notes])


def _load_facts(directory: Path) -> ProjectFacts:
    if not directory.is_dir():
        raise InputError(
            f"--path {directory} is not a directory.",
            f"Pass the app's directory. For a binary or an ipa, use `{FORGE} audit`.",
        )
    project = detect_project(directory)
    if project.type is ProjectType.DIRECTORY:
        raise InputError(
            f"--path {directory} is not a Flutter, React Native, Unity, Kivy or Xcode project.",
            "Pass the directory that has pubspec.yaml, package.json, Assets, "
            "buildozer.spec or the .xcodeproj.",
        )
    return ProjectFacts(project)


def _audit_runtime(facts: ProjectFacts) -> tuple[AuditContext, list[Finding]]:
    request = AuditRequest(profile=policy.load_profile(facts.profile_name) if facts.profile_name else None)
    paths = facts.runtime_binaries
    if facts.plugin_podspec:
        paths.append(Path(facts.plugin_podspec.path))
    skipped_rules = set(PROJECT_DEPENDENT_RULES)
    if facts.installed_releases:
        skipped_rules.add("consumer-struct")  # `install` pads those structs.
    rules = {name: rule for name, rule in ALL_RULES.items() if name not in skipped_rules}
    findings: list[Finding] = []
    while paths:
        try:
            context = inputs.scan_input_paths(paths, request, documents=True)
        except (
            InputError
        ) as error:  # A damaged binary is a finding, and the other binaries are still audited.
            findings.extend(create_bad_input_report(error).findings)
            if Path(error.path) not in paths:
                break
            paths.remove(Path(error.path))
        else:
            findings.extend(
                finding for finding in run_rules(context, rules).findings if finding.severity != "note"
            )
            return context, findings
    return AuditContext(FileTree(), request), findings


def _find_runtime_versions(facts: ProjectFacts, binaries: Sequence[Binary]) -> dict[str, Declaration]:
    """Return each system's declared version, or else the version string in its binary."""
    versions = dict(facts.declared_versions)
    for binary in binaries:
        system = get_slice_system(binary.facts)
        path = Path(binary.path)
        if system in versions or CORE_SYMBOL not in binary.facts.exports or not path.is_file():
            continue
        if len(embedded_versions := find_version_strings(path)) == 1:
            versions[system] = Declaration(path, embedded_versions[0])
    return versions


def _check_models(facts: ProjectFacts, versions: dict[str, Declaration]) -> Iterator[Finding]:
    dependency_names = [*facts.apple_dependencies, *facts.android_dependencies]
    has_flex_delegate = any("select" in name.lower() for name in dependency_names)
    for path in facts.model_paths:
        try:
            with attach_error_path(path):
                model = read_model(path)
        except InputError as error:  # The app may not use this file, so it is only a warning.
            yield Finding("bad-input", "warning", str(path), error.cause, error.fix)
            continue
        for system, version in versions.items():
            yield from models.check_required_version(
                str(path), model, version.value, f"the runtime on {system}"
            )
        if model.flex_ops and not has_flex_delegate:
            yield models.create_flex_finding(str(path), model, "any platform")
        yield from models.check_nonstandard_ops(str(path), model)


def _explain_log_line(match: LogMatch, findings: Sequence[Finding], facts: ProjectFacts) -> Finding:
    quotation = f"The log has: {match.line[:MAX_QUOTE_LENGTH]}"
    for rule in match.failure.rules:
        if cause := next((finding for finding in findings if finding.rule == rule), None):
            return replace(cause, severity="error", message=f"{cause.message} {quotation}")
    fix = match.failure.fix.format(forge=FORGE, app=shlex.quote(str(facts.root)))
    return Finding("log", "error", str(facts.root), f"{match.failure.cause} {quotation}", fix)


def _summarize_project(facts: ProjectFacts, versions: dict[str, Declaration]) -> Finding:
    runtimes = [
        f"{system} gets TensorFlow Lite {version.value}, according to {version.path.name}"
        for system, version in versions.items()
    ]
    if litert := facts.android_dependencies.get("litert"):
        runtimes.append(f"android gets LiteRT {litert.value}, according to {litert.path.name}")
    description = "; ".join(runtimes) or "no file declares a runtime"
    delegates = (
        format_truncated_list(sorted({usage.delegate.name for usage in facts.delegate_usages})) or "none"
    )
    message = (
        f"In this {facts.project.type.value} project, {description}. Delegates in its code: {delegates}."
    )
    return Finding("project", "note", str(facts.root), message, f"`{FORGE} audit` checks the built app too.")
