import copy
import ctypes
import gc
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import tflite_forge_runtime
from tests.runtime import graphs
from tests.runtime.graphs import Tensor
from tests.support import models
from tflite_forge_runtime import ModelError, Quantization, TensorError, TensorFlowModel, TensorInfo

NUMERIC_TYPES = [
    *(f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)),
    *("float16", "float32", "float64", "complex64", "complex128", "bool"),
]


def create_random_array(shape, seed=0):
    return np.random.default_rng(seed).random(shape, np.float32)


def test_every_public_name_is_importable_and_listed():
    for name in tflite_forge_runtime.__all__:
        assert name in dir(tflite_forge_runtime)
        assert getattr(tflite_forge_runtime, name).__name__ == name
    assert not hasattr(tflite_forge_runtime, "Interpreter")


def test_kivy_compatible_methods_run_a_model(toolchain, library, monkeypatch):
    monkeypatch.setenv("TFLITE_FORGE_LIBRARY", str(library))
    model = TensorFlowModel()
    model.load(model_filename=str(models.get_tensorflow_model(toolchain, "add")), num_threads=2)
    assert model.get_input_shape() == [1, 8, 8, 3]
    model.resize_input([2, 4, 4, 3])
    assert model.get_input_shape() == [2, 4, 4, 3]
    x = create_random_array(model.get_input_shape())
    np.testing.assert_allclose(model.pred(x), 3 * x, rtol=1e-6)


def test_model_loads_from_a_path_or_from_bytes(load_model, add_model_path):
    content = add_model_path.read_bytes()
    for source in (add_model_path, str(add_model_path), content, memoryview(b"x" + content)[1:]):
        assert load_model(source).pred([[[1, 2, 3, 4]], [[1, 1, 1, 1]]]).tolist() == [[2, 3, 4, 5]]


def test_loaded_model_does_not_depend_on_the_source_buffer(load_model):
    content = bytearray(models.get_mediapipe_model("face_landmark").read_bytes())
    model = load_model(content)
    x = create_random_array((1, 192, 192, 3))
    expected = model.pred(x)
    content[:] = bytes(len(content))
    model.resize_input([2, 192, 192, 3])
    np.testing.assert_allclose(model.pred(np.concatenate([x, x]))[:1], expected, atol=1e-3)


def test_inputs_are_matched_by_order_name_or_index(load_model, toolchain):
    model = load_model(models.get_tensorflow_model(toolchain, "multi_add"))
    a, b, c, d = (create_random_array((1, 8, 8, 3), seed) for seed in range(4))
    for inputs in ([a, b, c, d], {"d": d, "c": c, "b": b, "a": a}, {0: a, "b": b, 2: c, 3: d}):
        outputs = model.run(inputs)
        assert list(outputs) == ["x", "y"]
        np.testing.assert_allclose(outputs["x"], a + b + c, rtol=1e-6)
        np.testing.assert_allclose(outputs["y"], d + b + c, rtol=1e-6)


def test_signature_names_are_preferred_and_tensor_names_are_accepted(load_model, toolchain):
    model = load_model(models.get_tensorflow_model(toolchain, "multi_signatures"), signature="add")
    (x,) = model.inputs
    assert (x.name, x.tensor_name) == ("x", "add_x:0")
    for name in (x.name, x.tensor_name):
        assert model.run({name: np.float32([1])})["output_0"].tolist() == [3]


def test_unnamed_and_duplicate_outputs_get_unique_names(load_model):
    outputs = [Tensor((1,), name=name) for name in ("", "same", "same")]
    split = graphs.build_single_op_model(
        "SPLIT",
        [graphs.create_constant_tensor(0, "int32"), Tensor((3,))],
        outputs,
        "SplitOptions",
        NumSplits=3,
    )
    results = load_model(split).run([5, 6, 7])
    assert {name: value.item() for name, value in results.items()} == {"output_0": 5, "same": 6, "same_2": 7}


@pytest.mark.parametrize("dtype", NUMERIC_TYPES)
def test_every_numeric_type_round_trips(load_model, dtype):
    x = (np.arange(-2, 4) * (1 + 2j if "complex" in dtype else 37)).astype(dtype).reshape(2, 3)
    y = load_model(graphs.build_reshape_model(dtype)).pred(x)
    assert y.dtype == dtype
    np.testing.assert_array_equal(y, x.reshape(3, 2))


def test_scalar_and_empty_tensors_are_supported(load_model):
    model = load_model(graphs.build_add_model(()))
    assert model.pred([np.float32(2), 3.5]) == 5.5
    model.resize_inputs({"a": [0, 3], "b": [0, 3]})
    assert model.pred([np.zeros((0, 3), np.float32)] * 2).shape == (0, 3)


def test_output_shape_can_depend_on_input_values(load_model):
    model = load_model(
        graphs.build_single_op_model("WHERE", [Tensor((4,), "bool")], [Tensor((1, 1), "int64")])
    )
    assert model.pred([True, False, True, True]).tolist() == [[0], [2], [3]]
    assert model.pred([False] * 4).shape == (0, 1)


