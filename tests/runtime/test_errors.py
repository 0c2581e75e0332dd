import errno
import os
import random
import re

import numpy as np
import pytest

from tests.runtime import graphs, libraries
from tests.runtime.graphs import Tensor
from tests.support import models
from tests.support.commands import require_program, run_command
from tflite_forge_runtime import (
    InvokeError,
    LibraryError,
    ModelError,
    ResizeError,
    TensorError,
    TensorFlowModel,
    TFLiteError,
)

ONES = np.ones((1, 4), np.float32)


@pytest.mark.parametrize(
    ("inputs", "cause_pattern", "expected_fix"),
    [
        ([ONES.T, ONES], r"\[4, 1\].*\[1, 4\].*'a'", "resize_input([4, 1], 'a')"),
        ([ONES, ONES[0]], r"\[4\].*\[1, 4\].*'b'", "np.newaxis"),
        ([ONES.astype(float), ONES], "float64.*float32", "np.float32"),
        ([ONES.view(np.int32), ONES], "int32.*float32", "np.float32"),
        (["text", ONES], "<U4.*float32", "np.float32"),
        ([[[1], [2, 3]], ONES], "'a'.*inhomogeneous", "[1, 4]"),
        (ONES, r"\['a', 'b'\]", "dict"),
        ({"a": ONES}, r"\['a', 'b'\]", "dict"),
        ({"a": ONES, "b": ONES, 0: ONES}, r"\['a', 'b'\]", "dict"),
        ({"a": ONES, "bb": ONES}, "'bb'", "'b'?"),
    ],
)
def test_invalid_input_raises_tensor_error_with_a_fix(load_model, inputs, cause_pattern, expected_fix):
    model = load_model(graphs.build_add_model())
    with pytest.raises(TensorError) as raised:
        model.pred(inputs)
    assert re.search(cause_pattern, raised.value.cause)
    assert expected_fix in raised.value.fix
    assert model.pred([ONES, ONES]).sum() == 8


@pytest.mark.parametrize("value", [0.5, 256, -1])
def test_unrepresentable_python_numbers_are_rejected(load_model, value):
    with pytest.raises(TensorError, match=r"(float64|int).*uint8"):
        load_model(graphs.build_reshape_model("uint8")).pred([[value] * 3] * 2)


def test_float_array_for_a_quantized_input_suggests_quantize(load_model, toolchain):
    model = load_model(models.get_armnn_model(toolchain))
    with pytest.raises(TensorError, match=r"\.quantize\(x\)"):
        model.pred(np.zeros(model.get_input_shape(), np.float32))


def test_failed_resize_leaves_the_model_unchanged(load_model):
    model = load_model(models.get_mediapipe_model("hand_recrop"))
    x = np.ones((1, 256, 256, 3), np.float32)
    expected = model.pred(x)
    with pytest.raises(
        ResizeError, match=r"(?s)\[1, 256, 256, 4\].*Node number \d+ \(\w+\) failed to prepare"
    ):
        model.resize_input([1, 256, 256, 4])
    np.testing.assert_array_equal(model.pred(x), expected)
    model.resize_input([2, 256, 256, 3])
    np.testing.assert_allclose(model.pred(np.concatenate([x, x]))[1:], expected, rtol=1e-4)
    assert model.placement.delegated


@pytest.mark.parametrize("shape", [[-1, 4], [1.5, 4], "14", 4, None, [2**31], [2**16, 2**16], [2**40, 0]])
def test_invalid_shape_is_rejected_before_the_native_call(load_model, shape):
    with pytest.raises(ResizeError, match=f"(?s)^{re.escape(repr(shape))} .*2,147,483,647"):
        load_model(graphs.build_add_model()).resize_input(shape)


