"""The smoke test that runs before a build reaches `dist`. Each injected fault must fail the build."""

import shutil

import numpy as np
import pytest
from msgspec.structs import replace

from tests.emulated.harness import create_host_jobs
from tests.executed.reference import run_litert
from tests.runtime import graphs
from tests.runtime.graphs import Op, Tensor, create_constant_tensor
from tests.support import models
from tests.support.commands import require_program, run_command
from tests.support.fixtures import LINUX_BUILD
from tflite_forge.dist import manifest as manifests
from tflite_forge.emulator import reference_model, smoke_test
from tflite_forge.emulator.comparison import RunStatus
from tflite_forge.emulator.smoke_test import SmokeTestError
from tflite_forge.emulator.workload import measure_workload
from tflite_forge.platforms import linux
from tflite_forge.platforms.ios import DEVICE
from tflite_forge.runners.host import HostRunner

requires_build = pytest.mark.real("emulator")

# This library replaces the built library and forwards each call to it. The macros inject the fault.
WRAPPER_SOURCE = """
#define _GNU_SOURCE
#include <dlfcn.h>
#include <string.h>
#define REAL(type, name, ...) ((type (*)())dlsym(dlopen("$ORIGIN/real.so", RTLD_NOW), #name))(__VA_ARGS__)
void *TfLiteInterpreterCreate(void *model, void *options) {
  BEFORE_CREATE;
  return REAL(void *, TfLiteInterpreterCreate, model, options);
}
int TfLiteInterpreterInvoke(void *interpreter) {
  int status = REAL(int, TfLiteInterpreterInvoke, interpreter);
  void *output = REAL(void *, TfLiteInterpreterGetOutputTensor, interpreter, 0);
  float *values = REAL(float *, TfLiteTensorData, output);
  AFTER_INVOKE;
  return status;
}
"""
CPU_FAULTS = {
    "none": {},
    "nan": {"AFTER_INVOKE": "memset(values, 0xFF, REAL(size_t, TfLiteTensorByteSize, output))"},
    "off by one": {"AFTER_INVOKE": "values[7] += 1"},
    "create fails": {"BEFORE_CREATE": "return 0"},
    "invoke fails": {"AFTER_INVOKE": "status = 1"},
    "hang": {"AFTER_INVOKE": "for (;;) continue"},
}
METAL_BINARY = "TensorFlowLiteCMetal.framework/TensorFlowLiteCMetal"


def copy_build(build_directory, tmp_path, **manifest_changes):
    copy_directory = shutil.copytree(build_directory, tmp_path / build_directory.name, symlinks=True)
    manifests.write_manifest(
        replace(manifests.read_manifest(copy_directory), **manifest_changes), copy_directory
    )
    return copy_directory


def patch_binary(path, old_bytes, new_bytes):
    content = path.read_bytes()
    assert old_bytes in content
    path.write_bytes(content.replace(old_bytes, new_bytes))


def run_on_linux(build_directory, *user_models):
    records = smoke_test.run_slices(build_directory, [linux.RUNNER_SLICE], user_models, create_host_jobs())
    return records["linux-x86_64"]


def run_on_ios(build_directory, *user_models):
    records = smoke_test.run_slices(build_directory, [DEVICE], user_models, create_host_jobs())
    assert list(records) == ["ios-arm64"]
    return records["ios-arm64"]


def assert_failure(error, slice_name, model_name, backend, status, cause_fragment=""):
    assert (error.slice_name, error.model_name) == (slice_name, model_name)
    assert (error.result.backend, error.result.status) == (backend, status)
    assert cause_fragment in error.result.cause
    for fragment in (slice_name, model_name, cause_fragment):
        assert fragment in error.cause


@pytest.fixture
def linux_directory(build):
    return build(*LINUX_BUILD) / "linux-x86_64"


