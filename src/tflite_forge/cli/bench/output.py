"""A benchmark's progress and report, for a terminal or a browser."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from rich.console import Console
from rich.table import Table
from rich.text import Text

from tflite_forge.core.errors import InputError
from tflite_forge.core.templating import render_template
from tflite_forge.dist.ownership import validate_seal, write_sealed_file
from tflite_forge_runtime.bench import summary
from tflite_forge_runtime.bench.options import CPU_BACKEND
from tflite_forge_runtime.bench.report import Measures, Report, Result

HTML_COMMENT_FORMAT = "<!-- {} -->"


@dataclass(frozen=True)
class Bar:
    label: str
    segments_ms: dict[str, float]
    """The duration of each stacked segment, by its CSS class."""

    @property
    def total_ms(self) -> float:
        return sum(self.segments_ms.values())


@dataclass(frozen=True)
class Chart:
    rows: list[tuple[Result, list[Bar]]]
    """The bars of each backend. A backend that was not measured has no bars."""

    @property
    def scale_ms(self) -> float:
        """The duration that corresponds to the full width. It is never 0."""
        return max((bar.total_ms for _, bars in self.rows for bar in bars), default=0) or 1


def validate_html_path(value: str) -> Path:
    """Return the value of `--html` as a path that is safe to write.

    Call this before the benchmark, which is slow. It prevents `--html model.tflite` from overwriting a model.
    """
    path = Path(value).expanduser()
    if path.is_dir() or path.suffix.lower() not in (".html", ".htm"):
        raise InputError(
            f"--html must be an HTML file, got {value!r}.", "Pass a filename that ends in .html."
        )
    validate_seal(path, HTML_COMMENT_FORMAT)
    return path


@contextmanager
def show_spinner() -> Iterator[Callable[[str], None]]:
    """Show a spinner on standard error, and yield a function that sets its text."""
    with Console(stderr=True).status("Starting") as spinner:
        yield lambda step: spinner.update(Text(step))


def print_html(report: Report) -> None:
    sys.stdout.buffer.write(_render_html(report).encode())


def write_html(report: Report, path: Path) -> None:
    write_sealed_file(path, _render_html(report), HTML_COMMENT_FORMAT)
    print(f"Wrote {path}", file=sys.stderr)


def print_table(report: Report) -> None:
    header_row, status_row, *measurement_rows = summary.build_table(report)
    table = Table(box=None, pad_edge=False)
    table.add_column(no_wrap=True)
    for backend in header_row[1:]:
        table.add_column(Text(backend), justify="right", overflow="fold")
    table.add_row(status_row[0], *map(_format_status, report.results))
    for row in measurement_rows:
        table.add_row(*map(Text, row))
    print(*summary.format_heading(report), "", sep="\n")
    console = Console(highlight=False, markup=False, emoji=False)
    console.print(table)
    recommendation = report.verdict[-1]
    for paragraph in report.verdict:
        style = "bold" if paragraph == recommendation else ""
        console.print(f"\n{summary.wrap_paragraph(paragraph)}", style=style, soft_wrap=True)


def _format_status(result: Result) -> Text:
    return Text(result.status, "green" if result.status == "ok" else "red")


def _render_html(report: Report) -> str:
    return render_template(
        "bench/page.html.j2",
        model_filename=Path(report.model).name,
        report=report,
        heading=summary.format_heading(report),
        table=summary.build_table(report),
        startup_chart=_build_chart(report, _build_startup_bars),
        steady_state_chart=_build_chart(report, _build_steady_state_bars),
        failure_descriptions=summary.FAILURE_DESCRIPTIONS,
        format_duration=summary.format_duration,
    )


def _build_chart(report: Report, build_bars: Callable[[str, Measures], list[Bar]]) -> Chart:
    rows = []
    for result in report.results:
        bars = build_bars(result.backend, result.measures) if result.measures else []
        rows.append((result, bars))
    return Chart(rows)


def _build_startup_bars(backend: str, measures: Measures) -> list[Bar]:
    bars = [Bar("cold", {"primary": measures.cold_load_ms, "accent": measures.cold_first_run_ms})]
    if backend != CPU_BACKEND:
        bars.append(Bar("cached", {"primary": measures.cached_load_ms, "accent": measures.first_run_ms}))
    return bars


def _build_steady_state_bars(_backend: str, measures: Measures) -> list[Bar]:
    return [
        Bar("median", {"primary": measures.median_ms}),
        Bar("90th", {"secondary": measures.p90_ms}),
        Bar("CPU time", {"accent": measures.cpu_ms}),
    ]
