"""Tests of fused operators and of the kernels that the recipe adds, on seeded random graphs."""

import random

import numpy as np
import pytest

from tests.executed.reference import assert_model_matches
from tests.runtime import graphs
from tests.runtime.graphs import Op, Tensor


def generate_random_graph(seed):
    rng = random.Random(seed)
    numpy_rng = np.random.default_rng(seed)
    input_tensor = Tensor(
        (
            rng.choice([1, 1, 2]),
            rng.randint(3, 40),
            rng.randint(5, 50),
            rng.choice([1, 3, 4, 16, 24, 42]),
        )
    )
    ops = []
    tensors = [input_tensor]

    def create_weights(*shape, stddev=1.0):
        return graphs.create_constant_tensor(numpy_rng.normal(0, stddev, shape), "float32")

    def add_op(name, inputs, shape, options=None, **fields):
        tensors.append(Tensor(shape))
        ops.append(Op(name, inputs, tensors[-1:], options, fields))

    for _ in range(rng.randint(3, 12)):
        x = tensors[-1]
        batch, height, width, channels = x.shape
        kind = rng.choice(
            ["conv", "conv", "depthwise", "depthwise", "pool", "pad", "binary", "binary", "prelu", "unary"]
        )
        size = rng.choice([1, 1, 3, 5] if kind == "conv" else [2, 3, 3, 5])
        row_stride, column_stride = (rng.choice([1, 1, 1, 2]) if size > 1 else 1 for _ in range(2))
        trimmed_size = size - 1 if min(height, width) > 2 * size and rng.random() < 0.3 else 0
        image = (batch, -((trimmed_size - height) // row_stride), -((trimmed_size - width) // column_stride))
        window = {
            "Padding": int(trimmed_size > 0),
            "StrideH": row_stride,
            "StrideW": column_stride,
            "FusedActivationFunction": rng.choice([0, 0, 1, 3]),
        }
        if kind == "conv":
            filter_count = rng.choice([channels, channels, 8, 16, 24, 40, 72, 112])
            filters = create_weights(filter_count, size, size, channels, stddev=channels**-0.5 / size)
            add_op(
                "CONV_2D",
                [x, filters, create_weights(filter_count)],
                (*image, filter_count),
                "Conv2DOptions",
                **window,
            )
        elif kind == "depthwise":
            inputs = [x, create_weights(1, size, size, channels, stddev=1 / size), create_weights(channels)]
            add_op(
                "DEPTHWISE_CONV_2D",
                inputs,
                (*image, channels),
                "DepthwiseConv2DOptions",
                DepthMultiplier=1,
                **window,
            )
        elif kind == "pool":
            add_op(
                "MAX_POOL_2D",
                [x],
                (*image, channels),
                "Pool2DOptions",
                FilterWidth=size,
                FilterHeight=size,
                **window,
            )
        elif kind == "pad":
            sizes = [
                (0, 0),
                (0, 0),
                (rng.choice([0, 0, 0, 1]), 0),
                (rng.choice([0, 3]), rng.choice([1, 8])),
            ]
            add_op(
                "PAD",
                [x, graphs.create_constant_tensor(sizes, "int32")],
                tuple(map(int, np.sum(sizes, 1) + x.shape)),
            )
        elif kind == "binary":
            same_shape_tensors = [tensor for tensor in tensors if tensor.shape == x.shape]
            other = rng.choice(
                [
                    *same_shape_tensors,
                    *same_shape_tensors,
                    create_weights(channels),
                    create_weights(1),
                    create_weights(1, height, width, 1),
                ]
            )
            add_op(rng.choice(["ADD", "SUB", "MUL", "MAXIMUM"]), rng.sample([x, other], 2), x.shape)
        elif kind == "prelu":
            add_op("PRELU", [x, create_weights(1, 1, channels)], x.shape)
        else:
            add_op(rng.choice(["HARD_SWISH", "LOGISTIC", "ABS"]), [x], x.shape)
    return graphs.build_graph_model(ops, list(dict.fromkeys([tensors[-1], rng.choice(tensors[1:])])))


@pytest.mark.parametrize("group", range(10))
def test_random_graph_outputs_match_litert(driver, group):
    for seed in range(100 * group, 100 * group + (3 if driver.arm_cpu else 30)):
        model = generate_random_graph(seed)
        reference = driver.run_reference(model)
        for threads in (1, 3):
            (result,) = driver.run_steps(model, threads, [reference])
            assert_model_matches(f"graph {seed}", result, reference.outputs)
