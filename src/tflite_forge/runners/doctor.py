"""Checks whether this machine can run a build, and suggests a fix for each problem."""

import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from tflite_forge import runners
from tflite_forge.cache.layout import Cache
from tflite_forge.core.command import FORGE
from tflite_forge.core.errors import ForgeError
from tflite_forge.core.files import compute_directory_size
from tflite_forge.core.paths import CACHE_VARIABLE
from tflite_forge.runners import engine, host
from tflite_forge.runners.base import GIB, Runner

MIN_MEMORY_BYTES = 2 * GIB
MIN_FREE_DISK_BYTES = 1 * GIB
COLD_BUILD_DISK_BYTES = 8 * GIB
"""The disk space that the downloads, the toolchain and the three iOS slices use."""
MOVE_CACHE_HINT = f"set {CACHE_VARIABLE} to another directory"
INCREASE_MEMORY_HINT = "Increase the runner's memory (Docker Desktop: Settings > Resources)"


@dataclass(frozen=True)
class CheckResult:
    name: str
    status: Literal["ok", "warning", "error"]
    message: str
    fix: str = ""


def run_checks(cache: Cache) -> Iterator[CheckResult]:
    try:
        runner = runners.select_runner("auto", cache)
    except ForgeError as error:
        yield CheckResult("engine", "error", error.cause, error.fix)
    else:
        yield _check_engine(runner)
        yield _check_memory(runner)
    existing_ancestor = next(path for path in (cache.root, *cache.root.parents) if path.exists())
    used_bytes = compute_directory_size(cache.root)
    yield _check_disk(existing_ancestor, used_bytes)
    yield _check_cache(cache.root, existing_ancestor, used_bytes)


def _check_engine(runner: Runner) -> CheckResult:
    if isinstance(runner, host.HostRunner):
        message = "No Docker engine is available, so builds run on this host, with the same pinned toolchain."
        return CheckResult("engine", "ok", message)
    with engine.translate_docker_errors():
        engine_info = engine.connect_to_engine().info()
    architecture = engine_info["Architecture"]
    message = f"Docker {engine_info['ServerVersion']} on {architecture}. Builds run in a container."
    if architecture == "x86_64":
        return CheckResult("engine", "ok", message)
    fix = (
        f"This engine emulates {engine.IMAGE_PLATFORM}. Under QEMU, builds are slow and some programs crash. "
        "On a Mac, select Apple Virtualization framework in Docker's settings, and enable Rosetta."
    )
    return CheckResult("engine", "warning", message, fix)


def _check_memory(runner: Runner) -> CheckResult:
    resources = runner.get_resources()
    message = (
        f"{_format_gib(resources.memory_bytes)} and {resources.core_count} cores: "
        f"builds use --jobs {resources.max_job_count}."
    )
    if resources.memory_bytes < MIN_MEMORY_BYTES:
        fix = f"{INCREASE_MEMORY_HINT}: a build requires {_format_gib(MIN_MEMORY_BYTES)}."
        return CheckResult("memory", "error", message, fix)
    if resources.max_job_count < resources.core_count:
        return CheckResult("memory", "warning", message, f"{INCREASE_MEMORY_HINT} to use every core.")
    return CheckResult("memory", "ok", message)


def _check_disk(directory: Path, used_bytes: int) -> CheckResult:
    free_bytes = shutil.disk_usage(directory).free
    message = f"{_format_gib(free_bytes)} free for the cache."
    if free_bytes >= max(MIN_FREE_DISK_BYTES, COLD_BUILD_DISK_BYTES - used_bytes):
        return CheckResult("disk", "ok", message)
    required_size = _format_gib(COLD_BUILD_DISK_BYTES)
    fix = f"A first build uses about {required_size}. Free disk space, or {MOVE_CACHE_HINT}."
    return CheckResult("disk", "error" if free_bytes < MIN_FREE_DISK_BYTES else "warning", message, fix)


def _check_cache(cache_root: Path, existing_ancestor: Path, used_bytes: int) -> CheckResult:
    if not existing_ancestor.is_dir() or not os.access(existing_ancestor, os.W_OK):
        fix = f"Fix its permissions, or {MOVE_CACHE_HINT}."
        return CheckResult("cache", "error", f"{cache_root} is not a writable directory.", fix)
    return CheckResult("cache", "ok", f"{_format_gib(used_bytes)} in {cache_root}. `{FORGE} clean` frees it.")


def _format_gib(byte_count: int) -> str:
    return f"{byte_count / GIB:.1f} GiB"
