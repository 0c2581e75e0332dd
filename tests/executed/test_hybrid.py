"""Tests of the dynamic-range depthwise convolution, for which the recipe adds an x86_64 kernel."""

import random

import numpy as np
import pytest

from tests.executed.reference import assert_outputs_match
from tests.runtime import graphs
from tests.runtime.graphs import Tensor

LARGE_IMAGE_SEED = 7
"""The seed that gets an image large enough for the kernel to use several threads."""


def generate_random_convolution(seed):
    rng = random.Random(seed)
    numpy_rng = np.random.default_rng(seed)
    batch = rng.choice([1, 1, 3])
    channels = rng.choice([4, 16, 18, 20, 40, 64])
    multiplier = rng.choice([1, 1, 1, 1, 2])
    has_valid_padding = rng.random() < 0.3
    axes = [(rng.choice([1, 2, 3, 5]), rng.choice([1, 1, 2]), rng.choice([1, 1, 3])) for _ in "hw"]
    image = [rng.randint(13 if has_valid_padding else 1, 24) for _ in "hw"]
    if seed == LARGE_IMAGE_SEED:
        batch = 1
        channels = 64
        multiplier = 1
        axes = [(5, 1, 1)] * 2
        image = [100, 90]
    (height, row_stride, row_dilation), (width, column_stride, column_dilation) = axes
    sizes = [
        -((has_valid_padding * (kernel_size - 1) * dilation - size) // stride)
        for size, (kernel_size, stride, dilation) in zip(image, axes, strict=True)
    ]
    depth = channels * multiplier
    weights = numpy_rng.integers(-127, 128, (1, height, width, depth))
    inputs = [
        Tensor((batch, *image, channels)),
        graphs.create_constant_tensor(weights, "int8", scale=numpy_rng.uniform(0.001, 0.02, depth), axis=3),
        graphs.create_constant_tensor(numpy_rng.normal(0, 1, depth), "float32"),
    ]
    return graphs.build_single_op_model(
        "DEPTHWISE_CONV_2D",
        inputs,
        [Tensor((batch, *sizes, depth))],
        "DepthwiseConv2DOptions",
        version=6,
        Padding=int(has_valid_padding),
        StrideH=row_stride,
        StrideW=column_stride,
        DilationHFactor=row_dilation,
        DilationWFactor=column_dilation,
        DepthMultiplier=multiplier,
        FusedActivationFunction=rng.choice([0, 1, 3]),
    )


@pytest.mark.parametrize("group", range(4))
def test_random_convolution_outputs_match_litert(driver, group):
    for seed in range(100 * group, 100 * group + (3 if driver.arm_cpu else 25)):
        model = generate_random_convolution(seed)
        reference = driver.run_reference(model)
        (result,) = driver.run_steps(model, 3, [reference])
        assert_outputs_match(result, reference.outputs)
        assert driver.arm_cpu or np.array_equal(result[0], reference.outputs[0]), seed
