"""One native interpreter, and the objects that must outlive it."""

from __future__ import annotations

import ctypes
import functools
import weakref
from contextlib import ExitStack
from dataclasses import dataclass, field, replace

from tflite_forge_runtime.cache import CacheEntry, KernelCache
from tflite_forge_runtime.capi import STATUS_OK, Api, MessageBuffer, decode_string
from tflite_forge_runtime.delegates import Delegate, DelegateContext, create_xnnpack_delegate
from tflite_forge_runtime.errors import DelegateError, ModelError, TensorError, TFLiteError
from tflite_forge_runtime.graph import Graph
from tflite_forge_runtime.native_tensor import TensorSnapshot
from tflite_forge_runtime.placement import Placement, Probe
from tflite_forge_runtime.source import ModelSource
from tflite_forge_runtime.tensors import Shape

MAIN_GRAPH = ""
"""The signature name that identifies the main graph."""
DEFAULT_SIGNATURE = "serving_default"
APPLY_DELEGATE_SYMBOL = "TfLiteInterpreterModifyGraphWithDelegate"
XNNPACK_SYMBOLS = (APPLY_DELEGATE_SYMBOL, "TfLiteXNNPackDelegateCreate")
STATUS_DELEGATE_ERROR = 2
STATUS_APPLICATION_ERROR = 3
"""The status for a delegate that is incompatible with the graph."""
OPERATOR_FIXES = {
    "Select TensorFlow op": "Flex operators are not supported. Convert the model with builtin "
    "operators only.",
    "custom op": "Use a library or delegate that has this custom operator, or convert the model without it.",
    "Didn't find op": "The operator is missing from this library (TensorFlow Lite {version}). "
    "Convert the model with the same version of TensorFlow. "
    "If the library was built with --models, add this model and rebuild.",
    "This selective build has": "Rebuild the library with this model in --models, or without --models.",
    "builtin_code out of range": "The model is too new. Convert it with TensorFlow {version}.",
}
"""The fix for an error, by a substring of the native library's message."""
DEFAULT_FIX = "Check that the model runs in another runtime, or convert it again with TensorFlow {version}."


@dataclass(frozen=True)
class InterpreterConfig:
    """All the values that are needed to create an interpreter again."""

    api: Api
    source: ModelSource
    thread_count: int | None
    delegates: tuple[Delegate, ...]
    cache: KernelCache | None
    signature: str | None = None
    """The signature for calls that do not specify one."""
    shapes: dict[tuple[str, int], Shape] = field(default_factory=dict)
    """The shapes of resized inputs, by signature (`MAIN_GRAPH` for the main graph) and input index."""


class CachedDelegateError(DelegateError):
    """A delegate failed while it was using the kernel cache, so a load without the cache may succeed."""


