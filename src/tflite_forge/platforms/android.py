"""The Android platform."""

import re

from tflite_forge.core.errors import InputError, parse_choice
from tflite_forge.platforms.base import (
    Platform,
    Slice,
    Target,
    ToolchainConfig,
    UpstreamConfig,
    normalize_arch,
)

ABIS = {"aarch64": "arm64-v8a", "armv7": "armeabi-v7a", "x86": "x86", "x86_64": "x86_64"}
DEFAULT_ABIS = ("arm64-v8a", "armeabi-v7a", "x86_64")
MIN_API_LEVEL = 21
"""The first API level with 64-bit support, and the minimum that current NDKs and Flutter target."""

PLATFORM = Platform(
    name="android",
    title="Android",
    packager="android",
    library_file="lib{}.so",
    min_os_label="API",
    is_opt_in=True,
    toolchain=ToolchainConfig(
        family="bionic",
        triples={
            "android": f"{{arch}}-linux-android{MIN_API_LEVEL}",
            "android-armv7": f"armv7a-linux-androideabi{MIN_API_LEVEL}",
        },
        sysroot="android_sysroot",
        side_files={"dynamic": "lib{name}.so.dbg"},
        unsupported_slices={
            "android-x86": "Remove x86 from --abi, or build with --upstream debian and an NDK."
        },
    ),
    upstream=UpstreamConfig(
        configs={
            "android-aarch64": "android_arm64",
            "android-armv7": "android_arm",
            "android-x86": "android_x86",
            "android-x86_64": "android_x86_64",
        },
        required_sdk="ndk",
    ),
)


def create_target(abis: list[str], min_sdk: str = str(MIN_API_LEVEL)) -> Target:
    """Return the target for the values of --abi and --min-sdk. An element of `abis` can list several ABIs."""
    abi_names = [name for value in abis for name in re.split(r"[\s,]+", value) if name]
    selected_abis = {_parse_abi(name) for name in abi_names or DEFAULT_ABIS}
    api_level = _parse_api_level(min_sdk)
    slices = tuple(create_slice(arch, api_level) for arch, abi in ABIS.items() if abi in selected_abis)
    return Target("android", PLATFORM, slices, deployment_target=api_level)


def create_slice(arch: str, api_level: str) -> Slice:
    return Slice("android", arch, api_level)


def _parse_abi(name: str) -> str:
    return parse_choice("--abi", ABIS.get(normalize_arch(name), name), ABIS.values())


def _parse_api_level(min_sdk: str) -> str:
    match = re.fullmatch(r"(?:android-)?([1-9][0-9])", min_sdk.strip().lower())
    if not match:
        raise InputError(
            f"Invalid value {min_sdk!r} for --min-sdk.", "Pass an Android API level, such as 21."
        )
    return match[1]
