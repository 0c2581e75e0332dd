"""The results of a benchmark. The field names are the keys of the JSON report."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass
from typing import Literal

FORMAT_VERSION = 1

Status = Literal["ok", "missing", "failed", "fallback", "wrong", "crashed", "hung"]


@dataclass(frozen=True)
class Measures:
    cold_load_ms: float
    cold_first_run_ms: float
    cached_load_ms: float
    """This field and the following fields are measured in the second process."""
    first_run_ms: float
    median_ms: float
    p90_ms: float
    cpu_ms: float
    """The CPU time per run, summed over all threads."""
    runs: int
    peak_memory_bytes: int | None
    """The peak resident size of the process that used more memory."""
    delegated_ops: int | None
    total_ops: int | None
    cache_used: bool
    device: str
    waited: float = 0
    """The run queue wait time, summed over all threads, as a fraction of the duration of the timed runs."""


@dataclass(frozen=True)
class Difference:
    largest: float | None
    """The maximum absolute difference of real values, or None if shapes or non-finite values differ."""
    relative: float | None
    """The difference as a fraction of the CPU output's largest magnitude, or of its quantized range."""


@dataclass(frozen=True)
class Result:
    backend: str
    status: Status
    cause: str = ""
    fix: str = ""
    measures: Measures | None = None
    difference: Difference | None = None
    beats_cpu_after: int | None = None
    """The break-even run count for a start with cached kernels, or None if the backend never breaks even."""
    beats_cpu_after_cold: int | None = None


@dataclass(frozen=True)
class Report:
    model: str
    library: str
    runtime_version: str
    machine: str
    threads: int
    results: tuple[Result, ...]
    """The CPU's result is first."""
    verdict: tuple[str, ...]

    @property
    def exit_code(self) -> int:
        """The exit code is 0 if the CPU ran the model, regardless of the other backends, and otherwise 1."""
        return 0 if self.results[0].measures else 1

    def to_json(self) -> str:
        return json.dumps({"format": FORMAT_VERSION, **asdict(self)}, indent=2, allow_nan=False)
