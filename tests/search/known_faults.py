"""One small graph for each kind of fault that the recipe fixes, with outputs that NumPy computes."""

import functools
from dataclasses import dataclass

import numpy as np

from tests.runtime import graphs
from tests.runtime.graphs import Tensor, create_constant_tensor
from tests.search.builder import create_op
from tests.search.cases import Case, Expectation, Inference
from tests.search.intervals import Interval, dequantize_values, quantize_interval
from tests.search.operators.elementwise import compute_approximate_gelu, compute_gelu
from tests.search.operators.linear import compute_convolution, compute_transposed_convolution
from tests.search.operators.windows import SAME, VALID

RELU = 1


@dataclass
class Value:
    """A tensor, the operators that lead to it, and its real values as a function of the graph's inputs."""

    tensor: Tensor
    ops: list
    evaluate: object


def draw_values(shape, low=-1.0, high=1.0):
    return np.random.default_rng([*shape, 1]).uniform(low, high, shape)


def create_input(*shape, dtype="float32", scale=None):
    tensor = Tensor(shape, dtype, scale=scale)
    return Value(tensor, [], lambda arrays: dequantize_values(arrays[tensor], tensor))


def create_constant(values, dtype="float32", **fields):
    tensor = create_constant_tensor(values, dtype, **fields)
    return Value(tensor, [], lambda _: dequantize_values(tensor.value, tensor))


def create_int8_weights(*shape):
    return create_constant(np.round(127 * draw_values(shape)), "int8", scale=0.01)


def apply_op(name, inputs, function, options=None, dtype=None, scale=None, **fields):
    op = create_op(name, [operand.tensor for operand in inputs], options, **fields)
    ops = list({id(earlier): earlier for operand in inputs for earlier in operand.ops}.values())

    def evaluate(arrays):
        return np.asarray(function(*(operand.evaluate(arrays) for operand in inputs)))

    shape = evaluate({tensor: np.ones(tensor.shape) for tensor in graphs.list_inputs([*ops, op])}).shape
    op.outputs.append(Tensor(shape, dtype or inputs[0].tensor.dtype, scale=scale))
    return Value(op.outputs[0], [*ops, op], evaluate)


def create_case(*outputs, resize=None, tolerance=1e-4, is_refused_after_resize=False):
    """Return a Case that computes `outputs`.

    `resize` is a second shape for the first input. `tolerance` is a fraction of the maximum float output.
    """
    ops = list({id(op): op for output in outputs for op in output.ops}.values())
    case = Case("known fault", ops, [output.tensor for output in outputs], 2)
    inputs = graphs.list_inputs(ops)
    for shape in [inputs[0].shape, *[resize] * bool(resize)]:
        shapes = [shape, *(tensor.shape for tensor in inputs[1:])]
        arrays = {
            tensor: np.asarray(
                np.roll(draw_values(input_shape), index) * (120 if tensor.scale else 1), tensor.dtype
            )
            for index, (tensor, input_shape) in enumerate(zip(inputs, shapes, strict=True))
        }
        is_refused = is_refused_after_resize and shape == resize
        expected = (
            Expectation.REFUSAL
            if is_refused
            else [_compute_bounds(output, arrays, tolerance) for output in outputs]
        )
        case.inferences.append(Inference(list(arrays.values()), expected))
    return case


def _compute_bounds(output, arrays, tolerance):
    exact = Interval.from_exact(output.evaluate(arrays))
    if output.tensor.scale:
        return quantize_interval(exact, output.tensor)
    return exact.widen(tolerance * exact.magnitude.max())


def apply_convolution(x, weights, stride=1, padding=SAME, is_depthwise=False, scale=None):
    channel_count = weights.tensor.shape[3 if is_depthwise else 0]
    bias = create_constant(np.zeros(channel_count))
    if scale:
        bias = create_constant(np.zeros(channel_count), "int32", scale=x.tensor.scale * weights.tensor.scale)

    def evaluate(images, filters, _):
        return compute_convolution(
            images, filters.transpose(3, 1, 2, 0) if is_depthwise else filters, (stride,) * 2, (1, 1), padding
        )

    fields = {"Padding": padding, "StrideH": stride, "StrideW": stride, "scale": scale}
    if is_depthwise:
        return apply_op(
            "DEPTHWISE_CONV_2D", [x, weights, bias], evaluate, "DepthwiseConv2D", DepthMultiplier=1, **fields
        )
    return apply_op("CONV_2D", [x, weights, bias], evaluate, "Conv2D", **fields)


