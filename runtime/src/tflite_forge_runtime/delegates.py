"""Delegates. A `Delegate` is an immutable configuration, so any number of models can share an instance."""

from __future__ import annotations

import ctypes
import os
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import ExitStack
from ctypes import POINTER, c_bool, c_char_p, c_int, c_int32, c_int64, c_size_t, c_void_p
from dataclasses import dataclass, field
from typing import Any, ClassVar

from tflite_forge_runtime import locate, opencl, system
from tflite_forge_runtime.cache import CacheEntry
from tflite_forge_runtime.capi import decode_string
from tflite_forge_runtime.errors import BackendUnavailableError, DelegateError
from tflite_forge_runtime.native import (
    NativeLibrary,
    PathLike,
    create_callback,
    load_first_library,
    to_loader_name,
)

_ReservedBytes = ctypes.c_byte * 128
"""Padding for option structs. Newer libraries have more fields, and read and write all of them."""
_PluginErrorReporter = ctypes.CFUNCTYPE(None, c_char_p)
ARMNN_NO_BACKEND_MESSAGE = "No known backend"
"""Part of the message that Arm NN reports when none of the requested backends is available."""


@dataclass(frozen=True)
class DelegateContext:
    """The state of the interpreter that a native delegate is created for."""

    core: NativeLibrary
    thread_count: int | None
    cleanup: ExitStack
    """This stack is unwound after the interpreter is deleted."""

    def register_delegate(
        self, library: NativeLibrary, address: int | None, delete_symbol: str, *keep_alive: object
    ) -> int:
        """Schedule the deletion of the delegate at `address` after the interpreter's, and return `address`.

        `keep_alive` are the objects that the delegate points to. They stay referenced until it is deleted.
        """
        if not address:
            raise DelegateError(
                f"{library.name} could not create the delegate.", "Load the model without the delegate."
            )
        delete_delegate = library.bind_function(delete_symbol, None, c_void_p)
        self.cleanup.callback(lambda _: delete_delegate(address), keep_alive)
        return address


class Delegate(ABC):
    display_name: ClassVar[str] = "The delegate"
    failure_fix: ClassVar[str] = "Check the delegate's options, or load without it to run on the CPU."

    @abstractmethod
    def create_native(self, context: DelegateContext, cache_entry: CacheEntry | None) -> int:
        """Return a new `TfLiteDelegate *` that stores its compiled kernels in `cache_entry`."""

    def compute_cache_key(self, context: DelegateContext) -> list[object] | None:
        """Return the options, libraries and devices that compiled kernels depend on, or None for no cache."""
        return None


class _GpuOptions(ctypes.Structure):
    _fields_ = (
        ("precision_loss", c_int32),
        ("preference", c_int32),
        ("priorities", c_int32 * 3),
        ("flags", c_int64),
        ("max_partitions", c_int32),
        ("serialization_dir", c_char_p),
        ("model_token", c_char_p),
        ("reserved", _ReservedBytes),
    )


@dataclass(frozen=True)
class GpuDelegate(Delegate):
    """TensorFlow Lite's OpenCL delegate, for Linux and Android."""

    allow_precision_loss: bool = False
    """Compute in 16-bit floats."""
    sustained_speed: bool = False
    """Tune the work-group size of each kernel. The first load can take minutes; the result is cached."""
    max_partitions: int = 1

    display_name: ClassVar[str] = "The GPU delegate"
    failure_fix: ClassVar[str] = (
        "The delegate requires an OpenCL driver whose first platform has a GPU (`clinfo` lists them), and a "
        "model with static shapes. Load without the delegate to run on the CPU."
    )
    _ENABLE_SERIALIZATION: ClassVar[int] = 1 << 3

    def compute_cache_key(self, context: DelegateContext) -> list[object] | None:
        library = locate.load_gpu_library(context.core)
        devices = opencl.list_gpus()
        return [repr(self), library.fingerprint, devices] if devices else None

    def create_native(self, context: DelegateContext, cache_entry: CacheEntry | None) -> int:
        library = locate.load_gpu_library(context.core)
        opencl.load_driver_globally()
        options = library.bind_function("TfLiteGpuDelegateOptionsV2Default", _GpuOptions)()
        options.precision_loss = bool(self.allow_precision_loss)
        options.preference = bool(self.sustained_speed)
        options.max_partitions = self.max_partitions
        if cache_entry:
            options.flags |= self._ENABLE_SERIALIZATION
            options.serialization_dir = os.fsencode(cache_entry.directory)
            options.model_token = b"gpu"
        address = library.bind_function("TfLiteGpuDelegateV2Create", c_void_p, POINTER(_GpuOptions))(options)
        return context.register_delegate(library, address, "TfLiteGpuDelegateV2Delete", options)


