"""Tests of the shipped OpenCL delegate on PoCL, through opencl_shim.c. They check results, not speed."""

import json
import re

import numpy as np
import pytest

from tests.executed import quantized
from tests.executed.reference import assert_outputs_match
from tests.runtime import graphs, libraries
from tests.support import models
from tests.support.commands import run_forge
from tests.support.fixtures import POCL

pytestmark = pytest.mark.full("gpu")

COMPARISON_SCRIPT = """
import json, sys, numpy as np
from tflite_forge_runtime import GpuDelegate, TensorFlowModel
from tflite_forge_runtime.bench.inputs import generate_random_inputs

path, result, options, *batch = sys.argv[1:]
cpu, gpu = TensorFlowModel(), TensorFlowModel()
cpu.load(path)
gpu.load(path, delegates=GpuDelegate(**json.loads(options)))
if batch:
    for model in (cpu, gpu):
        model.resize_input([int(batch[0]), *model.get_input_shape()[1:]])
inputs = generate_random_inputs(cpu.inputs)
np.savez(result, *gpu.run(inputs).values(), *cpu.run(inputs).values())
fraction = gpu.placement.requested / gpu.placement.total
print(json.dumps({"cache": gpu.cache_status, "delegated_fraction": fraction}))
"""


@pytest.fixture(scope="module")
def library(build):
    return libraries.build_linux_library(build, "--gpu")


