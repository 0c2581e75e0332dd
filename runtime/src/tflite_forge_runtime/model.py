"""`TensorFlowModel`, the class that applications use."""

from __future__ import annotations

import contextlib
import math
import operator
import os
import threading
import warnings
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Union

import numpy as np
from numpy.typing import ArrayLike

from tflite_forge_runtime import capi, memory
from tflite_forge_runtime.cache import KernelCache
from tflite_forge_runtime.delegates import Delegate, select_gpu_delegate
from tflite_forge_runtime.errors import (
    DelegateError,
    LibraryError,
    ModelError,
    ResizeError,
    TensorError,
    TFLiteError,
)
from tflite_forge_runtime.interpreter import CachedDelegateError, Interpreter, InterpreterConfig
from tflite_forge_runtime.native import PathLike
from tflite_forge_runtime.placement import Placement
from tflite_forge_runtime.source import ModelLike, ModelSource
from tflite_forge_runtime.tensors import (
    Array,
    Shape,
    Signature,
    TensorInfo,
    coerce_input,
    find_tensor_index,
    to_input_list,
)

Inputs = Union[ArrayLike, Sequence[ArrayLike], Mapping[Any, ArrayLike]]
_FastPath = tuple[Shape, Any, Array, Callable[[], int], Array]
"""The only input's shape, dtype and view, `Graph.invoke`, and the first output's view, for `pred`."""
MAX_THREAD_COUNT = 256
MAX_ELEMENT_COUNT = 2**31 - 1
"""TensorFlow Lite's kernels count elements in 32 bits."""


