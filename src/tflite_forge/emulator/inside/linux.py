"""Preparing an app that loads an ELF library with Linux's dynamic loader."""

from collections.abc import Sequence
from pathlib import Path

from .launch import PreparedApp
from .protocol import LIBRARY_DIRECTORY_NAME, AppSpec
from .tools import BIONIC_DIRECTORY, NATIVE_DIRECTORY, Tools, run_tool


class NullSymbolizer:
    """Resolves no address, because the libraries are stripped and Linux chooses their load addresses."""

    def find_unimplemented_import(self, address: int) -> str | None:
        return None

    def is_in_shim(self, address: int) -> bool:
        return False

    def format_backtrace(self, addresses: Sequence[int]) -> list[str]:
        return []


def prepare_app(app: AppSpec, job_directory: Path, tools: Tools) -> PreparedApp:
    executable = job_directory / "app"
    compile_app(tools, executable)
    return configure_app(executable, app, job_directory, tools)


def compile_app(tools: Tools, executable: Path) -> None:
    compiler = tools.create_linux_compiler_command()
    header = BIONIC_DIRECTORY / "system.h"
    run_tool(*compiler, "-w", f"-include{header}", "-xc", NATIVE_DIRECTORY / "app.m", "-o", executable)


def configure_app(executable: Path, app: AppSpec, job_directory: Path, tools: Tools) -> PreparedApp:
    """Create the command for `executable`. Libraries in its directory override the system libraries."""
    library_directory = job_directory / LIBRARY_DIRECTORY_NAME
    environment = {
        "LD_LIBRARY_PATH": f"{executable.parent}:{library_directory}",
        "TESTED_LIBRARY": str(library_directory / app.library_names[0]),
    }
    command = tools.create_launch_command(executable, app.qemu_cpu, environment)
    return PreparedApp(command, NullSymbolizer())
