"""Launching the app and its GPU process."""

import ctypes
import os
import socket
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from .protocol import RunSpec
from .tools import Argument, Tools

LOG_FILENAME = "log"
GPU_MEMORY_BYTES = 16 << 30
"""The size of the shared address range. Only the pages that are used consume memory."""
GPU_EXIT_TIMEOUT_SECONDS = 1


class Symbolizer(Protocol):
    """Resolves the addresses in a crash report."""

    def find_unimplemented_import(self, address: int) -> str | None:
        """Return the name of the unimplemented import that was bound to `address`, if there is one."""

    def is_in_shim(self, address: int) -> bool: ...

    def format_backtrace(self, addresses: Sequence[int]) -> list[str]: ...


@dataclass(frozen=True)
class PreparedApp:
    command: list[Argument]
    symbolizer: Symbolizer


@dataclass(frozen=True)
class ExitCodes:
    app: int | None
    """The app's exit code, or None if it reached the timeout."""
    gpu: int = 0
    """The GPU process's exit code if the app failed and that process exited too, and otherwise 0."""


def launch_app(command: Sequence[Argument], run: RunSpec, run_directory: Path, tools: Tools) -> ExitCodes:
    """Run the app until it exits or times out. Both processes append to the log in `run_directory`."""
    app_socket, gpu_socket = socket.socketpair()
    # The toolchain's Python is built without os.memfd_create.
    memory_descriptor = ctypes.CDLL(None).memfd_create(b"gpu", 0)
    with (
        app_socket,
        gpu_socket,
        (run_directory / LOG_FILENAME).open("ab") as log_file,
        os.fdopen(memory_descriptor, "r+b") as shared_memory,
    ):
        shared_memory.truncate(GPU_MEMORY_BYTES)

        def start_process(
            arguments: Sequence[Argument], child_socket: socket.socket, extra_environment: dict[str, str]
        ) -> subprocess.Popen[bytes]:
            # This process closes its copy of `child_socket`, so that the peer detects the child's exit.
            with child_socket:
                return subprocess.Popen(
                    arguments,
                    cwd=run_directory,
                    env=run.environment | extra_environment,
                    pass_fds=[child_socket.fileno(), memory_descriptor],
                    stdout=log_file,
                    stderr=log_file,
                )

        gpu_process = None
        if run.uses_gpu:
            gpu_command = _create_gpu_command(gpu_socket.fileno(), memory_descriptor, tools)
            python_path = f"{Path(__file__).parents[1]}:{tools.sources.get('coreml_python', '')}"
            gpu_process = start_process(gpu_command, gpu_socket, {"PYTHONPATH": python_path})
        gpu_link = f"{app_socket.fileno()} {memory_descriptor} {GPU_MEMORY_BYTES}"
        app_process = start_process([*command, *run.arguments], app_socket, {"GPU_LINK": gpu_link})
        try:
            return _wait_for_exit(app_process, gpu_process, run.timeout_seconds)
        finally:
            for process in filter(None, (app_process, gpu_process)):
                process.kill()
                process.wait()


def _create_gpu_command(socket_descriptor: int, memory_descriptor: int, tools: Tools) -> list[Argument]:
    interpreter = [sys.executable, "-s", "-B", "-m", f"{__package__}.gpu"]
    descriptors = [str(socket_descriptor), str(memory_descriptor)]
    return [*interpreter, *descriptors, tools.prefix, tools.cache_directory / "shaders"]


def _wait_for_exit(
    app_process: subprocess.Popen[bytes], gpu_process: subprocess.Popen[bytes] | None, timeout_seconds: float
) -> ExitCodes:
    try:
        app_exit_code = app_process.wait(timeout_seconds)
    except subprocess.TimeoutExpired:
        return ExitCodes(app=None)
    if app_exit_code == 0 or gpu_process is None:
        return ExitCodes(app_exit_code)
    try:
        return ExitCodes(app_exit_code, gpu_process.wait(GPU_EXIT_TIMEOUT_SECONDS))
    except subprocess.TimeoutExpired:
        return ExitCodes(app_exit_code)
