"""A model of sums and products whose outputs are exact, generated from the operators that a build has."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import flatbuffers
import numpy as np
import tflite

from tflite_forge.dist.manifest import Manifest
from tflite_forge_runtime.tensors import Array

IMAGE_SHAPE = (1, 3, 5, 4)
TESTED_DTYPES = ("float32", "int8", "uint8")
UNIT_STRIDES = {"StrideW": 1, "StrideH": 1}
SCHEMA_VERSION = 3
FILE_IDENTIFIER = b"TFL3"


@dataclass(frozen=True)
class Operator:
    options_table: str
    compute_output: Callable[[Array, Array], Array]
    """The NumPy equivalent, which maps the input and the weights to the output before the bias."""
    input_shape: tuple[int, ...]
    weights_shape: tuple[int, ...]
    has_bias: bool = True
    options: dict[str, int] = field(default_factory=dict)


OPERATORS = {
    "ADD": Operator("AddOptions", np.add, IMAGE_SHAPE, (4,), has_bias=False),
    "MUL": Operator("MulOptions", np.multiply, IMAGE_SHAPE, (4,), has_bias=False),
    "CONV_2D": Operator(
        "Conv2DOptions",
        lambda x, weights: x @ weights[:, 0, 0].T,
        IMAGE_SHAPE,
        (6, 1, 1, 4),
        options=UNIT_STRIDES,
    ),
    "DEPTHWISE_CONV_2D": Operator(
        "DepthwiseConv2DOptions",
        np.multiply,
        IMAGE_SHAPE,
        (1, 1, 1, 4),
        options=UNIT_STRIDES | {"DepthMultiplier": 1},
    ),
    "FULLY_CONNECTED": Operator("FullyConnectedOptions", lambda x, weights: x @ weights.T, (1, 4), (6, 4)),
}


@dataclass(frozen=True)
class Branch:
    """One operator, whose input and output are an input and an output of the graph."""

    operator_name: str
    operator_version: int
    input: Array
    constants: list[Array]
    expected_output: Array


def list_branches(manifest: Manifest) -> list[Branch]:
    """Return one branch for each combination of operator and type that the build supports."""
    generator = np.random.default_rng(0)
    version_ranges = manifest.ops or {}
    types_by_operator = manifest.op_types or {}
    branches = []
    for name in OPERATORS:
        if name not in version_ranges:
            continue
        min_version = version_ranges[name][0]
        built_types = types_by_operator.get(name)
        for dtype in TESTED_DTYPES:
            branch = _create_branch(name, min_version, dtype, generator)
            required_types = {array.dtype.name.upper() for array in branch.constants}
            if built_types is None or required_types.issubset(built_types):
                branches.append(branch)
    return branches


def _create_branch(name: str, version: int, dtype: str, generator: np.random.Generator) -> Branch:
    """Generate integers below 128. Every scale is 1, so no type has a rounding error."""
    operator = OPERATORS[name]
    input_array = generator.integers(1, 6, operator.input_shape).astype(dtype)
    weights = generator.integers(1, 6, operator.weights_shape).astype(dtype)
    output = operator.compute_output(input_array, weights)
    if not operator.has_bias:
        return Branch(name, version, input_array, [weights], output)
    bias_dtype = "float32" if dtype == "float32" else "int32"
    bias = np.arange(output.shape[-1], dtype=bias_dtype)
    return Branch(name, version, input_array, [weights, bias], (output + bias).astype(dtype))


def serialize_model(branches: Sequence[Branch]) -> bytes:
    """Return the content of a .tflite file whose inputs and outputs are in the order of `branches`."""
    writer = _ModelWriter()
    for branch in branches:
        writer.add_branch(branch)
    return writer.finish_model()


class _ModelWriter:
    """Builds the FlatBuffer. The lists contain offsets of tables, or indices where their names say so."""

    def __init__(self) -> None:
        self._builder = flatbuffers.Builder()
        self._buffers = [self._add_table("Buffer")]
        self._tensors: list[int] = []
        self._operator_codes: list[int] = []
        self._operators: list[int] = []
        self._input_indices: list[int] = []
        self._output_indices: list[int] = []

    def add_branch(self, branch: Branch) -> None:
        input_index = self._add_tensor(branch.input, is_constant=False)
        output_index = self._add_tensor(branch.expected_output, is_constant=False)
        constant_indices = [self._add_tensor(array, is_constant=True) for array in branch.constants]
        self._input_indices.append(input_index)
        self._output_indices.append(output_index)
        code = getattr(tflite.BuiltinOperator, branch.operator_name)
        code_table = self._add_table(
            "OperatorCode", DeprecatedBuiltinCode=code, BuiltinCode=code, Version=branch.operator_version
        )
        operator = OPERATORS[branch.operator_name]
        operator_table = self._add_table(
            "Operator",
            OpcodeIndex=len(self._operator_codes),
            Inputs=self._add_scalar_vector([input_index, *constant_indices]),
            Outputs=self._add_scalar_vector([output_index]),
            BuiltinOptionsType=getattr(tflite.BuiltinOptions, operator.options_table),
            BuiltinOptions=self._add_table(operator.options_table, **operator.options),
        )
        self._operator_codes.append(code_table)
        self._operators.append(operator_table)

    def finish_model(self) -> bytes:
        graph = self._add_table(
            "SubGraph",
            Tensors=self._add_offset_vector(self._tensors),
            Operators=self._add_offset_vector(self._operators),
            Inputs=self._add_scalar_vector(self._input_indices),
            Outputs=self._add_scalar_vector(self._output_indices),
        )
        model = self._add_table(
            "Model",
            Version=SCHEMA_VERSION,
            OperatorCodes=self._add_offset_vector(self._operator_codes),
            Subgraphs=self._add_offset_vector([graph]),
            Buffers=self._add_offset_vector(self._buffers),
        )
        self._builder.Finish(model, FILE_IDENTIFIER)
        return bytes(self._builder.Output())

    def _add_tensor(self, array: Array, is_constant: bool) -> int:
        """Add a tensor with the type and shape of `array`, and return its index."""
        fields = {"Type": getattr(tflite.TensorType, array.dtype.name.upper())}
        if array.dtype.kind != "f":
            fields["Quantization"] = self._add_table(
                "QuantizationParameters",
                Scale=self._add_scalar_vector([1], "float32"),
                ZeroPoint=self._add_scalar_vector([0], "int64"),
            )
        if is_constant:
            fields["Buffer"] = len(self._buffers)
            data = self._builder.CreateByteVector(array.tobytes())
            self._buffers.append(self._add_table("Buffer", Data=data))
        self._tensors.append(self._add_table("Tensor", Shape=self._add_scalar_vector(array.shape), **fields))
        return len(self._tensors) - 1

    def _add_scalar_vector(self, values: Sequence[int], dtype: str = "int32") -> int:
        return int(self._builder.CreateNumpyVector(np.array(values, dtype)))

    def _add_offset_vector(self, offsets: Sequence[int]) -> int:
        self._builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            self._builder.PrependUOffsetTRelative(offset)
        return int(self._builder.EndVector())

    def _add_table(self, table_name: str, **fields: int) -> int:
        getattr(tflite, f"{table_name}Start")(self._builder)
        for field_name, value in fields.items():
            getattr(tflite, f"{table_name}Add{field_name}")(self._builder, value)
        return int(getattr(tflite, f"{table_name}End")(self._builder))
