"""Signatures, strings, dynamic dimensions, bundles, forks, and the constructor of the Kivy example."""

import ctypes
import io
import zipfile

import numpy as np
import pytest

from tests.runtime import graphs, libraries
from tests.runtime.graphs import Op, Tensor
from tests.runtime.test_model import create_random_array
from tests.support import models
from tests.support.commands import require_program, run_command
from tflite_forge_runtime import ModelError, ResizeError, TensorError, TensorFlowModel, memory
from tflite_forge_runtime.native_tensor import DYNAMIC_ALLOCATION, RESOURCE_TYPE, NativeTensor


def test_each_signature_runs_and_an_ambiguous_signature_is_an_error(load_model, toolchain):
    model = load_model(models.get_tensorflow_model(toolchain, "multi_signatures"))
    x = np.float32([5])
    input_names = {
        name: [info.name for info in signature.inputs] for name, signature in model.signatures.items()
    }
    assert input_names == {"add": ["x"], "sub": ["x"]}
    assert [model.run(x, signature=name)["output_0"].item() for name in ("add", "sub", "add")] == [7, 2, 7]
    for call in (lambda: model.pred(x), lambda: model.inputs, lambda: model.run(x, signature="Add")):
        with pytest.raises(TensorError, match=r"signature.*\['add', 'sub'\]"):
            call()
    model.resize_input([3], signature="sub")
    assert model.pred(np.float32([3, 4, 5]), "sub").tolist() == [0, 1, 2]
    assert model.pred(x, "add").tolist() == [7]


def test_serving_default_is_the_default_even_if_not_the_first_graph(load_model):
    model = load_model(models.get_model_path("dense.signatures"))
    x = create_random_array((1, 64))
    assert set(model.signatures) == {"encode", "serving_default"}
    assert (model.pred(x).shape, model.pred(x, "encode").shape) == ((1, 32), (1, 64))
    np.testing.assert_array_equal(model.pred(x), model.pred(x, "serving_default"))
    assert load_model(graphs.build_add_model()).signatures == {}


def test_strings_round_trip(load_model):
    tensors = [Tensor((2,), "string", open_shape=(-1,)), graphs.create_constant_tensor([1, 0, 1], "int32")]
    model = load_model(
        graphs.build_single_op_model("GATHER", tensors, [Tensor((3,), "string")], "GatherOptions")
    )
    assert model.inputs[0].dtype == model.outputs[0].dtype == object
    first = model.pred(["é", b"\0a\0"])
    assert model.pred(np.array(["", "long" * 999, "c"])).tolist() == [b"long" * 999, b"", b"long" * 999]
    assert first.tolist() == [b"\0a\0", "é".encode(), b"\0a\0"]
    with pytest.raises(TensorError, match=r"(?s)\bint\b.*\bstr\b.*bytes"):
        model.pred([1, 2])


def test_input_size_may_vary_along_open_axes_without_a_resize(load_model):
    model = load_model(models.get_model_path("mobilenet_v2.open-batch"))
    x = create_random_array((5, 32, 32, 3))
    assert model.inputs[0].open_axes == (0,)
    unbatched_outputs = [model.pred(sample[np.newaxis]) for sample in x]
    np.testing.assert_allclose(model.pred(x), np.concatenate(unbatched_outputs), atol=1e-5)
    np.testing.assert_array_equal(model.pred([x[:1]]), unbatched_outputs[0])
    with pytest.raises(TensorError, match="resize_input"):
        model.pred(create_random_array((1, 16, 32, 3)))


def test_output_downstream_of_a_dynamic_tensor_is_read_after_each_run(load_model):
    indices = Tensor((1, 1), "int64")
    output = Tensor((1, 1))
    ops = [Op("WHERE", [Tensor((999,), "bool")], [indices]), Op("CAST", [indices], [output])]
    model = load_model(graphs.build_graph_model(ops, [output]))
    for count in (1, 999, 0, 7):
        assert model.pred(np.arange(999) < count).ravel().tolist() == list(range(count))


def create_bundle(files):
    data = io.BytesIO(b"\0\0")
    with zipfile.ZipFile(data, "a") as bundle:
        for name, content in files.items():
            bundle.writestr(name, content)
    return data.getvalue()


def test_model_loads_from_a_bundle_by_name(load_model, tmp_path):
    inner = create_bundle({"Detector.tflite": graphs.build_reshape_model("int8"), "labels.txt": "a"})
    (tmp_path / "hands.task").write_bytes(
        create_bundle({"sum.tflite": graphs.build_add_model(), "inner.task": inner})
    )
    for name, input_count in {
        "sum": 2,
        "sum.tflite": 2,
        "detector": 1,
        "inner.task/Detector.tflite": 1,
    }.items():
        assert len(load_model(tmp_path / "hands.task", model_name=name).inputs) == input_count
    assert load_model(inner).inputs[0].dtype == "int8"
    for name in (None, "other"):
        with pytest.raises(ModelError, match=r"model_name.*\['sum.tflite', 'inner.task/Detector.tflite'\]"):
            load_model(tmp_path / "hands.task", model_name=name)
    with pytest.raises(ModelError, match="not a zip file"):
        load_model(inner[:-30])
    with pytest.raises(ModelError, match=r"model_name.*'sum'"):
        load_model(graphs.build_add_model(), model_name="sum")


