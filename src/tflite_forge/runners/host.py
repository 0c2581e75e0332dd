"""Runs a job directly on this machine."""

import contextlib
import os
import platform
import signal
import subprocess
from dataclasses import dataclass
from pathlib import Path

from tflite_forge.cache.layout import Cache
from tflite_forge.core.versions import parse_version
from tflite_forge.downloads.conda import MIN_HOST_GLIBC_VERSION
from tflite_forge.runners.base import Job, LineHandler, Resources

STOP_TIMEOUT_SECONDS = 15
CGROUP_MEMORY_LIMIT_PATHS = (
    Path("/sys/fs/cgroup/memory.max"),  # cgroup v2
    Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"),  # cgroup v1
)


def find_unsupported_reason() -> str:
    """Return the reason that the pinned tools cannot run on this host, or "" if they can."""
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        return f"it requires Linux on x86_64, but the host is {platform.system()} on {platform.machine()}"
    libc_name, libc_version = platform.libc_ver()
    if libc_name != "glibc" or parse_version(libc_version) < parse_version(MIN_HOST_GLIBC_VERSION):
        actual_libc = f"{libc_name} {libc_version}".strip() or "another C library"
        return f"it requires glibc {MIN_HOST_GLIBC_VERSION} or newer, but the host has {actual_libc}"
    return ""


@dataclass
class HostRunner:
    cache: Cache
    memory: int | None = None
    """The number of bytes from which the default job count is computed. It is not enforced."""
    name: str = "host"

    def get_resources(self) -> Resources:
        physical_memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        memory_limits = [physical_memory, *_read_cgroup_memory_limits(), self.memory]
        core_count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        return Resources(core_count, min(limit for limit in memory_limits if limit))

    def run(self, job: Job, handle_line: LineHandler) -> int:
        command = ["/bin/sh", str(job.directory / job.script), *job.arguments]
        return _run_process_group(command, self._create_environment(job), handle_line)

    def _create_environment(self, job: Job) -> dict[str, str]:
        state_directory = self.cache.ensure_bazel_state()
        is_relocated = state_directory != self.cache.state
        directories = {
            "FORGE_JOB": job.directory,
            "FORGE_DOWNLOADS": self.cache.downloads,
            "FORGE_COMPILED": state_directory / "compiled" if is_relocated else self.cache.compiled,
            "FORGE_STATE": state_directory,
            **job.mounts,
        }
        environment = {"PATH": "/usr/bin:/bin"}
        environment |= {variable: str(directory) for variable, directory in directories.items()}
        environment |= {name: os.environ[name] for name in job.inherited_variables if name in os.environ}
        return environment


def _run_process_group(command: list[str], environment: dict[str, str], handle_line: LineHandler) -> int:
    """Run `command` in a new process group, and stop every process in the group on any exception."""
    with subprocess.Popen(
        command,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        start_new_session=True,
    ) as process:
        assert process.stdout is not None
        try:
            for line in process.stdout:
                handle_line(line.rstrip("\n"))
            return process.wait()
        except BaseException:
            _stop_process_group(process)
            raise


def _stop_process_group(process: subprocess.Popen[str]) -> None:
    """Send SIGINT to the group of `process`, wait up to STOP_TIMEOUT_SECONDS, then send SIGKILL."""
    try:
        with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
            os.killpg(process.pid, signal.SIGINT)
            process.communicate(timeout=STOP_TIMEOUT_SECONDS)
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


def _read_cgroup_memory_limits() -> list[int]:
    """Return the memory limits, in bytes, of any container that this process itself runs in."""
    values = [path.read_text().strip() for path in CGROUP_MEMORY_LIMIT_PATHS if path.is_file()]
    return [int(value) for value in values if value.isdigit()]
