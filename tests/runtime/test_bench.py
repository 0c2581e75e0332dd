"""The benchmark, with real worker processes and with delegates that crash, hang or compute wrong results."""

import json
import os
import re
import subprocess
import sys
from typing import NamedTuple

import numpy as np
import pytest

from tests.runtime import graphs, libraries
from tests.support import models
from tests.support.commands import run_forge
from tflite_forge_runtime.bench.options import OPTIONS

FAULTS = ("crash", "sigkill", "wrong", "unsupported", "reject", "no_backend", "slow")


class BenchmarkOutput(NamedTuple):
    results: dict
    """The result of each backend, by `cpu`, `gpu` or the name of the injected fault."""
    verdict: list
    html: str


def run_bench_module(*arguments, **variables):
    options = ["--library", libraries.fetch_third_party_library(), "--runs", 5]
    result = libraries.run_python("-m", "tflite_forge_runtime.bench", *options, *arguments, **variables)
    assert "Traceback" not in result.stderr
    return result


@pytest.fixture(scope="module")
def fault_benchmark(compile_plugin, tmp_path_factory):
    """The output of one run of the task, with a backend for each of `FAULTS`."""
    directory = tmp_path_factory.mktemp("bench")
    model_path = directory / "<b>[red]sum.tflite"
    model_path.write_bytes(graphs.build_add_model())
    html_path = directory / "page.html"
    backends = ",".join([*(f"external:{compile_plugin(fault)}" for fault in FAULTS), " GPU"])
    options = [
        "--library",
        libraries.fetch_third_party_library(),
        "--runs",
        10,
        "--json",
        "--html",
        html_path,
    ]
    result = run_forge("bench", "--model", model_path, "--backends", backends, *options)
    assert result.returncode == 0, result.stderr
    report = json.loads(result.stdout)
    results = dict(zip(["cpu", *FAULTS, "gpu"], report["results"], strict=True))
    return BenchmarkOutput(results, report["verdict"], html_path.read_text())


@pytest.mark.parametrize(
    ("backend", "expected_status", "cause_pattern"),
    [
        ("crash", "crashed", r"signal 11 \(Segmentation fault\).*first run.*about to crash"),
        ("sigkill", "crashed", r"signal 9 .*first run"),
        ("wrong", "wrong", r" 1,.* 5\.0%"),
        ("unsupported", "fallback", "No operator is supported"),
        ("reject", "failed", "The accelerator has 0 cores"),
        ("no_backend", "missing", "No known backend"),
        ("gpu", "missing", "TfLiteGpuDelegateV2Create"),
    ],
)
def test_each_failure_has_the_matching_status_and_cause(
    fault_benchmark, backend, expected_status, cause_pattern
):
    result = fault_benchmark.results[backend]
    assert result["status"] == expected_status
    assert result["beats_cpu_after"] is None
    assert re.search(cause_pattern, result["cause"], re.DOTALL)
    assert any(result["cause"] in paragraph for paragraph in fault_benchmark.verdict)


def test_only_sigkill_is_attributed_to_memory_exhaustion(fault_benchmark):
    assert "memory" in fault_benchmark.results["sigkill"]["fix"]
    assert "memory" not in fault_benchmark.results["crash"]["fix"]


def test_backend_after_failed_backends_is_measured(fault_benchmark):
    result = fault_benchmark.results["slow"]
    measures = result["measures"]
    assert (result["status"], result["difference"]["largest"], result["beats_cpu_after"]) == ("ok", 0, None)
    assert (measures["delegated_ops"], measures["total_ops"], measures["runs"]) == (1, 1, 10)
    assert measures["cpu_ms"] < 3 <= measures["median_ms"] <= measures["p90_ms"]  # The kernel sleeps 3 ms.
    assert 10e6 < measures["peak_memory_bytes"] < 500e6
    assert fault_benchmark.verdict[-1].startswith("Use cpu")


def test_html_is_self_contained_escaped_and_scaled(fault_benchmark):
    html = fault_benchmark.html
    assert "&lt;b&gt;[red]sum.tflite" in html
    assert not re.search(r'<script|src=|url\(|@import|href="(?!data:)', html)
    charts = html.split('<div class="chart">')[1:]
    assert len(charts) == 2
    for chart in charts:
        bars = chart.split('class="track"')
        bar_widths = [sum(map(float, re.findall(r"width: ([\d.]+)%", bar))) for bar in bars]
        assert 99.9 < max(bar_widths) < 100.1


def test_hung_backend_is_killed_and_the_text_report_names_the_stage(add_model_path, compile_plugin):
    backends = f"external:{compile_plugin('hang')}"
    result = run_bench_module("--model", add_model_path, "--backends", backends, "--timeout", 4)
    assert result.returncode == 0
    assert re.search(r"Status +ok +hung\n", result.stdout)
    assert re.search(r"(?s)loading.*\s4\ss\b", result.stdout)
    assert result.stdout.endswith("Use cpu: no delegate here works.\n")


