"""Static analysis of a model: its operation count, and whether random inputs are valid for it."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tflite

from tflite_forge.binary.model import get_operator_names

OPERATIONS_PER_ELEMENT = 10
"""The number of multiply-adds that is counted for each output element of an elementwise operator."""


@dataclass(frozen=True)
class Workload:
    operation_count: int
    """The number of multiply-adds in one pass over each subgraph."""
    has_loop: bool
    accepts_random_inputs: bool
    """False if an input may contain indices or sizes, or has a dynamic dimension other than the batch."""


def measure_workload(model_path: Path) -> Workload:
    """Analyze the model at `model_path`, which `read_model` must have validated."""
    model = tflite.Model.GetRootAs(model_path.read_bytes(), 0)
    opcode_names = []
    for code in map(model.OperatorCodes, range(model.OperatorCodesLength())):
        builtin_code = max(code.BuiltinCode(), code.DeprecatedBuiltinCode())
        opcode_names.append(get_operator_names().get(builtin_code, ""))
    operation_count = 0
    for graph in map(model.Subgraphs, range(model.SubgraphsLength())):
        for operator in map(graph.Operators, range(graph.OperatorsLength())):
            operation_count += _count_operations(opcode_names[operator.OpcodeIndex()], operator, graph)
    main_graph = model.Subgraphs(0)
    inputs = [main_graph.Tensors(main_graph.Inputs(index)) for index in range(main_graph.InputsLength())]
    return Workload(
        operation_count,
        has_loop=any(name.endswith("WHILE") for name in opcode_names),
        accepts_random_inputs=all(map(_can_use_random_values, inputs)),
    )


def _count_operations(operator_name: str, operator: Any, graph: Any) -> int:
    def get_shape(tensor_index: int) -> list[int]:
        tensor = graph.Tensors(tensor_index)
        return list(map(tensor.Shape, range(tensor.ShapeLength()))) or [1]

    if not operator.OutputsLength():
        return 0
    output_shape = get_shape(operator.Outputs(0))
    match operator_name:
        case "CONV_2D" | "CONV_3D" | "DEPTHWISE_CONV_2D" | "FULLY_CONNECTED":
            weights_shape = get_shape(operator.Inputs(1))
            return math.prod(output_shape[:-1]) * math.prod(weights_shape)
        case "TRANSPOSE_CONV" | "CONV_3D_TRANSPOSE":
            weights_shape = get_shape(operator.Inputs(1))
            input_shape = get_shape(operator.Inputs(2))
            return math.prod(input_shape[:-1]) * math.prod(weights_shape)
        case "BATCH_MATMUL":
            right_shape = get_shape(operator.Inputs(1))
            return math.prod(output_shape) * max(right_shape[-2:])
        case _:
            return math.prod(output_shape) * OPERATIONS_PER_ELEMENT


def _can_use_random_values(tensor: Any) -> bool:
    non_batch_axes = range(1, tensor.ShapeSignatureLength())
    has_dynamic_axis = any(tensor.ShapeSignature(axis) < 0 for axis in non_batch_axes)
    may_contain_indices = tensor.Type() in (tflite.TensorType.INT32, tflite.TensorType.INT64)
    return not has_dynamic_axis and not may_contain_indices
