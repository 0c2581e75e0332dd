"""Run TensorFlow Lite models through its C library, on desktops, boards and phones.

The public names are imported on first access. tflite-forge's command line imports `bench.options` at every
start, and must not pay for importing NumPy.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

__all__ = [
    "ArmNNDelegate",
    "Delegate",
    "DelegateError",
    "ExternalDelegate",
    "GpuDelegate",
    "InvokeError",
    "KernelCache",
    "LibraryError",
    "MetalDelegate",
    "ModelError",
    "Placement",
    "Quantization",
    "ResizeError",
    "Signature",
    "TFLiteError",
    "TensorError",
    "TensorFlowModel",
    "TensorInfo",
    "load_delegate",
]

if TYPE_CHECKING:
    from tflite_forge_runtime.armnn import ArmNNDelegate, load_delegate
    from tflite_forge_runtime.cache import KernelCache
    from tflite_forge_runtime.delegates import Delegate, ExternalDelegate, GpuDelegate, MetalDelegate
    from tflite_forge_runtime.errors import (
        DelegateError,
        InvokeError,
        LibraryError,
        ModelError,
        ResizeError,
        TensorError,
        TFLiteError,
    )
    from tflite_forge_runtime.model import TensorFlowModel
    from tflite_forge_runtime.placement import Placement
    from tflite_forge_runtime.tensors import Quantization, Signature, TensorInfo
else:
    _API_MODULES = ("errors", "cache", "delegates", "armnn", "tensors", "placement", "model")

    def __getattr__(name: str) -> object:
        if name in __all__:
            for module_name in _API_MODULES:
                module = importlib.import_module(f"{__name__}.{module_name}")
                if hasattr(module, name):
                    globals()[name] = getattr(module, name)
                    return globals()[name]
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
