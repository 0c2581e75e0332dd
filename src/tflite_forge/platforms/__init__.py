"""The target platforms. A `Platform` has the properties that differ between them."""

from tflite_forge.platforms import android, ios, linux, macos, windows
from tflite_forge.platforms.base import Platform, Slice

__all__ = [
    "PLATFORMS_BY_NAME",
    "android",
    "get_os_name",
    "get_platform",
    "get_slice_platform",
    "ios",
    "linux",
    "macos",
    "windows",
]

PLATFORMS_BY_NAME = {
    module.PLATFORM.name: module.PLATFORM for module in (android, ios, linux, macos, windows)
}


def get_platform(variant: str) -> Platform:
    """Return the platform of `variant`. A simulator variant belongs to the platform that it simulates."""
    platform: Platform = PLATFORMS_BY_NAME[get_os_name(variant)]
    return platform


def get_slice_platform(slice_: Slice) -> Platform:
    return get_platform(slice_.platform)


def get_os_name(variant: str) -> str:
    """Return the OS name of `variant`, such as `ios` for `ios-simulator`, even for an unsupported OS."""
    return variant.partition("-")[0]
