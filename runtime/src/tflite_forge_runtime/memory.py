"""Detection of memory overcommit on Linux, where writing to overcommitted pages gets the process killed."""

from __future__ import annotations

import contextlib
import mmap
import re
from pathlib import Path

MIN_CHECKED_BYTES = 64 << 20
CGROUP_DIRECTORY = Path("/sys/fs/cgroup")


def read_nonresident_bytes() -> int:
    """Return the size of this process's memory that is mapped but not resident, or 0 outside Linux."""
    try:
        with open("/proc/self/statm", "rb", buffering=0) as file:  # noqa: PTH123  Path is slow.
            total_pages, resident_pages = file.read(256).split()[:2]
    except OSError:
        return 0
    return (int(total_pages) - int(resident_pages)) * mmap.PAGESIZE


def describe_overcommit(baseline_bytes: int) -> str | None:
    """Return an error message if recent allocations exceed the available memory, or else None.

    `baseline_bytes` is the result of `read_nonresident_bytes()` before those allocations.
    """
    required_bytes = read_nonresident_bytes() - baseline_bytes
    if required_bytes < MIN_CHECKED_BYTES:
        return None
    available_bytes = min(_read_memory_limits(), default=required_bytes)
    if required_bytes <= available_bytes:
        return None
    return (
        f"The model would need {required_bytes / 1e9:.1f} GB more memory, "
        f"and {available_bytes / 1e9:.1f} GB are available."
    )


def _read_memory_limits() -> list[int]:
    """Return the available memory plus swap, and the container's limit, in bytes. Either may be absent."""
    limits = []
    with contextlib.suppress(OSError):
        sizes_kib = re.findall(r"(?:MemAvailable|SwapFree): *(\d+)", Path("/proc/meminfo").read_text())
        if len(sizes_kib) > 1:
            limits.append(sum(map(int, sizes_kib)) * 1024)
    with contextlib.suppress(OSError, ValueError):  # The file contains "max" if there is no limit.
        limits.append(int((CGROUP_DIRECTORY / "memory.max").read_text()))
    return limits
