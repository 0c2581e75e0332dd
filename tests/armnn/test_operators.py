"""Compares single operators on CpuAcc with the CPU, because the Compute Library is newer than Arm NN."""

import numpy as np
import pytest

from tests.executed import quantized
from tests.runtime.graphs import Tensor, build_single_op_model, create_constant_tensor

pytestmark = pytest.mark.full("armnn")

INPUT_SHAPE = (1, 6, 4, 8)
POOL_OPTIONS = {"options": "Pool2DOptions", "FilterWidth": 3, "FilterHeight": 3, "StrideW": 2, "StrideH": 2}
UNARY_OPS = "ABS EXP FLOOR HARD_SWISH LOG LOGISTIC LOG_SOFTMAX NEG RELU RELU6 RSQRT SIN SQRT TANH"
BINARY_OPS = "ADD SUB MUL DIV MAXIMUM MINIMUM POW PRELU SQUARED_DIFFERENCE"


def create_int_constants(*values):
    return [create_constant_tensor(value, "int32") for value in values]


def create_float_constant(*shape):
    return create_constant_tensor(np.random.default_rng(1).uniform(0.5, 2, shape), "float32")


# For each operator: the constant inputs that follow the first input, the output shape, and the options.
FLOAT_OPS = {
    **{op: ([], INPUT_SHAPE, {}) for op in UNARY_OPS.split()},
    **{op: ([create_float_constant(8)], INPUT_SHAPE, {}) for op in BINARY_OPS.split()},
    **{
        op: (create_int_constants([1, 2]), (1, 8), {"options": "ReducerOptions"})
        for op in ("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD")
    },
    **{op: ([], (1, 3, 2, 8), POOL_OPTIONS) for op in ("AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D")},
    "BATCH_MATMUL": ([create_float_constant(1, 6, 8, 5)], (1, 6, 4, 5), {"options": "BatchMatMulOptions"}),
    "CONCATENATION": (
        [create_float_constant(1, 6, 4, 3)],
        (1, 6, 4, 11),
        {"options": "ConcatenationOptions", "Axis": 3},
    ),
    "DEPTH_TO_SPACE": ([], (1, 12, 8, 2), {"options": "DepthToSpaceOptions", "BlockSize": 2}),
    "GATHER": (create_int_constants([3, 0, 5]), (1, 3, 4, 8), {"options": "GatherOptions", "Axis": 1}),
    "GATHER_ND": (create_int_constants([[0, 5, 1, 2], [0, 2, 3, 7]]), (2,), {}),
    "L2_NORMALIZATION": ([], INPUT_SHAPE, {"options": "L2NormOptions"}),
    "LEAKY_RELU": ([], INPUT_SHAPE, {"options": "LeakyReluOptions", "Alpha": 0.1}),
    "MIRROR_PAD": (
        create_int_constants([[0, 0], [1, 2], [2, 1], [0, 0]]),
        (1, 9, 7, 8),
        {"options": "MirrorPadOptions"},
    ),
    "PAD": (create_int_constants([[0, 0], [1, 2], [2, 1], [0, 3]]), (1, 9, 7, 11), {}),
    "RESIZE_BILINEAR": (create_int_constants([9, 7]), (1, 9, 7, 8), {"options": "ResizeBilinearOptions"}),
    "RESIZE_NEAREST_NEIGHBOR": (
        create_int_constants([12, 8]),
        (1, 12, 8, 8),
        {"options": "ResizeNearestNeighborOptions"},
    ),
    "SLICE": (create_int_constants([0, 1, 1, 2], [1, 3, 2, 5]), (1, 3, 2, 5), {}),
    "SPACE_TO_BATCH_ND": (create_int_constants([2, 2], [[0, 0], [0, 0]]), (4, 3, 2, 8), {}),
    "SPACE_TO_DEPTH": ([], (1, 3, 2, 32), {"options": "SpaceToDepthOptions", "BlockSize": 2}),
    "STRIDED_SLICE": (
        create_int_constants([0] * 4, INPUT_SHAPE, [1, 2, 1, 3]),
        (1, 3, 4, 3),
        {"options": "StridedSliceOptions"},
    ),
    "TILE": (create_int_constants([1, 2, 1, 3]), (1, 12, 4, 24), {}),
    "TRANSPOSE": (create_int_constants([0, 3, 1, 2]), (1, 8, 6, 4), {}),
}
POSITIVE_INPUT_OPS = ("LOG", "POW", "RSQRT", "SQRT")
UNDELEGATED_OPS = ("GATHER_ND",)


@pytest.fixture
def run_with_and_without_delegate(create_board, tmp_path):
    """A function that returns CpuAcc's output, the CPU's output, and the backends that Arm NN used."""

    def compute_outputs(model_content, input_array):
        board = create_board("aarch64")
        model_path = tmp_path / "single_op.tflite"
        model_path.write_bytes(model_content)
        expected = board.compute_output(model_path, input_array)
        actual = board.compute_output(model_path, input_array, {"backends": "CpuAcc"})
        return actual, expected, board.read_used_backends()

    return compute_outputs


@pytest.mark.parametrize("op", FLOAT_OPS)
def test_float_operator_matches_cpu(run_with_and_without_delegate, op):
    constants, output_shape, options = FLOAT_OPS[op]
    model_content = build_single_op_model(
        op, [Tensor(INPUT_SHAPE), *constants], [Tensor(output_shape)], **options
    )
    lower_bound = 0.1 if op in POSITIVE_INPUT_OPS else -3
    input_array = np.random.default_rng(0).uniform(lower_bound, 3, INPUT_SHAPE).astype(np.float32)
    actual, expected, used_backends = run_with_and_without_delegate(model_content, input_array)
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-5)
    assert used_backends == (set() if op in UNDELEGATED_OPS else {"CpuAcc"})


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
@pytest.mark.parametrize("op", [op for op in quantized.OPS if op not in ("ADD", "MUL")])
def test_quantized_operator_matches_cpu(run_with_and_without_delegate, op, dtype):
    input_array = np.random.default_rng(0).integers(0, 256, quantized.IMAGE, np.uint8).view(dtype)
    actual, expected, used_backends = run_with_and_without_delegate(
        quantized.create_quantized_model(op, dtype), input_array
    )
    assert np.abs(actual - expected).max() <= (3 if op == "SOFTMAX" else 1)
    assert used_backends == {"CpuAcc"}