@pytest.fixture
def inject_cpu_fault(linux_directory, tmp_path, monkeypatch):
    """A function that returns a copy of the Linux build whose library has a fault of CPU_FAULTS."""
    monkeypatch.setattr(smoke_test, "BASE_TIMEOUT_SECONDS", 3)

    def create_faulty_build(fault_name, **manifest_changes):
        directory = copy_build(linux_directory, tmp_path, **manifest_changes)
        library = (directory / manifests.read_manifest(directory).libraries[0].path).resolve()
        real_library = library.rename(tmp_path / "real.so")
        # With an unchanged soname, the dynamic loader would resolve the real library to the wrapper.
        patch_binary(real_library, b"libtensorflowlite_c.so", b"libtensorflowlite_x.so")
        (tmp_path / "libtensorflowlite_x.so").symlink_to(real_library)
        source = tmp_path / "wrapper.c"
        source.write_text(WRAPPER_SOURCE.replace("$ORIGIN", str(tmp_path)))
        macros = {"BEFORE_CREATE": "", "AFTER_INVOKE": ""} | CPU_FAULTS[fault_name]
        macro_flags = [f"-D{name}={code}" for name, code in macros.items()]
        linker_flags = ["-Wl,--no-as-needed", real_library, f"-Wl,-rpath,{tmp_path}"]
        run_command(
            require_program("cc"), "-shared", "-fPIC", *macro_flags, source, *linker_flags, "-o", library
        )
        return directory

    return create_faulty_build


@requires_build
def test_wrapper_without_a_fault_passes(inject_cpu_fault):
    assert run_on_linux(inject_cpu_fault("none")).endswith(": cpu ok")


@requires_build
@pytest.mark.parametrize(
    ("fault_name", "status", "cause_fragment"),
    [
        ("nan", RunStatus.WRONG, "float32 ADD"),
        ("off by one", RunStatus.WRONG, "float32 ADD"),
        ("create fails", RunStatus.REFUSED, ""),
        ("invoke fails", RunStatus.REFUSED, ""),
        ("hang", RunStatus.HUNG, ""),
    ],
)
def test_cpu_fault_fails_the_reference_model(inject_cpu_fault, fault_name, status, cause_fragment):
    with pytest.raises(SmokeTestError) as raised:
        run_on_linux(inject_cpu_fault(fault_name))
    assert_failure(raised.value, "linux-x86_64", "sums.tflite", "cpu", status, cause_fragment)


@requires_build
@pytest.mark.parametrize(
    ("fault_name", "status", "cause_fragment"),
    [
        ("nan", RunStatus.WRONG, "NaN"),
        ("create fails", RunStatus.REFUSED, ""),
        ("invoke fails", RunStatus.REFUSED, ""),
        ("hang", RunStatus.HUNG, ""),
    ],
)
def test_cpu_fault_fails_a_user_model(inject_cpu_fault, write_model, fault_name, status, cause_fragment):
    directory = inject_cpu_fault(fault_name, ops={"SUB": (1, 1)})
    model = write_model(
        graphs.build_single_op_model("SUB", [Tensor((1, 4)), Tensor((1, 4))], [Tensor((1, 4))])
    )
    with pytest.raises(SmokeTestError) as raised:
        run_on_linux(directory, model)
    assert_failure(raised.value, "linux-x86_64", model.name, "cpu", status, cause_fragment)


@requires_build
def test_model_that_rejects_random_inputs_is_recorded_as_not_run(linux_directory, tmp_path, write_model):
    directory = copy_build(linux_directory, tmp_path, ops={"RESHAPE": (1, 1)})
    inputs = [Tensor((12,)), Tensor((2,), "int32")]
    model = write_model(graphs.build_single_op_model("RESHAPE", inputs, [Tensor((3, 4))]))
    assert run_on_linux(directory, model) == manifests.NOT_RUN


