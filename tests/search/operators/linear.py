"""Convolutions and matrix products."""

import numpy as np

from tests.search.builder import FLOAT, REAL, create_op, require_operands
from tests.search.intervals import UnspecifiedResultError
from tests.search.operators.movement import add_movement
from tests.search.operators.weights import BLOCK_SIZE, add_bias, add_weights, create_affine_function
from tests.search.operators.windows import SAME, VALID, compute_padding, draw_pair, extract_windows

CHANNEL_COUNTS = (1, 2, 3, 4, 5, 8, 8, 12, 16, 17, 24, 32, 50)


def compute_convolution(images, filters, strides, dilations, padding):
    """`filters` has output channels, height, width and the input channels of one group."""
    windows = extract_windows(images, filters.shape[1:3], strides, dilations, padding, 0)
    group_count, remainder = divmod(images.shape[3], filters.shape[3])
    if remainder or len(filters) % group_count:
        raise ValueError("the channels do not divide into groups")
    windows = windows.reshape(*windows.shape[:3], group_count, -1, *windows.shape[4:])
    grouped = filters.reshape(group_count, -1, *filters.shape[1:])
    return np.einsum("bhwgiyx,goyxi->bhwgo", windows, grouped).reshape(*windows.shape[:3], -1)


def add_convolution(builder, name):
    x = builder.pick_operand(REAL, 4, 4)
    depth = x.shape[3]
    kernel = draw_pair(builder, 1, 1, 2, 3, 3, 3, 4, 5)
    strides = draw_pair(builder, 1, 1, 1, 1, 2, 2, 3, 4)
    dilations = draw_pair(builder, 1, 1, 1, 1, 1, 2, 3)
    padding = builder.choose_option(SAME, SAME, VALID)
    activation = builder.draw_activation()
    fields = {
        "Padding": padding,
        "StrideH": strides[0],
        "StrideW": strides[1],
        "DilationHFactor": dilations[0],
        "DilationWFactor": dilations[1],
        "FusedActivationFunction": activation,
    }
    packed_types = ["int4"] if x.dtype == "int8" else []
    if name == "CONV_2D":
        group_count = builder.choose_option(
            *(count for count in (*[1] * 8, 2, 3, depth) if depth % count == 0)
        )
        channel_count = group_count * builder.choose_option(*CHANNEL_COUNTS[: 7 if group_count > 1 else None])
        weights = add_weights(builder, x, (channel_count, *kernel, depth // group_count), 0, packed_types)
    else:
        fields["DepthMultiplier"] = builder.choose_option(1, 1, 1, 1, 2, 3)
        channel_count = depth * fields["DepthMultiplier"]
        weights = add_weights(builder, x, (1, *kernel, channel_count), 3, packed_types)

    def compute_product(images, filters):
        if images.ndim == 4 and (images.shape[3] != depth or filters.shape != weights.shape):
            raise UnspecifiedResultError  # Some kernels take other channels as other groups.
        filters = filters if name == "CONV_2D" else filters.transpose(3, 1, 2, 0)
        return compute_convolution(images, filters, strides, dilations, padding)

    inputs = [x, weights, add_bias(builder, x, weights, channel_count)]
    op = create_op(name, inputs, "Conv2D" if name == "CONV_2D" else "DepthwiseConv2D", **fields)
    builder.add_operator(op, create_affine_function(compute_product, x, weights, activation))


def compute_transposed_convolution(images, filters, strides, padding, output_size):
    """The gradient of a convolution whose input has the height and width `output_size`."""
    kernel = filters.shape[1:3]
    top, left = (
        before for before, _ in map(compute_padding, output_size, kernel, strides, [padding] * 2, strict=True)
    )
    canvas_size = np.multiply(images.shape[1:3], strides) + kernel + strides
    canvas = np.zeros((len(images), *canvas_size, len(filters)))
    for y, x in np.ndindex(*kernel):
        targets = canvas[:, y :: strides[0], x :: strides[1]][:, : images.shape[1], : images.shape[2]]
        targets += images @ filters[:, y, x].T
    return canvas[:, top : top + output_size[0], left : left + output_size[1]]


def add_transposed_convolution(builder, name):
    x = builder.pick_operand(REAL, 4, 4)
    kernel = draw_pair(builder, 1, 2, 2, 3, 3, 4, 4, 5)
    strides = draw_pair(builder, 1, 2, 2, 2, 3, 4)
    padding = builder.choose_option(SAME, SAME, VALID)
    activation = builder.choose_option(0, builder.draw_activation())
    output_size = [
        (size - 1) * stride
        + (extent if padding == VALID else 1)
        + builder.choose_option(stride - 1, stride // 2, 0)
        for size, stride, extent in zip(x.shape[1:3], strides, kernel, strict=True)
    ]
    channel_count = builder.choose_option(*CHANNEL_COUNTS[:10])
    weights = add_weights(builder, x, (channel_count, *kernel, x.shape[3]), 0)

    def compute_product(images, filters):
        if (images.shape, filters.shape) != (x.shape, weights.shape):
            raise UnspecifiedResultError  # The output shape is a constant.
        return compute_transposed_convolution(images, filters, strides, padding, output_size)

    inputs = [builder.add_parameter([x.shape[0], *output_size, channel_count]), weights, x]
    if builder.is_drawn(0.6):
        inputs.append(add_bias(builder, x, weights, channel_count))
    op = create_op(
        name,
        inputs,
        "TransposeConv",
        version=4 if activation else 3 if len(inputs) == 4 else 1,
        Padding=padding,
        StrideH=strides[0],
        StrideW=strides[1],
        FusedActivationFunction=activation,
    )
    evaluate_operator = create_affine_function(compute_product, x, weights, activation)
    builder.add_operator(
        op, lambda _, filters, images, *bias: evaluate_operator(images, filters, *bias), dtype=x.dtype
    )


def add_fully_connected(builder, name):
    x = builder.pick_operand(REAL, min_rank=1)
    keeps_dims = builder.is_drawn(0.5)
    activation = builder.draw_activation()
    depth = x.shape[-1] if keeps_dims or builder.is_drawn(0.6) else int(np.prod(x.shape[1:]))
    require_operands(depth <= 1000)
    packed_types = {"float32": ["int4", "int4"], "int8": ["int4"]}.get(x.dtype, [])
    if packed_types and depth % 4 == 0:
        packed_types.append("int2")
    if x.dtype == "float32" and depth % BLOCK_SIZE == 0:
        packed_types += ["blockwise"] * 5
    channel_count = builder.choose_option(*CHANNEL_COUNTS)
    weights = add_weights(builder, x, (channel_count, depth), 0, packed_types)

    def compute_product(values, matrix):
        if matrix.shape != weights.shape or not values.ndim:
            raise UnspecifiedResultError
        return (values if keeps_dims else values.reshape(-1, depth)) @ matrix.T

    bias = add_bias(builder, x, weights, channel_count) if builder.is_drawn(0.8) else None
    op = create_op(
        name,
        [x, weights, bias],
        "FullyConnected",
        version=6,
        KeepNumDims=keeps_dims,
        FusedActivationFunction=activation,
        AsymmetricQuantizeInputs=builder.is_drawn(0.5),
    )
    builder.add_operator(op, create_affine_function(compute_product, x, weights, activation))


def add_batch_matmul(builder, name):
    x = builder.pick_operand((*FLOAT, "int8", "int16"), 2, 5)
    transposes_left = builder.is_drawn(0.2)
    transposes_right = builder.is_drawn(0.3)
    batch_shape = x.shape[:-2]
    if builder.is_drawn(0.5):
        batch_shape = [builder.choose_option(size, 1, 2 if size == 1 else size) for size in batch_shape]
        batch_shape = batch_shape[builder.random.randint(0, len(batch_shape)) :]
    matrix_shape = [x.shape[-2 if transposes_left else -1], builder.choose_option(*CHANNEL_COUNTS)]
    shape = (*batch_shape, *(matrix_shape[::-1] if transposes_right else matrix_shape))
    if x.dtype != "float32" or builder.is_drawn(0.4):
        y = builder.add_operand(shape, x)
    elif builder.is_drawn(0.2):
        order = builder.random.sample(range(len(shape)), len(shape))
        stored = builder.add_input([shape[order.index(axis)] for axis in range(len(shape))], "float32")
        op = create_op("TRANSPOSE", [stored, builder.add_parameter(order)])
        (y,) = add_movement(builder, op, lambda values, _: values.transpose(order), stored)
    elif builder.is_drawn(0.1):
        stored = builder.add_input(shape, "int8")
        (y,) = builder.add_operator(create_op("DEQUANTIZE", [stored]), lambda values: values, dtype="float32")
    else:
        y = add_weights(builder, x, shape, -2 if transposes_right else -1)

    def compute_product(left, right):
        return (left.mT if transposes_left else left) @ (right.mT if transposes_right else right)

    def evaluate_operator(left, right):
        if min(len(left.shape), len(right.shape)) < 2:
            raise ValueError("a matrix has two axes")
        return create_affine_function(compute_product, x, y)(left, right)

    options = {"AdjX": transposes_left, "AdjY": transposes_right}
    op = create_op(name, [x, y], "BatchMatMul", AsymmetricQuantizeInputs=builder.is_drawn(0.5), **options)
    builder.add_operator(op, evaluate_operator)


GENERATORS = {
    "BATCH_MATMUL": add_batch_matmul,
    "CONV_2D": add_convolution,
    "DEPTHWISE_CONV_2D": add_convolution,
    "FULLY_CONNECTED": add_fully_connected,
    "TRANSPOSE_CONV": add_transposed_convolution,
}
