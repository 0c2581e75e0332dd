"""Generates from a seed a model, its inputs, and the bounds on its outputs."""

import contextlib
import copy
import enum
import random
from dataclasses import dataclass, field, replace

import numpy as np

from tests.runtime import graphs
from tests.search.builder import (
    GraphBuilder,
    Node,
    UnsuitableOperandError,
    evaluate_function,
    store_results,
)
from tests.search.intervals import UnspecifiedResultError, quantize_interval
from tests.search.operators import GENERATORS

FREQUENT_OPERATORS = (
    *["CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "ADD", "MUL"] * 4,
    *["TRANSPOSE_CONV", "BATCH_MATMUL", "RESHAPE", "CONCATENATION", "MEAN", "PAD", "TRANSPOSE"] * 2,
    *["SLICE", "STRIDED_SLICE", "SUB", "AVERAGE_POOL_2D", "MAX_POOL_2D", "RESIZE_BILINEAR", "SUM"],
)
FUSED_SEQUENCES = [
    text.split()
    for text in (
        "PAD CONV_2D",
        "PAD DEPTHWISE_CONV_2D",
        "PAD MAX_POOL_2D",
        "PAD AVERAGE_POOL_2D",
        "PAD ADD",
        "CONV_2D ADD",
        "CONV_2D MUL",
        "CONV_2D RELU6",
        "DEPTHWISE_CONV_2D ADD MUL",
        "DEPTHWISE_CONV_2D CONV_2D ADD",
        "TRANSPOSE_CONV MUL ADD",
        "FULLY_CONNECTED MUL ADD",
        "MUL CONV_2D",
        "ADD CONV_2D",
        "MUL DEPTHWISE_CONV_2D",
        "MUL FULLY_CONNECTED",
        "MAXIMUM MINIMUM",
        "RELU RELU_N1_TO_1",
        "SQUARE SUM MUL",
        "MUL MEAN",
        "RESHAPE RESHAPE",
        "TRANSPOSE TRANSPOSE",
        "TRANSPOSE BATCH_MATMUL",
        "LOGISTIC MUL",
        "TANH LOGISTIC ADD",
        "DEQUANTIZE TANH MUL QUANTIZE",
        "CONCATENATION CONV_2D",
    )
]
"""Delegates fuse or rewrite these, so they are drawn more often than by chance."""


@dataclass(frozen=True)
class Profile:
    """The operators and types from which a backend's graphs are generated."""

    name: str
    operators: tuple
    dtypes: tuple
    max_rank: int
    min_step_count: int = 1


class Expectation(enum.Enum):
    REFUSAL = "the shapes are invalid"
    ANYTHING = "the result is unspecified"


@dataclass
class Inference:
    inputs: list
    expected: list | Expectation
    """An Interval of stored values for each output."""


@dataclass
class Case:
    name: str
    ops: list
    outputs: list
    thread_count: int
    inferences: list = field(default_factory=list)
    """The inferences run in order on one interpreter, which is resized when the input shapes change."""

    @property
    def model(self):
        return graphs.build_graph_model(self.ops, self.outputs)

    def describe_graph(self):
        tensors = graphs.list_tensors(self.ops)

        def describe_tensor(tensor):
            if tensor is None:
                return "None"
            if tensor.value is not None and tensor.value.size <= 10 and tensor.scale is None:
                return f"{tensor.dtype}({np.round(tensor.value.astype(float), 2).tolist()})"
            prefix = "const " if tensor.value is not None else f"t{tensors.index(tensor)} "
            scale = (
                ""
                if tensor.scale is None
                else f"*{tensor.scale:.3g}"
                if np.ndim(tensor.scale) == 0
                else "*[]"
            )
            return f"{prefix}{tensor.dtype}{list(tensor.shape)}{scale}"

        lines = [
            f"  {op.name}({', '.join(map(describe_tensor, op.inputs))}) {op.fields or ''}"
            f" -> {', '.join(map(describe_tensor, op.outputs))}"
            for op in self.ops
        ]
        outputs = " ".join(f"t{tensors.index(tensor)}" for tensor in self.outputs)
        return "\n".join([f"{self.name}, outputs {outputs}, thread_count={self.thread_count}", *lines])


def generate_case(profile, seed):
    name = f"{profile.name}:{seed}"
    builder = _build_graph(profile, name)
    ops = [node.op for node in builder.nodes]
    consumed = {tensor for op in ops for tensor in op.inputs}
    produced = [tensor for op in ops for tensor in op.outputs if tensor in builder.activations]
    outputs = [tensor for tensor in produced if tensor not in consumed or builder.is_drawn(0.15)]
    case = Case(name, ops, outputs, thread_count=builder.choose_option(1, 1, 2, 3))

    inputs = graphs.list_inputs(ops)
    variables = [tensor for tensor in graphs.list_tensors(ops) if tensor.is_variable]
    for variable in variables:
        builder.set_values(variable, np.zeros(variable.shape))
    original_shapes = [tensor.shape for tensor in inputs]
    sequence = [original_shapes]
    if variables:
        sequence *= 2
    elif builder.is_drawn(0.4):
        sequence += [_draw_resize(builder, inputs) for _ in range(builder.choose_option(1, 1, 2))]
        sequence.append(original_shapes)
    case.inferences = [_create_inference(builder, inputs, shapes, outputs) for shapes in sequence]
    return case


def _build_graph(profile, name):
    chooser = random.Random(name)
    frequent = [operator for operator in FREQUENT_OPERATORS if operator in profile.operators]
    sequences = [sequence for sequence in FUSED_SEQUENCES if set(sequence) <= set(profile.operators)]
    builder = GraphBuilder(name, chooser.choice(profile.dtypes), profile.max_rank)
    for _ in range(profile.min_step_count + chooser.choice([0, 0, 0, 1, 1, 2, 3, 4])):
        for _ in range(200):
            if chooser.random() < 0.15:
                sequence = chooser.choice(sequences)
            else:
                sequence = [chooser.choice(frequent if chooser.random() < 0.35 else profile.operators)]
            if _try_adding(builder, sequence):
                break
        if chooser.random() < 0.05:
            _repeat_last_operator(builder)
    return builder


def _try_adding(builder, sequence):
    snapshot = {name: copy.copy(getattr(builder, name)) for name in ("nodes", "activations", "intervals")}
    try:
        for name in sequence:
            GENERATORS[name](builder, name)
            builder.is_chaining = True
    except UnsuitableOperandError, UnspecifiedResultError, ValueError, IndexError:
        vars(builder).update(snapshot)
        return False
    finally:
        builder.is_chaining = False
    return True


def _repeat_last_operator(builder):
    """Two operators then share their inputs and their weights."""
    last = builder.nodes[-1]
    if any(tensor and tensor.is_variable for tensor in last.op.inputs):
        return
    op = replace(last.op, outputs=[replace(tensor) for tensor in last.op.outputs])
    for original, duplicate in zip(last.op.outputs, op.outputs, strict=True):
        builder.intervals[duplicate] = builder.intervals[original]
    builder.nodes.append(Node(op, last.function, last.is_exact))
    builder.activations += op.outputs


def _draw_resize(builder, inputs):
    """Usually one axis changes in each input that has it, so that operands still match."""
    shapes = [tensor.shape for tensor in inputs]
    candidates = [tensor for tensor in inputs if tensor.shape and tensor not in builder.fixed_inputs]
    if not candidates:
        return shapes
    resized_input = builder.choose_option(candidates[0], builder.choose_option(*candidates))
    axis = builder.choose_option(
        -len(resized_input.shape), builder.random.randrange(-len(resized_input.shape), 0)
    )
    old_size = resized_input.shape[axis]
    new_size = builder.choose_option(
        1, max(1, old_size - 1), max(1, old_size // 2), old_size + 1, 2 * old_size, old_size + 6
    )
    changes_rank = builder.is_drawn(0.06)
    for index, tensor in enumerate(inputs):
        has_axis = (
            tensor in candidates and tensor.shape[axis:][:1] == (old_size,) and len(tensor.shape) >= -axis
        )
        if tensor is resized_input and changes_rank:
            shapes[index] = builder.choose_option(
                tensor.shape[1:] or (1, 1), (1, *tensor.shape), (*tensor.shape, 2)
            )
        elif tensor is resized_input or (has_axis and not changes_rank and builder.is_drawn(0.9)):
            shapes[index] = (*tensor.shape[:axis], new_size, *tensor.shape[axis:][1:])
    return shapes


def _create_inference(builder, inputs, shapes, outputs):
    arrays = []
    for tensor, shape in zip(inputs, shapes, strict=True):
        if tensor in builder.fixed_inputs:
            arrays.append(builder.fixed_inputs[tensor])
        else:
            arrays.append(builder.draw_values(tensor, shape, *builder.input_ranges[tensor]))
        builder.set_values(tensor, arrays[-1])
    try:
        with contextlib.suppress(UnspecifiedResultError):
            for node in builder.nodes:
                results = evaluate_function(node.function, node.op.inputs, builder.intervals)
                store_results(node, results, builder.intervals)
            return Inference(
                arrays, [_get_stored_bounds(builder.intervals[tensor], tensor) for tensor in outputs]
            )
    except ValueError, IndexError:
        return Inference(arrays, Expectation.REFUSAL)
    return Inference(arrays, Expectation.ANYTHING)


def _get_stored_bounds(interval, tensor):
    return interval if tensor.scale is None else quantize_interval(interval, tensor, 0.01)
