"""The report as text: the heading, the table of measurements, and the verdict.

The verdict's paragraphs are also values in the JSON report.
"""

from __future__ import annotations

import textwrap
from collections.abc import Sequence

from tflite_forge_runtime.bench.compare import is_faster
from tflite_forge_runtime.bench.options import CPU_BACKEND
from tflite_forge_runtime.bench.report import Measures, Report, Result, Status

MAX_CPU_TIME_RATIO = 0.7
"""A backend saves CPU time if it uses less than this fraction of the baseline's."""
MIN_COLD_LOAD_RATIO = 2
"""The verdict mentions kernel compilation if the cold load is slower than the cached load by this factor."""
MAX_WAIT_FRACTION = 0.15
LINE_WIDTH = 100
EMPTY_CELL = "-"
FAILURE_DESCRIPTIONS: dict[Status, str] = {
    "missing": "is missing",
    "failed": "failed",
    "fallback": "falls back to the CPU",
    "wrong": "gives wrong numbers",
    "crashed": "crashed",
    "hung": "hung",
}
ROW_LABELS = (
    "Status",
    "Cold load",
    "Cached load",
    "First run",
    "Steady median",
    "Steady 90th percentile",
    "CPU time per run",
    "Peak memory",
    "Operators delegated",
    "Largest difference",
    "Beats the CPU after",
)


def format_report(report: Report) -> str:
    """Return the heading, the table and the verdict as plain text."""
    rows = build_table(report)
    label_width, *column_widths = (max(map(len, column)) for column in zip(*rows))
    table_lines = [
        "  ".join([label.ljust(label_width), *map(str.rjust, cells, column_widths)]) for label, *cells in rows
    ]
    sections = [
        "\n".join(format_heading(report)),
        "\n".join(table_lines),
        *map(wrap_paragraph, report.verdict),
    ]
    return "\n\n".join(sections)


def format_heading(report: Report) -> list[str]:
    devices = {result.measures.device for result in report.results if result.measures} - {""}
    threads = "1 thread" if report.threads == 1 else f"{report.threads} threads"
    return [
        f"Model: {report.model}",
        f"TensorFlow Lite {report.runtime_version}: {report.library}",
        f"Machine: {report.machine}; {threads}",
        *(f"OpenCL device: {device}" for device in sorted(devices)),
    ]


def build_table(report: Report) -> list[list[str]]:
    """Return the table's rows. The first row has the backends' names, and the first column has the labels."""
    columns = [["", *ROW_LABELS]]
    for result in report.results:
        columns.append([result.backend, *_format_cells(result)])
    return [list(row) for row in zip(*columns)]


def wrap_paragraph(paragraph: str) -> str:
    """Wrap `paragraph` without splitting paths, so that they can be copied."""
    wrapper = textwrap.TextWrapper(LINE_WIDTH, break_long_words=False, break_on_hyphens=False)
    return "\n".join(map(wrapper.fill, paragraph.splitlines()))


def format_duration(milliseconds: float) -> str:
    """Format `milliseconds` with three significant digits, at most three decimals, and no exponent."""
    is_in_seconds = milliseconds >= 999.5
    value = milliseconds / 1e3 if is_in_seconds else milliseconds
    unit = "s" if is_in_seconds else "ms"
    for decimal_count, min_value in enumerate((99.95, 9.995, 0.9995)):
        if value >= min_value:
            return f"{value:.{decimal_count}f} {unit}"
    return f"{value:.3f} {unit}"


def format_verdict(results: Sequence[Result]) -> tuple[str, ...]:
    """Return a paragraph about each backend, followed by a recommendation."""
    cpu, *delegate_results = results
    paragraphs = [_describe_failure(result) for result in results if result.status != "ok"]
    wait_fraction = max((result.measures.waited for result in results if result.measures), default=0)
    if wait_fraction > MAX_WAIT_FRACTION:
        paragraphs.append(
            "Warning: this machine is too busy for these figures. Threads waited for a processor "
            f"{wait_fraction:.0%} of the time. "
            "Close other programs, or give fewer --threads, and measure again."
        )
    if not cpu.measures:
        paragraphs.append("The CPU did not run the model, so no backend's outputs or speed could be judged.")
        return tuple(paragraphs)
    successes = [
        (result, result.measures) for result in delegate_results if result.status == "ok" and result.measures
    ]
    for result, measures in successes:
        speed = _describe_speed(result, measures, cpu.measures)
        paragraphs.append(" ".join([result.backend, speed, *_list_notes(measures, cpu.measures)]))
    paragraphs.append(_format_recommendation(successes, cpu.measures, has_delegates=bool(delegate_results)))
    return tuple(paragraphs)