@pytest.fixture
def compare_backends(library, pocl, tmp_path):
    """A function that runs a model on both backends, and returns a load report, GPU outputs and CPU
    outputs.
    """

    def run_comparison(model, *batch, **options):
        compiled = tmp_path / "compiled"
        result = tmp_path / "result.npz"
        compiled.write_text("")
        variables = {
            "TFLITE_FORGE_LIBRARY": library,
            "TFLITE_FORGE_CACHE": tmp_path,
            "SHIM_COMPILED": compiled,
        }
        process = libraries.run_python(
            "-c", COMPARISON_SCRIPT, model, result, json.dumps(options), *batch, **pocl, **variables
        )
        assert process.returncode == 0, process.stderr
        with np.load(result) as saved:
            arrays = list(saved.values())
        report = {**json.loads(process.stdout), "compiled": compiled.stat().st_size}
        return report, arrays[: len(arrays) // 2], arrays[len(arrays) // 2 :]

    return run_comparison


@pytest.mark.parametrize("name", models.VISION)
def test_vision_models_agree_with_the_cpu(compare_backends, name):
    report, gpu, cpu = compare_backends(models.get_mediapipe_model(name))
    assert report["delegated_fraction"] == 1
    assert_outputs_match(gpu, cpu)


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_a_quantized_convolution_agrees_with_the_cpu(compare_backends, tmp_path, dtype):
    (tmp_path / "m.tflite").write_bytes(quantized.create_quantized_model("CONV_2D", dtype))
    report, gpu, cpu = compare_backends(tmp_path / "m.tflite")
    assert report["delegated_fraction"] == 1
    assert_outputs_match(gpu, cpu)


@pytest.mark.parametrize("op", ["ADD", "CONCATENATION"])
def test_operator_that_joins_both_outputs_of_a_split_is_preserved(compare_backends, tmp_path, op):
    (tmp_path / "m.tflite").write_bytes(graphs.build_split_join_model(op))
    report, gpu, cpu = compare_backends(tmp_path / "m.tflite")
    assert report["delegated_fraction"] == 1
    assert_outputs_match(gpu, cpu)


def test_a_float_lstm_agrees_with_the_cpu(compare_backends, toolchain):
    report, gpu, cpu = compare_backends(models.get_tensorflow_model(toolchain, "lstm"))
    assert report["delegated_fraction"] == 1
    assert_outputs_match(gpu, cpu)


def test_kernel_cache_is_reused_keyed_by_options_and_rebuilt_when_corrupt(
    compare_backends, toolchain, tmp_path
):
    def load_model(*batch, **options):
        report, gpu, cpu = compare_backends(
            models.get_tensorflow_model(toolchain, "single_conv_weights_min_0_max_plus_10"), *batch, **options
        )
        assert_outputs_match(gpu, cpu)
        return report["cache"], report["compiled"]

    first_status, cold_compile_count = load_model()
    second_status, warm_compile_count = load_model()
    assert (first_status, second_status) == ("saved", "loaded")
    assert (
        warm_compile_count < cold_compile_count
    )  # The kernels that convert inputs and outputs are never cached.
    (file,) = tmp_path.glob("kernels/*/*.bin")
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 1
    file.write_bytes(content)
    assert [load_model(), load_model()] == [("saved", cold_compile_count), ("loaded", warm_compile_count)]
    assert load_model(max_partitions=2)[0] == load_model(2)[0] == "saved"


def test_changed_weights_invalidate_the_kernel_cache(compare_backends, tmp_path):
    """The delegate's cache key covers only tensor sizes, although its cache contains the weights."""
    for weight in (1, 2):
        inputs = [graphs.Tensor((1, 2, 2, 4)), graphs.create_constant_tensor([weight] * 4, "float32")]
        (tmp_path / "m.tflite").write_bytes(
            graphs.build_single_op_model("MUL", inputs, inputs[:1], "MulOptions")
        )
        report, gpu, cpu = compare_backends(tmp_path / "m.tflite")
        assert (report["cache"], report["delegated_fraction"]) == ("saved", 1)
        assert_outputs_match(gpu, cpu)


def bench_gpu(library, model, tmp_path, variables):
    options = ["--backends", "cpu,gpu", "--library", library, "--runs", 5, "--json"]
    process = run_forge(
        "bench", "--model", model, *options, env={"TFLITE_FORGE_CACHE": tmp_path, **variables}
    )
    assert process.returncode == 0, process.stderr
    return json.loads(process.stdout)["results"][1]


def test_bench_measures_the_gpu_and_reports_the_device(library, pocl, toolchain, tmp_path):
    gpu = bench_gpu(library, models.get_tensorflow_model(toolchain, "add"), tmp_path, pocl)
    assert (gpu["status"], gpu["measures"]["cache_used"], gpu["measures"]["delegated_ops"]) == ("ok", True, 2)
    assert "PoCL" in gpu["measures"]["device"]
    assert gpu["difference"]["relative"] < 1e-6


def test_bench_reports_the_operator_that_causes_a_fallback(library, pocl, toolchain, tmp_path):
    gpu = bench_gpu(library, models.get_tensorflow_model(toolchain, "argmax"), tmp_path, pocl)
    assert gpu["status"] == "fallback"
    assert "ARG_MAX" in gpu["cause"]


def test_bench_reports_why_the_delegate_rejects_a_model(library, pocl, toolchain, tmp_path):
    gpu = bench_gpu(library, models.get_armnn_model(toolchain), tmp_path, pocl)
    assert gpu["status"] == "failed"
    assert "FULLY_CONNECTED: Amount of input channels should match" in gpu["cause"]
    assert list(tmp_path.glob("kernels/*")) == []


def test_opencl_loader_reports_no_gpu_without_the_shim(library, pocl, toolchain, tmp_path):
    gpu = bench_gpu(
        library, models.get_tensorflow_model(toolchain, "add"), tmp_path, {"OCL_ICD_VENDORS": POCL}
    )
    assert gpu["status"] == "missing"
    assert "No GPU detected" in gpu["cause"]


def test_opencl_is_not_loaded_for_cpu_inference(library, pocl, toolchain):
    script = f"""if True:
        import tflite_forge_runtime as runtime
        runtime.TensorFlowModel().load({str(models.get_tensorflow_model(toolchain, "add"))!r})
        print(open("/proc/self/maps").read())
    """
    memory_map = libraries.run_python("-c", script, TFLITE_FORGE_LIBRARY=library, **pocl).stdout
    assert "libtensorflowlite_c.so" in memory_map
    assert "libOpenCL" not in memory_map


def test_use_gpu_leaves_a_model_that_only_xnnpack_can_run_on_the_cpu(library, pocl):
    code = (
        "import sys; from tflite_forge_runtime import TensorFlowModel\n"
        "model = TensorFlowModel(sys.argv[1], use_gpu=True); model.load(); print(*model.placement.delegated)"
    )
    process = libraries.run_python(
        "-c", code, models.get_mediapipe_model("selfie_segmentation"), TFLITE_FORGE_LIBRARY=library, **pocl
    )
    assert process.stdout == "TfLiteXNNPackDelegate\n", process.stderr
    assert re.search(r"RuntimeWarning: .*\bCPU\b", process.stderr)
