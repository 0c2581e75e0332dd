"""Every test model on every backend. The models are distributed round-robin over the builds and chips."""

import pytest

from tests.emulated.harness import EmulatorHarness, create_reference_step
from tests.executed.reference import assert_outputs_match
from tests.support import models
from tflite_forge.emulator.comparison import RunStatus, evaluate_run
from tflite_forge.emulator.session import Run
from tflite_forge.emulator.tensors import read_model_interface

pytestmark = pytest.mark.full("emulator")

IOS_ARGUMENTS = ("build-ios", "--metal", "--coreml")
BUILD_ARGUMENTS = {
    "ios": (*IOS_ARGUMENTS, "--linkage", "static"),
    "ios-dynamic": (*IOS_ARGUMENTS, "--linkage", "dynamic"),
    "macos-universal": ("build-macos", "--metal"),
}
TARGETS_AND_CHIPS = [
    ("ios", "a15"),
    ("ios-dynamic", "simulator-intel"),
    ("ios-dynamic", "a9"),
    ("macos-universal", "mac-intel"),
    ("ios", "simulator"),
    ("ios", "simulator-intel"),
    ("macos-universal", "mac"),
    ("ios-dynamic", "a19"),
    ("ios", "a12"),
]


@pytest.mark.parametrize("model_name", models.TEST_MODEL_NAMES)
def test_model_matches_litert_or_is_rejected_by_the_delegate(build, model_name):
    target, chip_key = TARGETS_AND_CHIPS[models.TEST_MODEL_NAMES.index(model_name) % len(TARGETS_AND_CHIPS)]
    emulator = EmulatorHarness(build(*BUILD_ARGUMENTS[target]) / target, chip_key)
    model = models.get_model_path(model_name)
    step, expected_outputs = create_reference_step(model)
    runs = [Run(model, backend, [step]) for backend in emulator.libraries.binaries if backend != "metal:fp16"]
    # Only a delegate's outputs are compared, so the CPU's outcome is evaluated as a run on Metal too.
    delegate_run = Run(model, "metal", [])
    for run, (outcome, step_outputs) in zip(runs, emulator.execute_runs(*runs), strict=True):
        actual_outputs = step_outputs[0] if step_outputs else ()
        result = evaluate_run(
            delegate_run, outcome, actual_outputs, expected_outputs, read_model_interface(model)
        )
        allowed_statuses = [RunStatus.OK] if run.backend == "cpu" else [RunStatus.OK, RunStatus.REFUSED]
        assert result.status in allowed_statuses, (chip_key, run.backend, result.cause, result.backtrace[:6])


@pytest.mark.parametrize("linkage", ["static", "dynamic"])
def test_selective_build_with_chained_fixups_runs_on_every_backend(build, linkage):
    model = models.get_mediapipe_model("face_landmark")
    dist = build(
        *IOS_ARGUMENTS, "--arch", "arm64", "--min-ios", "15", "--linkage", linkage, "--models", model
    )
    results = EmulatorHarness(next(dist.glob("ios*"))).run_model(model, "metal", "coreml")
    assert [result.status for result in results] == [RunStatus.OK] * 3
    cpu_result, *delegate_results = results
    for result in delegate_results:
        assert result.delegated_ops
        assert_outputs_match(result.outputs, cpu_result.outputs)