def test_second_start_uses_the_cache_and_the_entry_persists(
    add_model_path, compile_plugin, tmp_path, read_plugin_log
):
    (tmp_path / "libarmnnDelegate.so").symlink_to(compile_plugin())
    options = [
        "--backends",
        "armnn:gpuacc",
        "--armnn",
        tmp_path,
        "--option",
        "enable-fast-math=true",
        "--json",
    ]
    result = run_bench_module("--model", add_model_path, *options, TFLITE_FORGE_CACHE=tmp_path)
    _, armnn = json.loads(result.stdout)["results"]
    assert (armnn["backend"], armnn["measures"]["cache_used"]) == ("armnn:GpuAcc", True)
    assert read_plugin_log()["enable-fast-math"] == "1"
    assert len(list(tmp_path.glob("kernels/*/network.bin"))) == 1


def test_input_file_sets_the_values_and_shapes(add_model_path, compile_plugin, tmp_path):
    input_path = tmp_path / "in.npz"
    np.savez(input_path, a=np.float32([500, 0]), b=np.float32([500, 0]))
    backends = f"external:{compile_plugin('wrong')}"
    result = run_bench_module(
        "--model", add_model_path, "--backends", backends, "--input", input_path, "--json"
    )
    assert json.loads(result.stdout)["results"][1]["difference"] == {"largest": 1, "relative": 0.001}


@pytest.mark.parametrize(
    ("arguments", "error_pattern"),
    [
        (["--backends", "armnn:CpuAc"], r"--backends.*'armnn:CpuAc'.*armnn:CpuAcc\?"),
        (["--runs", "0"], r"--runs.* 0\."),
        (["--threads", "many"], "--threads.*'many'"),
        (["--tolerance", "nan"], "--tolerance.* nan"),
        (["--option", "fast"], "--option.*KEY=VALUE.*'fast'"),
        (["--html", "model.tflite"], r"--html.*'model.tflite'.*\.html"),
        (["--json", "--html"], "--json.*--html"),
        (["--input", __file__], r"--input.*test_bench.py.*np\.save"),
    ],
)
def test_invalid_argument_is_rejected(add_model_path, arguments, error_pattern):
    result = run_forge(
        "bench", "--model", add_model_path, "--library", libraries.fetch_third_party_library(), *arguments
    )
    assert result.returncode == 2
    assert re.search(error_pattern, result.stderr, re.DOTALL), result.stderr


def test_invalid_model_or_missing_library_is_an_error_without_a_report(add_model_path, tmp_path):
    for result, expected_text in (
        (run_bench_module("--model", __file__), "not a valid Flatbuffer"),
        (run_forge("bench"), "--model"),
        (run_forge("bench", "--model", add_model_path, cwd=tmp_path), "`tflite-forge build-linux`"),
    ):
        assert (result.returncode, result.stdout) == (2, "")
        assert expected_text in result.stderr


def test_both_command_lines_show_the_declared_help_and_defaults():
    for result in (
        run_forge("bench", "--help"),
        libraries.run_python("-m", "tflite_forge_runtime.bench", "--help"),
    ):
        help_text = "".join(result.stdout.split())
        for option in OPTIONS.values():
            expected = f"{option.help} Default: {option.default}." if option.default else option.help
            assert "".join(expected.split()) in help_text


def test_importing_the_options_does_not_import_numpy():
    script = "import sys, tflite_forge_runtime.bench.options; print('numpy' in sys.modules)"
    assert libraries.run_python("-c", script).stdout == "False\n"


@pytest.mark.real("linux")
def test_task_finds_the_host_build_in_dist(build):
    dist = build("build-linux", "--arch", "x86_64")
    result = run_forge(
        "bench", "--model", models.get_mediapipe_model("face_landmark"), "--dist", dist, "--threads", 2
    )
    assert result.returncode == 0, result.stderr
    assert "TensorFlow Lite 2.22.0" in result.stdout
    assert re.search(r"Operators delegated +(\d+) of \1\b", result.stdout)


def test_cpu_contention_produces_a_warning_and_the_cpu_has_no_cached_load():
    original_affinity = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(original_affinity)})
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy_process:
        try:
            output = run_bench_module(
                "--model", models.get_mediapipe_model("face_landmark"), "--runs", 200
            ).stdout
        finally:
            busy_process.kill()
            os.sched_setaffinity(0, original_affinity)
    assert re.search(r"(?s)Warning:.*\d+%.*--threads", output)
    assert re.search(r"Cached load +-\n", output)


def test_models_with_signatures_or_strings_can_be_measured(toolchain):
    multi_signature_model = models.get_tensorflow_model(toolchain, "multi_signatures")
    assert "['add', 'sub']" in run_bench_module("--model", multi_signature_model).stderr
    assert run_bench_module("--signature", "sub", "--model", multi_signature_model).returncode == 0
    assert run_bench_module("--model", models.get_tensorflow_model(toolchain, "string")).returncode == 0
