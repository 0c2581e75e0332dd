"""Runs the aarch64 wheel in Debian's Python under QEMU. Arm's ABI for va_list and structs differs."""

import shutil

import numpy as np
import pytest

from tests.executed import arm
from tests.executed.reference import assert_outputs_match, get_reference_data
from tests.support import models
from tests.support.commands import run_command, run_forge
from tests.support.real_files import fetch_wheel, unpack_cached_archive

pytestmark = pytest.mark.full("linux-aarch64")

SCRIPT = """
import sys, numpy as np
from tflite_forge_runtime import ResizeError, TensorFlowModel

model = TensorFlowModel()
model.load(sys.argv[1], num_threads=2)
np.savez("outputs.npz", *model.run(np.load("input.npy")).values())
print(model.placement.delegated == {"TfLiteXNNPackDelegate": model.placement.total})
try:
    model.resize_input([1, 512, 512, 3])
except ResizeError as error:
    print(error.cause)
model.load(sys.argv[2])
print(model.outputs[0].quantization)
"""


def test_the_wheel_runs_models_and_reports_errors(build, toolchain, tmp_path):
    dist = shutil.copytree(build("build-linux", "--arch", "aarch64"), tmp_path / "dist")
    assert run_forge("wheels", "--dist", dist).returncode == 0
    shutil.unpack_archive(next(dist.glob("wheels/*_aarch64.whl")), tmp_path, "zip")
    numpy = unpack_cached_archive(fetch_wheel("numpy", "1.26.4", "manylinux2014_aarch64"))
    model = models.get_mediapipe_model("hand_recrop")
    (x,), expected_outputs = get_reference_data(model.read_bytes())
    np.save(tmp_path / "input.npy", x)

    python, variables = arm.get_python_command("cortex-a53")
    variables["PYTHONPATH"] = str(numpy)
    stdout = run_command(
        *python, "-B", "-c", SCRIPT, model, models.get_armnn_model(toolchain), cwd=tmp_path, env=variables
    )

    with np.load(tmp_path / "outputs.npz") as saved:
        assert_outputs_match(list(saved.values()), expected_outputs)
    assert stdout.startswith("True\n")
    assert "(TfLiteXNNPackDelegate) failed to prepare" in stdout
    assert stdout.endswith("Quantization(scale=0.00390625, zero_point=0)\n")