def test_invalid_model_error_includes_the_native_message(load_model):
    valid_model = models.get_mediapipe_model("face_landmark").read_bytes()
    for content in (b"Not Found" * 9, valid_model[: len(valid_model) // 2], b"x"):
        with pytest.raises(ModelError, match=r"(?s)not a valid Flatbuffer.*\.tflite"):
            load_model(content)
    with pytest.raises(ModelError, match=r"\.tflite.*ONNX"):
        load_model(b"")
    with pytest.raises(ModelError, match="git lfs pull"):
        load_model(b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n")


def test_truncated_model_is_rejected(load_model):
    valid_model = graphs.build_reshape_model("int32")
    generator = random.Random(5)
    for _ in range(200):
        with pytest.raises(ModelError):
            load_model(valid_model[: generator.randrange(len(valid_model) - 8)])


def test_unreadable_source_raises_model_error(load_model, tmp_path):
    for source, pattern in (
        (tmp_path / "none", os.strerror(errno.ENOENT)),
        (tmp_path, os.strerror(errno.EISDIR)),
        (3, r"model_filename.*\bint\b"),
    ):
        with pytest.raises(ModelError, match=pattern):
            load_model(source)
    with (tmp_path / "huge").open("wb") as sparse_file:
        sparse_file.truncate(2**31)
    with pytest.raises(ModelError, match=r"2,147,483,648.*2 GiB"):
        load_model(tmp_path / "huge")


def test_missing_operator_error_names_the_operator_and_a_specific_fix(load_model, toolchain):
    unsupported_version_model = graphs.build_single_op_model(
        "ABS", [Tensor((1,))], [Tensor((1,))], version=99
    )
    for source, pattern in (
        (
            unsupported_version_model,
            r"builtin opcode 'ABS' version '99'.*TensorFlow Lite 2\.\d+\.\d+\).*--models",
        ),
        (
            models.get_tensorflow_model(toolchain, "custom_sinh"),
            "custom op: Sinh.*custom operator",
        ),
        (
            models.get_tensorflow_model(toolchain, "softplus_flex"),
            r"Select TensorFlow op.*FlexSoftplus.*builtin operators",
        ),
    ):
        with pytest.raises(ModelError, match=f"(?s){pattern}"):
            load_model(source)


def test_invoke_error_includes_the_kernel_message(load_model):
    table = graphs.create_constant_tensor([1, 2, 3], "float32")
    model = load_model(
        graphs.build_single_op_model(
            "GATHER", [table, Tensor((1,), "int32")], [Tensor((1,))], "GatherOptions"
        )
    )
    with pytest.raises(InvokeError, match=r"(?s)out of bounds.*\(GATHER\) failed to invoke"):
        model.pred([7])
    assert model.pred([2]).tolist() == [3]


def test_failed_load_keeps_the_previous_model(load_model):
    model = load_model(graphs.build_add_model())
    with pytest.raises(ModelError):
        model.load(b"nothing")
    assert model.pred([ONES, ONES]).sum() == 8
    model.close()
    with pytest.raises(ModelError, match=r"load\(\)"):
        model.pred([ONES, ONES])


@pytest.mark.parametrize("num_threads", [-2, 1.5, "2", 10**6])
def test_invalid_thread_count_is_rejected(num_threads):
    with pytest.raises(TFLiteError, match=f"num_threads.*{re.escape(repr(num_threads))}"):
        TensorFlowModel().load(graphs.build_add_model(), num_threads)


def test_library_error_names_the_missing_file_or_symbol(tmp_path, compile_plugin):
    (tmp_path / "old.c").write_text("void TfLiteModelCreate(void) {}")
    run_command(require_program("cc"), "-shared", tmp_path / "old.c", "-o", tmp_path / "old.so")
    for path, pattern in (
        (tmp_path / "absent.so", "absent.so: cannot open.*tflite-forge wheels"),
        (tmp_path / "old.c", "old.c: file too short"),
        (compile_plugin(), r"libnone.so.*TfLiteModelCreate\b"),
        (tmp_path / "old.so", "old.so.*TfLiteModelCreateWithErrorReporter.*2.14"),
    ):
        with pytest.raises(LibraryError, match=f"(?s){pattern}"):
            TensorFlowModel(library=path).load(graphs.build_add_model())


def test_every_tensorflow_test_model_runs_or_raises_tflite_error(library, toolchain):
    script = """if True:
        import sys, numpy, tflite_forge_runtime as runtime
        for path in sys.argv[1:]:
            model = runtime.TensorFlowModel()
            try:
                model.load(path)
                model.run([numpy.zeros(info.shape, info.dtype) for info in model.inputs])
                print("ran")
            except runtime.TFLiteError:
                print("rejected")
    """
    model_directory = models.get_tensorflow_model(toolchain, "add").parent
    # The "huge" models need gigabytes of memory, and the "while" models do not terminate on zero inputs.
    paths = sorted(path for path in model_directory.glob("*.bin") if not re.search("huge|while", path.name))
    result = libraries.run_python("-c", script, *paths, TFLITE_FORGE_LIBRARY=library)
    outcomes = result.stdout.split()
    assert result.returncode == 0, f"{paths[len(outcomes) :][:1]}\n{result.stderr}"
    assert outcomes.count("ran") >= 15
    assert outcomes.count("rejected") >= 8