def _format_cells(result: Result) -> list[str]:
    """Return one cell for each of `ROW_LABELS`."""
    measures = result.measures
    if not measures:
        return [result.status, *[EMPTY_CELL] * (len(ROW_LABELS) - 1)]
    is_cpu = result.backend == CPU_BACKEND
    return [
        result.status,
        format_duration(measures.cold_load_ms),
        EMPTY_CELL if is_cpu else format_duration(measures.cached_load_ms),
        format_duration(measures.first_run_ms),
        format_duration(measures.median_ms),
        format_duration(measures.p90_ms),
        format_duration(measures.cpu_ms),
        f"{measures.peak_memory_bytes / 1e6:.0f} MB" if measures.peak_memory_bytes else EMPTY_CELL,
        f"{measures.delegated_ops} of {measures.total_ops}" if measures.total_ops else EMPTY_CELL,
        _format_difference(result),
        EMPTY_CELL if is_cpu or result.difference is None else _format_run_count(result.beats_cpu_after),
    ]


def _format_difference(result: Result) -> str:
    if result.difference is None:
        return EMPTY_CELL
    return "no match" if result.difference.largest is None else f"{result.difference.largest:.2g}"


def _format_run_count(count: int | None) -> str:
    if count is None:
        return "never"
    return "1 run" if count == 1 else f"{count:,} runs"


def _describe_failure(result: Result) -> str:
    return f"{result.backend} {FAILURE_DESCRIPTIONS[result.status]}. {result.cause}\n{result.fix}"


def _describe_speed(result: Result, measures: Measures, cpu: Measures) -> str:
    medians = f"({format_duration(measures.median_ms)} a run against {format_duration(cpu.median_ms)})"
    if result.beats_cpu_after:
        return (
            f"is {cpu.median_ms / measures.median_ms:.1f} times as fast as the CPU {medians}. "
            f"Counting the load, it is ahead after {_format_run_count(result.beats_cpu_after)}, "
            f"or {_format_run_count(result.beats_cpu_after_cold)} on the very first start."
        )
    if is_faster(cpu, measures):
        return (
            f"works, but takes {measures.median_ms / cpu.median_ms:.1f} times as long as the CPU {medians}, "
            "so it never pays off in time."
        )
    return f"works, and is about as fast as the CPU {medians}."


def _list_notes(measures: Measures, cpu: Measures) -> list[str]:
    """Return sentences about kernel compilation, partial delegation and CPU time."""
    notes = []
    if measures.cache_used and measures.cold_load_ms > MIN_COLD_LOAD_RATIO * measures.cached_load_ms:
        notes.append(
            f"Its first load takes {format_duration(measures.cold_load_ms)} because it compiles kernels; "
            f"they are kept, and later loads take {format_duration(measures.cached_load_ms)}."
        )
    if measures.total_ops and measures.delegated_ops != measures.total_ops:
        notes.append(
            f"It took {measures.delegated_ops} of {measures.total_ops} operators; the CPU ran the rest."
        )
    cpu_time = format_duration(measures.cpu_ms)
    baseline_cpu_time = format_duration(cpu.cpu_ms)
    if _uses_less_cpu_time(measures, cpu):
        notes.append(f"It takes load off the CPU: {cpu_time} of CPU time a run against {baseline_cpu_time}.")
    elif _uses_less_cpu_time(cpu, measures):
        notes.append(f"It uses more CPU time: {cpu_time} a run against {baseline_cpu_time}.")
    else:
        notes.append("It takes little or no load off the CPU.")
    return notes


def _format_recommendation(
    successes: Sequence[tuple[Result, Measures]], cpu: Measures, has_delegates: bool
) -> str:
    """`successes` has the delegates whose status is `ok`. `has_delegates` is whether any was requested."""
    if not has_delegates:
        return f"The CPU takes {format_duration(cpu.median_ms)} a run. Name more --backends to compare."
    if not successes:
        return "Use cpu: no delegate here works."
    faster_medians = {result: measures.median_ms for result, measures in successes if result.beats_cpu_after}
    if faster_medians:
        fastest = min(faster_medians, key=faster_medians.__getitem__)
        if fastest.beats_cpu_after == 1:
            return f"Use {fastest.backend}."
        run_count = _format_run_count(fastest.beats_cpu_after)
        return f"Use {fastest.backend} for {run_count} or more per start, and cpu for fewer."
    lower_cpu_times = {
        result.backend: measures.cpu_ms
        for result, measures in successes
        if _uses_less_cpu_time(measures, cpu)
    }
    if lower_cpu_times:
        backend = min(lower_cpu_times, key=lower_cpu_times.__getitem__)
        return f"Use cpu for speed. Use {backend} only to leave the CPU free for other work."
    return "Use cpu: no delegate here is faster."


def _uses_less_cpu_time(candidate: Measures, baseline: Measures) -> bool:
    return candidate.cpu_ms < MAX_CPU_TIME_RATIO * baseline.cpu_ms
