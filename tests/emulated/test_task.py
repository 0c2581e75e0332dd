"""The task `emulate`, run from the command line."""

import json
import re
import shlex

import numpy as np
import pytest

from tests.emulated.harness import create_reference_step
from tests.executed.reference import assert_outputs_match
from tests.runtime import graphs
from tests.support import models
from tests.support.commands import run_forge
from tflite_forge.dist import manifest as manifests


def run_emulate(*arguments, runner="host"):
    return run_forge("emulate", "--runner", runner, *arguments)


def parse_results(process):
    return {result["backend"]: result for result in json.loads(process.stdout)["results"]}


@pytest.mark.real("emulator")
def test_every_backend_runs_and_saves_outputs(ios_directory, tmp_path):
    model = models.get_mediapipe_model("face_detection_short_range")
    step, expected_outputs = create_reference_step(model)
    input_file = tmp_path / "my input.npy"
    output_directory = tmp_path / "out"
    np.save(input_file, step.inputs[0])
    flags = ["--input", input_file, "--output", output_directory, "--threads", 2, "--json"]
    process = run_emulate(model, "--dist", ios_directory.parent, *flags)
    assert process.returncode == 0, process.stdout + process.stderr
    results = parse_results(process)
    assert list(results) == ["cpu", "metal", "metal:fp16", "coreml"]
    assert results["metal"]["delegated_ops"] > 50
    assert results["metal"]["left_ops"] == {}
    assert results["metal"]["difference"]["relative"] < 1e-5 < results["metal:fp16"]["difference"]["relative"]
    for backend in ("cpu", "metal", "coreml"):
        assert_outputs_match(list(np.load(output_directory / f"{backend}.npz").values()), expected_outputs)


@pytest.mark.real("emulator")
def test_text_report_shows_fp16_overflow_and_undelegated_operators(ios_directory, write_model):
    x, scaled, output = (graphs.Tensor((1, 2, 2, 4)) for _ in range(3))
    operators = [
        graphs.Op("MUL", [x, graphs.create_constant_tensor([1e6] * 4, "float32")], [scaled], "MulOptions"),
        graphs.Op("ROUND", [scaled], [output]),
    ]
    model = write_model(graphs.build_graph_model(operators, [output]))
    process = run_emulate(model, "--path", ios_directory, "--backends", "METAL, metal:fp16")
    assert process.returncode == 1, process.stdout + process.stderr
    for pattern in (
        r"metal +ok.* 1 of 2",
        "ROUND: ",
        "metal:fp16 +wrong",
        "fp16.*wrong",
        "allow_precision_loss",
    ):
        assert re.search(pattern, process.stdout), process.stdout


@pytest.mark.real("emulator")
@pytest.mark.container
def test_metal_runs_in_the_container(ios_directory, write_model, docker_client):
    flags = ["--path", ios_directory, "--backends", "metal", "--json"]
    process = run_emulate(write_model(graphs.build_add_model()), *flags, runner="container")
    assert process.returncode == 0, process.stdout + process.stderr
    metal_result = parse_results(process)["metal"]
    assert metal_result["status"] == "ok"
    assert metal_result["delegated_ops"] > 0
    assert metal_result["left_ops"] == {}


@pytest.mark.real("emulator")
def test_manifest_records_the_smoke_test(ios_directory):
    expected_record = "sums.tflite on A9, iOS 12.0: cpu ok, metal ok, coreml ok"
    assert manifests.read_manifest(ios_directory).emulated == {"ios-arm64": expected_record}


@pytest.mark.real("emulator")
def test_unloadable_model_is_an_input_error_with_a_working_hint(ios_directory, toolchain):
    process = run_emulate(
        models.get_tensorflow_model(toolchain, "custom_sinh"), "--path", ios_directory, "--backends", "cpu"
    )
    assert process.returncode == 2
    assert "Sinh" in process.stderr
    hinted_arguments = shlex.split(re.search(r" (audit [^`]*)`", process.stderr)[1])
    assert "Sinh" in run_forge(*hinted_arguments).stdout


@pytest.mark.parametrize(
    ("arguments", "expected_pattern"),
    [
        (["--chip", "a8"], r"a8.*--chip.*a9, a10"),
        (["--backends", "metl"], r"metl.*--backends.*metal\?"),
        (["--threads", "0"], r"--threads.*1.*64.*\b0\b"),
        (["--threads", "65"], r"--threads.*1.*64.*\b65\b"),
        (["--timeout", "0"], r"--timeout.*1.*\b0\b"),
        (["--input", "missing.npy"], r"missing\.npy.*NumPy"),
        (["--input", "float64.npz"], r"float32"),
        (["--input", "single.npy"], r"single\.npy.*\['b'\]"),
        ([], r"--dist.*ios-arm64.*build-ios --metal"),
        (["--path", "no-binaries"], r"no-binaries.*binar"),
    ],
)
@pytest.mark.slow
def test_invalid_input_is_rejected_before_any_download(write_model, tmp_path, arguments, expected_pattern):
    np.savez(tmp_path / "float64.npz", a=np.zeros((1, 4)), b=np.zeros((1, 4)))
    np.save(tmp_path / "single.npy", np.zeros((1, 4), np.float32))
    (tmp_path / "no-binaries").mkdir()
    process = run_forge("emulate", write_model(graphs.build_add_model()), *arguments, cwd=tmp_path)
    assert process.returncode == 2, process.stderr
    assert re.search(expected_pattern, process.stderr, re.DOTALL), process.stderr
