"""The assignment of operators to delegates.

The C API exposes the execution plan only to delegates, so a delegate that replaces no node reads it.
The structs declare the leading fields of those in `tensorflow/lite/core/c/common.h`.
"""

from __future__ import annotations

import ctypes
from ctypes import CFUNCTYPE, POINTER, Structure, c_char_p, c_int, c_int32, c_int64, c_size_t, c_void_p
from dataclasses import dataclass
from typing import Any

from tflite_forge_runtime.capi import STATUS_OK, decode_string
from tflite_forge_runtime.native import create_callback
from tflite_forge_runtime.native_tensor import IntArray, TensorSnapshot

XNNPACK_KERNEL_NAME = "TfLiteXNNPackDelegate"
DELEGATE_OPCODE = 51
RESHAPE_OPCODE = 22
ALLOW_DYNAMIC_TENSORS = 1


@dataclass(frozen=True)
class Placement:
    """The operator counts of the model's main graph."""

    total: int
    delegated: dict[str, int]
    """The count for each delegate, by the name of its kernels, such as `TfLiteXNNPackDelegate`."""
    requested: int
    """The count for the delegates that were passed to `load`."""


class _DelegateParams(Structure):
    _fields_ = (("delegate", c_void_p), ("nodes", IntArray))


class _Node(Structure):
    _fields_ = (("inputs", IntArray), ("unused", c_void_p * 4), ("params", POINTER(_DelegateParams)))


class _Registration(Structure):
    _fields_ = (("unused", c_void_p * 5), ("code", c_int32), ("name", c_char_p))


class _Context(Structure):
    _fields_ = (
        ("tensors_size", c_size_t),
        ("get_plan", c_void_p),
        ("tensors", c_void_p),
        ("unused", c_void_p * 4),
        ("get_node", c_void_p),
    )


_GetPlan = CFUNCTYPE(c_int, c_void_p, POINTER(IntArray))
_GetNode = CFUNCTYPE(c_int, c_void_p, c_int, POINTER(POINTER(_Node)), POINTER(POINTER(_Registration)))
_Prepare = CFUNCTYPE(c_int, c_void_p, c_void_p)


class _Delegate(Structure):
    _fields_ = (
        ("data", c_void_p),
        ("prepare", _Prepare),
        ("buffer_functions", c_void_p * 3),
        ("flags", c_int64),
        ("opaque_builder", c_void_p),
    )


class Probe:
    """A delegate that reads the execution plan.

    Apply `address` as a delegate unless it is None. The probe must outlive the interpreter.
    """

    def __init__(self) -> None:
        accessors: dict[int, tuple[Any, Any]] = {}

        def record_accessors(context_address: int, _delegate_address: int) -> int:
            context = _Context.from_address(context_address)
            accessors[context_address] = (_GetPlan(context.get_plan), _GetNode(context.get_node))
            return STATUS_OK

        self._accessors = accessors
        """The two functions that a context exposes only to delegates, by context. The main graph is first."""
        prepare = create_callback(_Prepare, record_accessors)
        self._delegate = _Delegate(prepare=prepare, flags=ALLOW_DYNAMIC_TENSORS)
        self.address = ctypes.addressof(self._delegate) if self._delegate.prepare else None

    def read_graphs(self) -> tuple[Placement | None, list[TensorSnapshot]]:
        """Return the current placement of the main graph, and a snapshot of each graph's tensors."""
        graphs = [_read_graph(address, *functions) for address, functions in self._accessors.items()]
        if not graphs:
            return None, []
        main_placement, _ = graphs[0]
        return main_placement, [snapshot for _, snapshot in graphs]


def _read_graph(context_address: int, get_plan: Any, get_node: Any) -> tuple[Placement, TensorSnapshot]:
    plan = IntArray()
    get_plan(context_address, plan)
    node_pointer = POINTER(_Node)()
    registration_pointer = POINTER(_Registration)()
    delegated_counts: dict[str, int] = {}
    undelegated_count = 0
    shape_tensor_indices = []
    for node_index in plan[1 : 1 + plan[0]]:
        get_node(context_address, node_index, node_pointer, registration_pointer)
        node = node_pointer.contents
        registration = registration_pointer.contents
        if registration.code == DELEGATE_OPCODE:
            name = decode_string(registration.name)
            delegated_counts[name] = delegated_counts.get(name, 0) + node.params.contents.nodes[0]
        else:
            undelegated_count += 1
            if registration.code == RESHAPE_OPCODE and node.inputs[0] == 2:
                shape_tensor_indices.append(node.inputs[2])
    delegated_count = sum(delegated_counts.values())
    placement = Placement(
        total=undelegated_count + delegated_count,
        delegated=delegated_counts,
        requested=delegated_count - delegated_counts.get(XNNPACK_KERNEL_NAME, 0),
    )
    context = _Context.from_address(context_address)
    return placement, TensorSnapshot(context.tensors or 0, context.tensors_size, shape_tensor_indices)
