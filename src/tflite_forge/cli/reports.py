"""Printing the results of verify-symbols, audit and symbols as plain text, since Rich is slow to import."""

import gc
import json
import os
import re
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from invoke.exceptions import Exit

from tflite_forge import platforms
from tflite_forge.audit.findings import Finding
from tflite_forge.audit.report import REPORT_VERSION, Report, create_bad_input_report, serialize_slice
from tflite_forge.binary.facts import SymbolStatus
from tflite_forge.binary.tree import Binary
from tflite_forge.core.errors import ForgeError, InputError

if TYPE_CHECKING:
    from tflite_forge.audit.export_diff import ExportDiff

STATUS_ORDER: tuple[SymbolStatus, ...] = ("absent", "undefined", "hidden", "exported")
MAX_LISTED_SYMBOL_COUNT = 12
ANSI_COLORS_BY_SEVERITY = {"error": 31, "warning": 33, "note": 36}


@contextmanager
def report_errors(as_json: bool) -> Iterator[None]:
    """Convert an OSError in the block to an InputError. If `as_json` is true, print errors as a report."""
    # Without this, the collector's passes over imported modules, now and at exit, take 20% of the run.
    gc.freeze()
    try:
        try:
            yield
        except BrokenPipeError:
            raise
        except OSError as error:
            location = f" ({error.filename})" if error.filename else ""
            raise InputError(
                f"{error.strerror or error}{location}.", "Check that path, and the free disk space."
            ) from error
    except ForgeError as error:
        if not as_json:
            raise
        _print_json(create_bad_input_report(error).to_json())
        raise Exit(code=error.exit_code) from None
    finally:
        gc.freeze()


def parse_path_option(option: str, values: Sequence[str] | None) -> list[Path]:
    """Return the `values` of `option` as paths, with `~` expanded. Raise InputError for an empty value."""
    if not values:
        return []
    if "" in values:
        raise InputError(f"{option} is empty.", f"Pass a path to {option}; a shell variable may be unset.")
    return [Path(os.path.expanduser(value)) for value in values]  # noqa: PTH111


def finish_with_report(report: Report, as_json: bool) -> None:
    """Print `report`, and exit with status 1 if it contains an error."""
    if as_json:
        _print_json(report.to_json())
    else:
        _print_slices(report)
        for finding in report.findings:
            _print_finding(finding)
        print(f"\n{_format_summary(report)}")
    if not report.ok:
        raise Exit(code=1)


def _print_slices(report: Report) -> None:
    exporters_by_target: dict[str, dict[str, str]] = defaultdict(dict)
    if report.ok:
        for binary, statuses in report.slices.items():
            for symbol, status in statuses.items():
                if status == "exported":
                    exporters_by_target[binary.target][symbol] = binary.name
    previous_path = ""
    for binary, statuses in report.slices.items():
        if binary.path != previous_path:
            print_escaped(binary.path)
            previous_path = binary.path
        print_escaped(f"  {_format_slice_heading(binary)}")
        _print_symbol_statuses(statuses, exporters_by_target[binary.target])


def _format_summary(report: Report) -> str:
    counts = [
        _format_count(len(report.filter_by_severity(severity)), severity) for severity in ("error", "warning")
    ]
    if report.slices:
        counts.insert(0, _format_count(len(report.slices), "slice"))
    summary = f"{'OK' if report.ok else 'FAILED'}: {', '.join(counts)}."
    if report.waived:
        waived_rules = sorted({finding.rule for finding in report.waived})
        summary += f" Waived: {', '.join(waived_rules)}."
    return summary


def _format_slice_heading(binary: Binary) -> str:
    facts = binary.facts
    fields = [binary.target]
    if facts.min_os:
        platform = platforms.PLATFORMS_BY_NAME.get(facts.platform)
        fields.append(f"{platform.min_os_label if platform else 'minimum'} {facts.min_os}")
    fields.append(f"{facts.format} {facts.kind}")
    fields.append(_format_count(len(facts.exports), "export"))
    return ", ".join(fields)


