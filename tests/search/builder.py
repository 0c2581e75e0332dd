"""Building a random graph one operator at a time, and evaluating it on intervals."""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from tests.runtime.graphs import Op, Tensor, create_constant_tensor
from tests.search.intervals import Interval, UnspecifiedResultError, dequantize_values, round_to_tensor

FLOAT = ("float32",)
QUANTIZED_8BIT = ("int8", "uint8")
QUANTIZED = (*QUANTIZED_8BIT, "int16")
INTEGER = ("int32", "int64")
REAL = (*FLOAT, *QUANTIZED)
NUMERIC = (*REAL, *INTEGER, "float16")

SIZES = (1, 1, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8, 8, 9, 12, 13, 16, 17, 20, 32, 35, 64)
RANKS = (0, 1, 1, 2, 2, 2, 3, 3, 3, 3, 4, 4, 4, 4, 4, 4, 4, 4, 5, 6, 7)
MAX_INPUT_ELEMENTS = 6_000
MAX_ELEMENTS = 40_000
MAX_MAGNITUDE = 3e4
ACTIVATION_RANGES = {0: (-np.inf, np.inf), 1: (0, np.inf), 2: (-1, 1), 3: (0, 6)}
"""By ActivationFunctionType."""


class UnsuitableOperandError(Exception):
    """An operator cannot be added with the operands that were drawn. The generator draws again."""


@dataclass
class Node:
    op: Op
    function: Callable
    """Takes an Interval or None for each input. Returns one for each output, then for each variable input.

    It raises ValueError or IndexError for shapes that the operator must refuse.
    """
    is_exact: bool


def evaluate_function(function, inputs, intervals):
    with np.errstate(all="ignore"):
        results = function(*(intervals[tensor] if tensor else None for tensor in inputs))
    results = results if isinstance(results, list) else [results]
    for result in results:
        is_representable = 0 < result.low.size <= MAX_ELEMENTS and (result.magnitude < MAX_MAGNITUDE).all()
        if not is_representable:
            raise UnspecifiedResultError
    return results


def store_results(node, results, intervals):
    variables = [tensor for tensor in node.op.inputs if tensor and tensor.is_variable]
    for tensor, result in zip([*node.op.outputs, *variables], results, strict=True):
        intervals[tensor] = round_to_tensor(result, tensor, node.is_exact)


def require_operands(is_suitable):
    if not is_suitable:
        raise UnsuitableOperandError


