"""Models of one quantized operator, with seeded weights and scales that use most of the output's range."""

import numpy as np

from tests.runtime.graphs import Tensor, build_single_op_model, create_constant_tensor

IMAGE = (1, 13, 11, 24)
OPS = (
    "CONV_2D",
    "DEPTHWISE_CONV_2D",
    "FULLY_CONNECTED",
    "ADD",
    "MUL",
    "AVERAGE_POOL_2D",
    "LOGISTIC",
    "SOFTMAX",
)
STRIDES = {"StrideW": 1, "StrideH": 1}


def create_quantized_model(op, dtype):
    zero_point = 0 if dtype == "int8" else 128

    def create_tensor(scale, shape=IMAGE, offset=3):
        return Tensor(shape, dtype, scale=scale, zero_point=zero_point + offset)

    x = create_tensor(0.05)
    if op in ("ADD", "MUL"):
        return build_single_op_model(
            op,
            [x, create_tensor(0.03)],
            [create_tensor(0.08 if op == "ADD" else 0.2)],
            f"{op.title()}Options",
        )
    if op == "AVERAGE_POOL_2D":
        return build_single_op_model(op, [x], [x], "Pool2DOptions", FilterWidth=3, FilterHeight=3, **STRIDES)
    probability = create_tensor(1 / 256, offset=-128)
    if op == "LOGISTIC":
        return build_single_op_model(op, [x], [probability])
    if op == "SOFTMAX":
        return build_single_op_model(op, [x], [probability], "SoftmaxOptions", Beta=1.0)
    if op == "FULLY_CONNECTED":
        inputs = [create_tensor(0.05, (7, 200)), *_create_weights_and_bias((24, 200), dtype, None)]
        return build_single_op_model(op, inputs, [create_tensor(1.0, (7, 24))], "FullyConnectedOptions")
    if op == "CONV_2D":
        return build_single_op_model(
            op,
            [x, *_create_weights_and_bias((24, 3, 3, 24), dtype, 0)],
            [create_tensor(1.0)],
            "Conv2DOptions",
            **STRIDES,
        )
    inputs = [x, *_create_weights_and_bias((1, 3, 3, 24), dtype, 3)]
    return build_single_op_model(
        op, inputs, [create_tensor(0.2)], "DepthwiseConv2DOptions", DepthMultiplier=1, **STRIDES
    )


def _create_weights_and_bias(shape, dtype, axis):
    """Return weights and a bias. An int8 convolution has per-channel scales, as the converter writes them."""
    generator = np.random.default_rng(1)
    zero_point = 0 if dtype == "int8" else 128
    per_channel = dtype == "int8" and axis is not None
    scale = generator.uniform(0.005, 0.015, 24) if per_channel else 0.01
    values = generator.integers(-127, 128, shape) + zero_point
    weights = create_constant_tensor(
        values, dtype, scale=scale, zero_point=zero_point, axis=axis if per_channel else 0
    )
    return weights, create_constant_tensor(generator.integers(-2000, 2000, 24), "int32", scale=scale * 0.05)