def apply_transposed_convolution(x, size, activation=0):
    inputs = [
        create_constant([1, *size, 5], "int32"),
        create_constant(draw_values((5, 3, 3, x.tensor.shape[3]))),
        x,
    ]

    def evaluate(_, filters, images):
        return np.maximum(
            compute_transposed_convolution(images, filters, (2, 2), SAME, size), 0 if activation else -np.inf
        )

    fields = {"Padding": SAME, "StrideH": 2, "StrideW": 2, "FusedActivationFunction": activation}
    return apply_op(
        "TRANSPOSE_CONV",
        inputs,
        evaluate,
        "TransposeConv",
        "float32",
        version=4 if activation else 1,
        **fields,
    )


def apply_pad(x, paddings):
    return apply_op(
        "PAD", [x, create_constant(paddings, "int32")], lambda values, _: np.pad(values, paddings)
    )


def apply_mean(x, axes):
    inputs = [x, create_constant(axes, "int32")]
    return apply_op(
        "MEAN", inputs, lambda values, _: values.mean(tuple(axes), keepdims=True), "Reducer", KeepDims=True
    )


def apply_sum(x, axes):
    distinct_axes = tuple({axis % len(x.tensor.shape) for axis in axes})
    inputs = [x, create_constant(axes, "int32")]
    return apply_op("SUM", inputs, lambda values, _: values.sum(distinct_axes), "Reducer")


def apply_slice(x, sizes):
    inputs = [x, create_constant([0, 1], "int32"), create_constant(sizes, "int32")]
    return apply_op("SLICE", inputs, lambda values, *_: values[:, 1 : None if sizes[1] < 0 else 1 + sizes[1]])


def apply_add(x, y, scale=None):
    return apply_op("ADD", [x, y], np.add, "Add", scale=scale)


def apply_multiply(x, y, scale=None):
    return apply_op("MUL", [x, y], np.multiply, "Mul", scale=scale)


def apply_tanh(x):
    return apply_op("TANH", [x], np.tanh)


