"""Compares each library with LiteRT, calling it from C on the host CPU or an emulated CPU."""

import numpy as np
import pytest

from tests.executed import quantized
from tests.executed.reference import assert_outputs_match
from tests.support import models


def read_vision_model(name):
    return models.get_mediapipe_model(name).read_bytes()


@pytest.mark.parametrize("threads", [1, 4])
@pytest.mark.parametrize("name", models.VISION)
def test_vision_model_outputs_match_litert(driver, name, threads):
    outputs, expected_outputs, _ = driver.run_model(read_vision_model(name), threads)
    assert_outputs_match(outputs, expected_outputs)
    assert "Created TensorFlow Lite XNNPACK delegate for CPU" in driver.log


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("face_detection_short_range", (1, 256, 192, 3)),
        ("face_landmark", (2, 192, 192, 3)),
        ("hand_landmark_lite", (1, 96, 128, 3)),
    ],
)
def test_outputs_match_litert_after_a_resize(driver, name, shape):
    outputs, expected_outputs, resize_statuses = driver.run_model(read_vision_model(name), 2, [shape])
    assert resize_statuses == ["resized"]
    assert_outputs_match(outputs, expected_outputs)


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
@pytest.mark.parametrize("op", quantized.OPS)
def test_a_single_quantized_operator_is_within_one_step(driver, op, dtype):
    outputs, expected_outputs, _ = driver.run_model(quantized.create_quantized_model(op, dtype), 2)
    assert len(np.unique(expected_outputs[0])) > 50
    assert_outputs_match(outputs, expected_outputs)


@pytest.mark.parametrize("threads", [1, 3])
def test_quantized_classifier_outputs_match_litert(driver, toolchain, threads):
    outputs, expected_outputs, _ = driver.run_model(models.get_armnn_model(toolchain).read_bytes(), threads)
    assert_outputs_match(
        outputs, expected_outputs, integer_tolerance=12
    )  # Softmax amplifies earlier rounding.
    assert outputs[0].argmax() == expected_outputs[0].argmax()
    assert "Created TensorFlow Lite XNNPACK delegate for CPU" in driver.log  # The model has no float tensor.


def test_quantized_convolution_with_float_input_and_output_matches_litert(driver, toolchain):
    (output,), (expected_output,), _ = driver.run_model(
        models.get_tensorflow_model(toolchain, "pc_conv").read_bytes(), 2
    )
    step = np.diff(np.unique(expected_output)).min()
    assert_outputs_match([np.rint(output / step).astype(int)], [np.rint(expected_output / step).astype(int)])


@pytest.mark.parametrize("name", ["lstm", "unidirectional_sequence_lstm", "argmax"])
def test_builtin_kernel_outputs_match_litert(driver, toolchain, name):
    outputs, expected_outputs, _ = driver.run_model(
        models.get_tensorflow_model(toolchain, name).read_bytes(), 2
    )
    assert_outputs_match(outputs, expected_outputs)


def test_resizing_a_sparse_fp16_model_does_not_crash(driver):
    outputs, expected_outputs, resize_statuses = driver.run_model(
        read_vision_model("face_detection_full_range_sparse"), 1, [(2, 192, 192, 3)]
    )
    assert resize_statuses == ["resized"]
    assert_outputs_match(outputs, expected_outputs)


def test_valid_resize_after_a_rejected_resize_does_not_crash(driver):
    outputs, expected_outputs, resize_statuses = driver.run_model(
        read_vision_model("hand_recrop"), 1, [(1, 512, 512, 3), (2, 256, 256, 3)]
    )
    assert resize_statuses == ["refused", "resized"]
    assert_outputs_match(outputs, expected_outputs)
