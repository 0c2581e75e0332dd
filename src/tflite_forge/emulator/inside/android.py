"""Preparing an app that loads an Android library on Linux, with a shim that implements Bionic over glibc."""

import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from . import linux
from .launch import PreparedApp
from .protocol import AppSpec
from .tools import BIONIC_DIRECTORY, NATIVE_DIRECTORY, Tools, compute_cache_key, run_tool

SHIM_SOURCE = BIONIC_DIRECTORY / "bridge.c"
LIBC_ALIASES = ("libm", "libdl", "liblog", "libEGL", "libGLESv2", "libGLESv3")
DEFAULT_SYMBOL_VERSION = "LIBC"
ARMV7_SYMBOL_PATTERN = r"__aeabi_.*|__gnu_Unwind_Find_exidx"
SYMBOL_PATTERNS_BY_VERSION = {"LIBC_N": ARMV7_SYMBOL_PATTERN, "LIBC_O": r"strto[df]_l"}


def prepare_app(app: AppSpec, job_directory: Path, tools: Tools) -> PreparedApp:
    shim_directory = ensure_bionic_shim(tools, app.graphics_stubs)
    return linux.configure_app(shim_directory / "app", app, job_directory, tools)


def ensure_bionic_shim(tools: Tools, graphics_names: Sequence[str]) -> Path:
    """Return the cached directory that contains `app` and the shim, and build them if necessary.

    Each function in `graphics_names` returns 0, as on a device that has no GPU.
    """
    sources = [
        Path(__file__),
        Path(linux.__file__),
        NATIVE_DIRECTORY / "app.m",
        *sorted(BIONIC_DIRECTORY.iterdir()),
    ]
    configuration = " ".join([tools.prefix.name, str(tools.linux_sysroot), *graphics_names])
    cache_key = compute_cache_key(configuration.encode(), *map(Path.read_bytes, sources))
    shim_directory = tools.cache_directory / f"bridge-{cache_key}"
    with tools.acquire_build_lock():
        if not (shim_directory / "app").exists():
            shutil.rmtree(shim_directory, ignore_errors=True)
            shim_directory.mkdir()
            _build_shim(tools, shim_directory, graphics_names)
            linux.compile_app(tools, shim_directory / "app")
    return shim_directory


def _build_shim(tools: Tools, shim_directory: Path, graphics_names: Sequence[str]) -> None:
    source = shim_directory / "all.c"
    source.write_text(_generate_shim_source(tools.arch, graphics_names))
    version_script = shim_directory / "versions"
    versions = [DEFAULT_SYMBOL_VERSION, *SYMBOL_PATTERNS_BY_VERSION]
    version_script.write_text("".join(f"{version} {{}};\n" for version in versions))
    flags = ["-shared", "-fPIC", "-w", f"-Wl,-z,defs,-soname,libc.so,--version-script={version_script}"]
    run_tool(*tools.create_linux_compiler_command(), *flags, source, "-o", shim_directory / "libc.so")
    for name in LIBC_ALIASES:
        (shim_directory / f"{name}.so").symlink_to("libc.so")


def _generate_shim_source(arch: str, graphics_names: Sequence[str]) -> str:
    """Return C source that defines each Bionic symbol as `bionic_NAME`, and exports it as NAME@VERSION."""
    implemented_names = re.findall(r"BRIDGE\((?!name)(\w+)\)", SHIM_SOURCE.read_text())
    forwarded_names = (BIONIC_DIRECTORY / "same-as-glibc.txt").read_text().split()
    if arch != "armv7":
        forwarded_names = [name for name in forwarded_names if not re.fullmatch(ARMV7_SYMBOL_PATTERN, name)]
    assembly_lines = []
    for name in forwarded_names:
        jump = f"jmp {name}@PLT" if arch == "x86_64" else f"b {name}"
        assembly_lines.append(f".globl bionic_{name}; .type bionic_{name}, %function; bionic_{name}: {jump}")
    for name in sorted({*implemented_names, *forwarded_names, *graphics_names}):
        assembly_lines.append(f".symver bionic_{name}, {name}@{_get_symbol_version(name)}")
    graphics_stubs = "".join(f"long bionic_{name}(void) {{ return 0; }}\n" for name in graphics_names)
    assembly = "".join(f'"{line}\\n"\n' for line in assembly_lines)
    return f'#include "{SHIM_SOURCE}"\n{graphics_stubs}__asm__(".text\\n" {assembly});\n'


def _get_symbol_version(name: str) -> str:
    for version, pattern in SYMBOL_PATTERNS_BY_VERSION.items():
        if re.fullmatch(pattern, name):
            return version
    return DEFAULT_SYMBOL_VERSION
