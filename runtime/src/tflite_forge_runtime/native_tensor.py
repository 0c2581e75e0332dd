"""Direct access to `TfLiteTensor` of `tensorflow/lite/core/c/common.h`, whose layout is part of the C API."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Sequence
from ctypes import POINTER, c_bool, c_char_p, c_float, c_int, c_int32, c_size_t, c_void_p

import numpy as np

from tflite_forge_runtime.capi import decode_string
from tflite_forge_runtime.errors import ModelError
from tflite_forge_runtime.tensors import (
    DTYPES,
    STRING_TYPE,
    UNSUPPORTED_TYPE_NAMES,
    Array,
    Quantization,
    Shape,
    TensorInfo,
)

DYNAMIC_ALLOCATION = 4
"""The allocation type of a tensor whose shape is determined during inference."""
CONSTANT_ALLOCATIONS = (1, 5)
"""The allocation types of a tensor that is stored in the model's file, or is computed once."""
RESOURCE_TYPE = 14

IntArray = POINTER(c_int)
"""A pointer to `TfLiteIntArray`, which has the length followed by the elements."""
_UnboundedBuffer = ctypes.c_char * (sys.maxsize // 2)
"""One array type that is sliced to any size. ctypes creates a type per size slowly, and never frees it."""


class _Quantization(ctypes.Structure):
    _fields_ = (("type", c_int), ("params", c_void_p))


class NativeTensor(ctypes.Structure):
    _fields_ = (
        ("type", c_int),
        ("data", c_void_p),
        ("dims", IntArray),
        ("scale", c_float),
        ("zero_point", c_int32),
        ("allocation_type", c_int),
        ("bytes", c_size_t),
        ("allocation", c_void_p),
        ("name", c_char_p),
        ("delegate", c_void_p),
        ("buffer_handle", c_int),
        ("data_is_stale", c_bool),
        ("is_variable", c_bool),
        ("quantization", _Quantization),
        ("sparsity", c_void_p),
        ("dims_signature", IntArray),
    )

    @property
    def shape(self) -> Shape:
        return tuple(self.dims[1 : 1 + self.dims[0]]) if self.dims else ()

    def to_info(self, name: str) -> TensorInfo:
        if self.type not in DTYPES and self.type != STRING_TYPE:
            type_name = UNSUPPORTED_TYPE_NAMES.get(self.type, self.type)
            raise ModelError(
                f"The model's tensor {name!r} has the unsupported type {type_name}.",
                "Inputs and outputs must be strings, booleans, or numbers of a NumPy type. "
                "Convert the model again with such inputs and outputs.",
            )
        dtype = np.dtype(DTYPES.get(self.type, object))
        shape = self.shape
        quantization = None
        if self.scale and dtype.kind in "iu":
            quantization = Quantization(self.scale, self.zero_point)
        signature = self.dims_signature
        declared_sizes = signature[1 : 1 + signature[0]] if signature and signature[0] == len(shape) else ()
        open_axes = tuple([axis for axis, size in enumerate(declared_sizes) if size < 0])
        return TensorInfo(name, decode_string(self.name), shape, dtype, quantization, open_axes)

    def create_view(self, dtype: np.dtype[np.generic], shape: Shape) -> Array | None:
        """Return a view of the tensor's buffer, or None if the buffer is too small for `dtype` and `shape`.

        The view is valid until the library reallocates the buffer.
        """
        size = self.bytes if self.data else 0
        try:
            return np.ndarray(shape, dtype, memoryview(_UnboundedBuffer.from_address(self.data or 1))[:size])
        except TypeError:
            return None


class TensorSnapshot:
    """A copy of the `TfLiteTensor` structs of one graph."""

    def __init__(self, address: int, count: int, shape_tensor_indices: Sequence[int]) -> None:
        """`shape_tensor_indices` identifies the tensors that are the shape input of a RESHAPE."""
        self._shape_tensor_indices = shape_tensor_indices
        self.addresses = range(address, address + count * ctypes.sizeof(NativeTensor))
        self._structs = ctypes.string_at(address, len(self.addresses))

    @property
    def is_static(self) -> bool:
        """True if inference changes no shape and reallocates no tensor."""
        allocation_types = self._read_low_bytes(NativeTensor.allocation_type.offset)
        if DYNAMIC_ALLOCATION in allocation_types:
            return False
        # After a RESHAPE to a computed shape, memory is planned during inference without a dynamic tensor.
        return all(allocation_types[index] in CONSTANT_ALLOCATIONS for index in self._shape_tensor_indices)

    @property
    def is_stateful(self) -> bool:
        """True if the graph has a variable tensor or a resource tensor."""
        has_variable = any(self._read_low_bytes(NativeTensor.is_variable.offset))
        return has_variable or RESOURCE_TYPE in self._read_low_bytes(NativeTensor.type.offset)

    def _read_low_bytes(self, field_offset: int) -> bytes:
        """Return the least significant byte of the field at `field_offset`, for each tensor."""
        return self._structs[field_offset :: ctypes.sizeof(NativeTensor)]
