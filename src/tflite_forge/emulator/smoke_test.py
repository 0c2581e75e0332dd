"""Running each slice of a build before it reaches `dist`, on a reference model and on the user's models."""

import dataclasses
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tflite_forge.core.errors import InputError, VerificationError
from tflite_forge.dist import manifest as manifests
from tflite_forge.emulator import devices
from tflite_forge.emulator.backends import CPU, METAL_FP16
from tflite_forge.emulator.comparison import (
    Result,
    RunStatus,
    compare_outputs,
    create_cpu_run,
    mark_wrong,
    run_backends,
)
from tflite_forge.emulator.libraries import RuntimeLibraries, find_libraries, scan_build_directory
from tflite_forge.emulator.reference_model import Branch, list_branches, serialize_model
from tflite_forge.emulator.selection import select_earliest_chip
from tflite_forge.emulator.session import EmulatorStartError, Run, Step
from tflite_forge.emulator.summary import format_result
from tflite_forge.emulator.tensors import read_model_interface
from tflite_forge.emulator.workload import Workload, measure_workload
from tflite_forge.platforms.base import Slice
from tflite_forge.runners.jobs import JobExecutor
from tflite_forge_runtime.tensors import Array

REFERENCE_MODEL_FILENAME = "sums.tflite"
BASE_TIMEOUT_SECONDS = 120
MAX_OPERATION_COUNT = 2_000_000_000
MIN_OPERATIONS_PER_SECOND = 2_000_000
"""This rate is far below the emulator's speed, so only a hang reaches the timeout."""


class SmokeTestError(VerificationError):
    """A slice failed to run a model correctly."""

    def __init__(self, slice_name: str, model_name: str, result: Result) -> None:
        heading = f"The {slice_name} slice fails {model_name} in the emulator. {format_result(result)}"
        super().__init__(
            "\n  ".join([heading, *result.backtrace]),
            "Revert the last change to the recipe or the flags. The previous output is unchanged.",
        )
        self.slice_name = slice_name
        self.model_name = model_name
        self.result = result


def run_slices(
    directory: Path, slices: Sequence[Slice], models: Sequence[Path], jobs: JobExecutor
) -> dict[str, str]:
    """Return the manifest's `emulated` record for each slice. Raise SmokeTestError if a slice fails."""
    branches = list_branches(manifests.read_manifest(directory))
    binaries = scan_build_directory(directory)
    workloads = _select_models(models, jobs)
    records = {}
    for slice_ in slices:
        chip = select_earliest_chip(slice_)
        libraries = find_libraries(directory, chip, binaries)
        test = SliceTest(slice_.name, libraries, devices.create_device(chip, libraries.min_os), jobs)
        try:
            record = test.run_models(branches, workloads)
        except EmulatorStartError as error:
            jobs.reporter.warn(f"The {slice_.name} slice was not run. {error.cause}")
            record = ""
        records[slice_.name] = record or manifests.NOT_RUN
    return records


def _select_models(models: Sequence[Path], jobs: JobExecutor) -> dict[Path, Workload]:
    """Return the workload of each model that the emulator can run, and warn about the other models."""
    workloads = {}
    for model in models:
        try:
            read_model_interface(model)
        except InputError as error:
            jobs.reporter.warn(f"{model.name} is not run in the emulator. {error.cause}")
            continue
        workload = measure_workload(model)
        if workload.operation_count > MAX_OPERATION_COUNT:
            jobs.reporter.warn(
                f"{model.name} is not run in the emulator: it has {workload.operation_count:,} "
                f"multiply-adds, and the maximum is {MAX_OPERATION_COUNT:,}."
            )
            continue
        workloads[model] = workload
    return workloads


