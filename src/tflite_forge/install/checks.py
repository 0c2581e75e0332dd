"""The checks that a fetched build must pass: the audit, the plugin's functions, and the project's models."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from tflite_forge.audit import policy
from tflite_forge.audit.findings import Finding
from tflite_forge.audit.gate import validate_build_output
from tflite_forge.audit.inputs import scan_build_directories
from tflite_forge.audit.project_rules import compatibility
from tflite_forge.audit.report import run_rules
from tflite_forge.audit.request import AuditRequest
from tflite_forge.audit.rules import ALL_RULES
from tflite_forge.binary import read_slices
from tflite_forge.binary.model import read_model
from tflite_forge.binary.scan import format_display_path
from tflite_forge.binary.sniff import is_library_path
from tflite_forge.core.errors import ForgeError, InputError, VerificationError, format_truncated_list
from tflite_forge.core.files import list_files_recursively
from tflite_forge.dist.build_output import BuildOutput
from tflite_forge.install.plan import InstallPlan
from tflite_forge.platforms.delegates import CORE_ML, Delegate
from tflite_forge.platforms.ios import compute_deployment_target
from tflite_forge.projects.detection import Project
from tflite_forge.projects.facts import ProjectFacts
from tflite_forge.projects.formats import podfile

MODEL_RULES = ("model-flex", "model-custom-op", "model-op", "model-runtime-version")
_USE_ANOTHER_RELEASE = "Use another release, or tell the publisher of this one."


def has_delegate(build: BuildOutput, delegate: Delegate) -> bool:
    return any(delegate.entry_symbol in library.exports for library in build.manifest.libraries)


def check_ios_app(
    plan: InstallPlan, project: Project, ios_directory: Path, build: BuildOutput, links_runtime: bool = True
) -> None:
    """Add an error for each way in which `build` would break the app.

    `links_runtime` is false if the user still has to add the installed pod to the app, and remove any other.
    """

    def suggest_fix(delegate: Delegate) -> str:
        return f"Install a release that was built with --{delegate.name}, or stop using that delegate."

    facts = ProjectFacts(project, ios_directory, plan.changes.read_text(ios_directory / podfile.FILENAME))
    rules = [
        compatibility.check_deployment_target(facts, compute_deployment_target(build.slices)),
        compatibility.check_delegates(facts, lambda delegate: has_delegate(build, delegate), suggest_fix),
    ]
    if links_runtime:
        rules.append(compatibility.check_second_runtime(facts, "this release"))
    for findings in rules:
        with plan.collect_errors():
            for finding in findings:
                plan.add_finding(finding)


def audit_build(plan: InstallPlan, build: BuildOutput, profile_name: str) -> None:
    try:
        warnings = validate_build_output(build.directory)
    except VerificationError as error:
        raise VerificationError(error.cause, _USE_ANOTHER_RELEASE) from None
    profile = policy.load_profile(profile_name)
    if missing_symbols := _find_missing_symbols(build, profile.symbols):
        raise VerificationError(
            f"{build.target} does not export {format_truncated_list(missing_symbols)}, which apps call.",
            _USE_ANOTHER_RELEASE,
        )
    if profile.headers:
        for finding in _run_rules(build, AuditRequest(profile=profile), ["consumer-header"]):
            plan.add_error(VerificationError(f"{finding.message} [{finding.rule}]", _USE_ANOTHER_RELEASE))
    plan.notes.extend(f"{warning.message} [{warning.rule}]" for warning in warnings)
    if build.manifest.selective:
        plan.notes.append(
            f"{build.target} is a selective build: it runs only the models that it was built for."
        )
    if untested_slices := build.manifest.describe_untested_slices():
        plan.notes.append(untested_slices)
    if build.manifest.waived:
        plan.notes.append(
            f"{build.target} was packaged with these rules waived: {', '.join(build.manifest.waived)}."
        )


def check_models(
    plan: InstallPlan, build: BuildOutput, model_paths: Iterable[Path], ignored_rules: frozenset[str]
) -> None:
    readable_paths = []
    read_errors = []
    for path in model_paths:
        try:
            read_model(path)
            readable_paths.append(path)
        except InputError as error:
            read_errors.append(error.cause)
    if read_errors:
        subject = f"{len(read_errors)} models were" if len(read_errors) > 1 else "A model was"
        plan.notes.append(f"{subject} not checked: {read_errors[0]}")
    rules = [rule for rule in MODEL_RULES if rule not in ignored_rules]
    if not readable_paths or not rules:
        return
    for finding in _run_rules(build, AuditRequest(models=tuple(readable_paths)), rules):
        message = (
            f"{finding.path}: "
            f"{finding.message.replace(format_display_path(build.directory), build.target)} [{finding.rule}]"
        )
        if finding.rule == "model-custom-op":  # An app may register custom operators itself.
            plan.notes.append(message)
        else:
            plan.add_error(
                ForgeError(message, f"{finding.fix} To install anyway, add --ignore {finding.rule}.")
            )


def _run_rules(build: BuildOutput, request: AuditRequest, rules: Sequence[str]) -> list[Finding]:
    report = run_rules(
        scan_build_directories([build.directory], request, documents=True),
        {name: ALL_RULES[name] for name in rules},
    )
    return report.filter_by_severity("error")


def _find_missing_symbols(build: BuildOutput, symbols: Sequence[str]) -> list[str]:
    """Read the binaries themselves, since a manifest may list too few exports, or waive the rule."""
    core = build.manifest.libraries[0]
    path = build.directory / core.path
    files = list(list_files_recursively(path).values()) if path.is_dir() else [path]
    if build.aar_filename:
        files = [file for file in files if file.stem == f"lib{core.name}"]
    slices = [facts for file in files if is_library_path(file.as_posix()) for facts in read_slices(file)]
    return [name for name in symbols if not slices or any(name not in facts.exports for facts in slices)]


def note_missing_core_ml(plan: InstallPlan, build: BuildOutput) -> None:
    """Call this for a project whose apps are not known, and so cannot be checked for the delegate."""
    if not has_delegate(build, CORE_ML):
        plan.notes.append("These frameworks have no Core ML delegate.")
