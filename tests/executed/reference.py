"""Reference outputs from Google's ai-edge-litert, on the host CPU or an emulated Arm CPU."""

import atexit
import functools
import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tests.executed import arm
from tests.support.commands import CHECKOUT, require_program
from tests.support.real_files import fetch_wheel, unpack_cached_archive

LITERT_VERSION = "2.4.1"
FLOAT_TOLERANCE = 1e-4


@dataclass
class Outcome:
    status: str
    """The value is "ran", "refused" or "crashed"."""
    inputs: list = ()
    outputs: list = ()
    undelegated_count: int | None = None
    """The number of operators in the main graph that were not delegated to XNNPACK."""


@functools.cache
def _get_server(arm_cpu):
    arch = "aarch64" if arm_cpu else "x86_64"
    if arm_cpu:
        python, variables = arm.get_python_command(arm_cpu)
    else:
        python = [sys.executable if sys.version_info[:2] == (3, 11) else require_program("python3.11")]
        variables = {}
    wheels = [
        ("ai-edge-litert", LITERT_VERSION, f"manylinux_2_27_{arch}"),
        ("numpy", "1.26.4", f"manylinux2014_{arch}"),
    ]
    import_paths = [
        *(unpack_cached_archive(fetch_wheel(*requirement)) for requirement in wheels),
        CHECKOUT / "runtime/src",
    ]
    variables |= {"PYTHONPATH": os.pathsep.join(map(str, import_paths)), "OPENBLAS_NUM_THREADS": "1"}
    command = [*python, "-S", "-B", Path(__file__).with_name("reference_script.py")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    server = subprocess.Popen(command, env={**os.environ, **variables}, **pipes)
    atexit.register(server.communicate)
    return server


@functools.lru_cache(maxsize=256)
def run_litert_on_seeded_inputs(
    model, shape=(), signature="", resize_first=False, disable_xnnpack=False, arm_cpu=""
):
    """Run the bytes of `model` on seeded inputs, after resizing the first input to `shape`.

    If `resize_first` is true, the resize precedes the first allocation of the tensors.
    """
    resolver = "BUILTIN_WITHOUT_DEFAULT_DELEGATES" if disable_xnnpack else "AUTO"
    return _send_request(_get_server(arm_cpu), model, None, shape, signature, resize_first, resolver)


def run_litert(model, inputs, resolver="AUTO"):
    """Run the bytes of `model` on `inputs`. The `resolver` BUILTIN_REF selects the reference kernels."""
    return _send_request(_get_server(""), model, inputs, (), "", False, resolver)


def _send_request(server, model, inputs, *options):
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "model")
        result = Path(directory, "result.npz")
        path.write_bytes(model)
        if inputs is not None:
            np.savez(result, *inputs)
        print(json.dumps([str(path), str(result), *options]), file=server.stdin, flush=True)
        status = server.stdout.readline().strip()
        assert status, "reference_script.py exited without a response"
        if status != "ran":
            return Outcome(status)
        with np.load(result) as saved:
            saved_inputs = [saved[name] for name in saved if name.startswith("in")]
            saved_outputs = [saved[name] for name in saved if name.startswith("out")]
            return Outcome(status, saved_inputs, saved_outputs, *saved["undelegated_counts"])


def get_reference_data(model, shape=()):
    """Return seeded inputs for the bytes of `model`, and LiteRT's outputs for them."""
    outcome = run_litert_on_seeded_inputs(model, shape)
    assert outcome.status == "ran"
    return outcome.inputs, outcome.outputs


def assert_outputs_match(outputs, expected_outputs, integer_tolerance=1, tolerance=FLOAT_TOLERANCE):
    """Assert that `outputs` have the shapes, types and values of `expected_outputs`.

    Floats may differ by `tolerance` times the output's maximum magnitude, and integers by
    `integer_tolerance`.
    """
    assert [(array.shape, array.dtype) for array in outputs] == [
        (array.shape, array.dtype) for array in expected_outputs
    ]
    for output, reference in zip(outputs, expected_outputs, strict=True):
        max_difference = (
            tolerance * np.abs(reference).max(initial=0) if reference.dtype.kind == "f" else integer_tolerance
        )
        assert np.abs(output.astype(float) - reference).max(initial=0) <= max_difference


def assert_model_matches(name, outputs, expected_outputs):
    # The patched int16 MUL rounds 0.1% of products differently from LiteRT, and yolo.16x8 has many MULs.
    assert_outputs_match(outputs, expected_outputs, integer_tolerance=8 if name == "yolo.16x8" else 1)
