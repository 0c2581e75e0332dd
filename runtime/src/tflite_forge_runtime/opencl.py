"""Loading of the OpenCL driver, and enumeration of its GPUs."""

from __future__ import annotations

import ctypes
from ctypes import POINTER, c_char_p, c_int, c_size_t, c_uint, c_uint64, c_void_p

from tflite_forge_runtime.capi import decode_string
from tflite_forge_runtime.errors import LibraryError
from tflite_forge_runtime.native import NativeLibrary, load_first_library

DRIVER_FILENAMES = ("libOpenCL.so", "libOpenCL.so.1", "libOpenCL-pixel.so", "libGLES_mali.so", "libmali.so")
CL_SUCCESS = 0
CL_DEVICE_TYPE_GPU = 1 << 2
CL_DEVICE_NAME = 0x102B
CL_DRIVER_VERSION = 0x102D
CL_DEVICE_VERSION = 0x102F
MAX_HANDLE_COUNT = 16
"""The maximum number of platforms, and of devices per platform, that are enumerated."""


def _load_driver(mode: int = ctypes.DEFAULT_MODE) -> NativeLibrary | None:
    try:
        return load_first_library(DRIVER_FILENAMES, "clGetPlatformIDs", "OpenCL", "", mode)
    except LibraryError:
        return None  # The delegate reports the missing driver, or falls back to OpenGL.


def load_driver_globally() -> None:
    """Add the driver's symbols to the global namespace of the process.

    The GPU delegate tries only some of `DRIVER_FILENAMES`, and then searches the global namespace.
    """
    _load_driver(ctypes.RTLD_GLOBAL)


def list_gpus() -> list[str]:
    """Return the name, OpenCL version and driver version of each GPU."""
    driver = _load_driver()
    if driver is None:
        return []
    list_argument_types = (c_uint, POINTER(c_void_p), POINTER(c_uint))
    get_platforms = driver.bind_function("clGetPlatformIDs", c_int, *list_argument_types)
    get_devices = driver.bind_function("clGetDeviceIDs", c_int, c_void_p, c_uint64, *list_argument_types)
    platforms = (c_void_p * MAX_HANDLE_COUNT)()
    platform_count = c_uint()
    if get_platforms(MAX_HANDLE_COUNT, platforms, platform_count) != CL_SUCCESS:
        return []
    descriptions: list[str] = []
    for platform in platforms[: platform_count.value]:
        devices = (c_void_p * MAX_HANDLE_COUNT)()
        device_count = c_uint()
        if get_devices(platform, CL_DEVICE_TYPE_GPU, MAX_HANDLE_COUNT, devices, device_count) == CL_SUCCESS:
            descriptions.extend(_describe_device(driver, device) for device in devices[: device_count.value])
    return descriptions


def _describe_device(driver: NativeLibrary, device: int | None) -> str:
    get_info = driver.bind_function("clGetDeviceInfo", c_int, c_void_p, c_uint, c_size_t, c_char_p, c_void_p)

    def read_info(parameter: int) -> str:
        buffer = ctypes.create_string_buffer(1024)
        get_info(device, parameter, len(buffer), buffer, None)
        return decode_string(buffer.value).strip()

    return (
        f"{read_info(CL_DEVICE_NAME)}, {read_info(CL_DEVICE_VERSION)}, driver {read_info(CL_DRIVER_VERSION)}"
    )
