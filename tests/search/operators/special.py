"""Custom operators, operators with state, and subgraphs that XNNPACK rewrites as a unit."""

import struct

import numpy as np
from flatbuffers import flexbuffers

from tests.runtime.graphs import Op, Tensor, create_constant_tensor
from tests.search.builder import FLOAT, Node, create_op, require_operands
from tests.search.intervals import (
    Interval,
    UnspecifiedResultError,
    add_intervals,
    apply_bilinear,
    apply_elementwise,
    apply_monotonic,
    apply_softmax,
)
from tests.search.operators.elementwise import compute_logistic
from tests.search.operators.linear import compute_convolution, compute_transposed_convolution
from tests.search.operators.weights import add_sparse_weights, create_affine_function
from tests.search.operators.windows import SAME, VALID, apply_sum, draw_pair

C_PADDING = {SAME: 1, VALID: 2}
"""TfLitePadding, which MediaPipe's operators store in a C struct."""


def require_original_shapes(tensors, intervals):
    if [tensor.shape for tensor in tensors] != [interval.shape for interval in intervals]:
        raise UnspecifiedResultError


def add_float_constant(builder, shape, bound=1.0):
    return builder.add_constant(
        create_constant_tensor(builder.numbers.uniform(-bound, bound, shape), "float32")
    )


def add_one_hot(builder, name):
    require_operands(builder.dtype == "float32")
    depth = builder.choose_option(1, 3, 4, 9)
    shape = builder.choose_option((5,), (1, 5), (1, 1, 4), (2, 1, 1), builder.draw_shape(1, 3))
    indices = builder.add_input(shape, "int32", value_range=(-1.5, depth + 1))
    axis = builder.choose_option(-1, -1, builder.random.randint(0, len(shape)))

    def evaluate_operator(interval, *_):
        is_selected = np.moveaxis(interval.low[..., None] == np.arange(depth), -1, axis)
        return Interval.from_exact(np.where(is_selected, 2.0, -0.5))

    parameters = [builder.add_parameter(depth), *(builder.add_parameter(v, "float32") for v in (2, -0.5))]
    builder.add_operator(
        create_op(name, [indices, *parameters], "OneHot", Axis=axis), evaluate_operator, dtype="float32"
    )


def add_variable_round_trip(builder, name):
    """Writes an activation to a resource variable and reads it back."""
    x = builder.pick_operand(FLOAT, 1, 4)
    handle = Tensor((), "resource")
    declaration = Op("VAR_HANDLE", [], [handle], "VarHandleOptions", {"SharedName": f"v{len(builder.nodes)}"})
    builder.nodes.append(Node(declaration, lambda: Interval.from_exact(0), is_exact=True))
    builder.nodes.append(Node(Op("ASSIGN_VARIABLE", [handle, x], []), lambda *_: [], is_exact=True))
    stored = [builder.intervals[x]]

    def assign_variable(_, interval):
        require_original_shapes([x], [interval])
        stored[0] = interval
        return []

    builder.nodes[-1].function = assign_variable
    builder.intervals[handle] = Interval.from_exact(0)
    builder.add_operator(create_op(name, [handle]), lambda _: stored[0], dtype="float32", is_exact=True)


