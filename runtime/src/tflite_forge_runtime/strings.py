"""The encoding of a string tensor: the count, each start offset, the final end offset, then the strings."""

from __future__ import annotations

import numpy as np

from tflite_forge_runtime.errors import TensorError
from tflite_forge_runtime.tensors import Array, Shape

MAX_TENSOR_BYTES = 2**31 - 1


def pack_strings(array: Array) -> bytes:
    items = [item.encode(errors="surrogateescape") if isinstance(item, str) else item for item in array.flat]
    header_size = 4 * (len(items) + 2)
    offsets = np.cumsum([header_size, *map(len, items)])
    if offsets[-1] > MAX_TENSOR_BYTES:
        raise TensorError(
            f"A string input has {offsets[-1]:,} bytes, and the limit is 2 GiB.",
            "Pass the strings in smaller batches.",
        )
    return b"".join([np.array([len(items), *offsets], np.int32).tobytes(), *items])


def unpack_strings(data: bytes, shape: Shape) -> Array:
    """Decode `data`, which may be empty if the operator produced no strings."""
    array = np.full(shape, b"", object)
    count = min(array.size, int.from_bytes(data[:4], "little"))
    offsets = np.frombuffer(data, np.int32, count + 1, 4).tolist() if count else []
    items = [data[start:end] for start, end in zip(offsets, offsets[1:])]
    array.reshape(-1)[:count] = np.array(items, object)
    return array
