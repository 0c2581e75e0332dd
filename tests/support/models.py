"""Real models for tests, from MediaPipe's wheel and from the sources of TensorFlow and Arm NN."""

import functools

from tests import zoo
from tests.support.real_files import fetch_mediapipe

VISION = ("face_detection_short_range", "face_landmark", "hand_landmark_lite")
"""Float models with builtin operators only."""
MEDIAPIPE = (
    *VISION,
    "face_detection_full_range_sparse",
    "hand_recrop",
    "iris_landmark",
    "palm_detection_lite",
)
TEST_MODEL_NAMES = (*zoo.NAMES, "selfie_segmentation")


def get_model_path(name):
    """Return the path of `name`, which is a model in tests/zoo or a MediaPipe model."""
    return zoo.get_model_path(name) if name in zoo.NAMES else get_mediapipe_model(name)


def read_model_bytes(name):
    return get_model_path(name).read_bytes()


@functools.cache
def get_mediapipe_model(name):
    """Return the path of a MediaPipe model, such as `hand_recrop` or `face_detection_full_range_sparse`."""
    return next((fetch_mediapipe() / "modules").glob(f"*/{name}.tflite"))


def get_tensorflow_model(toolchain, name):
    """Return the path of a TensorFlow test model, such as `add`, `multi_add` or `custom_sinh`."""
    lite = toolchain.get_released_source() / "tensorflow" / "lite"
    directories = ("testdata", "java/src/testdata", "tools/optimize/testdata", "python/testdata")
    candidates = (lite / directory / f"{name}.bin" for directory in directories)
    return next(candidate for candidate in candidates if candidate.exists())


def get_armnn_model(toolchain, name="mock_model"):
    """Return the path of an Arm NN test model.

    `name` is `mock_model` (a quantized classifier), `conv2d`, `fp32_model` or `fallback_model`.
    """
    return toolchain.get_source("armnn") / "delegate" / "python" / "test" / "test_data" / f"{name}.tflite"


def get_portrait_image(toolchain):
    """Return the path of a photograph that contains a single face."""
    return toolchain.get_released_source() / "tensorflow/lite/examples/label_image/testdata/grace_hopper.bmp"
