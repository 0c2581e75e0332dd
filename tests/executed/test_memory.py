"""Runs the test models, with several resizes each, under two memory checkers.

Valgrind checks assembly and uninitialized values, but does not support AVX-512. AddressSanitizer runs
natively.
"""

import dataclasses
import random

import pytest

from tests.executed.driver import create_linux_driver
from tests.executed.reference import assert_outputs_match
from tests.executed.test_chains import generate_random_graph
from tests.executed.test_hybrid import generate_random_convolution
from tests.executed.test_resizes import generate_shapes
from tests.support import models
from tests.support.commands import require_program
from tests.support.fixtures import SANITIZED_BUILD

pytestmark = pytest.mark.full("memory")


@pytest.fixture(scope="module", params=["valgrind", "sanitizer"])
def checked_driver(request, build, toolchain, tmp_path_factory):
    if request.param == "sanitizer":
        dist = build(*SANITIZED_BUILD) / "linux-x86_64"
        flags = [*toolchain.get_linux_flags().link, "-fsanitize=address"]
        return create_linux_driver(
            dist, tmp_path_factory.mktemp("sanitizer"), toolchain.get_tool("clang"), flags=flags
        )
    dist = build("build-linux", "--", "--define=symbols=keep") / "linux-x86_64"
    valgrind = [
        require_program("valgrind"),
        "--quiet",
        "--error-exitcode=9",
        "--fair-sched=yes",
        "--leak-check=full",
    ]
    return create_linux_driver(dist, tmp_path_factory.mktemp("valgrind"), wrapper=valgrind)


@pytest.mark.parametrize("name", models.TEST_MODEL_NAMES)
def test_models_run_without_memory_errors_or_leaks(checked_driver, name):
    if "int8" in name or "16x8" in name:
        # Integer kernels read past a row and multiply by zero weights, which Valgrind reports as undefined.
        checked_driver = dataclasses.replace(
            checked_driver, variables={"VALGRIND_OPTS": "--undef-value-errors=no"}
        )
    model = models.read_model_bytes(name)
    baseline = checked_driver.run_reference(model)
    shape = baseline.inputs[0].shape
    resizes = [
        step for new_shape in generate_shapes(shape, random.Random(name))[:4] for step in (new_shape, "run")
    ]
    first, *_, last = checked_driver.run_steps(model, 2, [baseline, *resizes, shape, baseline])
    assert [output.tolist() for output in first] == [output.tolist() for output in last]


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("generate_model", [generate_random_graph, generate_random_convolution])
def test_added_kernels_run_without_memory_errors_or_leaks(checked_driver, generate_model, seed):
    model = generate_model(seed)
    reference = checked_driver.run_reference(model)
    assert_outputs_match(checked_driver.run_steps(model, 1 + seed % 2, [reference])[0], reference.outputs)