class Interpreter:
    placement: Placement | None
    _snapshots: list[TensorSnapshot]

    def __init__(self, config: InterpreterConfig) -> None:
        self.config = config
        self.cache_status: str | None = None
        self.delegate_messages = ""
        self._api = config.api
        self._log = MessageBuffer()
        self._graphs: dict[str | None, Graph] = {}
        self._create_error = functools.partial(_create_error, config.api, config.source.name, self._log)
        # Delegates are created after the interpreter but must also be deleted after it, which needs a second
        # stack. `late_cleanup` is the first entry of `self._cleanup`, so it is unwound last.
        self._cleanup = ExitStack()
        late_cleanup = self._cleanup.enter_context(ExitStack())
        _keep_alive(late_cleanup, config.source, self._log)
        self.close = weakref.finalize(self, self._cleanup.close)
        self.close.atexit = False  # A daemon thread may still be running the model.
        self._context = DelegateContext(config.api.library, config.thread_count, late_cleanup)
        try:
            self._address = self._create_native_interpreter(self._create_native_model())
            self._cleanup.callback(self._api.InterpreterDelete, self._address)
            self._prepare_graphs()
        except BaseException:
            self.close()
            raise

    def get_graph(self, signature: str | None) -> Graph:
        if signature not in self._graphs:
            name = self._resolve_signature(signature)
            if name not in self._graphs:
                self._graphs[name] = self._create_graph(name)
            self._graphs[signature] = self._graphs[name]
        return self._graphs[signature]

    @property
    def default_graph(self) -> Graph | None:
        """The graph for calls without a signature, or None if every call must specify a signature."""
        return self._graphs.get(None)

    def create_resized_config(self, signature: str | None, shapes: dict[int, Shape]) -> InterpreterConfig:
        name = MAIN_GRAPH if self.get_graph(signature).is_main else self._resolve_signature(signature)
        new_shapes = {(name, index): shape for index, shape in shapes.items()}
        return replace(self.config, shapes=self.config.shapes | new_shapes)

    @property
    def can_resize_in_place(self) -> bool:
        """False if a resize needs a new interpreter.

        A delegate that the library did not apply itself must be created again, and a failed in-place resize
        would lose the state of a stateful model.
        """
        if self._has_explicit_delegate or not self._snapshots:
            return False
        return not any(snapshot.is_stateful for snapshot in self._snapshots)

    def resize_in_place(self, signature: str | None, shapes: dict[int, Shape]) -> bool:
        """Return whether the resize succeeded. After a failure, this interpreter must not be used again."""
        graph = self.get_graph(signature)
        config = self.create_resized_config(signature, shapes)
        if not _resize_and_allocate(graph, shapes):
            return False
        self.config = config
        self._refresh_snapshots()
        affected_graphs = {graph}
        if graph.is_main:
            affected_graphs.update(other for other in self._graphs.values() if other.is_main)
        for affected_graph in affected_graphs:
            affected_graph.refresh_tensors(self._snapshots)
        return True

    def _resolve_signature(self, signature: str | None) -> str:
        names = self.signatures
        model_name = self.config.source.name
        name = self.config.signature if signature is None else signature
        if name is None:
            if DEFAULT_SIGNATURE in names:
                return DEFAULT_SIGNATURE
            if len(names) > 1:
                raise TensorError(
                    f"{model_name} has several signatures.", f"Set signature to one of {names}."
                )
            return names[0] if names else MAIN_GRAPH
        if name not in names:
            fix = f"Set signature to one of {names}." if names else "Omit signature: the model has none."
            raise TensorError(f"{model_name} has no signature {name!r}.", fix)
        return name

    def _get_resized_shapes(self, signature: str) -> dict[int, Shape]:
        return {index: shape for (name, index), shape in self.config.shapes.items() if name == signature}

    def _create_graph(self, signature: str) -> Graph:
        runner = None
        if signature != MAIN_GRAPH:
            runner = self._api.InterpreterGetSignatureRunner(self._address, signature.encode())
            if not runner:
                raise self._create_error(ModelError, "cannot be prepared")
            self._cleanup.callback(self._api.SignatureRunnerDelete, runner)
        graph = Graph(self._api, self._address, runner, self._create_error)
        if not graph.is_main and not _resize_and_allocate(graph, self._get_resized_shapes(signature)):
            raise self._create_error(ModelError, "cannot be prepared")
        if self._graphs or not graph.is_main:  # Otherwise the snapshots are still current.
            self._refresh_snapshots()
        graph.refresh_tensors(self._snapshots)
        return graph

    def _refresh_snapshots(self) -> None:
        self.placement, self._snapshots = self._probe.read_graphs()

    def _create_native_model(self) -> int:
        """Verify the model's FlatBuffer, and return the address of a new `TfLiteModel`."""
        source = self.config.source
        size = source.data.size
        if reporter := self._log.reporter:
            model: int = self._api.ModelCreateWithErrorReporter(source.address, size, reporter, None)
        else:
            model = self._api.ModelCreate(source.address, size)
        if not model:
            if source.data[:64].tobytes().startswith(b"version https://git-lfs"):
                fix = "The file is a Git LFS pointer. Run `git lfs pull` to download the model."
            else:
                fix = (
                    "Pass a complete .tflite file, not a Keras or ONNX model, "
                    "an archive or a partial download."
                )
            raise self._create_error(ModelError, "is not a TensorFlow Lite model", fix)
        self._context.cleanup.callback(self._api.ModelDelete, model)
        return model

    def _create_native_interpreter(self, model: int) -> int:
        api = self._api
        options = api.InterpreterOptionsCreate()
        self._context.cleanup.callback(api.InterpreterOptionsDelete, options)
        api.InterpreterOptionsSetErrorReporter(options, self._log.reporter, None)
        if self.config.thread_count:
            api.InterpreterOptionsSetNumThreads(options, self.config.thread_count)
        address: int = api.InterpreterCreate(model, options)
        if not address:
            raise self._create_error(ModelError, "cannot be loaded")
        return address

    def _prepare_graphs(self) -> None:
        config = self.config
        self._resize_main_inputs()
        for delegate_index, delegate in enumerate(config.delegates):
            self._apply_delegate(delegate_index, delegate)
        self._has_explicit_delegate = bool(config.delegates)
        self._apply_probe()
        self._allocate_tensors()
        self._apply_xnnpack_fallback()
        self.signatures = self._list_signatures()
        for signature in {name for name, _ in config.shapes} - {MAIN_GRAPH}:
            self.get_graph(signature)
        if len(self.signatures) < 2 or config.signature is not None or DEFAULT_SIGNATURE in self.signatures:
            self.get_graph(None)

    def _resize_main_inputs(self) -> None:
        for index, shape in self._get_resized_shapes(MAIN_GRAPH).items():
            dims = (ctypes.c_int * len(shape))(*shape)
            if self._api.InterpreterResizeInputTensor(self._address, index, dims, len(shape)) != STATUS_OK:
                raise self._create_error(ModelError, "cannot be resized")

    def _apply_probe(self) -> None:
        self._probe = Probe()
        if self._probe.address and self._api.library.has_symbol(APPLY_DELEGATE_SYMBOL):
            _keep_alive(self._context.cleanup, self._probe)
            self._api.InterpreterModifyGraphWithDelegate(self._address, self._probe.address)

    def _apply_xnnpack_fallback(self) -> None:
        """Apply XNNPACK if the library contains it and no operator is delegated yet."""
        is_delegated = self.placement.delegated if self.placement else self.config.delegates
        if is_delegated or not all(map(self._api.library.has_symbol, XNNPACK_SYMBOLS)):
            return
        # The status is ignored: if XNNPACK rejects the model, the builtin kernels run it.
        self._api.InterpreterModifyGraphWithDelegate(self._address, create_xnnpack_delegate(self._context))
        self._allocate_tensors()
        self._has_explicit_delegate = True

    def _list_signatures(self) -> list[str]:
        api = self._api
        if not api.library.has_symbol("TfLiteInterpreterGetSignatureRunner"):
            return []
        count = api.InterpreterGetSignatureCount(self._address)
        return [decode_string(api.InterpreterGetSignatureKey(self._address, index)) for index in range(count)]

    def _allocate_tensors(self) -> None:
        if self._api.InterpreterAllocateTensors(self._address) != STATUS_OK:
            raise self._create_error(ModelError, "cannot be prepared")
        self._log.messages.clear()
        self._refresh_snapshots()

    def _apply_delegate(self, delegate_index: int, delegate: Delegate) -> None:
        cache_entry = self._open_cache_entry(delegate_index, delegate)
        try:
            address = delegate.create_native(self._context, cache_entry)
            status = self._api.InterpreterModifyGraphWithDelegate(self._address, address)
            if status != STATUS_OK:
                raise self._create_delegate_error(delegate, status, uses_cache=cache_entry is not None)
        except BaseException:
            if cache_entry:
                cache_entry.delete_files()
            raise
        if cache_entry and self.config.cache:
            self.cache_status = self.config.cache.commit_entry(cache_entry)
        self.delegate_messages += self._log.pop_messages()

    def _open_cache_entry(self, delegate_index: int, delegate: Delegate) -> CacheEntry | None:
        config = self.config
        if config.cache is None:
            return None
        delegate_key = delegate.compute_cache_key(self._context)
        if delegate_key is None:
            return None
        earlier_delegates = config.delegates[:delegate_index]
        model_key = [config.source.sha256, sorted(config.shapes.items()), repr(earlier_delegates)]
        return config.cache.open_entry(
            model_key, self._api.library.fingerprint, self._api.version, delegate_key
        )

    def _create_delegate_error(self, delegate: Delegate, status: int, uses_cache: bool) -> TFLiteError:
        if status not in (STATUS_DELEGATE_ERROR, STATUS_APPLICATION_ERROR):
            return self._create_error(ModelError, "cannot be prepared")
        details = self._log.pop_messages() or "\n  The model has tensors with dynamic shapes."
        error_type = CachedDelegateError if uses_cache and status == STATUS_DELEGATE_ERROR else DelegateError
        return error_type(
            f"{delegate.display_name} could not be applied to the model.{details}", delegate.failure_fix
        )


def _resize_and_allocate(graph: Graph, shapes: dict[int, Shape]) -> bool:
    return (
        all(graph.resize_input(index, shape) for index, shape in shapes.items()) and graph.allocate_tensors()
    )


def _keep_alive(stack: ExitStack, *objects: object) -> None:
    """Keep `objects` referenced until `stack` is unwound."""
    stack.callback(lambda *_: None, *objects)


def _create_error(
    api: Api,
    model_name: str,
    log: MessageBuffer,
    error_type: type[TFLiteError],
    problem: str,
    fix: str = DEFAULT_FIX,
) -> TFLiteError:
    """Return an exception with `problem` and the messages in `log`. `OPERATOR_FIXES` overrides `fix`.

    This is not a method, because graphs reference it and must not keep their interpreter alive.
    """
    details = log.pop_messages()
    for substring, operator_fix in OPERATOR_FIXES.items():
        if substring in details:
            fix = operator_fix
            break
    return error_type(f"{model_name} {problem}.{details}", fix.format(version=api.version))
