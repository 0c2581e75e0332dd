"""The operating system's statistics for this process: peak memory, and time spent in the run queue."""

from __future__ import annotations

import contextlib
import ctypes
import re
import sys
from pathlib import Path

if sys.platform == "win32":

    class _ProcessMemoryCounters(ctypes.Structure):
        _fields_ = (
            ("header", ctypes.c_uint32 * 2),
            ("peak_working_set_size", ctypes.c_size_t),
            ("unused", ctypes.c_size_t * 7),
        )

    def read_peak_memory_bytes() -> int | None:
        counters = _ProcessMemoryCounters()
        current_process = ctypes.c_void_p(-1)
        get_memory_info = ctypes.windll.kernel32.K32GetProcessMemoryInfo
        if not get_memory_info(current_process, ctypes.byref(counters), ctypes.sizeof(counters)):
            return None
        return int(counters.peak_working_set_size)

elif sys.platform == "darwin":
    import resource

    def read_peak_memory_bytes() -> int | None:
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss

else:

    def read_peak_memory_bytes() -> int | None:
        """Read `VmHWM`. On Linux, the value from `getrusage` starts at the parent's peak."""
        status_path = Path("/proc/self/status")
        if not status_path.exists():
            return None
        match = re.search(rb"VmHWM:\s*(\d+) kB", status_path.read_bytes())
        return int(match[1]) * 1024 if match else None


def read_runqueue_wait_seconds() -> float | None:
    """Return the total time that all threads have waited for a processor, or None if it is not reported."""
    wait_seconds = []
    for path in Path("/proc/self/task").glob("*/schedstat"):
        with contextlib.suppress(OSError):  # The thread has just exited.
            wait_seconds.append(int(path.read_bytes().split()[1]) / 1e9)
    return sum(wait_seconds) if wait_seconds else None


def compute_wait_fraction(
    initial_wait_seconds: float | None, wall_seconds: float, cpu_seconds: float | None
) -> float:
    """Return the run queue wait time since `initial_wait_seconds` was read, divided by `wall_seconds`.

    If the system does not report that time, it is estimated as `wall_seconds - cpu_seconds`. The estimate is
    valid only for a backend that never sleeps, so pass None as `cpu_seconds` for other backends.
    """
    final_wait_seconds = read_runqueue_wait_seconds()
    if initial_wait_seconds is not None and final_wait_seconds is not None:
        return max(0, final_wait_seconds - initial_wait_seconds) / wall_seconds
    if cpu_seconds is None:
        return 0
    return max(0, 1 - cpu_seconds / wall_seconds)