def add_lstm(builder, name):
    x = builder.pick_operand(FLOAT, 2, 2)
    batch, depth = x.shape
    cell_count = builder.choose_option(1, 3, 4, 8)
    cell_clip = builder.choose_option(0.0, 0.0, 0.5)
    input_weights = [add_float_constant(builder, (cell_count, depth), depth**-0.5) for _ in range(4)]
    recurrent_weights = [add_float_constant(builder, (cell_count, cell_count), 0.5) for _ in range(4)]
    biases = [add_float_constant(builder, cell_count) for _ in range(4)]
    states = [Tensor((batch, cell_count), is_variable=True) for _ in range(2)]
    for state in states:
        builder.set_values(state, np.zeros(state.shape))

    def evaluate_operator(*operands):
        require_original_shapes([x], operands[:1])
        previous_output, previous_cell = operands[18:20]

        def compute_gate(index, function):
            from_input = apply_bilinear(np.inner, operands[0], operands[1 + index])
            from_state = apply_bilinear(np.inner, previous_output, operands[5 + index])
            total = add_intervals(add_intervals(from_input, from_state), operands[12 + index])
            return apply_monotonic(function, total).widen(1e-5)

        input_gate, forget_gate, candidate, output_gate = map(
            compute_gate,
            range(4),
            [compute_logistic, compute_logistic, np.tanh, compute_logistic],
            strict=True,
        )
        cell = add_intervals(
            apply_elementwise(np.multiply, forget_gate, previous_cell),
            apply_elementwise(np.multiply, input_gate, candidate),
        )
        cell = cell.clip(-cell_clip, cell_clip) if cell_clip else cell
        output = apply_elementwise(np.multiply, output_gate, apply_monotonic(np.tanh, cell))
        return [output, output, cell]

    inputs = [x, *input_weights, *recurrent_weights, None, None, None, *biases, None, None, *states]
    tanh_activation = 4
    op = create_op(name, inputs, "LSTM", FusedActivationFunction=tanh_activation, CellClip=cell_clip)
    builder.add_operator(op, evaluate_operator)


def add_custom_transposed_convolution(builder, name):
    x = builder.pick_operand(FLOAT, 4, 4)
    strides = draw_pair(builder, 1, 2, 2, 3)
    padding = builder.choose_option(SAME, VALID)
    kernel = np.add(strides, draw_pair(builder, 0, 0, 1, 2)).tolist()
    output_size = np.multiply(x.shape[1:3], strides) + (padding == VALID) * np.subtract(kernel, strides)
    channel_count = builder.choose_option(1, 3, 4, 8)
    weights = add_float_constant(builder, (channel_count, *kernel, x.shape[3]), 0.3)

    def compute_product(images, filters):
        require_original_shapes([x], [images])
        return compute_transposed_convolution(images, filters, strides, padding, output_size)

    options = struct.pack("<3i", C_PADDING[padding], strides[1], strides[0])
    op = Op(name, [x, weights, add_float_constant(builder, channel_count)], [], custom_options=options)
    builder.add_operator(op, create_affine_function(compute_product, x, weights))


