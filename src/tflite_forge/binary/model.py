"""Reading the operators, tensor types and runtime version that a `.tflite` model requires."""

import functools
import itertools
import mmap
import struct
import tempfile
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from tflite_forge.binary import sniff
from tflite_forge.core.errors import InputError
from tflite_forge.core.versions import parse_version

FILE_IDENTIFIER = b"TFL3"
FLEX_PREFIX = "Flex"
MEDIAPIPE_BUNDLE_SUFFIX = ".task"
FLOAT32_TYPE_CODE = 0
BUILTIN_CODE_VTABLE_OFFSET = 10

MAX_OPERATOR_CODE_COUNT = 10_000
MAX_BUFFER_COUNT = 1_000_000
MAX_OPERAND_COUNT = 1_000_000
MAX_BUNDLED_MODEL_COUNT = 100

# These versions are from the table of operator versions in TensorFlow's runtime_version.cc.
MIN_VERSIONS_BY_OPERATOR_AND_TYPES = {
    ("TRANSPOSE_CONV", "FLOAT32", "INT8"): "2.15.0",
    ("DEQUANTIZE", "INT4"): "2.18.0",
    ("DEQUANTIZE", "INT2"): "2.21.0",
    ("FULLY_CONNECTED", "INT2"): "2.21.0",
    ("TILE", "INT16"): "2.21.0",  # This has no operator version, and ai-edge-litert 2.0.3 still rejects it.
}
PER_CHANNEL_SCALES_MIN_VERSION = "2.17.0"

# These values were added to the schema after the `tflite` package was generated, so it has no names for them.
NEWER_OPERATORS = {133: "IMAG", 134: "REAL", 135: "COMPLEX_ABS", 209: "STABLEHLO_CASE"}
NEWER_TYPES = {19: "INT2", 20: "UINT4"}


@dataclass(frozen=True, order=True)
class Operator:
    name: str
    """The schema's BuiltinOperator name, such as CONV_2D, or the name of a custom operator."""
    version: int
    custom: bool = False
    """Whether the operator is a custom operator, which includes Flex operators."""

    @property
    def is_flex(self) -> bool:
        return self.custom and self.name.startswith(FLEX_PREFIX)


@dataclass(frozen=True)
class Model:
    operators: tuple[Operator, ...]
    """The model's operator table, sorted. The interpreter resolves all entries, including unused ones."""
    min_runtime_version: str
    """The version that the converter recorded, or an empty string."""
    operator_types: dict[str, set[str]]
    """The input and output tensor types in all subgraphs, such as FLOAT32 and INT8, by operator name."""
    quantization_min_version: str = ""
    """The minimum runtime version for the model's quantization scheme, or an empty string if 2.14 works."""

    @property
    def builtin_ops(self) -> tuple[Operator, ...]:
        return tuple(operator for operator in self.operators if not operator.custom)

    @property
    def flex_ops(self) -> tuple[Operator, ...]:
        return tuple(operator for operator in self.operators if operator.is_flex)

    @property
    def custom_ops(self) -> tuple[Operator, ...]:
        """The custom operators, excluding Flex operators."""
        return tuple(operator for operator in self.operators if operator.custom and not operator.is_flex)


def read_model(path: Path) -> Model:
    if not path.is_file():
        raise InputError(f"The model {path} is not a file.", "Pass the path of a .tflite file.")
    with path.open("rb") as file:
        return _read_model_file(file, str(path))


def read_models_from_file(file: IO[bytes], name: str) -> dict[str, Model]:
    """Return the model in `file`, or the models in a MediaPipe `.task` bundle (a zip archive), by path.

    `file` must have a file descriptor, because models are memory-mapped.
    """
    if not name.lower().endswith(MEDIAPIPE_BUNDLE_SUFFIX):
        return {name: _read_model_file(file, name)}
    try:
        return _read_bundle(file, name)
    except zipfile.BadZipFile, EOFError:
        raise InputError(
            f"{name} is not a MediaPipe bundle, or is corrupt.", sniff.CORRUPT_FILE_HINT
        ) from None


def _read_bundle(file: IO[bytes], name: str) -> dict[str, Model]:
    models: dict[str, Model] = {}
    with zipfile.ZipFile(file) as bundle:
        for entry in bundle.infolist():
            if not _is_model_entry(entry.filename):
                continue
            # MediaPipe memory-maps bundles, so a valid entry is uncompressed and smaller than the bundle.
            is_compressed = entry.compress_type != zipfile.ZIP_STORED
            is_encrypted = entry.flag_bits & 1
            if is_compressed or is_encrypted or len(models) > MAX_BUNDLED_MODEL_COUNT:
                raise zipfile.BadZipFile
            model_path = f"{name}/{entry.filename}"
            with tempfile.TemporaryFile() as temporary_file:
                temporary_file.write(bundle.read(entry))
                temporary_file.flush()
                models[model_path] = _read_model_file(temporary_file, model_path)
    return models


def _is_model_entry(path: str) -> bool:
    """Return whether `path` is a model, and not the AppleDouble file `__MACOSX/._NAME` that Finder adds."""
    name = path.lower().rpartition("/")[2]
    return name.endswith(".tflite") and not name.startswith("._")


def _read_model_file(file: IO[bytes], name: str) -> Model:
    file.seek(0)
    header = file.read(sniff.HEADER_BYTES)
    if header[4:8] != FILE_IDENTIFIER:
        raise sniff.create_file_type_error(name, header, "a TensorFlow Lite model")
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        try:
            return _parse_model(data)
        except (struct.error, IndexError, TypeError, ValueError) as error:
            raise InputError(f"The model {name} is truncated or corrupt.", sniff.CORRUPT_FILE_HINT) from error