class TensorFlowModel:
    """A TensorFlow Lite model. Calls from several threads are serialized by a lock."""

    def __init__(
        self,
        model_filename: ModelLike | None = None,
        num_threads: int | None = None,
        use_gpu: bool = False,
        precision_loss: bool = False,
        sustained_speed: bool = False,
        *,
        library: PathLike | None = None,
    ) -> None:
        """`library` is TensorFlow Lite's C library or its directory. The others are defaults for `load()`."""
        self._default_model = model_filename
        self._default_thread_count = num_threads
        self._library = library
        self._gpu_delegate = select_gpu_delegate(precision_loss, sustained_speed) if use_gpu else None
        self._lock = threading.RLock()
        self._interpreter: Interpreter | None = None
        self._pending_config: InterpreterConfig | None = None
        """The configuration to load before the next use, after the interpreter had to be discarded."""
        self._fast_path: _FastPath | None = None
        _LIVE_MODELS.add(self)

    def load(
        self,
        model_filename: ModelLike | None = None,
        num_threads: int | None = None,
        *,
        delegates: Delegate | Iterable[Delegate] = (),
        cache: KernelCache | bool = True,
        signature: str | None = None,
        model_name: str | None = None,
        memory_map: bool = False,
    ) -> None:
        """Load a model from a path or from bytes. If that fails, the previous model stays loaded.

        If `memory_map` is true, the file is mapped instead of copied, and must not change until `close()`.
        """
        kernel_cache = KernelCache() if cache is True else cache or None
        thread_count = _normalize_thread_count(
            self._default_thread_count if num_threads is None else num_threads
        )
        requested_delegates = _normalize_delegates(delegates)
        model = self._default_model if model_filename is None else model_filename
        if model is None:
            raise ModelError("model_filename is not set.", "Pass it to load() or to TensorFlowModel().")
        with self._lock:
            api = capi.load_api(self._library)
            source = ModelSource(model, model_name, memory_map)
            config = InterpreterConfig(
                api, source, thread_count, requested_delegates, kernel_cache, signature
            )
            if requested_delegates or not self._gpu_delegate:
                self._replace_interpreter(config)
                return
            try:
                self._replace_interpreter(replace(config, delegates=(self._gpu_delegate,)))
                return
            # ModelError is included because XNNPACK implements some operators that have no builtin kernel.
            except (DelegateError, LibraryError, ModelError) as error:
                gpu_failure = error.cause
            self._replace_interpreter(config)
            warnings.warn(f"The model runs on the CPU. {gpu_failure}", RuntimeWarning, stacklevel=2)

    def get_input_shape(self, input: int | str = 0) -> list[int]:
        return list(self.get_input(input).shape)

    def get_input(self, input: int | str = 0) -> TensorInfo:
        inputs = self.inputs
        return inputs[find_tensor_index(inputs, input)]

    def resize_input(
        self, shape: Iterable[int], input: int | str = 0, *, signature: str | None = None
    ) -> None:
        self.resize_inputs({input: shape}, signature=signature)

    def resize_inputs(self, shapes: Mapping[Any, Iterable[int]], *, signature: str | None = None) -> None:
        """Resize several inputs atomically. The keys of `shapes` are input names or indices."""
        with self._lock:
            interpreter = self._require_interpreter()
            inputs = interpreter.get_graph(signature).inputs
            new_shapes = {
                find_tensor_index(inputs, key): _normalize_shape(shape) for key, shape in shapes.items()
            }
            if all(inputs[index].shape == shape for index, shape in new_shapes.items()):
                return
            new_config = interpreter.create_resized_config(signature, new_shapes)
            try:
                if not self._try_resize_in_place(interpreter, signature, new_shapes):
                    self._replace_interpreter(new_config)
            except (ModelError, DelegateError) as error:
                changes = ", ".join(
                    f"{inputs[index].name!r} to {list(shape)}" for index, shape in new_shapes.items()
                )
                raise ResizeError(
                    f"Cannot resize {changes}: {error.cause}",
                    "The model keeps its previous shapes. Use a shape that its operators support, resize "
                    "dependent inputs together with resize_inputs(), or convert the model with that shape.",
                ) from None

    def pred(self, x: Inputs, signature: str | None = None) -> Array:
        """Run the model and return its first output."""
        with self._lock:
            if (fast_path := self._fast_path) and signature is None and type(x) is np.ndarray:
                shape, dtype, input_view, invoke, output_view = fast_path
                if x.shape == shape and x.dtype is dtype:
                    input_view[...] = x
                    if invoke():
                        raise self._require_interpreter().get_graph(None).create_invoke_error()
                    return output_view.copy()
            if not (outputs := self._run_inference(x, signature, 1)):
                raise TensorError("The model has no outputs.", "Call run() instead of pred().")
            return outputs.popitem()[1]

    def run(self, inputs: Inputs, signature: str | None = None) -> dict[str, Array]:
        """Run the model and return every output by name, in the model's order.

        `inputs` is one array, a list with one array for each input, or a mapping from names or indices.
        """
        with self._lock:
            return self._run_inference(inputs, signature, None)

    @property
    def inputs(self) -> tuple[TensorInfo, ...]:
        with self._lock:
            return self._require_interpreter().get_graph(None).inputs

    @property
    def outputs(self) -> tuple[TensorInfo, ...]:
        with self._lock:
            return self._require_interpreter().get_graph(None).outputs

    @property
    def signatures(self) -> dict[str, Signature]:
        """The model's signatures by name. The dict is empty if the model has none."""
        with self._lock:
            interpreter = self._require_interpreter()
            graphs = {name: interpreter.get_graph(name) for name in interpreter.signatures}
            return {name: Signature(graph.inputs, graph.outputs) for name, graph in graphs.items()}

    @property
    def placement(self) -> Placement | None:
        """The operator count of each delegate, or None where it cannot be read, as in kivy-ios."""
        with self._lock:
            return self._require_interpreter().placement

    @property
    def cache_status(self) -> str | None:
        """`loaded` if compiled kernels were read from the cache, `saved` if they were written, or None."""
        with self._lock:
            return self._require_interpreter().cache_status

    def close(self) -> None:
        """Free the native memory now. Otherwise it is freed when the object is garbage-collected."""
        with self._lock:
            interpreter = self._interpreter
            self._clear_interpreter(pending_config=None)
            if interpreter:
                interpreter.close()

    def __copy__(self) -> TensorFlowModel:
        """Return a model that shares this model's bytes, and creates a separate interpreter on first use."""
        duplicate = object.__new__(type(self))
        with self._lock:
            vars(duplicate).update(vars(self))
            duplicate._lock = threading.RLock()
            duplicate._clear_interpreter(
                self._interpreter.config if self._interpreter else self._pending_config
            )
        _LIVE_MODELS.add(duplicate)
        return duplicate

    def __enter__(self) -> TensorFlowModel:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _require_interpreter(self) -> Interpreter:
        if self._pending_config:
            self._set_interpreter(_create_interpreter(self._pending_config))
        if (interpreter := self._interpreter) is None:
            raise ModelError("No model is loaded.", "Call load() first.")
        return interpreter

    def _try_resize_in_place(
        self, interpreter: Interpreter, signature: str | None, shapes: dict[int, Shape]
    ) -> bool:
        """Return whether `interpreter` was resized. After a failure, the next use restores the old shapes."""
        if not interpreter.can_resize_in_place:
            return False
        self._clear_interpreter(pending_config=interpreter.config)
        baseline_bytes = memory.read_nonresident_bytes()
        if not interpreter.resize_in_place(signature, shapes) or memory.describe_overcommit(baseline_bytes):
            interpreter.close()
            return False
        self._set_interpreter(interpreter)
        return True

    def _replace_interpreter(self, config: InterpreterConfig) -> None:
        """Create an interpreter for `config`, and close the previous interpreter only if that succeeds."""
        # A GPU driver reserves more memory than it uses, so models with delegates are not checked.
        should_check_memory = config.shapes and not config.delegates
        baseline_bytes = memory.read_nonresident_bytes() if should_check_memory else 0
        interpreter = _create_interpreter(config)
        if should_check_memory and (cause := memory.describe_overcommit(baseline_bytes)):
            interpreter.close()
            raise ModelError(cause, "Use smaller inputs.")
        self.close()
        self._set_interpreter(interpreter)
        if config.delegates and interpreter.placement and not interpreter.placement.requested:
            message = "No delegate supports any of the model's operators, so the model runs on the CPU."
            warnings.warn(message + interpreter.delegate_messages, RuntimeWarning, stacklevel=3)

    def _set_interpreter(self, interpreter: Interpreter) -> None:
        self._fast_path = None
        self._interpreter = interpreter
        self._pending_config = None
        graph = interpreter.default_graph
        if graph and len(graph.input_views) == 1:
            (view,) = graph.input_views
            self._fast_path = (view.shape, view.dtype, view, graph.invoke, graph.output_views[0])

    def _clear_interpreter(self, pending_config: InterpreterConfig | None) -> None:
        """Drop the references to the interpreter without closing it. The next use loads `pending_config`."""
        self._fast_path = None
        self._pending_config = pending_config
        self._interpreter = None

    def _run_inference(
        self, values: Inputs, signature: str | None, output_count: int | None
    ) -> dict[str, Array]:
        graph = self._require_interpreter().get_graph(signature)
        arrays = list(map(coerce_input, graph.inputs, to_input_list(graph.inputs, values)))
        changed_shapes = {
            index: array.shape
            for index, array in enumerate(arrays)
            if array.shape != graph.inputs[index].shape
        }
        if changed_shapes:
            self.resize_inputs(changed_shapes, signature=signature)
            graph = self._require_interpreter().get_graph(signature)
        outputs = graph.run_inference(arrays, output_count)
        return {info.name: output for info, output in zip(graph.outputs, outputs)}

    def _reset_after_fork(self) -> None:
        """Replace the lock, and abandon an interpreter that may depend on the parent's other threads.

        Those threads do not exist in the child, so even deleting such an interpreter could block forever.
        """
        was_in_use = not self._lock.acquire(blocking=False)
        self._lock = threading.RLock()
        interpreter = self._interpreter
        if interpreter is None:
            return
        config = interpreter.config
        if was_in_use or (config.thread_count or 1) > 1 or config.delegates:
            interpreter.close.detach()
            self._clear_interpreter(pending_config=config)


