"""The input and output tensors of a model, and the format in which the app writes an output."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tflite

from tflite_forge.binary.model import get_tensor_type_names, read_model
from tflite_forge.core.errors import InputError
from tflite_forge_runtime.tensors import DTYPES, Array, Quantization, TensorInfo

QUANTIZED_TYPES = frozenset({"INT4", "INT8", "UINT8", "INT16"})


@dataclass(frozen=True)
class ModelInterface:
    inputs: tuple[TensorInfo, ...]
    outputs: tuple[TensorInfo, ...]
    is_quantized: bool
    """Whether any operator of the model uses a quantized type."""


def read_model_interface(model_path: Path) -> ModelInterface:
    """Read the main subgraph's tensors. Raise InputError if an input or an output is not numeric."""
    types_by_operator = read_model(model_path).operator_types
    is_quantized = any(QUANTIZED_TYPES.intersection(types) for types in types_by_operator.values())
    model = tflite.Model.GetRootAs(model_path.read_bytes(), 0)
    if not model.SubgraphsLength():
        raise InputError(f"The model {model_path} has no subgraph.", "Convert the model again.")
    graph = model.Subgraphs(0)
    signature_names = _read_signature_input_names(model)

    def describe_tensor(tensor_index: int) -> TensorInfo:
        return _create_tensor_info(graph.Tensors(tensor_index), signature_names.get(tensor_index), model_path)

    return ModelInterface(
        inputs=tuple(describe_tensor(graph.Inputs(index)) for index in range(graph.InputsLength())),
        outputs=tuple(describe_tensor(graph.Outputs(index)) for index in range(graph.OutputsLength())),
        is_quantized=is_quantized,
    )


def read_output(path: Path) -> Array:
    """Read a file that consists of a line with the TfLiteType and the dimensions, followed by the data."""
    header, _, content = path.read_bytes().partition(b"\n")
    type_code, *shape = map(int, header.split())
    return np.frombuffer(content, DTYPES[type_code]).reshape(shape)


def _read_signature_input_names(model: Any) -> dict[int, bytes | None]:
    """Return the input names of the main subgraph's first signature, by tensor index."""
    for signature in map(model.SignatureDefs, range(model.SignatureDefsLength())):
        if signature.SubgraphIndex() == 0:
            entries = map(signature.Inputs, range(signature.InputsLength()))
            return {entry.TensorIndex(): entry.Name() for entry in entries}
    return {}


def _create_tensor_info(tensor: Any, signature_name: bytes | None, model_path: Path) -> TensorInfo:
    tensor_name = (tensor.Name() or b"").decode(errors="replace")
    type_name = get_tensor_type_names().get(tensor.Type(), "unknown").lower()
    if type_name not in DTYPES.values():
        raise InputError(
            f"Tensor {tensor_name!r} of {model_path} has the unsupported type {type_name}.",
            "Use a model whose inputs and outputs are numeric.",
        )
    dtype = np.dtype(type_name)
    parameters = tensor.Quantization()
    quantization = None
    if dtype.kind in "iu" and parameters and parameters.ScaleLength() == 1 and parameters.Scale(0):
        quantization = Quantization(parameters.Scale(0), parameters.ZeroPoint(0))
    shape = tuple(map(tensor.Shape, range(tensor.ShapeLength())))
    name = signature_name.decode(errors="replace") if signature_name else tensor_name
    return TensorInfo(name, tensor_name, shape, dtype, quantization)