def _parse_model(data: mmap.mmap) -> Model:
    import tflite

    model = tflite.Model.GetRootAs(data, 0)
    if model.OperatorCodesLength() > MAX_OPERATOR_CODE_COUNT or model.BuffersLength() > MAX_BUFFER_COUNT:
        raise ValueError("the operator code count or the buffer count exceeds its limit")
    for buffer in map(model.Buffers, range(model.BuffersLength())):
        if length := buffer.DataLength():
            buffer.Data(length - 1)  # This raises an exception if the weights are truncated.
        if buffer.Offset() + buffer.Size() > len(data):
            raise ValueError("a buffer extends past the end of the file")
    operators = [_parse_operator(model.OperatorCodes(index)) for index in range(model.OperatorCodesLength())]
    operator_types = _collect_operator_types(model, operators)
    return Model(
        tuple(sorted(set(operators))),
        _read_min_runtime_version(model),
        operator_types,
        _compute_quantization_min_version(model, operators, operator_types),
    )


def _compute_quantization_min_version(
    model: Any, operators: list[Operator], operator_types: dict[str, set[str]]
) -> str:
    """Derive the version from the tensors, because Google's quantizer keeps the float model's versions."""
    versions = [
        version
        for (operator_name, *tensor_types), version in MIN_VERSIONS_BY_OPERATOR_AND_TYPES.items()
        if operator_types.get(operator_name, set()).issuperset(tensor_types)
    ]
    if _has_per_channel_scales(model, operators):
        versions.append(PER_CHANNEL_SCALES_MIN_VERSION)
    return max(versions, key=parse_version, default="")


def _has_per_channel_scales(model: Any, operators: list[Operator]) -> bool:
    """Return whether a FULLY_CONNECTED with float inputs has per-channel or per-block weight scales."""
    for subgraph in map(model.Subgraphs, range(model.SubgraphsLength())):
        for node in map(subgraph.Operators, range(subgraph.OperatorsLength())):
            if operators[node.OpcodeIndex()].name != "FULLY_CONNECTED" or node.InputsLength() < 2:
                continue
            is_float = subgraph.Tensors(node.Inputs(0)).Type() == FLOAT32_TYPE_CODE
            quantization = subgraph.Tensors(node.Inputs(1)).Quantization()
            if is_float and quantization and (quantization.ScaleLength() > 1 or quantization.DetailsType()):
                return True
    return False


@functools.cache
def get_operator_names() -> dict[int, str]:
    """Return the BuiltinOperator names by code."""
    import tflite

    return dict(tflite.BUILTIN_OPCODE2NAME | NEWER_OPERATORS)


@functools.cache
def get_tensor_type_names() -> dict[int, str]:
    """Return the TensorType names by code."""
    import tflite

    return {code: name for name, code in vars(tflite.TensorType).items() if name.isupper()} | NEWER_TYPES


def _parse_operator(entry: Any) -> Operator:
    import flatbuffers
    import tflite

    # Old converters write only the 8-bit field, and new converters clamp it to 127. Google's quantizer writes
    # only the 32-bit field, which the package's BuiltinCode() then ignores.
    int32_code = entry._tab.GetSlot(BUILTIN_CODE_VTABLE_OFFSET, 0, flatbuffers.number_types.Int32Flags)
    code = max(int32_code, entry.DeprecatedBuiltinCode())
    if code == tflite.BuiltinOperator.CUSTOM:
        return Operator((entry.CustomCode() or b"").decode(errors="replace"), entry.Version(), custom=True)
    return Operator(get_operator_names().get(code, f"BUILTIN_{code}"), entry.Version())


def _collect_operator_types(model: Any, operators: list[Operator]) -> dict[str, set[str]]:
    names_by_code = get_tensor_type_names()
    operator_types: dict[str, set[str]] = {operator.name: set() for operator in operators}
    for operand_count, (opcode_index, tensor) in enumerate(_iter_operands(model)):
        if operand_count > MAX_OPERAND_COUNT:
            raise ValueError(f"the model has more than {MAX_OPERAND_COUNT:,} operands")
        if tensor:
            type_name = names_by_code.get(tensor.Type(), f"TYPE_{tensor.Type()}")
            operator_types[operators[opcode_index].name].add(type_name)
    return operator_types


def _iter_operands(model: Any) -> Iterator[tuple[int, Any]]:
    """Yield (opcode index, tensor) for the inputs and outputs of all nodes. An omitted tensor is None.

    Every subgraph and node also yields None once, so that the caller's limit counts empty ones too.
    """
    for subgraph in map(model.Subgraphs, range(model.SubgraphsLength())):
        yield 0, None
        for node in map(subgraph.Operators, range(subgraph.OperatorsLength())):
            inputs = map(node.Inputs, range(node.InputsLength()))
            outputs = map(node.Outputs, range(node.OutputsLength()))
            yield node.OpcodeIndex(), None
            for tensor_index in itertools.chain(inputs, outputs):
                is_valid_index = 0 <= tensor_index < subgraph.TensorsLength()
                yield node.OpcodeIndex(), subgraph.Tensors(tensor_index) if is_valid_index else None


def _read_min_runtime_version(model: Any) -> str:
    for entry in map(model.Metadata, range(min(model.MetadataLength(), MAX_OPERATOR_CODE_COUNT))):
        if entry.Name() == b"min_runtime_version" and entry.Buffer() < model.BuffersLength():
            buffer = model.Buffers(entry.Buffer())
            content = bytes(map(buffer.Data, range(min(buffer.DataLength(), 32))))
            return content.partition(b"\0")[0].decode(errors="replace")
    return ""
