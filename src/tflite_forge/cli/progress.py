"""Reports a task's progress as a live bar on a terminal, and as plain lines otherwise."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from tflite_forge.core.progress import Reporter

LINE_INTERVAL_SECONDS = 15
MIN_SECONDS_BEFORE_ESTIMATE = 10


class _Step:
    """A step of a task, which estimates its remaining time from its average rate."""

    def __init__(self, title: str) -> None:
        self.title = title
        self._first_sample: tuple[float, int] | None = None
        """The time and the completed count of the first progress report."""

    def format_status(self, completed_count: int, total_count: int) -> str:
        now = monotonic()
        if self._first_sample is None:
            self._first_sample = (now, completed_count)
        start_time, start_count = self._first_sample
        elapsed_seconds = now - start_time
        status = f"{completed_count}/{total_count}"
        if elapsed_seconds < MIN_SECONDS_BEFORE_ESTIMATE or not start_count < completed_count < total_count:
            return status
        seconds_per_item = elapsed_seconds / (completed_count - start_count)
        minutes, seconds = divmod(round((total_count - completed_count) * seconds_per_item), 60)
        return f"{status}, about {minutes}:{seconds:02} left"


class _ConsoleReporter(Reporter):
    def report_upload(self, name: str, uploaded: bool) -> None:
        print(f"{name}: {'uploaded' if uploaded else 'already there'}, and its hash matches", flush=True)


class _LineReporter(_ConsoleReporter):
    def __init__(self) -> None:
        self._step = _Step("")
        self._last_print_time = monotonic()

    def start_step(self, text: str) -> None:
        self._step = _Step(text)
        self._print_line(text)

    def report_progress(self, done: int, total: int) -> None:
        status = self._step.format_status(done, total)
        if monotonic() - self._last_print_time >= LINE_INTERVAL_SECONDS:
            self._print_line(f"{self._step.title}: {status}")

    def warn(self, text: str) -> None:
        self._print_line(f"warning: {text}")

    def _print_line(self, text: str) -> None:
        print(text, file=sys.stderr, flush=True)
        self._last_print_time = monotonic()


class _BarReporter(_ConsoleReporter):
    def __init__(self, bar: Progress) -> None:
        self._bar = bar
        self._step = _Step("")
        self._task_id = bar.add_task("", total=None, status="")

    def start_step(self, text: str) -> None:
        if self._step.title:
            self._print_line(self._step.title)
        self._step = _Step(text)
        self._bar.remove_task(self._task_id)
        self._task_id = self._bar.add_task(text, total=None, status="")

    def report_progress(self, done: int, total: int) -> None:
        self._bar.update(
            self._task_id, completed=done, total=total, status=self._step.format_status(done, total)
        )

    def warn(self, text: str) -> None:
        self._print_line(f"warning: {text}")

    def _print_line(self, text: str) -> None:
        self._bar.console.print(text, markup=False, highlight=False)


@contextmanager
def open_progress_reporter() -> Iterator[Reporter]:
    """Yield a reporter that writes to stderr: a progress bar if that is a terminal, or else plain lines."""
    if not sys.stderr.isatty():
        yield _LineReporter()
        return
    with Progress(
        SpinnerColumn(),
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.fields[status]}", markup=False),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
    ) as bar:
        yield _BarReporter(bar)
