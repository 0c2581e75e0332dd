"""Running rules, and the report that both the text output and `--json` present."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace

from tflite_forge.audit.builds import collect_manifest_exports
from tflite_forge.audit.context import AuditContext
from tflite_forge.audit.findings import Finding
from tflite_forge.audit.requirements import compute_requirements
from tflite_forge.audit.verify import Rule
from tflite_forge.binary.facts import SymbolStatus
from tflite_forge.binary.tree import Binary
from tflite_forge.core.errors import ForgeError

REPORT_VERSION = 1
SEVERITIES = ("error", "warning", "note")


@dataclass(frozen=True)
class Report:
    slices: Mapping[Binary, Mapping[str, SymbolStatus]]
    """The status of every required symbol, by slice."""
    findings: Sequence[Finding]
    waived: Sequence[Finding] = ()

    @property
    def ok(self) -> bool:
        return not self.filter_by_severity("error")

    def filter_by_severity(self, severity: str) -> list[Finding]:
        """Return the findings that have `severity` and are not waived."""
        return [finding for finding in self.findings if finding.severity == severity]

    def to_json(self) -> dict[str, object]:
        """Return the document that data/report.schema.json describes."""
        return {
            "version": REPORT_VERSION,
            "ok": self.ok,
            "slices": [
                serialize_slice(binary) | {"symbols": dict(statuses)}
                for binary, statuses in self.slices.items()
            ],
            "findings": [asdict(finding) for finding in self.findings],
            "waived": [asdict(finding) for finding in self.waived],
        }


def serialize_slice(binary: Binary) -> dict[str, object]:
    facts = binary.facts
    return {
        "path": binary.path,
        "format": facts.format,
        "kind": facts.kind,
        "arch": facts.arch,
        "platform": facts.platform,
        "min_os": facts.min_os or None,
        "exports": len(facts.exports),
    }


def create_bad_input_report(error: ForgeError) -> Report:
    """Return a report whose only finding is `error`, under the rule `bad-input`."""
    return Report({}, [Finding("bad-input", "error", error.path, error.cause, error.fix)])


def run_rules(context: AuditContext, rules: Mapping[str, Rule]) -> Report:
    """Run `rules` on `context`, and return the distinct findings in order of severity."""
    findings = _remove_duplicates(context, [finding for rule in rules.values() for finding in rule(context)])
    findings.sort(key=lambda finding: SEVERITIES.index(finding.severity))
    waived_findings = [finding for finding in findings if _is_waived(context, finding)]
    active_findings = [finding for finding in findings if finding not in waived_findings]
    return Report(_collect_symbol_statuses(context), active_findings, waived_findings)


def _is_waived(context: AuditContext, finding: Finding) -> bool:
    if finding.rule in context.request.ignore:
        return True
    build = context.find_build(finding.path)
    return build is not None and finding.rule in build.manifest.waived


def _remove_duplicates(context: AuditContext, findings: Sequence[Finding]) -> list[Finding]:
    """Return `findings` without repetitions.

    An output directory contains each library twice, unpacked and in an archive. A finding that applies
    to both copies is reported only for the unpacked copy.
    """

    def is_in_build_archive(finding: Finding) -> bool:
        return bool(context.find_build(finding.path) and context.tree.find_containing_archive(finding.path))

    unpacked_findings = {
        replace(finding, path="") for finding in findings if not is_in_build_archive(finding)
    }
    return [
        finding
        for finding in dict.fromkeys(findings)
        if not (is_in_build_archive(finding) and replace(finding, path="") in unpacked_findings)
    ]


def _collect_symbol_statuses(context: AuditContext) -> dict[Binary, dict[str, SymbolStatus]]:
    manifest_exports = collect_manifest_exports(context)
    symbols_by_target = {
        binary.target: requirement.symbols
        for requirement in compute_requirements(context)
        for binary in requirement.binaries
    }
    all_required_symbols = [symbol for symbols in symbols_by_target.values() for symbol in symbols]
    statuses = {}
    for binary in context.tree.binaries:
        required_symbols = symbols_by_target.get(binary.target, all_required_symbols)
        symbols = [*manifest_exports.get(binary, ()), *required_symbols]
        statuses[binary] = {symbol: binary.facts.get_symbol_status(symbol) for symbol in symbols}
    return statuses
