"""A writer of small models, for the types and quantization schemes that no downloadable model has."""

from dataclasses import dataclass, field, replace

import flatbuffers
import numpy as np
import tflite

PACKED_TYPES = {"int4": (17, 4), "int2": (19, 2)}
"""The TensorType and bit width of each type that NumPy does not have. `Tensor.value` stores it as int8."""
BLOCKWISE_QUANTIZATION = 2


@dataclass(eq=False)
class Tensor:
    shape: tuple
    dtype: str = "float32"
    name: str = ""
    scale: object = None
    zero_point: int = 0
    axis: int = 0
    value: object = None
    open_shape: tuple = ()
    block_scales: Tensor | None = None
    """The float16 constant of blockwise quantization, with one scale for each block of the last axis."""
    is_sparse: bool = False
    is_variable: bool = False


@dataclass
class Op:
    name: str
    inputs: list
    outputs: list
    options: str | None = None
    fields: dict = field(default_factory=dict)
    version: int = 1
    custom_options: bytes | None = None
    """If set, `name` is a custom operator. An input of None is an omitted optional input."""


def create_constant_tensor(value, dtype, **fields):
    value = np.asarray(value, dtype)
    return Tensor(value.shape, dtype, value=value, **fields)


def build_single_op_model(op, inputs, outputs, options=None, version=1, **fields):
    """Return a model with one operator. `options` names its options table, and `fields` are its values."""
    # The tensors are copied, so that a `Tensor` that is passed twice becomes two distinct tensors.
    inputs = [replace(tensor) for tensor in inputs]
    outputs = [replace(tensor) for tensor in outputs]
    return build_graph_model([Op(op, inputs, outputs, options, fields, version)], outputs)


def list_tensors(ops):
    operands = [tensor for op in ops for tensor in (*op.inputs, *op.outputs) if tensor]
    return list(dict.fromkeys([*operands, *filter(None, (tensor.block_scales for tensor in operands))]))


def list_inputs(ops):
    """Return the tensors that are not constants, not variables, and not the output of an operator."""
    produced = [tensor for op in ops for tensor in op.outputs]
    return [
        tensor
        for tensor in list_tensors(ops)
        if tensor.value is None and not tensor.is_variable and tensor not in produced
    ]


def build_graph_model(ops, outputs):
    """Return the FlatBuffer of a model with one graph, whose inputs are `list_inputs(ops)`."""
    builder = flatbuffers.Builder()
    tensors = list_tensors(ops)
    graph = _write_table(
        builder,
        "SubGraph",
        Operators=[_write_operator(builder, op, index, tensors) for index, op in enumerate(ops)],
        Tensors=[_write_tensor(builder, tensor, tensors) for tensor in tensors],
        Inputs=_find_indices(list_inputs(ops), tensors),
        Outputs=_find_indices(outputs, tensors),
    )
    buffers = [_write_table(builder, "Buffer"), *(_write_buffer(builder, tensor) for tensor in tensors)]
    opcodes = [_write_opcode(builder, op) for op in ops]
    root = _write_table(
        builder, "Model", Version=3, OperatorCodes=opcodes, Subgraphs=[graph], Buffers=buffers
    )
    builder.Finish(root, b"TFL3")
    return bytes(builder.Output())


def build_split_join_model(op):
    """Return a model in which both outputs of a SPLIT, in reverse order, feed `op`: ADD or CONCATENATION."""
    halves = [Tensor((1, 2, 2, 4)) for _ in range(2)]
    split = Op(
        "SPLIT",
        [create_constant_tensor(3, "int32"), Tensor((1, 2, 2, 8))],
        halves,
        "SplitOptions",
        {"NumSplits": 2},
    )
    output_shape = (1, 2, 2, 4 if op == "ADD" else 8)
    joined = Tensor(output_shape)
    output = Tensor(output_shape)
    options = ("AddOptions", {}) if op == "ADD" else ("ConcatenationOptions", {"Axis": 3})
    return build_graph_model(
        [split, Op(op, halves[::-1], [joined], *options), Op("TANH", [joined], [output])], [output]
    )


def build_add_model(shape=(1, 4)):
    """Return a model that computes `sum = a + b`."""
    return build_single_op_model(
        "ADD", [Tensor(shape, name="a"), Tensor(shape, name="b")], [Tensor(shape, name="sum")]
    )


def build_reshape_model(dtype):
    """Return a model that reshapes [2, 3] to [3, 2]. RESHAPE supports every `dtype`."""
    return build_single_op_model(
        "RESHAPE", [Tensor((2, 3), dtype), create_constant_tensor([3, 2], "int32")], [Tensor((3, 2), dtype)]
    )


def _find_indices(operands, tensors):
    """Return the index of each of `operands` in `tensors`. An omitted operand has the index -1."""
    return np.array([tensors.index(tensor) if tensor else -1 for tensor in operands], np.int32)


