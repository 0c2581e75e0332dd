"""Metadata of a model's inputs and outputs, and validation and conversion of input values."""

from __future__ import annotations

import difflib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tflite_forge_runtime.errors import TensorError

Array = NDArray[Any]
Shape = tuple[int, ...]

DTYPES = {
    1: "float32",
    2: "int32",
    3: "uint8",
    4: "int64",
    6: "bool",
    7: "int16",
    8: "complex64",
    9: "int8",
    10: "float16",
    11: "float64",
    12: "complex128",
    13: "uint64",
    16: "uint32",
    17: "uint16",
}
"""The NumPy type of each numeric `TfLiteType`."""
STRING_TYPE = 5
UNSUPPORTED_TYPE_NAMES = {14: "resource", 15: "variant", 18: "int4", 19: "bfloat16"}


@dataclass(frozen=True)
class Quantization:
    """A stored integer `q` represents the real value `(q - zero_point) * scale`."""

    scale: float
    zero_point: int


@dataclass(frozen=True)
class TensorInfo:
    name: str
    """The name in the model's signature, or else `tensor_name`. It is unique and never empty."""
    tensor_name: str
    shape: Shape
    dtype: np.dtype[Any]
    """A string tensor has the type `object`."""
    quantization: Quantization | None
    open_axes: tuple[int, ...] = ()
    """The dynamic dimensions. An input may have any size along these axes without an explicit resize."""

    def is_compatible_shape(self, shape: Shape) -> bool:
        """Return whether `shape` equals this tensor's shape on every axis that is not in `open_axes`."""
        if len(shape) != len(self.shape):
            return False
        return all(size == self.shape[axis] or axis in self.open_axes for axis, size in enumerate(shape))

    def quantize(self, values: ArrayLike) -> Array:
        """Convert real `values` to this tensor's type. Values outside the type's range are clamped."""
        array = np.asarray(values)
        if self.dtype.kind not in "iu":
            return array.astype(self.dtype)
        if self.quantization or array.dtype.kind not in "iu":
            parameters = self.quantization or Quantization(1.0, 0)
            steps = array.astype(np.float64) / parameters.scale
            if np.isnan(steps).any():
                raise TensorError(
                    f"Cannot quantize NaN for {self.name!r}, which has type {self.dtype}.",
                    "Replace each NaN first, for example with np.nan_to_num(x).",
                )
            array = np.trunc(steps + np.copysign(0.5, steps)) + parameters.zero_point
        return _cast_saturating(array, self.dtype)

    def dequantize(self, values: ArrayLike) -> Array:
        """Convert stored `values` of this tensor to the real values that they represent."""
        if self.quantization is None:
            return np.asarray(values)
        steps = np.asarray(values, np.float64) - self.quantization.zero_point
        return np.asarray(steps * self.quantization.scale, np.float32)


@dataclass(frozen=True)
class Signature:
    inputs: tuple[TensorInfo, ...]
    outputs: tuple[TensorInfo, ...]


def _cast_saturating(array: Array, dtype: np.dtype[Any]) -> Array:
    """Cast `array` to the integer type `dtype`, clamping to its range.

    np.clip is incorrect here: float64 rounds the largest 64-bit integers up, out of the type's range.
    """
    limits = np.iinfo(dtype)
    with np.errstate(invalid="ignore"):
        result = np.array(array, dtype)
    result[array <= limits.min] = limits.min
    result[array >= limits.max] = limits.max
    return result


def find_tensor_index(tensors: Sequence[TensorInfo], key: int | str) -> int:
    """Return the index of the input in `tensors` whose `name`, `tensor_name` or index is `key`."""
    names = [tensor.name for tensor in tensors]
    for keys in (names, [tensor.tensor_name for tensor in tensors], list(range(len(tensors)))):
        if key in keys:
            return keys.index(key)  # type: ignore[arg-type]
    close_matches = difflib.get_close_matches(str(key), names, n=1)
    suggestion = f"Did you mean {close_matches[0]!r}? " if close_matches else ""
    raise TensorError(f"The model has no input {key!r}.", f"{suggestion}Its inputs are {names}.")


