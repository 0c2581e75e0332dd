"""Finds the Android NDK, and checks that the checkout can be built with it."""

import os
import re
from collections.abc import Sequence

from tflite_forge.backends.ndk import NDK_DOWNLOAD_HINT, Ndk, open_ndk, validate_api_levels
from tflite_forge.backends.upstream.checkout import Checkout
from tflite_forge.core.errors import InputError
from tflite_forge.platforms.base import Slice

NDK_PATH_VARIABLES = ("ANDROID_NDK_HOME", "ANDROID_NDK_ROOT")
HOST_TAG = "linux-x86_64"
MIN_RULES_NDK_VERSION = 25
"""From this major version on, upstream uses rules_android_ndk, which also accepts every later NDK."""


def resolve_ndk_path(ndk_option: str) -> str:
    """Return `ndk_option`, or else the first nonempty variable in `NDK_PATH_VARIABLES`, or else ""."""
    candidates = [ndk_option, *(os.environ.get(name, "") for name in NDK_PATH_VARIABLES)]
    return next(filter(None, candidates), "")


def read_ndk(ndk_path: str, slices: Sequence[Slice]) -> Ndk:
    """Open the NDK at `ndk_path`. Raise InputError unless it can build `slices` on Linux."""
    if not ndk_path:
        raise InputError(
            f"The build needs an Android NDK, but neither --ndk nor {NDK_PATH_VARIABLES[0]} is set.",
            NDK_DOWNLOAD_HINT,
        )
    ndk = open_ndk(ndk_path)
    toolchain_directory = ndk.directory / "toolchains" / "llvm" / "prebuilt" / HOST_TAG
    if not (toolchain_directory / "bin" / "clang").is_file():
        other_hosts = [path.name for path in toolchain_directory.parent.glob("*-*") if path.name != HOST_TAG]
        reason = f"is for {other_hosts[0]}" if other_hosts else "has no Clang for Linux"
        raise InputError(
            f"The NDK in {ndk.directory} {reason}, but the build runs on Linux.", NDK_DOWNLOAD_HINT
        )
    validate_api_levels(ndk, toolchain_directory / "sysroot", slices)
    return ndk


def read_supported_versions(checkout: Checkout) -> list[int]:
    """Return the major NDK versions that configure.py lists in ascending order, or [] if it has no list."""
    configure_code = checkout.read_code("configure.py")
    match = re.search(r"_SUPPORTED_ANDROID_NDK_VERSIONS\s*=\s*\[([^\]]*)\]", configure_code)
    if not match:
        return []
    return sorted(map(int, re.findall(r"\b[0-9]{1,3}\b", match[1])))


def check_ndk_version(ndk: Ndk, checkout: Checkout) -> list[str]:
    """Raise InputError if `checkout` cannot use `ndk`. Return a warning if `ndk` is usable but unlisted."""
    supported_versions = read_supported_versions(checkout)
    if not supported_versions or ndk.major_version in supported_versions:
        return []
    source_name = checkout.source.display_name
    version_list = ", ".join(f"r{version}" for version in supported_versions)
    latest_version = supported_versions[-1]
    if min(ndk.major_version, latest_version) >= MIN_RULES_NDK_VERSION:
        return [f"{source_name} lists NDK {version_list} as supported, but this NDK is r{ndk.major_version}."]
    fix = f"Set --ndk to the Linux NDK r{latest_version}"
    if ndk.major_version > latest_version:
        fix += ", or set --upstream to a newer version"
    raise InputError(
        f"{source_name} cannot be built with NDK r{ndk.major_version}: "
        f"its Bazel rules support {version_list}.",
        f"{fix}.",
    )