def test_quantization_parameters_convert_real_values(load_model):
    quantization_fields = {"dtype": "int8", "scale": 0.5, "zero_point": -3}
    model = load_model(
        graphs.build_single_op_model(
            "DEQUANTIZE", [Tensor((5,), **quantization_fields)], [Tensor((5,))], version=2
        )
    )
    info = model.get_input()
    assert (info.quantization, model.outputs[0].quantization) == (Quantization(0.5, -3), None)
    stored = info.quantize([0.25, -0.25, 1.1, 1e9, -1e9])
    assert stored.tolist() == [-2, -4, -1, 127, -128]
    np.testing.assert_array_equal(info.dequantize(stored), model.pred(stored))
    with pytest.raises(TensorError, match="NaN"):
        info.quantize([1, np.nan])


@pytest.mark.parametrize("quantization", [None, Quantization(1.0, 0)])
@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "int32", "uint32", "int64", "uint64"])
def test_quantize_saturates_every_integer_type(dtype, quantization):
    info = TensorInfo("x", "x", (), np.dtype(dtype), quantization)
    limits = np.iinfo(dtype)
    for values in (
        [-np.inf, -1e30, -1.6, 2.5, 300.0, 2.0**31, 2.0**63, 2.0**64, np.inf],
        [-(2**63), -300, -1, 5, 300, 2**32, 2**62],
        np.uint8([0, 200]),
        [10**30],
    ):
        rounded = [{-1.6: -2, 2.5: 3}.get(value, value) for value in np.asarray(values).tolist()]
        assert info.quantize(values).tolist() == [
            min(max(value, limits.min), limits.max) for value in rounded
        ]
    assert info.quantize(1e30) == limits.max


def test_copy_is_independent_of_the_original(load_model):
    original = load_model(graphs.build_add_model())
    inputs = [np.ones((3, 4), np.float32)] * 2
    original.resize_inputs({"a": [3, 4], "b": [3, 4]})
    duplicate = copy.copy(original)
    original.close()
    assert duplicate.pred(inputs).tolist() == [[2] * 4] * 3
    copy.copy(duplicate).close()
    assert duplicate.pred(inputs).sum() == 24
    with pytest.raises(ModelError, match=r"load\(\)"):
        copy.copy(original).pred(inputs)


def test_noncontiguous_byte_swapped_and_unaligned_arrays_are_accepted(load_model):
    model = load_model(graphs.build_reshape_model("float32"))
    grid = create_random_array((6, 6))
    unaligned = np.frombuffer(b"x" + grid[:2, :3].tobytes(), np.float32, offset=1).reshape(2, 3)
    views = [grid[::3, ::2], grid[:3, :2].T, grid[1::-1, 2::-1], np.broadcast_to(grid[0, :3], (2, 3))]
    for view in (*views, grid[:2, :3].astype(">f4"), unaligned):
        np.testing.assert_array_equal(model.pred(view), view.reshape(3, 2))


def test_outputs_stay_valid_after_the_next_call_and_after_close(load_model):
    with load_model(graphs.build_add_model()) as model:
        first = model.pred([np.ones((1, 4), np.float32)] * 2)
        model.pred([np.zeros((1, 4), np.float32)] * 2)
    assert first.tolist() == [[2, 2, 2, 2]]


def test_concurrent_calls_on_one_model_return_correct_results(load_model):
    model = load_model(models.get_mediapipe_model("face_detection_short_range"))
    inputs = [create_random_array((1, 128, 128, 3), seed) for seed in range(24)]
    expected = list(map(model.pred, inputs))
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(list(pool.map(model.pred, inputs)), expected)


def test_xnnpack_is_applied_regardless_of_the_library_default(load_model):
    placement = load_model(models.get_mediapipe_model("face_landmark")).placement
    assert placement.delegated == {"TfLiteXNNPackDelegate": placement.total}
    assert placement.total > 100
    assert placement.requested == 0


def count_native_threads():
    """Count the threads that Python did not start. The sleep lets joined threads disappear from /proc."""
    gc.collect()
    time.sleep(0.05)
    return len(list(Path("/proc/self/task").iterdir())) - threading.active_count()


def test_num_threads_starts_threads_and_close_stops_the_threads(load_model):
    initial_count = count_native_threads()
    with load_model(models.get_mediapipe_model("face_landmark"), 3):
        assert count_native_threads() == initial_count + 2
    assert count_native_threads() == initial_count


class MallocInfo(ctypes.Structure):
    _fields_ = (("counts", ctypes.c_size_t * 10),)


def read_allocated_bytes():
    """Return the bytes that glibc's malloc has allocated. The resident size would hide a slow leak."""
    gc.collect()
    mallinfo2 = ctypes.CDLL(None).mallinfo2
    mallinfo2.restype = MallocInfo
    counts = mallinfo2().counts
    return counts[4] + counts[7]  # hblkhd (mapped) and uordblks (heap).


def test_ten_thousand_runs_do_not_leak_memory(load_model, toolchain):
    model = load_model(models.get_tensorflow_model(toolchain, "add"))
    x = create_random_array((1, 8, 8, 3))
    model.pred(x)
    initial_bytes = read_allocated_bytes()
    initial_block_count = sys.getallocatedblocks()
    for _ in range(10_000):
        model.pred(x)
    assert read_allocated_bytes() - initial_bytes < 10_000
    assert sys.getallocatedblocks() - initial_block_count < 100


def test_loads_and_resizes_do_not_leak_memory(load_model):
    def load_and_resize(repeat_count):
        for _ in range(repeat_count):
            load_model(models.get_mediapipe_model("face_landmark")).resize_input([2, 192, 192, 3])
        return read_allocated_bytes()

    initial_bytes = load_and_resize(2)
    assert load_and_resize(10) - initial_bytes < 100_000
