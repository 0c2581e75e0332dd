"""Reading a job's output: its progress while it runs, and afterwards the reason that it failed."""

import re
from collections import deque
from collections.abc import Sequence
from pathlib import Path
from typing import TextIO

from tflite_forge.core.errors import ForgeError
from tflite_forge.core.http import REDACTION_MASK
from tflite_forge.core.log_patterns import match_build_log
from tflite_forge.core.progress import Reporter

STEP_PREFIX = "forge-step: "
KILLED_STATUSES = (137, -9)
MAX_QUOTED_LINE_COUNT = 14
MAX_QUOTED_LINE_LENGTH = 400

_ACTION_COUNT = re.compile(r"\[([\d,]+) / ([\d,]+)\]")
_ERROR = re.compile(r"forge-error: |ERROR: |FATAL: |\berror: ")
_STATUS_LINE = re.compile(
    r"\[[\d,]+ / |INFO: |Analyzing: |Loading: |Target //|Use --|ERROR: Build did NOT|FAILED: "
)
_CACHE_WARNING = re.compile(r"WARNING: Remote Cache: (.*)")
_COMMAND = re.compile(r"^ERROR: (?:\S*/)?|failed: error executing .*")


class Log:
    """A callable that takes a job's lines.

    It writes all to `file`, and reports the steps and the progress.
    """

    def __init__(self, file: TextIO, reporter: Reporter, secrets: Sequence[str] = ()) -> None:
        self._file = file
        self._secrets = secrets
        self._reporter = reporter
        self._current_step = ""
        self._has_warned_of_cache = False
        self._is_after_cache_heading = False
        self._error_lines: list[str] = []
        self._last_lines: deque[str] = deque(maxlen=MAX_QUOTED_LINE_COUNT)

    def __call__(self, line: str) -> None:
        for secret in self._secrets:
            line = line.replace(secret, REDACTION_MASK)
        print(line, file=self._file, flush=True)
        if self._is_after_cache_heading:  # Bazel lists several simultaneous failures under one heading.
            line = f"WARNING: Remote Cache: {line}"
        self._report_cache_warning(line)
        if line.startswith(STEP_PREFIX):
            if line != self._current_step:
                self._reporter.start_step(line.removeprefix(STEP_PREFIX))
            self._current_step = line
        elif counts := _ACTION_COUNT.match(line):
            completed_count, total_count = (int(number.replace(",", "")) for number in counts.groups())
            self._reporter.report_progress(completed_count, total_count)
        elif line.strip() and not _STATUS_LINE.match(line):
            self._record_line(line)

    def create_error(self, status: int) -> ForgeError:
        """Return the error for a job that exited with `status`."""
        path = Path(self._file.name)
        text = path.read_text(encoding="utf-8", errors="replace")
        if status in KILLED_STATUSES:
            text += "(Killed)"
        cause = f"The build failed with status {status}."
        fix = "Fix the cause above, then run the same command: what was compiled is kept."
        lines = self._error_lines or self._last_lines
        if failure := match_build_log(text):
            cause = failure.cause
            fix = failure.fix
            lines = lines if failure.quote else []
        quotation = "".join(f"\n  {line}" for line in lines if "forge-error" not in line)
        return ForgeError(f"{cause}{quotation}", f"{fix}\nThe full log is {path}")

    def _report_cache_warning(self, line: str) -> None:
        warning = _CACHE_WARNING.match(line)
        self._is_after_cache_heading = bool(warning) and line.endswith(":")
        if warning and not self._is_after_cache_heading and not self._has_warned_of_cache:
            self._has_warned_of_cache = True
            self._reporter.warn(
                "The remote cache refused or failed an upload or a download: "
                f"{warning[1][:MAX_QUOTED_LINE_LENGTH]}. "
                "The build continues, but other machines may not get what it compiles."
            )

    def _record_line(self, line: str) -> None:
        shortened_line = _COMMAND.sub("", line)[:MAX_QUOTED_LINE_LENGTH]
        self._last_lines.append(shortened_line)
        if (self._error_lines or _ERROR.search(line)) and len(self._error_lines) < MAX_QUOTED_LINE_COUNT:
            self._error_lines.append(shortened_line)
