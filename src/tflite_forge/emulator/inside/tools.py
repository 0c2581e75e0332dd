"""Command lines for the pinned compiler and for QEMU."""

import fcntl
import hashlib
import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from .errors import ToolError

NATIVE_DIRECTORY = Path(__file__).with_name("native")
BIONIC_DIRECTORY = Path(__file__).with_name("bionic")
CORE_COUNT = len(os.sched_getaffinity(0))
PAGE_SIZE = 0x4000
"""The page size of Apple's arm64 systems, which is a multiple of the host's."""
LINUX_ARCH_NAMES = {"arm64": "aarch64", "aarch64": "aarch64", "armv7": "armv7", "x86_64": "x86_64"}
ARMV7_PREFIX = "usr/arm-linux-gnueabi"

type Argument = str | Path


def run_tool(*command: Argument) -> str:
    """Run `command` and return its standard output. Raise ToolError if its exit code is not 0."""
    process = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if process.returncode:
        raise ToolError(process.stderr)
    return process.stdout


def compute_cache_key(*parts: bytes) -> str:
    return hashlib.sha256(b"\0".join(parts)).hexdigest()[:24]


@dataclass(frozen=True)
class Tools:
    prefix: Path
    """The installation prefix of the toolchain."""
    sources: dict[str, Path]
    """The unpacked directory of each source, by name."""
    cache_directory: Path
    arch: str

    @property
    def linux_sysroot(self) -> Path:
        directory = self.sources[f"linux_{LINUX_ARCH_NAMES[self.arch]}_sysroot"]
        if self.arch == "armv7":
            return directory
        return next(directory.glob("*/sysroot"))

    def get_program(self, name: str) -> Path:
        return self.prefix / "bin" / name

    def create_linux_compiler_command(self) -> list[Argument]:
        sysroot = self.linux_sysroot
        if self.arch == "armv7":  # Debian's cross toolchains have a different directory layout.
            gcc_directory = next(sysroot.glob("usr/lib/gcc-cross/*/*"))
            target_prefix = sysroot / ARMV7_PREFIX
            target_flags = [
                "--target=armv7a-linux-gnueabi",
                f"-isystem{target_prefix}/include",
                f"-B{target_prefix}/lib",
                f"-L{target_prefix}/lib",
            ]
        else:
            gcc_directory = next(sysroot.parents[1].glob("lib/gcc/*/*"))
            target_flags = [f"--target={LINUX_ARCH_NAMES[self.arch]}-unknown-linux-gnu"]
        return [
            self.get_program("clang-21"),
            "--no-default-config",
            "-O1",
            *target_flags,
            f"--sysroot={sysroot}",
            f"--ld-path={self.get_program('ld.lld')}",
            f"-B{gcc_directory}",
            f"-L{gcc_directory}",
            "-static-libgcc",
            "-Wl,--no-as-needed",
            "-lm",
            "-ldl",
            "-pthread",
        ]

    def create_launch_command(
        self, program: Path, qemu_cpu: str, environment: dict[str, str]
    ) -> list[Argument]:
        """Return the command that runs `program`, a Linux executable for `self.arch`, with `environment`."""
        assignments = [f"{name}={value}" for name, value in environment.items()]
        if self.arch == "x86_64":
            return ["/usr/bin/env", *assignments, program]
        qemu_options = ["-cpu", qemu_cpu, "-U", "LD_LIBRARY_PATH"]
        for assignment in assignments:
            qemu_options += ["-E", assignment]
        if self.arch == "armv7":
            qemu = self.sources["qemu_arm"] / "usr/bin/qemu-arm-static"
            return [qemu, "-L", self.linux_sysroot / ARMV7_PREFIX, *qemu_options, program]
        qemu_prefix = self.sources["qemu"]
        qemu = qemu_prefix / "bin" / "qemu-execve-aarch64"
        # The toolchain provides the shared libraries that QEMU's packages do not include.
        library_path = f"LD_LIBRARY_PATH={qemu_prefix / 'lib'}:{self.prefix / 'lib'}"
        return ["/usr/bin/env", library_path, qemu, "-L", self.linux_sysroot, *qemu_options, program]

    @contextmanager
    def acquire_build_lock(self) -> Iterator[None]:
        """Serialize the builds for `self.arch` in `self.cache_directory`."""
        self.cache_directory.mkdir(parents=True, exist_ok=True)
        with (self.cache_directory / f"{self.arch}.lock").open("w") as lock_file:
            fcntl.flock(lock_file, fcntl.LOCK_EX)
            yield