class _MetalOptions(ctypes.Structure):
    _fields_ = (
        ("allow_precision_loss", c_bool),
        ("wait_type", c_int),
        ("enable_quantization", c_bool),
        ("reserved", _ReservedBytes),
    )


@dataclass(frozen=True)
class MetalDelegate(Delegate):
    """TensorFlow Lite's Metal delegate, for iOS and macOS."""

    allow_precision_loss: bool = False
    enable_quantization: bool = True
    active_wait: bool = False
    """Busy-wait for the GPU, which lowers latency and uses more CPU time."""

    display_name: ClassVar[str] = "The Metal delegate"
    failure_fix: ClassVar[str] = (
        "The delegate requires a model with static shapes. Load without the delegate to run on the CPU."
    )

    def create_native(self, context: DelegateContext, cache_entry: CacheEntry | None) -> int:
        library = locate.load_metal_library(context.core)
        # TFLGpuDelegateOptionsDefault cannot be used, because Google's 2.14 frameworks do not export it.
        options = _MetalOptions(self.allow_precision_loss, bool(self.active_wait), self.enable_quantization)
        address = library.bind_function("TFLGpuDelegateCreate", c_void_p, POINTER(_MetalOptions))(options)
        return context.register_delegate(library, address, "TFLGpuDelegateDelete")


def select_gpu_delegate(precision_loss: bool, sustained_speed: bool) -> Delegate:
    """Return the GPU delegate of this operating system."""
    if system.detect_os() in ("ios", "macos"):
        return MetalDelegate(precision_loss)
    return GpuDelegate(precision_loss, sustained_speed)


class _XnnpackOptions(ctypes.Structure):
    _fields_ = (("num_threads", c_int32), ("reserved", _ReservedBytes))


def create_xnnpack_delegate(context: DelegateContext) -> int:
    """Create the delegate for a library that contains XNNPACK but does not apply it, like Google's C API."""
    core = context.core
    options = core.bind_function("TfLiteXNNPackDelegateOptionsDefault", _XnnpackOptions)()
    options.num_threads = context.thread_count or 1
    address = core.bind_function("TfLiteXNNPackDelegateCreate", c_void_p, POINTER(_XnnpackOptions))(options)
    return context.register_delegate(core, address, "TfLiteXNNPackDelegateDelete")


@dataclass(frozen=True)
class ExternalDelegate(Delegate):
    """A library that exports `tflite_plugin_create_delegate`. `options` are passed as strings, in order."""

    library: PathLike
    options: Mapping[str, object] = field(default_factory=dict)

    display_name: ClassVar[str] = "The external delegate"

    def create_native(self, context: DelegateContext, cache_entry: CacheEntry | None) -> int:
        fix = (
            "Set `library` to a TensorFlow Lite external delegate for this architecture, "
            "and install its dependencies."
        )
        library = load_plugin_library([to_loader_name(self.library)], "the external delegate", fix)
        options = {key: format_option_value(value) for key, value in self.options.items()}
        return create_plugin_delegate(self, context, library, options)


def format_option_value(value: object) -> str:
    return str(int(value)) if isinstance(value, bool) else str(value)


def load_plugin_library(candidates: list[str], description: str, fix: str) -> NativeLibrary:
    return load_first_library(candidates, "tflite_plugin_create_delegate", description, fix)


def create_plugin_delegate(
    delegate: Delegate, context: DelegateContext, library: NativeLibrary, options: Mapping[str, str]
) -> int:
    messages: list[str] = []
    reporter = create_callback(_PluginErrorReporter, lambda message: messages.append(decode_string(message)))
    string_array: Any = c_char_p * len(options)
    keys = string_array(*map(os.fsencode, options))
    values = string_array(*map(os.fsencode, options.values()))
    create_delegate = library.bind_function(
        "tflite_plugin_create_delegate", c_void_p, string_array, string_array, c_size_t, _PluginErrorReporter
    )
    address = create_delegate(keys, values, len(options), reporter)
    if not address:
        details = "".join(f"\n  {message}" for message in messages)
        error_type = BackendUnavailableError if ARMNN_NO_BACKEND_MESSAGE in details else DelegateError
        raise error_type(
            f"{delegate.display_name} in {library.name} could not be created.{details}", delegate.failure_fix
        )
    return context.register_delegate(
        library, address, "tflite_plugin_destroy_delegate", keys, values, reporter
    )
