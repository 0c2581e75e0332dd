"""The models of the inference benchmark. Those that are not from MediaPipe are generated once and cached."""

import itertools
import sys
import tempfile

import numpy as np

from tests.runtime import graphs
from tests.runtime.graphs import Op, Tensor
from tests.support import models
from tests.support.commands import CHECKOUT, run_command
from tests.support.real_files import get_cached_directory

VARIANTS = ("float32", "dynamic", "int8")
TUNING_MODELS = (
    *("face_landmark", "hand_landmark_lite", "palm_detection_lite", "face_detection_short_range"),
    *(f"{name}.{variant}" for name in ("mobilenet_v3_large", "transformer") for variant in VARIANTS),
)
"""Changes to the library are profiled only on these models."""
HELD_OUT_MODELS = (
    *("hand_landmark_full", "iris_landmark", "pose_landmark_full", "hand_recrop", "selfie_segmentation"),
    *(f"{name}.{variant}" for name in ("detector", "sound_classifier") for variant in VARIANTS),
)


def get_category(model_name):
    if model_name.endswith((".dynamic", ".int8")):
        return "quantized"
    return "other float" if model_name.startswith(("transformer", "sound")) else "float vision"


def get_model_path(model_name):
    """Return the path of a generated model, whose name has a variant suffix, or of a MediaPipe model."""
    if "." in model_name:
        return get_cached_directory("full-size-zoo", _convert_full_size_models) / f"{model_name}.tflite"
    return models.get_mediapipe_model(model_name)


def get_dense_model_path(megabytes):
    """Return the path of a cached model with `megabytes` of weights. For 0, the model is a single ADD."""

    def write_model(directory):
        layer_count = megabytes // 4
        content = _serialize_dense_model(layer_count) if layer_count else _serialize_add_model()
        (directory / "model.tflite").write_bytes(content)

    return get_cached_directory(f"dense-{megabytes}", write_model) / "model.tflite"


def _serialize_dense_model(layer_count):
    """Return a chain of FULLY_CONNECTED layers of 4 MB each, which accepts any batch size."""
    weights = np.random.default_rng(0).normal(0, 1 / 32, (1024, 1024))
    activations = [Tensor((1, 1024)) for _ in range(layer_count + 1)]
    layers = []
    for layer_input, layer_output in itertools.pairwise(activations):
        inputs = [
            layer_input,
            graphs.create_constant_tensor(weights, "float32"),
            graphs.create_constant_tensor(weights[0], "float32"),
        ]
        layers.append(Op("FULLY_CONNECTED", inputs, [layer_output]))
    return graphs.build_graph_model(layers, activations[-1:])


def _serialize_add_model():
    return graphs.build_single_op_model(
        "ADD", [Tensor((1, 4)), graphs.create_constant_tensor([1] * 4, "float32")], [Tensor((1, 4))]
    )


def _convert_full_size_models(directory):
    requirements = (CHECKOUT / "tests/zoo/requirements.txt").read_text().split()
    converter_requirements = [
        line for line in requirements if line.startswith(("keras==", "tensorflow-cpu=="))
    ]
    with tempfile.TemporaryDirectory() as venv_directory:
        run_command(sys.executable, "-m", "venv", venv_directory)
        run_command(f"{venv_directory}/bin/pip", "install", "--no-compile", *converter_requirements)
        run_command(
            f"{venv_directory}/bin/python", "-m", "tests.zoo.make", "--full-size", directory, cwd=CHECKOUT
        )