def _write_operator(builder, op, opcode_index, tensors):
    fields = {
        "OpcodeIndex": opcode_index,
        "Inputs": _find_indices(op.inputs, tensors),
        "Outputs": _find_indices(op.outputs, tensors),
    }
    if op.options:
        fields["BuiltinOptionsType"] = getattr(tflite.BuiltinOptions, op.options)
        fields["BuiltinOptions"] = _write_table(builder, op.options, **op.fields)
    if op.custom_options:
        builder.Prep(16, len(op.custom_options))
        fields["CustomOptions"] = np.frombuffer(op.custom_options, np.uint8)
    return _write_table(builder, "Operator", **fields)


def _write_opcode(builder, op):
    is_custom = op.custom_options is not None
    opcode = getattr(tflite.BuiltinOperator, "CUSTOM" if is_custom else op.name)
    fields = {"DeprecatedBuiltinCode": min(opcode, 127), "BuiltinCode": opcode, "Version": op.version}
    if is_custom:
        fields["CustomCode"] = op.name
    return _write_table(builder, "OperatorCode", **fields)


def _write_buffer(builder, tensor):
    if (value := tensor.value) is None:
        return _write_table(builder, "Buffer")
    if tensor.is_sparse:
        value = value[value != 0]
    if tensor.dtype in PACKED_TYPES:
        _, bit_width = PACKED_TYPES[tensor.dtype]
        bits = np.unpackbits(value.astype(np.uint8).reshape(-1, 1), 1, bit_width, "little")
        value = np.packbits(bits, bitorder="little")
    builder.Prep(16, value.nbytes)
    return _write_table(builder, "Buffer", Data=np.frombuffer(value.tobytes(), np.uint8))


def _write_tensor(builder, tensor, tensors):
    fields = {"Name": tensor.name, "Buffer": tensors.index(tensor) + 1, "IsVariable": tensor.is_variable}
    if tensor.block_scales:
        builder.StartObject(3)  # BlockwiseQuantization is newer than the `tflite` package.
        builder.PrependInt32Slot(0, tensors.index(tensor.block_scales), 0)
        builder.PrependInt32Slot(1, -1, 0)
        builder.PrependInt32Slot(2, tensor.value.size // tensor.block_scales.value.size, 0)
        fields["Quantization"] = _write_table(
            builder, "QuantizationParameters", DetailsType=BLOCKWISE_QUANTIZATION, Details=builder.EndObject()
        )
    elif tensor.scale is not None:
        scales = np.atleast_1d(np.float32(tensor.scale))
        zero_points = np.full(scales.shape, tensor.zero_point, np.int64)
        fields["Quantization"] = _write_table(
            builder,
            "QuantizationParameters",
            Scale=scales,
            ZeroPoint=zero_points,
            QuantizedDimension=tensor.axis,
        )
    if tensor.open_shape:
        fields["ShapeSignature"] = np.array(tensor.open_shape, np.int32)
    if tensor.is_sparse:
        fields["Sparsity"] = _write_sparsity(builder, tensor.value)
    if tensor.dtype in PACKED_TYPES:
        fields["Type"], _ = PACKED_TYPES[tensor.dtype]
    else:
        fields["Type"] = getattr(tflite.TensorType, tensor.dtype.upper())
    return _write_table(builder, "Tensor", Shape=np.array(tensor.shape, np.int32), **fields)


def _write_sparsity(builder, value):
    """The last axis is in compressed sparse row format, and the others are dense."""
    rows = value.reshape(-1, value.shape[-1])
    segments = np.cumsum([0, *np.count_nonzero(rows, 1)], dtype=np.int32)
    dimensions = [_write_table(builder, "DimensionMetadata", DenseSize=size) for size in value.shape[:-1]]
    compressed = _write_table(
        builder,
        "DimensionMetadata",
        Format=tflite.DimensionType.SPARSE_CSR,
        ArraySegmentsType=tflite.SparseIndexVector.Int32Vector,
        ArraySegments=_write_table(builder, "Int32Vector", Values=segments),
        ArrayIndicesType=tflite.SparseIndexVector.Int32Vector,
        ArrayIndices=_write_table(builder, "Int32Vector", Values=np.nonzero(rows)[1].astype(np.int32)),
    )
    order = np.arange(value.ndim, dtype=np.int32)
    return _write_table(
        builder, "SparsityParameters", TraversalOrder=order, DimMetadata=[*dimensions, compressed]
    )


def _write_table(builder, table_name, **fields):
    values = {name: _write_value(builder, value) for name, value in fields.items()}
    getattr(tflite, f"{table_name}Start")(builder)
    for name, value in values.items():
        getattr(tflite, f"{table_name}Add{name}")(builder, value)
    return builder.EndObject()


def _write_value(builder, value):
    """Write a string or a vector and return its offset. A scalar is returned unchanged."""
    if isinstance(value, str):
        return builder.CreateString(value)
    if isinstance(value, np.ndarray):
        return builder.CreateNumpyVector(value)
    if isinstance(value, list):
        builder.StartVector(4, len(value), 4)
        for item in reversed(value):
            builder.PrependUOffsetTRelative(item)
        return builder.EndVector()
    return value