_LIVE_MODELS: weakref.WeakSet[TensorFlowModel] = weakref.WeakSet()


def _reset_models_after_fork() -> None:
    for model in _LIVE_MODELS:
        model._reset_after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_models_after_fork)


def _create_interpreter(config: InterpreterConfig) -> Interpreter:
    """Create an interpreter, and retry without the kernel cache if a delegate failed while using it."""
    with contextlib.suppress(CachedDelegateError):
        return Interpreter(config)
    return Interpreter(replace(config, cache=None))


def _normalize_thread_count(num_threads: int | None) -> int | None:
    """Validate `num_threads`. As in TensorFlow Lite, -1 selects the library's default and 0 means 1."""
    if num_threads is None or num_threads == -1:
        return None
    if not hasattr(num_threads, "__index__") or not 0 <= num_threads <= MAX_THREAD_COUNT:
        raise TFLiteError(
            f"num_threads must be an integer between -1 and {MAX_THREAD_COUNT}, got {num_threads!r}.",
            f"Pass a value in that range. This machine has {os.cpu_count()} processors.",
        )
    return max(1, int(num_threads))


def _normalize_delegates(delegates: Delegate | Iterable[Delegate]) -> tuple[Delegate, ...]:
    items = (
        tuple(delegates)
        if isinstance(delegates, Iterable) and not isinstance(delegates, str)
        else (delegates,)
    )
    for item in items:
        if not isinstance(item, Delegate):
            raise DelegateError(
                f"delegates must contain Delegate instances, got {item!r}.",
                "Pass GpuDelegate(), MetalDelegate(), ArmNNDelegate() or load_delegate(library, options).",
            )
    return items


def _normalize_shape(sizes: Iterable[int]) -> Shape:
    with contextlib.suppress(TypeError):
        shape = tuple(map(operator.index, sizes))
        # Empty dimensions are skipped, so that the other dimensions of an empty tensor are also limited.
        if min(shape, default=0) >= 0 and math.prod(filter(None, shape)) <= MAX_ELEMENT_COUNT:
            return shape
    raise ResizeError(
        f"{sizes!r} is not a valid shape.",
        f"Pass a list of non-negative integers whose product is at most {MAX_ELEMENT_COUNT:,}.",
    )
