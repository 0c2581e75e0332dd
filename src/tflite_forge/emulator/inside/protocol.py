"""The data that the host and this package exchange. Both import it, so it uses only the standard library.

The host writes an `AppSpec` to the `app` key of job.json. This package writes one `Outcome` per run to
results.json.
"""

from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any, Final, Literal, Self

APP_KEY: Final = "app"
RESULTS_FILENAME = "results.json"
LIBRARY_DIRECTORY_NAME = "frameworks"


@dataclass(frozen=True, kw_only=True)
class RunSpec:
    """The parameters of one launch of the app."""

    title: str
    arguments: list[str]
    """The app's command line, whose syntax native/app.m defines."""
    environment: dict[str, str]
    uses_gpu: bool
    timeout_seconds: float


@dataclass(frozen=True, kw_only=True)
class AppSpec:
    """The libraries to link into the app, the device to emulate, and the runs to execute."""

    library_names: list[str]
    """File names in the job's library directory. The first is the TensorFlow Lite core."""
    kept_symbols: list[str]
    """The symbols to pass to Apple's linker with `-u`."""
    toolchain_family: Literal["apple", "bionic", "gnu"]
    platform: str
    arch: str
    qemu_cpu: str
    min_os: str
    unavailable_imports: list[str]
    """The system symbols that the emulated version of iOS or macOS does not export."""
    graphics_stubs: list[str]
    """The EGL and OpenGL functions that the Bionic shim must define as stubs."""
    runs: list[RunSpec]

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        """Decode the result of `dataclasses.asdict`."""
        arguments = dict(fields)
        arguments["runs"] = [RunSpec(**run_fields) for run_fields in fields["runs"]]
        return cls(**arguments)


class Termination(StrEnum):
    """The way in which a run of the app ended."""

    FINISHED = "finished"
    REFUSED = "refused"
    """TensorFlow Lite, a delegate or Core ML's validator rejected the model or its inputs."""
    CRASHED = "crashed"
    HUNG = "hung"
    LIMIT = "limit"
    """The app used a feature that the emulator does not implement."""
    BROKEN = "broken"
    """The emulator itself failed."""


@dataclass(frozen=True)
class Outcome:
    """The events that one run of the app reported."""

    termination: Termination
    cause: str = ""
    backtrace: list[str] = field(default_factory=list)
    delegated_count: int = 0
    """The number of delegated operators."""
    undelegated_opcodes: list[int] = field(default_factory=list)
    leaks: dict[str, int] = field(default_factory=dict)
    """The number of unreleased objects, by Objective-C class."""
    log: list[str] = field(default_factory=list)
    was_loaded: bool = False
    """Whether the app created an interpreter."""
    step_count: int = 0
    """The number of inferences that completed and wrote their outputs."""


def get_run_directory(job_directory: Path, run_index: int) -> Path:
    """Return the working directory of a run, which contains its model, inputs, outputs and log."""
    return job_directory / str(run_index)
