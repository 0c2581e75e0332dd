"""Reading symbol lists and models."""

import random

import pytest

from tests.support import models
from tflite_forge.binary.model import Operator, read_model
from tflite_forge.binary.symbol_list import read_symbol_list
from tflite_forge.core.errors import InputError


@pytest.mark.parametrize("seed", range(20))
def test_symbol_list_ignores_whitespace_comments_and_line_endings(tmp_path, seed):
    rng = random.Random(seed)
    names = ["TfLiteVersion", "_TFLGpuDelegateCreate", "OBJC_CLASS_$_TFLInterpreter"]
    lines = [rng.choice(["", "  ", "\t"]) + name + rng.choice(["", " ", ",", " # why"]) for name in names * 2]
    for ignored_line in ("", "   ", "# a comment, in words"):
        lines.insert(rng.randrange(len(lines)), ignored_line)
    byte_order_mark = rng.choice(["", "\ufeff"])
    line_ending = rng.choice(["\n", "\r\n", "\r"])
    text = byte_order_mark + line_ending.join(lines) + rng.choice(["", "\n"])
    (tmp_path / "list").write_bytes(text.encode())
    assert read_symbol_list(tmp_path / "list") == names


@pytest.mark.parametrize(
    ("content", "expected_pattern"),
    [
        (b"", "no symbol"),
        (b"# nothing\n", "no symbol"),
        (b"A\nB()\n", r"line 2: 'B\(\)'"),
        ("A\n".encode("utf-16"), "UTF-16"),
        (b"Not Found", "Not Found"),
    ],
)
def test_invalid_symbol_list_is_rejected(tmp_path, content, expected_pattern):
    (tmp_path / "list").write_bytes(content)
    with pytest.raises(InputError, match=expected_pattern):
        read_symbol_list(tmp_path / "list")


def test_builtin_custom_and_flex_operators_are_distinguished(toolchain):
    assert read_model(models.get_tensorflow_model(toolchain, "add")).operators == (Operator("ADD", 1),)
    segmentation = read_model(models.get_mediapipe_model("selfie_segmentation"))
    assert [operator.name for operator in segmentation.custom_ops] == ["Convolution2DTransposeBias"]
    assert Operator("DEQUANTIZE", 2) in segmentation.builtin_ops
    flex_model = read_model(models.get_tensorflow_model(toolchain, "multi_add_flex"))
    assert [operator.name for operator in flex_model.flex_ops] == ["FlexAddV2"]
    assert flex_model.custom_ops == ()


def test_min_runtime_version_and_opcode_above_127_are_read(toolchain):
    model = read_model(models.get_tensorflow_model(toolchain, "while_op_with_forwarding_input"))
    assert model.min_runtime_version.count(".") == 2
    assert "BROADCAST_TO" in {
        operator.name
        for operator in read_model(models.get_tensorflow_model(toolchain, "broadcast_to")).operators
    }


def test_tensor_types_are_collected_by_operator():
    operator_types = read_model(models.get_mediapipe_model("face_landmark")).operator_types
    assert {name for names in operator_types.values() for name in names} == {"FLOAT16", "FLOAT32", "INT32"}
    assert set(operator_types["DEQUANTIZE"]) == {"FLOAT16", "FLOAT32"}


def test_empty_model_is_rejected(tmp_path):
    (tmp_path / "m.tflite").touch()
    with pytest.raises(InputError, match=r"m\.tflite .*\b0 bytes"):
        read_model(tmp_path / "m.tflite")


def test_truncated_model_is_rejected(tmp_path):
    data = models.get_mediapipe_model("face_detection_short_range").read_bytes()
    for size in (8, 100, len(data) // 2):
        (tmp_path / "m.tflite").write_bytes(data[:size])
        with pytest.raises(InputError, match=r"m\.tflite .*truncated"):
            read_model(tmp_path / "m.tflite")


def test_operator_with_only_a_32_bit_opcode_is_named():
    assert "DEQUANTIZE" in {
        operator.name for operator in read_model(models.get_model_path("dense.q-weights4")).operators
    }
