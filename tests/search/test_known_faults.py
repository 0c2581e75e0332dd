"""Each fault that the recipe fixes stays fixed, whichever seeds the search draws."""

import numpy as np
import pytest

from tests.emulated.harness import EmulatorHarness
from tests.executed.reference import Outcome
from tests.runtime import graphs
from tests.search.backends import DriverBackend, EmulatorBackend
from tests.search.cases import Expectation, generate_case
from tests.search.findings import POISON_BYTES, find_fault, is_refused
from tests.search.known_faults import list_coreml_cases, list_cpu_cases, list_gpu_cases, list_opengl_cases
from tests.search.profiles import GPU
from tests.support.fixtures import IOS_ARM64_BUILD


def list_failures(backend, cases):
    """`cases` has, by name, a case and how many operators must be delegated, or None for any number."""
    failures = {}
    executions = backend.execute_cases([case for case, _ in cases.values()], POISON_BYTES[0])
    for (name, (case, count)), execution in zip(cases.items(), executions, strict=True):
        expected_runs = [inference.expected is not Expectation.REFUSAL for inference in case.inferences]
        if fault := find_fault(case, execution):
            failures[name] = fault
        elif [outputs is not None for outputs in execution.outputs] != expected_runs:
            failures[name] = f"refused: {execution.log}"
        elif count not in (None, execution.delegated_count):
            failures[name] = f"delegated {execution.delegated_count} operators: {execution.log}"
    return failures


def list_delegated_gpu_cases():
    """The generated case runs an LSTM twice, so its state must persist."""
    generated = (generate_case(GPU, seed) for seed in range(2000))
    lstm = next(
        case
        for case in generated
        if [op.name for op in case.ops] == ["LSTM"] and len(case.inferences[0].inputs[0]) == 1
    )
    return {name: (case, len(case.ops)) for name, case in (list_gpu_cases() | {"lstm": lstm}).items()}


def test_on_the_cpu(driver):
    assert (
        list_failures(DriverBackend(driver), {name: (case, None) for name, case in list_cpu_cases().items()})
        == {}
    )


@pytest.mark.real("emulator")
@pytest.mark.parametrize(
    ("backend", "list_cases"),
    [
        ("cpu", lambda: {name: (case, None) for name, case in list_cpu_cases().items()}),
        ("metal", list_delegated_gpu_cases),
        ("coreml", list_coreml_cases),
    ],
)
def test_on_an_emulated_iphone(build, backend, list_cases):
    assert (
        list_failures(
            EmulatorBackend(EmulatorHarness(build(*IOS_ARM64_BUILD) / "ios"), backend), list_cases()
        )
        == {}
    )


@pytest.mark.full("gpu")
def test_on_opencl(opencl_driver):
    assert list_failures(DriverBackend(opencl_driver, uses_gpu=True), list_delegated_gpu_cases()) == {}


@pytest.mark.full("android")
def test_on_opengl(opengl_driver):
    backend = DriverBackend(opengl_driver, uses_gpu=True)
    accepted, refused = list_opengl_cases()
    assert list_failures(backend, {name: (case, len(case.ops)) for name, case in accepted.items()}) == {}
    assert all(map(is_refused, backend.execute_cases(list(refused.values()), POISON_BYTES[0])))


@pytest.mark.parametrize(
    ("name", "function"),
    [("SQRT", np.sqrt), ("EXP", np.exp), ("TANH", np.tanh), ("ABS", np.abs), ("FLOOR", np.floor)],
)
def test_infinite_input_gives_the_functions_limit(driver, name, function):
    x = np.float32([np.inf, 0, 1, 4] * 5)
    model = graphs.build_single_op_model(name, [graphs.Tensor(x.shape)], [graphs.Tensor(x.shape)])
    ((output,),) = driver.run_steps(model, 1, [Outcome("ran", [x], [x])])
    np.testing.assert_allclose(output, function(x), rtol=1e-5)