class GraphBuilder:
    def __init__(self, seed, dtype, max_rank):
        self.random = random.Random(seed)
        self.numbers = np.random.default_rng(self.random.getrandbits(64))
        self.dtype = dtype
        self.max_rank = max_rank
        self.nodes = []
        self.activations = []
        """The tensors that a later operator may take as an operand."""
        self.intervals = {}
        self.input_ranges = {}
        """The real range of each input that gets random values."""
        self.fixed_inputs = {}
        """The values of each input that contains an operator's parameter."""
        self.is_chaining = False
        """If true, the main operand is always the latest activation."""

    def choose_option(self, *options):
        return self.random.choice(options)

    def is_drawn(self, probability):
        return self.random.random() < probability

    def draw_axis(self, rank):
        return self.random.randrange(-rank, rank)

    def draw_activation(self):
        return self.choose_option(0, 0, 0, 1, 1, 2, 3)

    def draw_shape(self, min_rank=0, max_rank=7):
        rank = self.choose_option(
            *(rank for rank in RANKS if min_rank <= rank <= min(max_rank, self.max_rank))
        )
        while True:
            shape = [self.choose_option(*SIZES) for _ in range(rank)]
            if rank > 1:
                shape[0] = self.choose_option(1, 1, 1, 1, 1, 2, 3, min(shape[0], 9))
            if math.prod(shape) <= MAX_INPUT_ELEMENTS:
                return tuple(shape)

    def pick_operand(self, dtypes, min_rank=0, max_rank=7, is_positive=False):
        """Return a suitable activation, usually the latest, or a new input if none is selected."""
        candidates = [
            tensor
            for tensor in (self.activations[-1:] if self.is_chaining else self.activations)
            if tensor.dtype in dtypes
            and min_rank <= len(tensor.shape) <= max_rank
            and (not is_positive or self.intervals[tensor].low.min() > 0.05)
        ]
        if candidates:
            return candidates[-1] if self.is_drawn(0.7) else self.choose_option(*candidates)
        require_operands(self.dtype in dtypes and (not self.nodes or self.is_drawn(0.15)))
        return self.add_input(self.draw_shape(min_rank, max_rank), self.dtype, is_positive)

    def draw_range(self, dtype, is_positive):
        if dtype in INTEGER:
            return (1, 20) if is_positive else (-20, 20)
        if dtype in QUANTIZED and not is_positive and self.is_drawn(0.03):
            return self.choose_option((-1e-8, 1e-8), (-1e-4, 1e-4), (-3000, 3000))
        return (0.25, 4) if is_positive else self.choose_option((-1, 1), (-4, 4), (-8, 8), (0, 1), (-1, 3))

    def create_tensor(self, shape, dtype, low, high):
        """A tensor whose quantization, if its type has one, covers `low` to `high`."""
        if dtype not in QUANTIZED:
            return Tensor(tuple(shape), dtype)
        low = min(low, 0)
        high = max(high, 0)
        limits = np.iinfo(dtype)
        if high - low < 1e-12:
            high = 1
        if dtype == "int16":
            return Tensor(tuple(shape), dtype, scale=float(np.float32(max(-low, high) / limits.max)))
        scale = float(np.float32((high - low) / 255))
        return Tensor(tuple(shape), dtype, scale=scale, zero_point=round(limits.min - low / scale))

    def draw_values(self, tensor, shape, low, high):
        """Values as `tensor` stores them."""
        values = self.numbers.uniform(low, high, shape)
        if tensor.scale is not None:
            limits = np.iinfo(tensor.dtype)
            values = np.clip(np.round(values / tensor.scale) + tensor.zero_point, limits.min, limits.max)
        return np.asarray(values > 0 if tensor.dtype == "bool" else values).astype(tensor.dtype)

    def add_input(self, shape, dtype, is_positive=False, like=None, value_range=None):
        """A new graph input. `like` is a tensor whose quantization it shares."""
        low, high = value_range or self.draw_range(dtype, is_positive)
        tensor = replace(like, shape=tuple(shape)) if like else self.create_tensor(shape, dtype, low, high)
        self.input_ranges[tensor] = low, high
        self.set_values(tensor, self.draw_values(tensor, shape, low, high))
        self.activations.insert(0, tensor)
        return tensor

    def set_values(self, tensor, values):
        self.intervals[tensor] = Interval.from_exact(dequantize_values(values, tensor))

    def add_constant(self, tensor):
        self.set_values(tensor, tensor.value)
        return tensor

    def add_random_constant(self, shape, dtype, is_positive=False, like=None):
        low, high = self.draw_range(dtype, is_positive)
        tensor = replace(like, shape=tuple(shape)) if like else self.create_tensor(shape, dtype, low, high)
        if self.is_drawn(0.25):  # Graph optimizers have rules for these values.
            low = high = (
                self.choose_option(1, 2) if is_positive else self.choose_option(0, 1, 1, -1, 2, 0.5, 6)
            )
        tensor.value = self.draw_values(tensor, shape, low, high)
        if dtype == "float32" and self.is_drawn(0.15):
            return self.add_dequantized(create_constant_tensor(tensor.value, "float16"))
        return self.add_constant(tensor)

    def add_dequantized(self, stored):
        """A float32 tensor that a DEQUANTIZE makes from the constant `stored`."""
        return self.add_hidden_operator("DEQUANTIZE", self.add_constant(stored), "float32")

    def add_hidden_operator(self, name, stored, dtype):
        """An operator that only decodes a constant, so that its output is not an activation."""
        node = Node(Op(name, [stored], [Tensor(stored.shape, dtype)]), lambda values: values, is_exact=True)
        store_results(node, [self.intervals[stored]], self.intervals)
        self.nodes.append(node)
        return node.op.outputs[0]

    def add_operand(self, shape, like, is_positive=False, shares_quantization=False):
        """A further operand of the type of `like`: an activation of that shape, an input or a constant."""
        candidates = [
            tensor
            for tensor in self.activations
            if (tensor.shape, tensor.dtype) == (tuple(shape), like.dtype)
            and (
                not shares_quantization or (tensor.scale, tensor.zero_point) == (like.scale, like.zero_point)
            )
            and (not is_positive or self.intervals[tensor].low.min() > 0.05)
        ]
        if candidates and self.is_drawn(0.6):
            return self.choose_option(*candidates)
        add = self.add_input if self.is_drawn(0.5) else self.add_random_constant
        return add(shape, like.dtype, is_positive, like if shares_quantization else None)

    def add_parameter(self, values, dtype="int32"):
        """Axes, paddings or a shape: usually a constant, and rarely a graph input."""
        tensor = self.add_constant(create_constant_tensor(values, dtype))
        if self.is_drawn(0.03):
            self.fixed_inputs[tensor] = tensor.value
            tensor.value = None
        return tensor

    def add_operator(self, op, function, *, dtype=None, like=None, quantization=None, is_exact=False):
        """Append `op` and create its outputs, which have the type of its first input or else `dtype`.

        A quantized output has the parameters of the tensor `like`, or the (scale, zero point) in
        `quantization`, or else a range that is fitted to its values.
        """
        results = evaluate_function(function, op.inputs, self.intervals)
        variable_count = sum(tensor.is_variable for tensor in op.inputs if tensor)
        for result in results[: len(results) - variable_count]:
            require_operands(len(result.shape) <= max(self.max_rank, 5))
            margin = self.choose_option(1, 1, 1.3, 0.7)  # Below 1, the output saturates.
            if self.is_drawn(0.03):
                margin = self.choose_option(1e-9, 1e-5, 1e-3, 1e3)
            extremes = margin * result.center.min(), margin * result.center.max()
            output = self.create_tensor(result.shape, dtype or (like or op.inputs[0]).dtype, *extremes)
            if output.scale is not None and (like or quantization):
                output.scale, output.zero_point = quantization or (like.scale, like.zero_point)
            op.outputs.append(output)
        node = Node(op, function, is_exact)
        store_results(node, results, self.intervals)
        self.nodes.append(node)
        self.activations += op.outputs
        return op.outputs


def create_op(name, inputs, options=None, version=1, **fields):
    return Op(name, list(inputs), [], options and f"{options}Options", fields, version)


def apply_activation(interval, activation):
    return interval.clip(*ACTIVATION_RANGES[activation])
