"""The audit that a staged output directory must pass before it is moved to `dist/`."""

from dataclasses import replace
from pathlib import Path

from tflite_forge.audit.findings import Finding
from tflite_forge.audit.inputs import scan_build_directories
from tflite_forge.audit.report import run_rules
from tflite_forge.audit.request import AuditRequest
from tflite_forge.audit.rules import ALL_RULES
from tflite_forge.binary.scan import format_display_path
from tflite_forge.core.errors import InputError, VerificationError

AUDIT_FAILURE_FIX = "Nothing was replaced. docs/reference/audit-rules.md describes each rule."


def validate_build_output(directory: Path) -> list[Finding]:
    """Audit the build in `directory` against its manifest, and return the warnings.

    Raise VerificationError for any error that the manifest does not waive. Paths in the result are
    relative to `directory`, because a staging directory is deleted before the user reads them.
    """

    def make_paths_relative(text: str) -> str:
        return text.replace(f"{format_display_path(directory)}/", "")

    try:
        context = scan_build_directories([directory], AuditRequest(), documents=True)
        report = run_rules(context, ALL_RULES)
    except InputError as error:
        raise VerificationError(make_paths_relative(error.cause), make_paths_relative(error.fix)) from error
    if not report.ok:
        lines = [f"The {context.builds[0].manifest.target} output fails its audit:"]
        for finding in report.filter_by_severity("error"):
            lines.append(f"  {finding.path}: {finding.message} [{finding.rule}]")
            lines.append(f"    {finding.fix}")
        raise VerificationError(make_paths_relative("\n".join(lines)), AUDIT_FAILURE_FIX)
    return [
        replace(warning, path=make_paths_relative(warning.path), message=make_paths_relative(warning.message))
        for warning in report.filter_by_severity("warning")
    ]
