"""A model's bytes, from a file or from memory."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import io
import mmap
import os
import shutil
import tempfile
from typing import IO, Union

import numpy as np

from tflite_forge_runtime import bundle, system
from tflite_forge_runtime.errors import ModelError
from tflite_forge_runtime.native import PathLike
from tflite_forge_runtime.tensors import Array

ModelLike = Union[PathLike, bytes, bytearray, memoryview]
MAX_MODEL_BYTES = 2**31 - 2
"""The FlatBuffers verifier rejects larger buffers."""
ALIGNMENT = 64
"""Weights are used in place, and XNNPACK may read a few bytes past their end."""
MIN_SNAPSHOT_BYTES = 8 << 20
COPY_BUFFER_BYTES = 1 << 20


class ModelSource:
    """A private, aligned copy of a model, so that later changes to the original do not affect it.

    If `memory_map` is true, a model file is mapped instead of copied.
    """

    def __init__(self, model: ModelLike, model_name: str | None = None, memory_map: bool = False) -> None:
        if isinstance(model, (bytes, bytearray, memoryview)):
            self.name = "The model"
            is_bundle = bundle.is_bundle(bytes(model[:ALIGNMENT]))
            if is_bundle:
                self.data = self._extract_model(io.BytesIO(model), model_name)
            else:
                self.data = self._copy_bytes(model)
        elif isinstance(model, (str, os.PathLike)):
            self.name = os.fspath(model)
            path = os.path.expanduser(self.name)  # noqa: PTH111  Path is slow.
            self.data, is_bundle = self._read_file(path, model_name, memory_map)
        else:
            raise ModelError(
                f"model_filename must be a path or bytes, got {type(model).__name__}.",
                "Pass the path or the content of a .tflite file.",
            )
        if model_name and not is_bundle:
            raise ModelError(
                f"{self.name} is not a bundle, but model_name is {model_name!r}.", "Omit model_name."
            )
        self.address = _get_address(self.data)

    @functools.cached_property
    def sha256(self) -> str:
        return hashlib.sha256(self.data.data).hexdigest()

    def _extract_model(self, file: IO[bytes], model_name: str | None) -> Array:
        content = bundle.read_model(file, self.name, model_name, MAX_MODEL_BYTES)
        return _copy_stream(io.BytesIO(content), len(content))

    def _copy_bytes(self, content: bytes | bytearray | memoryview) -> Array:
        data = _allocate_aligned(self._check_size(memoryview(content).nbytes))
        data[:] = np.frombuffer(content, np.uint8)
        return data

    def _check_size(self, size: int) -> int:
        if size > MAX_MODEL_BYTES:
            raise ModelError(
                f"{self.name} has {size:,} bytes, and the limit is 2 GiB.", "Quantize the model or split it."
            )
        return size

    def _read_file(self, path: str, model_name: str | None, memory_map: bool) -> tuple[Array, bool]:
        """Return the model's bytes, and whether the file at `path` is a bundle."""
        try:
            with open(path, "rb") as file:  # noqa: PTH123
                if bundle.is_bundle(file.read(ALIGNMENT)):
                    return self._extract_model(file, model_name), True
                size = self._check_size(os.fstat(file.fileno()).st_size)
                padding_bytes = -size % mmap.PAGESIZE
                if memory_map and padding_bytes >= ALIGNMENT:
                    return _map_file(file), False
                return _copy_stream(file, size), False
        except OSError as error:
            raise ModelError(
                f"Could not open {self.name!r}: {error.strerror}.",
                "Check the path. In a Buildozer app, add tflite to source.include_exts.",
            ) from None


def _copy_stream(stream: io.BufferedIOBase, size: int) -> Array:
    if size >= MIN_SNAPSHOT_BYTES:
        with contextlib.suppress(OSError):  # The temporary directory is full or read-only.
            return _create_snapshot(stream)
    data = _allocate_aligned(size)
    stream.seek(0)
    return data[: stream.readinto(data.data)]


def _create_snapshot(stream: io.BufferedIOBase) -> Array:
    """Copy `stream` to an unlinked file and map it. Unlike heap pages, its pages can be evicted."""
    uses_var_tmp = system.detect_os() == "linux" and "TMPDIR" not in os.environ  # /tmp is often in memory.
    with tempfile.TemporaryFile(dir="/var/tmp" if uses_var_tmp else None) as snapshot:
        stream.seek(0)
        shutil.copyfileobj(stream, snapshot, COPY_BUFFER_BYTES)
        snapshot.write(bytes(ALIGNMENT))
        snapshot.flush()
        return _map_file(snapshot)[:-ALIGNMENT]


def _map_file(file: IO[bytes]) -> Array:
    return np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), np.uint8)


def _allocate_aligned(size: int) -> Array:
    block = np.empty(size + 2 * ALIGNMENT, np.uint8)
    start = -_get_address(block) % ALIGNMENT
    return block[start : start + size]


def _get_address(array: Array) -> int:
    return int(array.__array_interface__["data"][0])
