"""Small test models from current converters, with random weights. make.py generates them."""

from pathlib import Path

MODEL_DIRECTORY = Path(__file__).with_name("models")
NAMES = sorted(path.stem for path in MODEL_DIRECTORY.glob("*.tflite"))


def get_model_path(name):
    """Return the path of model `name`, which is an architecture and a variant, such as `yolo.int8`."""
    return MODEL_DIRECTORY / f"{name}.tflite"