@dataclass(frozen=True)
class SliceTest:
    slice_name: str
    libraries: RuntimeLibraries
    device: devices.Device
    jobs: JobExecutor

    def run_models(self, branches: Sequence[Branch], workloads: dict[Path, Workload]) -> str:
        """Return the record for the manifest, which omits each model that gave no result on the CPU."""
        records = []
        if branches:
            records.append(self._run_reference_model(branches))
        for model, workload in workloads.items():
            records.append(self._run_user_model(model, workload))
        return "; ".join(filter(None, records))

    def _run_reference_model(self, branches: Sequence[Branch]) -> str:
        with tempfile.TemporaryDirectory() as directory:
            model = Path(directory, REFERENCE_MODEL_FILENAME)
            model.write_bytes(serialize_model(branches))
            step = Step([branch.input for branch in branches])
            results = self._run_all_backends(Run(model, CPU, [step], timeout=BASE_TIMEOUT_SECONDS))
        # Core ML delegates only version 1 of an operator, and no partition that has a single operator.
        delegable_count = sum(
            branch.input.dtype == np.float32 and branch.operator_version == 1 for branch in branches
        )
        for result in results:
            for branch, output in zip(branches, result.outputs, strict=False):
                expected = branch.expected_output
                if output.shape != expected.shape or not np.allclose(output, expected):
                    cause = f"The output of {output.dtype} {branch.operator_name} is not the expected value."
                    raise SmokeTestError(self.slice_name, model.name, mark_wrong(result, cause))
            is_delegate_unused = delegable_count > 1 and result.delegated_ops == 0
            if is_delegate_unused or result.status not in (RunStatus.OK, RunStatus.LIMIT, RunStatus.LEAKED):
                raise SmokeTestError(self.slice_name, model.name, result)
        return self._record_results(model, results)

    def _run_user_model(self, model: Path, workload: Workload) -> str:
        timeout = BASE_TIMEOUT_SECONDS + workload.operation_count // MIN_OPERATIONS_PER_SECOND
        run = create_cpu_run(model, timeout=timeout)
        results = self._run_all_backends(run)
        cpu_result = results[0]
        if workload.accepts_random_inputs and _are_all_floats_nan(cpu_result.outputs):
            cause = "Every floating-point output is NaN."
            raise SmokeTestError(self.slice_name, model.name, mark_wrong(cpu_result, cause))
        for result in results:
            if self._is_build_defect(result, cpu_result, run, workload):
                raise SmokeTestError(self.slice_name, model.name, result)
        return self._record_results(model, results)

    def _is_build_defect(self, result: Result, cpu_result: Result, run: Run, workload: Workload) -> bool:
        """Return whether a correct build could not have produced `result` for the user's model."""
        match result.status:
            case RunStatus.CRASHED:
                return True
            case RunStatus.HUNG:
                return not workload.has_loop
            case RunStatus.REFUSED:
                # A delegate may reject a model, as it does in a full build.
                return result is cpu_result and (workload.accepts_random_inputs or not result.was_loaded)
            case RunStatus.WRONG:
                return self._is_well_conditioned(run, cpu_result)
            case _:
                return False

    def _is_well_conditioned(self, run: Run, cpu_result: Result) -> bool:
        """Return False if a rounding error in the inputs changes the CPU's outputs, as with ARG_MAX."""
        perturbed_inputs = [_add_rounding_noise(array) for array in run.steps[0].inputs]
        perturbed_run = dataclasses.replace(run, steps=[Step(perturbed_inputs)])
        (result,) = run_backends(self.libraries, self.device, perturbed_run, [CPU], self.jobs)
        return (
            compare_outputs(result, cpu_result.outputs, read_model_interface(run.model)).status
            is RunStatus.OK
        )

    def _run_all_backends(self, run: Run) -> list[Result]:
        backend_names = [name for name in self.libraries.binaries if name != METAL_FP16]
        return run_backends(self.libraries, self.device, run, backend_names, self.jobs)

    def _record_results(self, model: Path, results: Sequence[Result]) -> str:
        """Warn about each result that is not OK. Return the record, or "" if the CPU gave no outputs."""
        for result in results:
            if result.status is not RunStatus.OK:
                self.jobs.reporter.warn(
                    f"{model.name} on the {self.slice_name} slice: {format_result(result)}"
                )
        if results[0].status not in (RunStatus.OK, RunStatus.LEAKED):
            return ""
        statuses = ", ".join(f"{result.backend} {result.status}" for result in results)
        return f"{model.name} on {self.device.chip.name}, {self.device.os_description}: {statuses}"


def _are_all_floats_nan(outputs: Sequence[Array]) -> bool:
    float_outputs = [output for output in outputs if output.dtype.kind == "f" and output.size]
    return bool(float_outputs) and all(np.isnan(output).all() for output in float_outputs)


def _add_rounding_noise(array: Array) -> Array:
    """Add noise of the size of a rounding error, except to integers above 8 bits, which may be indices."""
    noise = np.random.default_rng(0).integers(0, 2, array.shape)
    if array.dtype.kind == "f":
        return np.asarray(array * (1 + 1e-5 * noise), array.dtype)
    if array.dtype in (np.int8, np.uint8):
        return np.asarray(array ^ noise, array.dtype)
    return array
