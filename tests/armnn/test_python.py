"""The CpuRef backend, used through the runtime package and its benchmark."""

import ctypes
import json

import numpy as np
import pytest

from tests.support import models
from tests.support.commands import run_forge
from tflite_forge_runtime import ArmNNDelegate, DelegateError, TensorFlowModel

pytestmark = pytest.mark.full("armnn")

MALLINFO_FIELDS = "arena ordblks smblks hblks hblkhd usmblks fsmblks uordblks fordblks keepcost"


class _Mallinfo2(ctypes.Structure):
    _fields_ = tuple((name, ctypes.c_size_t) for name in MALLINFO_FIELDS.split())


def get_allocated_bytes():
    """Return the size of the mapped blocks and the heap blocks that glibc's allocator has in use."""
    mallinfo2 = ctypes.CFUNCTYPE(_Mallinfo2)(("mallinfo2", ctypes.CDLL(None)))
    statistics = mallinfo2()
    return statistics.hblkhd + statistics.uordblks


@pytest.fixture
def load_with_backends(build_core, build_armnn):
    """A function that loads a model with the Arm NN `backends`, or without a delegate if that is empty."""

    def create_model(model_path, backends="", options=None):
        delegates = [ArmNNDelegate(backends, options or {}, build_armnn("x86_64"))] if backends else []
        model = TensorFlowModel(library=build_core("x86_64"))
        model.load(model_path, delegates=delegates)
        return model

    return create_model


def test_default_delegate_works_with_default_build(build_core, build_armnn, toolchain):
    model = TensorFlowModel(library=build_core("x86_64"))
    with pytest.warns(RuntimeWarning, match="CpuRef"):
        model.load(
            models.get_armnn_model(toolchain), delegates=[ArmNNDelegate(library=build_armnn("x86_64"))]
        )
    assert model.placement.delegated == {"TfLiteArmNnDelegate": model.placement.total}


def test_mock_model_matches_cpu(load_with_backends, toolchain, random_image):
    delegated_model = load_with_backends(models.get_armnn_model(toolchain), "CpuRef")
    cpu_model = load_with_backends(models.get_armnn_model(toolchain))
    assert delegated_model.placement.delegated == {"TfLiteArmNnDelegate": delegated_model.placement.total}
    assert np.abs(delegated_model.pred(random_image).astype(int) - cpu_model.pred(random_image)).max() <= 1


@pytest.mark.parametrize("model_name", ["face_detection_short_range", "face_landmark"])
def test_float_models_match_cpu(load_with_backends, model_name):
    delegated_model = load_with_backends(models.get_mediapipe_model(model_name), "CpuRef")
    cpu_model = load_with_backends(models.get_mediapipe_model(model_name))
    image = np.random.default_rng(0).random(cpu_model.get_input_shape(), np.float32)
    assert delegated_model.placement.requested == delegated_model.placement.total
    actual_outputs = delegated_model.run(image).values()
    expected_outputs = cpu_model.run(image).values()
    for actual, expected in zip(actual_outputs, expected_outputs, strict=True):
        assert np.abs(actual - expected).max() <= 1e-5 * np.abs(expected).max()


@pytest.mark.parametrize(
    ("model_name", "backends", "options", "armnn_message_pattern"),
    [
        ("add", "CpuAcc", {}, "No known backend"),
        ("add", "CpuRef", {"fast": 1}, "Unknown option.*fast"),
        # In these two cases, Arm NN throws an exception after it receives the model.
        ("nested_while", "CpuRef", {}, "caught from optimize"),
        ("broadcast_to", "CpuRef", {"disable-tflite-runtime-fallback": True}, "unsupported operators"),
    ],
)
def test_delegate_error_includes_armnn_message(
    load_with_backends, toolchain, model_name, backends, options, armnn_message_pattern
):
    with pytest.raises(DelegateError, match=armnn_message_pattern):
        load_with_backends(models.get_tensorflow_model(toolchain, model_name), backends, options)


def test_closing_model_frees_network(load_with_backends):
    model_path = models.get_mediapipe_model("face_landmark")
    load_with_backends(model_path, "CpuRef").close()
    initial_bytes = get_allocated_bytes()
    for _ in range(5):
        load_with_backends(model_path, "CpuRef").close()
    assert get_allocated_bytes() - initial_bytes < model_path.stat().st_size


def test_bench_measures_cpu_ref_and_reports_missing_backend(build_core, build_armnn, toolchain):
    library_options = ["--library", build_core("x86_64"), "--armnn", build_armnn("x86_64")]
    model_options = [
        "--model",
        models.get_armnn_model(toolchain),
        "--backends",
        "cpu,armnn:CpuAcc,armnn:CpuRef",
    ]
    result = run_forge("bench", *model_options, *library_options, "--runs", "5", "--json")
    assert result.returncode == 0, result.stderr
    _, cpu_acc_result, cpu_ref_result = json.loads(result.stdout)["results"]
    assert cpu_acc_result["status"] == "missing"
    assert "No known backend" in cpu_acc_result["cause"]
    assert cpu_ref_result["status"] == "ok"
    assert cpu_ref_result["measures"]["delegated_ops"] == cpu_ref_result["measures"]["total_ops"] == 7