def apply_max_pool(x):
    def evaluate(images):
        return images.reshape(1, images.shape[1] // 2, 2, -1, 2, images.shape[3]).max((2, 4))

    fields = dict.fromkeys(["FilterHeight", "FilterWidth", "StrideH", "StrideW"], 2)
    return apply_op("MAX_POOL_2D", [x], evaluate, "Pool2D", Padding=VALID, **fields)


def create_int8_input(*shape, scale=0.05):
    return create_input(*shape, dtype="int8", scale=scale)


@functools.cache
def list_cpu_cases():
    image = create_input(1, 9, 12, 8)
    int8_image = create_int8_input(1, 9, 12, 8)
    left = create_int8_input(2, 40)
    right = create_int8_input(2, 40, scale=0.02)
    rank_7 = create_input(2, 1, 3, 2, 2, 1, 5)
    return {
        "dynamic-range depthwise with one scale": create_case(
            apply_convolution(image, create_int8_weights(1, 3, 3, 8), is_depthwise=True), tolerance=0.02
        ),
        "stride above a 3x1 kernel": create_case(
            apply_convolution(image, create_constant(draw_values((4, 3, 1, 8))), 2)
        ),
        "stride above a 3x3 kernel": create_case(
            apply_convolution(image, create_constant(draw_values((4, 3, 3, 8))), 4)
        ),
        "quantized stride above the kernel": create_case(
            apply_convolution(int8_image, create_int8_weights(4, 3, 3, 8), 4, scale=0.5)
        ),
        "slice to the end, after a resize": create_case(
            apply_slice(create_input(2, 5), [-1, -1]), resize=(30, 200)
        ),
        "slice out of bounds, after a resize": create_case(
            apply_slice(create_input(2, 5), [2, 4]), resize=(2, 3), is_refused_after_resize=True
        ),
        "pad after a sum with a repeated axis": create_case(
            apply_pad(apply_sum(image, [1, 2, -2]), [(2, 3), (3, 0)])
        ),
        "rank 7": create_case(apply_tanh(apply_add(rank_7, create_input(5)))),
        "rank 7 in a kernel for rank 4": create_case(
            apply_op("SQUARED_DIFFERENCE", [rank_7, create_input(5)], lambda x, y: (x - y) ** 2)
        ),
        "add with a tiny output scale": create_case(apply_add(left, right, 1e-9)),
        "add with a scale ratio of 500": create_case(apply_add(left, right, 1e-4)),
        "multiply with a tiny output scale": create_case(apply_multiply(left, right, 1e-9)),
        "convolution with a tiny output scale": create_case(
            apply_convolution(int8_image, create_int8_weights(4, 1, 1, 8), scale=1e-9)
        ),
    }


@functools.cache
def list_gpu_cases():
    """The delegate must take every operator of these."""
    image = create_input(1, 4, 6, 3)
    rows = create_input(2, 5, 6)
    convolved = apply_convolution(image, create_constant(draw_values((5, 3, 3, 3))))
    is_greater = apply_op("GREATER", [image, create_input(1, 4, 6, 3)], np.greater, dtype="bool")
    quotient = apply_op("DIV", [image, create_constant([2, 3, 4])], np.divide, "Div")
    return {
        "rank-3 pad of the middle axis": create_case(
            apply_pad(create_input(1, 5, 6), [(0, 0), (2, 1), (0, 0)])
        ),
        "rank-3 pad of the outer axes": create_case(apply_pad(rows, [(1, 2), (0, 0), (1, 0)])),
        "rank 4 plus rank 3": create_case(apply_add(image, create_input(4, 6, 3))),
        "rank 2 times rank 3": create_case(apply_multiply(create_input(5, 6), rows)),
        "both operands broadcast": create_case(apply_add(create_input(1, 2, 1, 3), create_input(2, 5, 1))),
        "transposed convolution version 4": create_case(apply_transposed_convolution(image, (8, 12), RELU)),
        "transposed convolution of odd sizes": create_case(
            apply_transposed_convolution(create_input(1, 3, 5, 4), (6, 10))
        ),
        "pad before a max pool": create_case(
            apply_max_pool(apply_pad(image, [(0, 0), (1, 1), (1, 1), (0, 0)]))
        ),
        "output before a fusable multiply": create_case(
            convolved, apply_multiply(convolved, create_constant([3]))
        ),
        "mean of three quotients": create_case(apply_mean(quotient, [3])),
        "select": create_case(
            apply_op("SELECT_V2", [is_greater, image, apply_tanh(image)], np.where, dtype="float32")
        ),
        "floor": create_case(apply_op("FLOOR", [rows], np.floor)),
        "gelu": create_case(apply_op("GELU", [rows], compute_gelu, "Gelu"), tolerance=1e-5),
        "approximate gelu": create_case(
            apply_op("GELU", [rows], compute_approximate_gelu, "Gelu", Approximate=True), tolerance=1e-5
        ),
    }


def list_opengl_cases():
    """Return the cases that the OpenGL backend must run, and those that it must refuse."""
    image = create_input(1, 4, 6, 4)
    names = (
        "rank-3 pad of the middle axis",
        "transposed convolution version 4",
        "output before a fusable multiply",
    )
    accepted = {name: list_gpu_cases()[name] for name in names} | {
        "gelu": create_case(apply_op("GELU", [image], compute_gelu, "Gelu"), tolerance=1e-5),
        "multiply by a constant row": create_case(
            apply_multiply(image, create_constant(draw_values((1, 6, 4))))
        ),
    }
    refused = {
        "a batch with four channels": create_case(apply_tanh(create_input(2, 4, 6, 4))),
        "a broadcast with no shader": create_case(apply_op("MAXIMUM", [image, create_input(1)], np.maximum)),
    }
    return accepted, refused


@functools.cache
def list_coreml_cases():
    """Return, by name, each case and the number of its operators that must be delegated."""
    x = apply_tanh(apply_tanh(create_input(1, 4, 6, 4)))
    return {
        "mean": (create_case(apply_mean(x, [1, 2])), 3),
        "mean of the height alone": (create_case(apply_mean(x, [1])), 2),
        "multiply by one": (create_case(apply_multiply(x, create_constant([1]))), 3),
        "transposed convolution": (create_case(apply_transposed_convolution(x, (8, 12))), 3),
        "grouped convolution": (
            create_case(apply_convolution(x, create_constant(draw_values((6, 3, 3, 2))))),
            2,
        ),
    }
