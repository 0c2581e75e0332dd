"""Weights and biases in every stored form."""

import math

import numpy as np

from tests.runtime.graphs import Tensor, create_constant_tensor
from tests.search.builder import QUANTIZED, apply_activation
from tests.search.intervals import add_intervals, apply_bilinear

FLOAT_FORMS = ("float32",) * 5 + ("float16", "float16", "dequantized", "sparse", "input", *["int8"] * 4)
MAX_VALUES = {"int2": 1, "int4": 7, "int8": 127}
BLOCK_SIZE = 32


def add_weights(builder, x, shape, channel_axis, packed_types=()):
    """Weights for the activation `x`. `packed_types` are the types below 8 bits that the operator has."""
    bound = 2 / math.sqrt(math.prod(shape) / shape[channel_axis])
    values = builder.numbers.uniform(-bound, bound, shape)
    if x.dtype == "uint8":
        tensor = builder.create_tensor(shape, "uint8", -bound, bound * builder.choose_option(1, 0.6))
        tensor.value = builder.draw_values(tensor, shape, -bound, bound)
        return builder.add_constant(tensor)
    forms = ("int8",) * 6 if x.dtype in QUANTIZED else FLOAT_FORMS
    form = builder.choose_option(*forms, *packed_types)
    if form == "float32":
        return builder.add_constant(create_constant_tensor(values, "float32"))
    if form == "float16":
        return builder.add_dequantized(create_constant_tensor(values, "float16"))
    if form == "input":
        return builder.add_input(shape, "float32", value_range=(-bound, bound))
    if form == "sparse":
        return add_sparse_weights(builder, values)
    if form == "blockwise":
        scale_shape = (shape[0], shape[1] // BLOCK_SIZE)
        scales = create_constant_tensor(builder.numbers.uniform(0.3, 1, scale_shape) * bound / 7, "float16")
        # XNNPACK stores these scales as bfloat16, so they get no more precision than that.
        scales.value = (scales.value.view(np.uint16) & 0xFFF8).view(np.float16)
        integers = builder.numbers.integers(-8, 8, shape, np.int8)
        return builder.add_constant(Tensor(shape, "int4", value=integers, block_scales=scales))
    dtype = "int8" if form == "dequantized" else form
    max_value = MAX_VALUES[dtype]
    integers = builder.numbers.integers(-max_value, max_value, shape, np.int8, endpoint=True)
    tensor = Tensor(tuple(shape), dtype, value=integers, scale=float(np.float32(bound / max_value)))
    if dtype == "int2" or builder.is_drawn(0.6):
        tensor.scale = np.float32(tensor.scale * builder.numbers.uniform(0.2, 1, shape[channel_axis]))
        tensor.axis = channel_axis % len(shape)
    return builder.add_dequantized(tensor) if form == "dequantized" else builder.add_constant(tensor)


def add_sparse_weights(builder, values):
    nonzero_mask = builder.numbers.random(values.shape) < 0.2
    nonzero_mask.flat[0] = True
    stored = builder.add_constant(create_constant_tensor(values * nonzero_mask, "float32", is_sparse=True))
    return builder.add_hidden_operator("DENSIFY", stored, "float32")


def add_bias(builder, x, weights, channel_count):
    values = builder.numbers.uniform(-1, 1, channel_count)
    if x.dtype in QUANTIZED:
        scale = np.float32(x.scale * np.asarray(weights.scale, np.float64))
        dtype = "int64" if x.dtype == "int16" else "int32"
        values = values * min(
            1, 100 * np.min(scale) * np.iinfo(x.dtype).max
        )  # The sum must fit the accumulator.
        return builder.add_constant(create_constant_tensor(np.round(values / scale), dtype, scale=scale))
    weights_are_float16 = any(
        node.op.outputs == [weights] and node.op.inputs[0].dtype == "float16" for node in builder.nodes
    )
    if builder.is_drawn(0.8 if weights_are_float16 else 0.03):
        return builder.add_dequantized(create_constant_tensor(values, "float16"))
    if builder.is_drawn(0.03):
        return builder.add_input([channel_count], "float32", value_range=(-1, 1))
    return builder.add_constant(create_constant_tensor(values, "float32"))


def create_affine_function(product, x, weights, activation=0):
    """The oracle of `product(x, weights) + bias`, followed by a fused activation."""

    def evaluate_operator(x_interval, weights_interval, bias=None):
        if x.dtype == "float32" and weights.dtype != "float32":
            # A dynamic-range kernel rounds its input to 8 bits, over the input's range.
            x_interval = x_interval.widen(x_interval.magnitude.max() / 127)
        result = apply_bilinear(product, x_interval, weights_interval)
        if bias:
            if bias.shape != result.shape[-1:]:
                raise ValueError("the bias has another number of channels")
            result = add_intervals(result, bias)
        return apply_activation(result, activation)

    return evaluate_operator
