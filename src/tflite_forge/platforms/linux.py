"""The Linux platform with glibc: desktops and Arm boards."""

from tflite_forge.core.errors import parse_choice
from tflite_forge.platforms.base import (
    Platform,
    Slice,
    Target,
    ToolchainConfig,
    UpstreamConfig,
    normalize_arch,
)

MIN_GLIBC_VERSION = "2.28"
RUNNER_SLICE = Slice("linux", "x86_64", MIN_GLIBC_VERSION)
"""The slice of the machine that runs builds, which can therefore execute its binaries."""


def _get_upstream_flags(slice_: Slice) -> list[str]:
    # GCC supports the AVX-VNNI-INT8 instructions only from version 13.
    return ["--define=xnn_enable_avxvnniint8=false"] if slice_.arch == "x86_64" else []


PLATFORM = Platform(
    name="linux",
    title="Linux",
    packager="desktop",
    library_file="lib{}.so",
    min_os_label="glibc",
    toolchain=ToolchainConfig(
        family="gnu", triples={"linux": "{arch}-unknown-linux-gnu"}, sysroot="linux_{arch}_sysroot"
    ),
    upstream=UpstreamConfig(
        configs={"linux-aarch64": "elinux_aarch64"},
        flags=_get_upstream_flags,
        gpu_flags=("--copt=-DCL_DELEGATE_NO_GL", "--copt=-DMESA_EGL_NO_X11_HEADERS", "--copt=-DEGL_NO_X11"),
    ),
)


def create_target(arch: str = "x86_64", prefix: str = "linux") -> Target:
    """Return the target `<prefix>-<arch>` for the value of --arch."""
    selected_arch = parse_choice("--arch", normalize_arch(arch), ("x86_64", "aarch64"))
    return Target(f"{prefix}-{selected_arch}", PLATFORM, (Slice("linux", selected_arch, MIN_GLIBC_VERSION),))
