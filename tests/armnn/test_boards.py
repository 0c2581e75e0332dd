"""The delegate in TensorFlow Lite's external delegate loader on glibc 2.28. aarch64 runs in QEMU."""

import numpy as np
import pytest

from tests.support import models

pytestmark = pytest.mark.full("armnn")

NO_FALLBACK_OPTIONS = {"disable-tflite-runtime-fallback": "1"}
QUANTIZED_TOLERANCE = 6
"""One quantization step (0.12) in a logit of mock_model changes an output of 64/256 by 6/256."""


@pytest.mark.parametrize(
    ("arch", "backend", "cpu"),
    [
        ("x86_64", "CpuRef", ""),
        ("aarch64", "CpuRef", "cortex-a53"),
        ("aarch64", "CpuAcc", "cortex-a53"),
        ("aarch64", "CpuAcc", "cortex-a76"),  # The Compute Library selects dot-product kernels on this CPU.
    ],
)
def test_mock_model_matches_cpu(create_board, toolchain, random_image, arch, backend, cpu):
    board = create_board(arch)
    model_path = models.get_armnn_model(toolchain)
    expected = board.compute_output(model_path, random_image, cpu=cpu)
    actual = board.compute_output(
        model_path, random_image, {"backends": backend, **NO_FALLBACK_OPTIONS}, cpu=cpu
    )
    assert board.read_used_backends() == {backend}
    assert len(set(expected)) > 2
    assert np.abs(actual - expected).max() <= QUANTIZED_TOLERANCE


@pytest.mark.parametrize(
    ("model_name", "image_size", "options"),
    [
        ("hand_recrop", 256, NO_FALLBACK_OPTIONS),
        ("face_detection_short_range", 128, {}),  # Its weights are 16-bit, so it is only partly delegated.
    ],
)
def test_float_models_match_cpu_on_two_threads(create_board, model_name, image_size, options):
    board = create_board("aarch64")
    model_path = models.get_mediapipe_model(model_name)
    image = np.random.default_rng(0).random((1, image_size, image_size, 3), np.float32)
    expected = board.compute_output(model_path, image)
    actual = board.compute_output(
        model_path, image, {"backends": "CpuAcc", "number-of-threads": "2", **options}
    )
    assert board.read_used_backends() == {"CpuAcc"}
    assert np.abs(actual - expected).max() <= 1e-5 * np.abs(expected).max()


def test_missing_opencl_driver_falls_back_to_next_backend(create_board, toolchain, random_image):
    board = create_board("aarch64")
    result = board.run_driver(models.get_armnn_model(toolchain), random_image, {"backends": "GpuAcc,CpuAcc"})
    assert result.returncode == 0, result.stderr
    assert "libmali.so" in result.stderr
    assert board.read_used_backends() == {"CpuAcc"}


def test_adjacent_opencl_driver_without_gpu_falls_back_to_cpu_acc(create_board, toolchain, random_image):
    board = create_board("aarch64")
    board.compile_source("empty_opencl.c", board.delegate_path.with_name("libOpenCL.so"), "-shared", "-fPIC")
    result = board.run_driver(models.get_armnn_model(toolchain), random_image, {"backends": "GpuAcc,CpuAcc"})
    assert result.returncode == 0, result.stderr
    assert "mock clGetDeviceIDs called" in result.stderr
    assert board.read_used_backends() == {"CpuAcc"}