def _print_symbol_statuses(statuses: Mapping[str, SymbolStatus], exporters: Mapping[str, str]) -> None:
    """Print each symbol's status, and the binary in `exporters` that exports it instead.

    If the largest group of symbols with one status exceeds MAX_LISTED_SYMBOL_COUNT, print only its size.
    """

    def describe_exporters(symbols: Sequence[str], verb: str) -> str:
        if statuses[symbols[0]] == "exported" or not all(symbol in exporters for symbol in symbols):
            return ""
        binary_names = sorted({exporters[symbol] for symbol in symbols})
        return f", which {verb} in {' and '.join(binary_names)}"

    groups = {
        status: [symbol for symbol in statuses if statuses[symbol] == status] for status in STATUS_ORDER
    }
    most_common_status = max(groups, key=lambda status: len(groups[status]))
    summarized_symbols = []
    if len(groups[most_common_status]) > MAX_LISTED_SYMBOL_COUNT:
        summarized_symbols = groups.pop(most_common_status)
    for status, symbols in groups.items():
        for symbol in symbols:
            print_escaped(f"    {status:<9}  {symbol}{describe_exporters([symbol], 'is')}")
    if summarized_symbols:
        quantifier = "all" if len(summarized_symbols) == len(statuses) else "the other"
        suffix = describe_exporters(summarized_symbols, "are")
        print_escaped(f"    {most_common_status:<9}  {quantifier} {len(summarized_symbols)} required{suffix}")


def _print_finding(finding: Finding) -> None:
    severity_label: str = finding.severity
    if sys.stdout.isatty() and not os.environ.get("NO_COLOR"):
        severity_label = f"\x1b[1;{ANSI_COLORS_BY_SEVERITY[finding.severity]}m{finding.severity}\x1b[0m"
    print(f"\n{severity_label}", end="")
    print_escaped(f" [{finding.rule}] {finding.path}")
    print_escaped(f"  {finding.message}")
    print_escaped(f"  {finding.fix}" if finding.severity == "note" else f"  Fix: {finding.fix}")


def print_exports(binaries: Sequence[Binary], as_json: bool) -> None:
    """Print the exports of `binaries`. The text output is a valid `--require-file`."""
    if as_json:
        slices = [serialize_slice(binary) | {"names": list(binary.facts.exports)} for binary in binaries]
        _print_json({"version": REPORT_VERSION, "slices": slices})
        return
    previous_exports = None
    for binary in binaries:
        exports = binary.facts.exports
        heading = f"# {binary.path}: {_format_slice_heading(binary)}"
        if exports and exports == previous_exports:
            print_escaped(f"{heading}, the same as above")
            continue
        print_escaped(heading)
        for symbol in exports:
            print_escaped(symbol)
        previous_exports = exports


def print_export_diffs(diffs: Sequence[ExportDiff], as_json: bool) -> None:
    if as_json:
        _print_json({"version": REPORT_VERSION, "changes": [asdict(diff) for diff in diffs]})
        return
    for diff in diffs:
        print(f"# {_format_diff_heading(diff)}")
        for symbol in diff.added:
            print_escaped(f"+ {symbol}")
        for symbol in diff.removed:
            print_escaped(f"- {symbol}")


def _format_diff_heading(diff: ExportDiff) -> str:
    if not diff.target:
        return f"{diff.against}: only in --against"
    if not diff.against:
        return f"{diff.target}: only in --path"
    targets = diff.target if diff.target == diff.against else f"{diff.target} against {diff.against}"
    if not diff.added and not diff.removed:
        return f"{targets}: no change"
    return f"{targets}: {len(diff.added):,} added, {len(diff.removed):,} removed"


def _format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def print_escaped(text: str) -> None:
    """Print `text` with control characters escaped, because paths and symbols come from untrusted files."""
    print(re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda match: f"\\x{ord(match[0]):02x}", text))


def _print_json(content: Mapping[str, object]) -> None:
    print(json.dumps(content, indent=2))
