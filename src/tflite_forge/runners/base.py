"""The interface that the host runner and the container runner implement."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

GIB = 2**30
BAZEL_MEMORY_BYTES = 1 * GIB
COMPILER_MEMORY_BYTES = 1 * GIB

type LineHandler = Callable[[str], None]
"""A callback that receives each line of a job's output, without its line ending."""


@dataclass(frozen=True)
class Resources:
    core_count: int
    memory_bytes: int

    @property
    def max_job_count(self) -> int:
        """The number of compilers that can run in parallel in the memory that Bazel does not use."""
        compiler_count = (self.memory_bytes - BAZEL_MEMORY_BYTES) // COMPILER_MEMORY_BYTES
        return max(1, min(self.core_count, compiler_count))


@dataclass(frozen=True)
class Job:
    """A shell script in a job directory.

    The script runs with FORGE_JOB, FORGE_DOWNLOADS, FORGE_COMPILED and FORGE_STATE set to directories.
    """

    name: str
    """Jobs with the same name are serialized by a lock."""
    directory: Path
    script: str
    arguments: tuple[str, ...] = ()
    network: bool = False
    image: str = ""
    """The subdirectory of docker/ to build the container's image from. The default is the base image."""
    mounts: Mapping[str, Path] = field(default_factory=dict)
    """Read-only directories, keyed by the environment variable that passes each path to the script."""
    inherited_variables: tuple[str, ...] = ()
    """The names of the user's environment variables that the script inherits on the host runner."""


class Runner(Protocol):
    name: str

    def get_resources(self) -> Resources:
        """Return the cores and memory that a job can use."""

    def run(self, job: Job, handle_line: LineHandler) -> int:
        """Run `job`, pass each output line to `handle_line`, and return the exit code.

        No process of the job outlives this call.
        """