def coerce_input(tensor: TensorInfo, value: ArrayLike) -> Array:
    """Return `value` as a C-contiguous array that is valid for `tensor`, or raise `TensorError`.

    A NumPy array must already have the tensor's type. Python numbers and lists are converted.
    """
    if tensor.dtype == object:
        array = _convert_strings(tensor, value)
    elif isinstance(value, np.ndarray):
        array = value
    else:
        array = _convert_python_value(tensor, value)
    if array.dtype != tensor.dtype and array.dtype.newbyteorder() != tensor.dtype:
        raise _create_type_error(tensor, str(array.dtype))
    if array.shape != tensor.shape and not tensor.is_compatible_shape(array.shape):
        raise _create_shape_error(tensor, array.shape)
    return np.asarray(array, tensor.dtype, order="C")


def _convert_strings(tensor: TensorInfo, value: ArrayLike) -> Array:
    """Return `value` as an object array. NumPy's string types would drop trailing NUL characters."""
    array = np.array(value, object)
    for item in array.flat:
        if not isinstance(item, (str, bytes)):
            raise TensorError(
                f"Cannot set tensor: Got value of type {type(item).__name__} but expected strings "
                f"for input {tensor.name!r}.",
                f"Pass str or bytes values with shape {list(tensor.shape)}.",
            )
    return array


def _convert_python_value(tensor: TensorInfo, value: ArrayLike) -> Array:
    """Return `value` as an array, cast to the type of `tensor` if that truncates no value."""
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise TensorError(
            f"Cannot set tensor: the value for input {tensor.name!r} is not an array: {error}",
            f"Pass {tensor.dtype} values with shape {list(tensor.shape)}.",
        ) from None
    if hasattr(value, "dtype") or array.dtype.kind not in "biufc":
        return array
    if tensor.dtype.kind in "iu" and array.dtype.kind in "iu":
        converted = array.astype(tensor.dtype)
        if not np.array_equal(converted, array):
            raise _create_type_error(tensor, "int out of range")
        return converted
    if np.can_cast(array.dtype, tensor.dtype, "same_kind"):
        return array.astype(tensor.dtype)
    return array


def to_input_list(inputs: Sequence[TensorInfo], values: Any) -> Sequence[ArrayLike]:
    """Return one value for each of `inputs`, in order. `values` is one array, a list or a mapping."""
    if isinstance(values, np.ndarray) and len(inputs) == 1:
        return [values]
    if isinstance(values, Mapping):
        values_by_index = {find_tensor_index(inputs, key): value for key, value in values.items()}
        if len(values_by_index) == len(values) == len(inputs):
            return [values_by_index[index] for index in range(len(inputs))]
    elif isinstance(values, (list, tuple)) and len(values) == len(inputs):
        # For a single input, [x] is a list of inputs if x has that input's rank, and else a batch of size 1.
        if len(inputs) != 1 or getattr(values[0], "ndim", None) == len(inputs[0].shape):
            return values
        return [values]
    elif len(inputs) == 1:
        return [values]
    raise TensorError(
        f"The model needs one value for each of its inputs: {[info.name for info in inputs]}.",
        "Pass a dict with those keys, or a list in that order.",
    )


def _create_type_error(tensor: TensorInfo, actual_type: str) -> TensorError:
    if tensor.quantization:
        fix = (
            f"The input is quantized: convert real values with model.get_input({tensor.name!r}).quantize(x)."
        )
    else:
        type_name = tensor.dtype.type.__name__
        fix = f"Convert it with np.asarray(x, np.{type_name}), scaled as the model was trained."
    return TensorError(
        f"Cannot set tensor: Got value of type {actual_type} but expected type {tensor.dtype} "
        f"for input {tensor.name!r}.",
        fix,
    )


def _create_shape_error(tensor: TensorInfo, actual_shape: Shape) -> TensorError:
    if tensor.is_compatible_shape((1, *actual_shape)):
        fix = "Add the batch dimension with x[np.newaxis]."
    else:
        fix = f"Reshape the array, or call resize_input({list(actual_shape)}, {tensor.name!r}) first."
    return TensorError(
        f"Cannot set tensor: Dimension mismatch. Got {list(actual_shape)} but expected {list(tensor.shape)} "
        f"for input {tensor.name!r}.",
        fix,
    )
