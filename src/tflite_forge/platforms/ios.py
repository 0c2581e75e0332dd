"""The iOS platform: devices and simulators."""

import re
from collections.abc import Iterable

from tflite_forge.core.errors import InputError, parse_choice
from tflite_forge.core.versions import max_version, parse_version
from tflite_forge.platforms.base import (
    LINKAGES,
    Linkage,
    Platform,
    Slice,
    Target,
    ToolchainConfig,
    UpstreamConfig,
)

MIN_IOS_VERSION = "12.0"
"""The lowest iOS version for which the table of system symbols has evidence."""
XCODE_MIN_IOS_VERSION = "15.0"
"""Xcode 27 rejects a pod or a Swift package that declares a lower deployment target."""
DEVICE = Slice("ios", "arm64", MIN_IOS_VERSION)
ARM_SIMULATOR = Slice("ios-simulator", "arm64", "14.0")
INTEL_SIMULATOR = Slice("ios-simulator", "x86_64", MIN_IOS_VERSION)
SLICES = (DEVICE, ARM_SIMULATOR, INTEL_SIMULATOR)
DIRECTORY_NAMES_BY_LINKAGE: dict[Linkage, str] = {"static": "ios", "dynamic": "ios-dynamic"}

_SLICES_BY_ARCH_OPTION = {"all": SLICES, "arm64": (DEVICE,), "fat": (DEVICE, INTEL_SIMULATOR)}
_32_BIT_ARCH_PATTERN = re.compile(r"armv[67][a-z]*|armeabi.*|armhf|arm32|i[3-6]86|x86", re.IGNORECASE)

PLATFORM = Platform(
    name="ios",
    title="iOS",
    packager="apple",
    library_file="{}",
    is_universal=True,
    toolchain=ToolchainConfig(
        family="apple",
        triples={"ios": "{arch}-apple-ios{oldest}", "ios-simulator": "{arch}-apple-ios{oldest}-simulator"},
        sysroot="apple_sysroot",
        # For a newer OS version, the libc++ headers import symbols for which the table has no evidence.
        compile_min_os={slice_.name: slice_.min_os for slice_ in SLICES},
        side_files={"dynamic": "{name}.dwarf"},
    ),
    upstream=UpstreamConfig(
        configs={
            DEVICE.name: "ios_arm64",
            ARM_SIMULATOR.name: "ios_sim_arm64",
            INTEL_SIMULATOR.name: "ios_x86_64",
        },
        optional_slices={ARM_SIMULATOR.name: "the arm64 simulator"},
        linkage="static",
        required_sdk="xcode",
    ),
)


def create_target(arch: str = "all", min_ios: str = "", linkage: str = "static") -> Target:
    """Return the target for the values of --arch, --min-ios and --linkage."""
    if any(_32_BIT_ARCH_PATTERN.fullmatch(name) for name in re.split(r"[\s,]+", arch)):
        raise InputError(
            f"--arch {arch} is not supported: iOS 11 removed 32-bit support, "
            "and TensorFlow Lite requires iOS 12.",
            "Omit --arch, or use --arch arm64.",
        )
    deployment_target = _parse_min_ios(min_ios) if min_ios else ""
    selected_arch = parse_choice("--arch", arch, _SLICES_BY_ARCH_OPTION)
    selected_linkage = parse_choice("--linkage", linkage, LINKAGES)
    base_target = Target(
        name=DIRECTORY_NAMES_BY_LINKAGE[selected_linkage],
        platform=PLATFORM,
        slices=_SLICES_BY_ARCH_OPTION[selected_arch],
        linkage=selected_linkage,
        xcframework=selected_arch == "all",
        deployment_target=deployment_target,
    )
    return base_target.apply_min_os(deployment_target or MIN_IOS_VERSION, "this build")


def filter_device_slices(slices: Iterable[Slice]) -> list[Slice]:
    return [slice_ for slice_ in slices if slice_.platform == DEVICE.platform]


def compute_deployment_target(slices: Iterable[Slice]) -> str:
    """Return the deployment target that an app needs in order to use `slices`.

    Simulator slices are ignored if there is a device slice, because all arm64 simulators require iOS 14.
    """
    versioned_slices = [slice_ for slice_ in slices if slice_.min_os]
    if not versioned_slices:
        return MIN_IOS_VERSION
    relevant_slices = filter_device_slices(versioned_slices) or versioned_slices
    return max_version(slice_.min_os for slice_ in relevant_slices)


def _parse_min_ios(min_ios: str) -> str:
    if not re.fullmatch(r"[0-9]{1,2}(\.[0-9]{1,2}){0,2}", min_ios.strip()):
        raise InputError(f"Invalid value {min_ios!r} for --min-ios.", "Pass an iOS version, such as 13.0.")
    if parse_version(min_ios) < parse_version(MIN_IOS_VERSION):
        raise InputError(
            f"--min-ios {min_ios} is too old: TensorFlow Lite uses libc++ features that require iOS 12.",
            f"Use {MIN_IOS_VERSION} or newer.",
        )
    component_count = max(2, min_ios.count(".") + 1)
    return ".".join(map(str, parse_version(min_ios)[:component_count]))