def test_finder_metadata_in_a_bundle_is_ignored(load_model):
    metadata = dict.fromkeys(["__MACOSX/._sum.tflite", "__MACOSX/._inner.task", "._sum.tflite"], b"\0\5\26\7")
    assert len(load_model(create_bundle({"sum.tflite": graphs.build_add_model(), **metadata})).inputs) == 2


def test_forked_child_can_run_and_close_a_multithreaded_model(library):
    script = """if True:
        import os, signal, sys, threading, numpy, tflite_forge_runtime as runtime
        model = runtime.TensorFlowModel(sys.argv[1], 2)
        model.load()
        x = numpy.ones(model.get_input_shape(), "float32")
        expected = model.pred(x)
        stop_event = threading.Event()
        def run_until_stopped():
            while not stop_event.is_set():
                model.pred(x)
        background_thread = threading.Thread(target=run_until_stopped)
        for _ in range(4):
            if not os.fork():
                signal.alarm(30)
                is_correct = (model.pred(x) == expected).all()
                model.close()
                os._exit(0 if is_correct else 1)
            print(os.wait()[1], flush=True)
            if background_thread.ident is None:
                background_thread.start()
        stop_event.set()
    """
    result = libraries.run_python(
        "-c", script, models.get_mediapipe_model("face_landmark"), TFLITE_FORGE_LIBRARY=library
    )
    assert result.stdout.split() == ["0"] * 4, result.stderr


@pytest.mark.parametrize("shape", [[15_000, 192, 192, 3], [1, 19_200, 19_200, 3]])
@pytest.mark.real("linux")
def test_resize_beyond_the_address_space_limit_raises_and_keeps_the_model(build, shape):
    script = f"""if True:
        import resource, sys, numpy, tflite_forge_runtime as runtime
        resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
        model = runtime.TensorFlowModel(sys.argv[1])
        model.load()
        x = numpy.ones(model.get_input_shape(), "float32")
        expected = model.pred(x)
        try:
            model.resize_input({shape})
        except runtime.ResizeError:
            print((model.pred(x) == expected).all())
    """
    result = libraries.run_python(
        "-c",
        script,
        models.get_mediapipe_model("face_landmark"),
        TFLITE_FORGE_LIBRARY=libraries.build_linux_library(build),
    )
    assert result.stdout == "True\n", result.stderr


def test_resize_beyond_a_mock_cgroup_limit_raises_and_keeps_the_model(load_model, tmp_path, monkeypatch):
    (tmp_path / "memory.max").write_text("200000000\n")
    monkeypatch.setattr(memory, "CGROUP_DIRECTORY", tmp_path)
    model = load_model(graphs.build_add_model())
    with pytest.raises(ResizeError, match=r"\d GB.* 0\.2 GB"):
        model.resize_inputs({"a": [2**25, 4], "b": [2**25, 4]})
    assert model.pred([np.ones((1, 4), np.float32)] * 2).sum() == 8


def test_kivy_constructor_with_use_gpu_falls_back_to_the_cpu(library, toolchain, monkeypatch):
    monkeypatch.setenv("TFLITE_FORGE_LIBRARY", str(library))
    model = TensorFlowModel(
        str(models.get_tensorflow_model(toolchain, "add")),
        num_threads=1,
        use_gpu=True,
        precision_loss=True,
        sustained_speed=False,
    )
    with pytest.warns(RuntimeWarning, match="CPU.*TfLiteGpuDelegateV2Create"):
        model.load()
    assert model.pred(np.ones(model.get_input_shape(), np.float32)).max() == 3
    with pytest.raises(ModelError, match="model_filename"):
        TensorFlowModel().load()


@pytest.mark.parametrize("version", ["current", "released"])
def test_native_tensor_matches_the_header_layout(toolchain, tmp_path, version):
    source = toolchain.get_source("tensorflow") if version == "current" else toolchain.get_released_source()
    member_paths = {"scale": "params.scale", "zero_point": "params.zero_point"}
    expected_values = {
        f"offsetof(TfLiteTensor, {member_paths.get(name, name)})": getattr(NativeTensor, name).offset
        for name, _ in NativeTensor._fields_
    }
    expected_values["sizeof(TfLiteTensor)"] = ctypes.sizeof(NativeTensor)
    expected_values["kTfLiteDynamic"] = DYNAMIC_ALLOCATION
    expected_values["kTfLiteResource"] = RESOURCE_TYPE
    assertions = "".join(
        f'_Static_assert({expression} == {value}, "{expression}");\n'
        for expression, value in expected_values.items()
    )
    (tmp_path / "layout.c").write_text(f'#include "tensorflow/lite/core/c/common.h"\n{assertions}')
    assert run_command(require_program("cc"), "-fsyntax-only", f"-I{source}", tmp_path / "layout.c") == ""


@pytest.mark.parametrize("last_op", ["RESHAPE", "NEG"])
def test_reshape_supports_a_shape_computed_during_inference(load_model, last_op):
    reshaped = Tensor((1, 12), "int32")
    ops = [Op("RESHAPE", [Tensor((12,), "int32"), Tensor((2,), "int32")], [reshaped])]
    values = np.arange(12, dtype=np.int32)
    expected = values
    if last_op == "NEG":
        ops.append(Op("NEG", [reshaped], [Tensor((1, 12), "int32")]))
        expected = -values
    model = load_model(graphs.build_graph_model(ops, ops[-1].outputs))
    for shape in ((1, 12), (3, 4), (6, 2)):
        (output,) = model.run([values, np.int32(shape)]).values()
        np.testing.assert_array_equal(output, expected.reshape(shape))
