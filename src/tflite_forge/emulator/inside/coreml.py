"""A model from the Core ML delegate, validated by Apple's rules and evaluated with NumPy."""

import importlib
import math
from pathlib import Path
from typing import Any

import numpy as np

from .errors import InvalidModelError, require_valid
from .layers import Array, evaluate_layer
from .validator import validate_model

FEATURES_PATH = Path("features")
"""The file to which the Core ML shim writes the inputs, and from which it reads the outputs."""
FEATURE_DTYPE = np.dtype("<f4")


class CoreMlModel:
    def __init__(self, path: Path, max_specification_version: int) -> None:
        self._spec = importlib.import_module("coremltools.proto.Model_pb2").Model()
        content = path.read_bytes()
        try:
            self._spec.ParseFromString(content)
        except importlib.import_module("google.protobuf.message").DecodeError:
            raise InvalidModelError("it is not a Core ML model") from None
        self._spec.DiscardUnknownFields()
        require_valid(self._spec.ByteSize() == len(content), "it has fields that the schema lacks")
        require_valid(
            0 < self._spec.specificationVersion <= max_specification_version,
            "its version is not one that this iOS reads",
        )
        validate_model(self._spec)

    def run_prediction(self) -> None:
        arrays = self._read_inputs()
        with np.errstate(all="ignore"):
            for layer in self._spec.neuralNetwork.layers:
                arrays[layer.output[0]] = evaluate_layer(layer, [arrays[name] for name in layer.input])
        self._write_outputs(arrays)

    def _read_inputs(self) -> dict[str, Array]:
        arrays = {}
        with FEATURES_PATH.open("rb") as file:
            while header := file.readline().decode().split():
                name, *dimensions = header
                shape = tuple(map(int, dimensions))
                content = file.read(FEATURE_DTYPE.itemsize * math.prod(shape))
                arrays[name] = np.frombuffer(content, FEATURE_DTYPE).reshape(shape)
        for feature in self._spec.description.input:
            declared_shape = _get_declared_shape(feature)
            require_valid(
                feature.name in arrays and arrays[feature.name].shape == declared_shape,
                f"input {feature.name} is missing, or is not {declared_shape}",
            )
        return {name: array.reshape(-1, *array.shape[-3:]) for name, array in arrays.items()}

    def _write_outputs(self, arrays: dict[str, Array]) -> None:
        with FEATURES_PATH.open("wb") as file:
            for feature in self._spec.description.output:
                array = arrays[feature.name]
                declared_shape = _get_declared_shape(feature)
                require_valid(
                    array.size == math.prod(declared_shape),
                    f"output {feature.name} is {array.shape}, and is declared as {declared_shape}",
                )
                file.write(f"{feature.name} {array.size}\n".encode())
                file.write(array.astype(FEATURE_DTYPE).tobytes())


def _get_declared_shape(feature: Any) -> tuple[int, ...]:
    return tuple(feature.type.multiArrayType.shape)
