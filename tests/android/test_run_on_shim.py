"""Runs the shipped libraries on the Bionic shim, which replaces Android's C library."""

import json
import os
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

from tests import zoo
from tests.emulated.harness import EmulatorHarness, create_reference_step
from tests.executed.reference import assert_outputs_match, get_reference_data
from tests.support import models
from tests.support.commands import run_command, run_forge
from tflite_forge.emulator import comparison
from tflite_forge.emulator.libraries import RuntimeLibraries
from tflite_forge.emulator.session import Run
from tflite_forge.emulator.tensors import read_model_interface

pytestmark = pytest.mark.full("android")

CHIPS = ("android", "android-new", "android-armv7", "android-x86_64")
INFERENCE_SCRIPT = """
import sys, numpy as np
from tflite_forge_runtime import TensorFlowModel
model = TensorFlowModel()
model.load(sys.argv[1], 2)
np.savez("out.npz", *model.run([np.load("in.npy")]).values())
"""


def list_failures(phone, cases):
    """Run `cases` on `phone`, and return the model name, status and cause of each failed inference.

    A case is a model, a thread count, and a list that pairs each step with LiteRT's outputs.
    """
    runs = [
        Run(model, "cpu", [step for step, _ in inferences], threads) for model, threads, inferences in cases
    ]
    failures = []
    for (model, _, inferences), (outcome, outputs) in zip(cases, phone.execute_runs(*runs), strict=True):
        for index, (_, expected_outputs) in enumerate(inferences):
            actual_outputs = outputs[index] if outputs else ()
            # Outputs are compared only for a delegate's run, so this run is labeled "metal".
            result = comparison.evaluate_run(
                Run(model, "metal", []),
                outcome,
                actual_outputs,
                expected_outputs,
                read_model_interface(model),
            )
            if result.status != "ok":
                failures.append((model.name, result.status, result.cause))
    return failures


@pytest.mark.parametrize("chip", CHIPS)
def test_model_outputs_match_litert(android_directory, chip):
    paths = map(models.get_model_path, models.TEST_MODEL_NAMES)
    cases = [(path, 1 + index % 3, [create_reference_step(path)]) for index, path in enumerate(paths)]
    assert list_failures(EmulatorHarness(android_directory, chip), cases) == []


@pytest.mark.parametrize("chip", CHIPS)
def test_dynamic_dimensions_can_be_resized_and_restored(android_directory, chip):
    cases = []
    for path in (models.get_model_path(name) for name in zoo.NAMES if ".open-" in name):
        original_shape = create_reference_step(path)[0].inputs[0].shape
        batch, *other_dimensions = original_shape
        new_shape = (batch, 48, 20, 3) if path.stem.endswith("size") else (5, *other_dimensions)
        cases.append((path, 2, [create_reference_step(path, shape) for shape in (new_shape, original_shape)]))
    assert cases
    assert list_failures(EmulatorHarness(android_directory, chip), cases) == []


@pytest.mark.parametrize("chip", CHIPS)
def test_googles_library_matches_litert_on_the_same_shim(google_libraries, chip):
    model = models.get_mediapipe_model("face_detection_short_range")
    assert (
        list_failures(EmulatorHarness(google_libraries, chip), [(model, 2, [create_reference_step(model)])])
        == []
    )


@pytest.mark.parametrize("chip", CHIPS)
def test_jni_alias_library_resolves_to_the_core(android_directory, chip):
    model = models.get_mediapipe_model("face_detection_short_range")
    phone = EmulatorHarness(android_directory, chip)
    core = phone.libraries.binaries["cpu"]
    phone.libraries = RuntimeLibraries({"cpu": core.with_name("libtensorflowlite_jni.so")}, "21", (core,))
    assert list_failures(phone, [(model, 2, [create_reference_step(model)])]) == []


def test_selective_build_runs_the_selected_model_and_rejects_another(build):
    model = models.get_mediapipe_model("face_landmark")
    phone = EmulatorHarness(
        build("build-android", "--abi", "armeabi-v7a", "--models", model) / "android", "android-armv7"
    )
    assert list_failures(phone, [(model, 2, [create_reference_step(model)])]) == []
    assert phone.run_model(models.get_model_path("mobilenet_v2.int8"))[0].status == "refused"


def test_emulate_accepts_the_android_directory(android_directory):
    result = run_forge(
        "emulate", models.get_mediapipe_model("face_landmark"), "--path", android_directory, "--json"
    )
    report = json.loads(result.stdout)
    assert (result.returncode, report["ok"], report["system"]) == (0, True, "Android API 21")


@pytest.mark.parametrize("builder", ["tflite-forge", "google"])
def test_python_runtime_finds_the_library_in_an_android_environment(
    android_directory, google_libraries, bionic_shim, tmp_path, builder
):
    model = models.get_mediapipe_model("face_landmark")
    libraries = (android_directory / "jniLibs" if builder == "tflite-forge" else google_libraries) / "x86_64"
    (image,), expected_outputs = get_reference_data(model.read_bytes())
    np.save(tmp_path / "in.npy", image)
    variables = {**os.environ, "ANDROID_ARGUMENT": "", "LD_LIBRARY_PATH": f"{bionic_shim}:{libraries}"}
    run_command(sys.executable, "-c", INFERENCE_SCRIPT, model, env=variables, cwd=tmp_path)
    assert_outputs_match(list(np.load(tmp_path / "out.npz").values()), expected_outputs)


@pytest.fixture
def run_on_jvm(android_directory, toolchain, bionic_shim, tmp_path):
    """A function that runs a model through the AAR's classes, checks the outputs and returns the log."""
    zipfile.ZipFile(android_directory / "tensorflowlite_c-android.aar").extractall(tmp_path)

    def run_model(backend, variables=()):
        model = models.get_mediapipe_model("face_landmark")
        variables = {name: str(value) for name, value in dict(variables).items()}
        (image,), expected_outputs = get_reference_data(model.read_bytes())
        image.tofile(tmp_path / "in")
        library_path = filter(None, [variables.get("LD_LIBRARY_PATH"), bionic_shim, tmp_path / "jni/x86_64"])
        variables["LD_LIBRARY_PATH"] = ":".join(map(str, library_path))
        java = [
            toolchain.prefix / "lib/jvm/bin/java",
            "-cp",
            "classes.jar",
            Path(__file__).with_name("Run.java"),
        ]
        log = run_command(
            "sh", "-c", '"$@" 2>&1', "sh", *java, model, backend, env=os.environ | variables, cwd=tmp_path
        )
        outputs = [
            np.fromfile(tmp_path / f"out{index}", output.dtype).reshape(output.shape)
            for index, output in enumerate(expected_outputs)
        ]
        assert_outputs_match(outputs, expected_outputs)
        return log

    return run_model


@pytest.mark.parametrize("backend", ["cpu", "nnapi"])
def test_java_uses_xnnpack_by_default_and_when_nnapi_is_unavailable(run_on_jvm, backend):
    assert "XNNPACK delegate" in run_on_jvm(backend)


def test_gpu_delegate_uses_opencl(run_on_jvm, pocl):
    assert "Initialized OpenCL-based API" in run_on_jvm("gpu", pocl)


def test_gpu_delegate_uses_opengl_without_opencl(run_on_jvm, mesa):
    assert "Initialized OpenGL-based API" in run_on_jvm("gpu", mesa)
