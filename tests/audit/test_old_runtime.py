"""Compares the model rules with the actual results of the test models on tflite-runtime 2.14.0."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.executed.reference import run_litert_on_seeded_inputs
from tests.support import models
from tests.support.commands import require_program
from tests.support.real_files import fetch_wheel, unpack_cached_archive
from tflite_forge.audit.rules.models import check_nonstandard_ops, check_required_version
from tflite_forge.binary.model import read_model

FALSE_POSITIVES = {"dense.q-dynamic4"}
"""The rules reject this model, although its outputs are within 2% of the reference."""


def has_expected_outputs(outputs_path, expected_outputs):
    if not outputs_path.exists():
        return False
    return all(
        np.abs(actual - expected.astype(float)).max() < 0.1 * np.abs(expected / 1).max()
        for actual, expected in zip(np.load(outputs_path).values(), expected_outputs, strict=True)
    )


@pytest.mark.slow
def test_a_model_is_rejected_if_the_old_runtime_fails_or_computes_incorrect_outputs(tmp_path):
    outcomes = {
        name: run_litert_on_seeded_inputs(models.read_model_bytes(name)) for name in models.TEST_MODEL_NAMES
    }
    for name, outcome in outcomes.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "model.tflite").symlink_to(models.get_model_path(name))
        np.savez(tmp_path / name / "inputs.npz", *outcome.inputs)
    python = sys.executable if sys.version_info[:2] == (3, 11) else require_program("python3.11")
    packages = [
        str(unpack_cached_archive(fetch_wheel(*pin)))
        for pin in [("tflite-runtime", "2.14.0"), ("numpy", "1.26.4")]
    ]
    command = [python, "-S", Path(__file__).with_name("old_runtime.py"), tmp_path]
    subprocess.run(command, env={"PYTHONPATH": os.pathsep.join(packages)}, capture_output=True, check=True)
    disagreements = set()
    for name, outcome in outcomes.items():
        model = read_model(models.get_model_path(name))
        is_rejected = any(check_required_version(name, model, "2.14.0")) or any(
            check_nonstandard_ops(name, model)
        )
        if is_rejected == has_expected_outputs(tmp_path / name / "outputs.npz", outcome.outputs):
            disagreements.add(name)
    assert disagreements <= FALSE_POSITIVES
