"""The input values for a benchmark, and conversion of outputs to comparable values."""

from __future__ import annotations

import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from tflite_forge_runtime.errors import TensorError
from tflite_forge_runtime.tensors import Array, TensorInfo


def generate_random_inputs(inputs: tuple[TensorInfo, ...]) -> list[Array]:
    """Return seeded random values, which are the same in every process.

    Unquantized integers wider than 8 bits are 0 or 1, because they may be indices or sizes.
    """
    generator = np.random.default_rng(0)

    def generate_values(info: TensorInfo) -> Any:
        if info.dtype == object:
            return np.full(info.shape, b"some text", object)
        if info.dtype.kind in "fc":
            return generator.random(info.shape)
        if info.quantization or (info.dtype.kind in "iu" and info.dtype.itemsize == 1):
            return generator.integers(np.iinfo(info.dtype).min, np.iinfo(info.dtype).max, info.shape)
        return generator.integers(0, 2, info.shape)

    return [np.asarray(generate_values(info), info.dtype) for info in inputs]


def read_input_file(path: str) -> dict[Any, Array]:
    """Return the arrays of a .npz file by name, the array of a .npy file as input 0, or {} for no `path`."""
    if not path:
        return {}
    try:
        content = np.load(Path(path).expanduser(), allow_pickle=False)
        return {0: content} if isinstance(content, np.ndarray) else dict(content)
    except (OSError, ValueError, EOFError, zipfile.BadZipFile):
        raise TensorError(
            f"--input {path} is not a NumPy file of numbers.",
            "Write it with np.save(), or with np.savez() and the inputs' names.",
        ) from None


def to_comparable_array(info: TensorInfo, output: Array) -> Array:
    """Return `output` as dequantized floats or complex numbers. Each string is replaced by its CRC-32."""
    if info.dtype == object:
        return np.reshape([float(zlib.crc32(item)) for item in output.flat], output.shape)
    return info.dequantize(output).astype(complex if info.dtype.kind == "c" else float)


def compute_quantized_range(info: TensorInfo) -> float | None:
    """Return the width of the real range that the tensor can represent, or None if it is not quantized."""
    if not info.quantization:
        return None
    step_count: int = 2 ** (8 * info.dtype.itemsize) - 1
    return info.quantization.scale * step_count
