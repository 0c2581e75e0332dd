"""The types that describe a platform and a build target."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

import msgspec

from tflite_forge.core.errors import InputError
from tflite_forge.core.versions import max_version, parse_version

Variant = Literal["ios", "ios-simulator", "macos", "linux", "windows", "android"]
Linkage = Literal["static", "dynamic"]
LINKAGES: tuple[Linkage, ...] = ("static", "dynamic")

_ARCH_ALIASES = {
    **dict.fromkeys(("arm64", "arm64-v8a"), "aarch64"),
    **dict.fromkeys(("amd64", "x64", "x86-64"), "x86_64"),
    **dict.fromkeys(("arm", "armeabi", "armeabi-v7a"), "armv7"),
    **dict.fromkeys(("i386", "i686"), "x86"),
    "riscv64": "riscv",
}


def normalize_arch(name: str) -> str:
    """Return the ELF and Linux name of the architecture `name`, which can be an alias such as `amd64`."""
    name = name.strip().lower()
    return _ARCH_ALIASES.get(name, name)


class Slice(msgspec.Struct, frozen=True, order=True):
    """An architecture on a platform. 64-bit Arm is `arm64` on Apple platforms and `aarch64` elsewhere."""

    platform: Variant
    arch: str
    min_os: str = ""
    """The minimum OS version, or on Linux the minimum glibc version."""

    @property
    def name(self) -> str:
        return f"{self.platform}-{self.arch}"


@dataclass(frozen=True)
class ToolchainConfig:
    """The settings with which the pinned toolchain builds for a platform."""

    family: Literal["apple", "bionic", "gnu"]
    triples: Mapping[str, str]
    """Target triples by slice name, or else by variant. They are format strings with `arch` and `oldest`."""
    sysroot: str
    """The name of the sysroot, as a format string with `arch`."""
    compile_min_os: Mapping[str, str] = field(default_factory=dict)
    """The OS version to compile for, by slice name. For these slices, only linking uses the requested one."""
    side_files: Mapping[Linkage, str] = field(default_factory=dict)
    """The additional output file of a library, as a format string with the library's `name`."""
    unsupported_slices: Mapping[str, str] = field(default_factory=dict)
    """The fix to suggest for a slice that the toolchain cannot build, by slice name."""


@dataclass(frozen=True)
class UpstreamConfig:
    """The settings with which the upstream Bazel workspace builds for a platform."""

    configs: Mapping[str, str] = field(default_factory=dict)
    """The name of the config in .bazelrc, by slice name."""
    optional_slices: Mapping[str, str] = field(default_factory=dict)
    """The display names of the slices that are skipped if their config is missing, by slice name."""
    flags: Callable[[Slice], list[str]] = lambda slice_: []
    gpu_flags: tuple[str, ...] = ()
    linkage: Linkage = "dynamic"
    required_sdk: Literal["", "xcode", "ndk"] = ""


@dataclass(frozen=True)
class Platform:
    name: str
    title: str
    packager: Literal["apple", "desktop", "android"]
    library_file: str
    """A format string that converts a library's name to its filename."""
    toolchain: ToolchainConfig
    upstream: UpstreamConfig | None = None
    min_os_label: str = "minimum"
    """The label that is printed before a slice's `min_os`, such as `glibc` or `API`."""
    is_universal: bool = False
    """Whether a single file can contain several architectures."""
    is_opt_in: bool = False
    """Whether a recipe must list this platform explicitly for a component to support it."""

    @property
    def has_java(self) -> bool:
        return self.packager == "android"

    @property
    def has_frameworks(self) -> bool:
        """Whether components are separate frameworks. If not, they are linked into a single library."""
        return self.packager == "apple"


@dataclass(frozen=True)
class Target:
    """A build target, which corresponds to the directory `dist/<name>/`."""

    name: str
    platform: Platform
    slices: tuple[Slice, ...]
    linkage: Linkage = "dynamic"
    xcframework: bool = False
    deployment_target: str = ""
    """The minimum OS version that the user requested, or an empty string."""

    def apply_min_os(self, min_os: str, required_by: str) -> Target:
        """Return a copy whose slices require at least `min_os`.

        Raise an InputError that names `required_by` if `deployment_target` is lower than `min_os`.
        """
        if self.deployment_target and parse_version(self.deployment_target) < parse_version(min_os):
            raise InputError(
                f"{self.platform.title} {self.deployment_target} is too old: "
                f"{required_by} requires {min_os}.",
                f"Use {min_os} or newer.",
            )
        slices = tuple(
            Slice(slice_.platform, slice_.arch, max_version([slice_.min_os, min_os]))
            for slice_ in self.slices
        )
        return replace(self, slices=slices)