@requires_build
def test_only_models_above_the_operation_limit_are_skipped(linux_directory, write_model):
    size = 2000
    shape = (size, size)
    large_model = write_model(
        graphs.build_single_op_model("BATCH_MATMUL", [Tensor(shape), Tensor(shape)], [Tensor(shape)])
    )
    assert measure_workload(large_model).operation_count == size**3
    small_models = [
        models.get_mediapipe_model("face_landmark"),
        models.get_mediapipe_model("face_detection_short_range"),
    ]
    record = run_on_linux(linux_directory, large_model, *small_models)
    recorded_names = [entry.split()[0] for entry in record.split("; ")]
    assert recorded_names == ["sums.tflite", *(model.name for model in small_models)]


@requires_build
def test_symbol_that_dlsym_cannot_find_fails_the_build(ios_directory, tmp_path):
    directory = copy_build(ios_directory, tmp_path)
    patch_binary(directory / METAL_BINARY, b"_TFLGpuDelegateDelete\0", b"_TFLGpuDelegateDelet_\0")
    with pytest.raises(SmokeTestError) as raised:
        run_on_ios(directory)
    failed_call = "dlsym(RTLD_DEFAULT, TFLGpuDelegateDelete)"
    assert_failure(raised.value, "ios-arm64", "sums.tflite", "metal", RunStatus.CRASHED, failed_call)


@requires_build
@pytest.mark.parametrize(
    ("manifest_changes", "model_name"), [({}, "sums.tflite"), ({"ops": {"SUB": (1, 1)}}, "my model.tflite")]
)
def test_incorrect_metal_outputs_fail_the_build(
    ios_directory, tmp_path, write_model, manifest_changes, model_name
):
    directory = copy_build(ios_directory, tmp_path, **manifest_changes)
    patch_binary(directory / METAL_BINARY, b"output_buffer[shwbc4_index]", b"output_buffer[0           ]")
    shape = (1, 2, 2, 4)
    model = write_model(graphs.build_single_op_model("SUB", [Tensor(shape), Tensor(shape)], [Tensor(shape)]))
    with pytest.raises(SmokeTestError) as raised:
        run_on_ios(directory, model)
    assert_failure(raised.value, "ios-arm64", model_name, "metal", RunStatus.WRONG)


@requires_build
def test_ill_conditioned_model_does_not_fail_the_build(ios_directory, tmp_path, write_model):
    x, tanh_output, scaled, output = (Tensor((1, 4, 4, 4)) for _ in range(4))
    operators = [
        Op("TANH", [x], [tanh_output]),
        Op("MUL", [tanh_output, create_constant_tensor([1e7], "float32")], [scaled], "MulOptions"),
        Op("SIN", [scaled], [output]),
    ]
    directory = copy_build(ios_directory, tmp_path, ops={"TANH": (1, 1)})
    model = write_model(graphs.build_graph_model(operators, [output]))
    assert "cpu ok, metal wrong" in run_on_ios(directory, model)


@requires_build
def test_slice_is_recorded_as_not_run_if_the_emulator_cannot_start(ios_directory, monkeypatch):
    monkeypatch.setattr(HostRunner, "run", lambda self, job, output: 126)
    assert run_on_ios(ios_directory) == "not run"


@pytest.mark.parametrize(
    ("built_types", "branch_count"),
    [(None, 15), (("FLOAT32",), 5), (("FLOAT32", "INT8"), 7), (("UINT8", "INT32"), 5)],
)
def test_reference_model_matches_litert_and_uses_only_built_types(built_types, branch_count):
    operator_names = list(reference_model.OPERATORS)
    manifest = manifests.Manifest(
        target="",
        recipe="",
        runtime_version="",
        linkage="static",
        fingerprint="",
        ops=dict.fromkeys(operator_names, (1, 1)),
        op_types=dict.fromkeys(operator_names, built_types) if built_types else None,
    )
    branches = reference_model.list_branches(manifest)
    assert len(branches) == branch_count
    inputs = [branch.input for branch in branches]
    reference = run_litert(reference_model.serialize_model(branches), inputs, "BUILTIN_REF")
    for branch, output in zip(branches, reference.outputs, strict=True):
        np.testing.assert_array_equal(output, branch.expected_output, strict=True)
