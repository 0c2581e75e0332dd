"""Running cases on a library: through the C driver, or in the emulator."""

import dataclasses
import itertools
import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from tests.emulated.harness import EmulatorHarness
from tests.executed.driver import STATUS_MODEL_REFUSED, Driver, DriverError
from tests.executed.reference import Outcome
from tests.runtime import graphs
from tflite_forge.emulator.session import Run, Step

CORE_COUNT = len(os.sched_getaffinity(0))


@dataclass
class Execution:
    """One load of a case's model."""

    outputs: list = field(default_factory=list)
    """For each inference, its arrays, or None if it was refused. Empty if the model was refused."""
    failure: str = ""
    """Why the process did not end normally."""
    delegated_count: int = 0
    log: str = ""


def create_poison_variables(byte):
    """Under these, glibc and AddressSanitizer fill new and freed heap memory with a pattern."""
    return {
        "GLIBC_TUNABLES": f"glibc.malloc.tcache_count=0:glibc.malloc.perturb={byte}",
        "ASAN_OPTIONS": f"malloc_fill_byte={byte ^ 0xFF}:max_malloc_fill_size={1 << 24}",
    }


def list_resizes(case):
    """Return, for each inference, its input shapes if they differ from the previous shapes, or else None."""
    shapes = [[tensor.shape for tensor in graphs.list_inputs(case.ops)]]
    shapes += [[array.shape for array in inference.inputs] for inference in case.inferences]
    return [None if old == new else new for old, new in itertools.pairwise(shapes)]


@dataclass
class DriverBackend:
    driver: Driver
    uses_gpu: bool = False

    def execute_cases(self, cases, poison_byte):
        with ThreadPoolExecutor(CORE_COUNT) as pool:
            return list(pool.map(self._execute_case, cases, [poison_byte] * len(cases)))

    def _execute_case(self, case, poison_byte):
        steps = []
        for inference, shapes in zip(case.inferences, list_resizes(case), strict=True):
            if shapes:
                steps.append("/".join(",".join(map(str, shape)) or "-" for shape in shapes))
            steps.append(Outcome("ran", inference.inputs, [np.empty(0, out.dtype) for out in case.outputs]))
        variables = self.driver.variables | create_poison_variables(poison_byte)
        with tempfile.TemporaryDirectory() as directory:
            driver = dataclasses.replace(self.driver, directory=Path(directory), variables=variables)
            try:
                *results, count = driver.run_steps(
                    case.model, case.thread_count, [*steps, "gpu" if self.uses_gpu else "left"]
                )
            except DriverError as error:
                return Execution(
                    log=driver.log, failure="" if error.status == STATUS_MODEL_REFUSED else str(error)
                )
            outputs = [
                None if isinstance(result, str) else result
                for step, result in zip(steps, results, strict=True)
                if isinstance(step, Outcome)
            ]
            delegated_count = int(count) if self.uses_gpu else len(case.ops) - int(count)
            return Execution(outputs, delegated_count=delegated_count, log=driver.log)


@dataclass
class EmulatorBackend:
    phone: EmulatorHarness
    backend: str

    def execute_cases(self, cases, poison_byte):
        with tempfile.TemporaryDirectory() as directory:
            runs = []
            for index, case in enumerate(cases):
                path = Path(directory, f"{index}.tflite")
                path.write_bytes(case.model)
                steps = [
                    Step(inference.inputs, resize=shapes is not None)
                    for inference, shapes in zip(case.inferences, list_resizes(case), strict=True)
                ]
                variables = create_poison_variables(poison_byte)
                runs.append(Run(path, self.backend, steps, case.thread_count, variables=variables))
            return [self._convert_result(*result) for result in self.phone.execute_runs(*runs)]

    @staticmethod
    def _convert_result(outcome, outputs):
        """The emulated app ends at the first refusal, so later inferences have no entry."""
        log = "\n".join(outcome.log)
        if outcome.termination not in ("finished", "refused") or outcome.leaks:
            details = [f"{outcome.termination} {outcome.cause} {outcome.leaks or ''}", *outcome.backtrace[:8]]
            return Execution(failure="\n".join(details), log=log)
        if outcome.termination == "refused" and outcome.was_loaded:
            outputs = [*outputs, None]
        return Execution(outputs, delegated_count=outcome.delegated_count, log=log)
