"""One graph of an interpreter, either the main graph or a signature's: its tensors, and inference."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tflite_forge_runtime import strings
from tflite_forge_runtime.capi import STATUS_OK, Api, decode_string
from tflite_forge_runtime.errors import InvokeError, TFLiteError
from tflite_forge_runtime.native_tensor import NativeTensor, TensorSnapshot
from tflite_forge_runtime.tensors import Array, Shape, TensorInfo

ErrorFactory = Callable[[type[TFLiteError], str, str], TFLiteError]
"""Creates an exception from its type, the problem and the fix, and adds TensorFlow Lite's messages."""
DIRECTIONS = ("Input", "Output")
"""These strings are part of the names of the C functions."""


class Graph:
    inputs: tuple[TensorInfo, ...]
    outputs: tuple[TensorInfo, ...]
    input_views: list[Array]
    output_views: list[Array]
    """Views of the tensors' buffers. Both lists are empty if inference could reallocate the buffers."""

    def __init__(self, api: Api, interpreter: int, runner: int | None, create_error: ErrorFactory) -> None:
        """`interpreter` and `runner` are the addresses of a `TfLiteInterpreter` and a signature runner.

        A signature of the main graph runs through `interpreter`, so that its tensors keep the model's order.
        """
        self._api = api
        self._create_error = create_error
        self._interpreter = interpreter
        self._runner = runner
        self._signature_keys = {direction: self._list_signature_keys(direction) for direction in DIRECTIONS}
        runner_addresses = {direction: self._list_runner_addresses(direction) for direction in DIRECTIONS}
        main_addresses = {direction: self._list_main_addresses(direction) for direction in DIRECTIONS}
        self.is_main = all(
            set(runner_addresses[direction]) <= set(main_addresses[direction]) for direction in DIRECTIONS
        )
        addresses = main_addresses if self.is_main else runner_addresses
        self._signature_names = {}
        for direction in DIRECTIONS:
            names = map(decode_string, self._signature_keys[direction])
            names_by_address = dict(zip(runner_addresses[direction], names))
            self._signature_names[direction] = [
                names_by_address.get(address, "") for address in addresses[direction]
            ]
        self._function_prefix = "Interpreter" if self.is_main else "SignatureRunner"
        self._handle = interpreter if self.is_main else runner
        invoke_function = api.bind_unchecked(f"{self._function_prefix}Invoke")
        self.invoke = functools.partial(invoke_function, ctypes.c_void_p(self._handle))
        """Runs the graph on the current contents of its input tensors, and returns the status."""

    def resize_input(self, index: int, shape: Shape) -> bool:
        key = index if self.is_main else self._signature_keys["Input"][index]
        resize_tensor = getattr(self._api, f"{self._function_prefix}ResizeInputTensor")
        dims = (ctypes.c_int * len(shape))(*shape)
        return bool(resize_tensor(self._handle, key, dims, len(shape)) == STATUS_OK)

    def allocate_tensors(self) -> bool:
        self.input_views = []
        self.output_views = []
        return bool(getattr(self._api, f"{self._function_prefix}AllocateTensors")(self._handle) == STATUS_OK)

    def refresh_tensors(self, snapshots: Sequence[TensorSnapshot]) -> None:
        """Update the tensors' metadata and views. Call this after each allocation.

        If `snapshots` has no snapshot of this graph, the views stay empty.
        """
        inputs = self._list_tensors("Input")
        outputs = self._list_tensors("Output")
        self.inputs = self._describe_tensors("Input", inputs)
        self.outputs = self._describe_tensors("Output", outputs)
        self.input_views = []
        self.output_views = []
        if not outputs:
            return
        output_address = ctypes.addressof(outputs[0])
        if any(output_address in snapshot.addresses and snapshot.is_static for snapshot in snapshots):
            self.input_views = list(map(self._create_tensor_view, inputs, self.inputs))
            self.output_views = list(map(self._create_tensor_view, outputs, self.outputs))

    def run_inference(self, arrays: Sequence[Array], output_count: int | None) -> list[Array]:
        """Return copies of the first `output_count` outputs, or of all outputs if it is None.

        `arrays` must have the types and shapes of the inputs.
        """
        if self.output_views:
            for view, array in zip(self.input_views, arrays):
                view[...] = array
        else:
            for tensor, info, array in zip(self._list_tensors("Input"), self.inputs, arrays):
                self._write_tensor(tensor, info, array)
        if self.invoke() != STATUS_OK:
            raise self.create_invoke_error()
        if self.output_views:
            return [view.copy() for view in self.output_views[:output_count]]
        return list(map(self._read_tensor, self._list_tensors("Output")[:output_count], self.outputs))

    def create_invoke_error(self) -> TFLiteError:
        return self._create_error(
            InvokeError, "failed during inference", "Check the values and shapes of the inputs."
        )

    def _write_tensor(self, tensor: NativeTensor, info: TensorInfo, array: Array) -> None:
        if info.dtype == object:
            array = np.frombuffer(strings.pack_strings(array), np.uint8)
            self._api.TensorRealloc(array.size, ctypes.addressof(tensor))
        self._require_view(tensor, array.dtype, array.shape)[...] = array

    def _read_tensor(self, tensor: NativeTensor, info: TensorInfo) -> Array:
        if info.dtype == object:
            data = ctypes.string_at(tensor.data, tensor.bytes) if tensor.data else b""
            return strings.unpack_strings(data, tensor.shape)
        return self._create_tensor_view(tensor, info).copy()

    def _create_tensor_view(self, tensor: NativeTensor, info: TensorInfo) -> Array:
        return self._require_view(tensor, info.dtype, tensor.shape)

    def _require_view(self, tensor: NativeTensor, dtype: np.dtype[Any], shape: Shape) -> Array:
        view = tensor.create_view(dtype, shape)
        if view is None:
            raise self._create_error(
                InvokeError,
                f"has no allocated buffer for the input or output {decode_string(tensor.name)!r}",
                "Check that the model runs in another runtime, or convert it again.",
            )
        return view

    def _describe_tensors(self, direction: str, tensors: list[NativeTensor]) -> tuple[TensorInfo, ...]:
        """Return the metadata of `tensors`, with a unique name for each tensor."""
        infos: dict[str, TensorInfo] = {}
        for index, (tensor, signature_name) in enumerate(zip(tensors, self._signature_names[direction])):
            name = signature_name or decode_string(tensor.name) or f"{direction.lower()}_{index}"
            while name in infos:
                name += f"_{index}"
            infos[name] = tensor.to_info(name)
        return tuple(infos.values())

    def _list_tensors(self, direction: str) -> list[NativeTensor]:
        if self.is_main:
            addresses = self._list_main_addresses(direction)
        else:
            addresses = self._list_runner_addresses(direction)
        return list(map(NativeTensor.from_address, addresses))

    def _list_signature_keys(self, direction: str) -> list[bytes]:
        if not self._runner:
            return []
        count = getattr(self._api, f"SignatureRunnerGet{direction}Count")(self._runner)
        get_name = getattr(self._api, f"SignatureRunnerGet{direction}Name")
        return [get_name(self._runner, index) for index in range(count)]

    def _list_runner_addresses(self, direction: str) -> list[int]:
        if not self._runner:  # The library may have no signature functions.
            return []
        get_tensor = getattr(self._api, f"SignatureRunnerGet{direction}Tensor")
        return [get_tensor(self._runner, key) for key in self._signature_keys[direction]]

    def _list_main_addresses(self, direction: str) -> list[int]:
        count = getattr(self._api, f"InterpreterGet{direction}TensorCount")(self._interpreter)
        get_tensor = getattr(self._api, f"InterpreterGet{direction}Tensor")
        return [get_tensor(self._interpreter, index) for index in range(count)]