def add_pooling_and_unpooling(builder, name):
    """The encoding of the indices differs between backends, so only MaxUnpooling2D reads them."""
    require_operands(builder.dtype == "float32")
    height, width = draw_pair(builder, 2, 2, 3)
    shape = np.multiply(np.minimum(builder.draw_shape(4, 4), 6), (1, height, width, 1)).tolist()
    x = builder.add_input(shape, "float32")
    options = struct.pack("<10i", C_PADDING[VALID], width, height, width, height, 0, 0, 0, 0, 0)

    def pool_images(images):
        require_original_shapes([x], [images])
        blocks = images.low.reshape(shape[0], -1, height, shape[2] // width, width, shape[3])
        windows = np.moveaxis(blocks, (2, 4), (4, 5)).reshape(*blocks.shape[:2], -1, shape[3], height * width)
        return [Interval.from_exact(windows.max(-1)), Interval.from_exact(windows.argmax(-1))]

    def unpool_values(values, indices):
        windows = values.low[..., None] * (indices.low[..., None] == np.arange(height * width))
        blocks = np.moveaxis(windows.reshape(*values.shape, height, width), (4, 5), (2, 4))
        return Interval.from_exact(blocks.reshape(shape))

    pooled = builder.add_operator(Op(name, [x], [], custom_options=options), pool_images, is_exact=True)
    builder.activations.remove(pooled[1])
    builder.add_operator(
        Op("MaxUnpooling2D", list(pooled), [], custom_options=options), unpool_values, is_exact=True
    )


def add_resampler(builder, name):
    x = builder.pick_operand(FLOAT, 4, 4)
    warp = builder.add_input((x.shape[0], 3, 5, 2), "float32", value_range=(-2, max(x.shape[1:3]) + 1))

    def evaluate_operator(images, points):
        require_original_shapes([x, warp], [images, points])
        column_weights, row_weights = (
            np.maximum(0, 1 - np.abs(points.low[..., [index]] - np.arange(size)))
            for index, size in enumerate([x.shape[2], x.shape[1]])
        )
        result = apply_monotonic(
            lambda v: np.einsum("bijh,bijw,bhwc->bijc", row_weights, column_weights, v), images
        )
        return result.widen(1e-5 * images.magnitude.max())

    builder.add_operator(Op(name, [x, warp], [], custom_options=b""), evaluate_operator)


def add_attention(builder, name):
    query = builder.pick_operand(FLOAT, 4, 4)
    batch, query_count, head_count, depth = query.shape
    key_head_count = builder.choose_option(
        *(count for count in (1, 2, head_count) if head_count % count == 0)
    )
    key_count = builder.choose_option(1, 3, 8)
    key, value = (builder.add_input((batch, key_count, key_head_count, depth), "float32") for _ in "kv")
    inputs = [query, key, value, builder.add_input((1, 1, query_count, key_count), "float32")]

    def compute_product(subscripts, left, right):
        repeats = head_count // key_head_count
        return apply_bilinear(lambda a, b: np.einsum(subscripts, a, b.repeat(repeats, 2)), left, right)

    def evaluate_operator(*operands):
        require_original_shapes(inputs, operands)
        scaled = apply_monotonic(lambda values: values / depth**0.5, operands[0])
        logits = add_intervals(compute_product("bqhd,bkhd->bhqk", scaled, operands[1]), operands[3])
        return compute_product("bhqk,bkhd->bqhd", apply_softmax(logits.widen(1e-5)), operands[2])

    builder.add_operator(Op(name, inputs, [], custom_options=bytes(flexbuffers.Dumps({}))), evaluate_operator)


def add_sparse_network(builder, _):
    """XNNPACK runs such a network in NCHW layout: a strided stem, sparse 1x1 convolutions, often a MEAN."""
    require_operands(builder.dtype == "float32" and not builder.nodes)
    shape = (builder.choose_option(1, 1, 2), builder.random.randint(3, 14), builder.random.randint(3, 14), 3)
    x = builder.add_input(shape, "float32")
    paddings = [(0, 0), (1, 1), (1, 1), (0, 0)]
    op = create_op("PAD", [x, builder.add_constant(create_constant_tensor(paddings, "int32"))])
    (x,) = builder.add_operator(op, lambda images, _: apply_monotonic(lambda v: np.pad(v, paddings), images))
    for size, stride in [(3, 2), (1, 1), (1, 1)]:
        channel_count = builder.choose_option(3, 4, 8, 10)
        values = builder.numbers.uniform(-1, 1, (channel_count, size, size, x.shape[3]))
        weights = (
            add_sparse_weights(builder, values) if size == 1 else add_float_constant(builder, values.shape)
        )

        def compute_product(images, filters, stride=stride):
            if images.shape[3:] != filters.shape[3:]:
                raise UnspecifiedResultError
            return compute_convolution(images, filters, (stride, stride), (1, 1), VALID)

        inputs = [x, weights, add_float_constant(builder, channel_count)]
        op = create_op("CONV_2D", inputs, "Conv2D", Padding=VALID, StrideH=stride, StrideW=stride)
        (x,) = builder.add_operator(op, create_affine_function(compute_product, x, weights))
    if builder.is_drawn(0.5):
        return
    keeps_dims = builder.is_drawn(0.5)
    op = create_op(
        "MEAN",
        [x, builder.add_constant(create_constant_tensor([1, 2], "int32"))],
        "Reducer",
        KeepDims=keeps_dims,
    )
    builder.add_operator(
        op, lambda images, _: apply_sum(lambda v: v.mean((1, 2), keepdims=keeps_dims), images, "float32")
    )


GENERATORS = {
    "Convolution2DTransposeBias": add_custom_transposed_convolution,
    "DENSIFY": add_sparse_network,
    "LSTM": add_lstm,
    "MaxPoolingWithArgmax2D": add_pooling_and_unpooling,
    "ONE_HOT": add_one_hot,
    "READ_VARIABLE": add_variable_round_trip,
    "Resampler": add_resampler,
    "odml.scaled_dot_product_attention": add_attention,
}
