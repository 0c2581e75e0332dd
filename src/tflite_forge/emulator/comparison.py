"""Running one model on each backend, and comparing each backend's outputs with the CPU's."""

import dataclasses
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

from tflite_forge.binary.model import get_operator_names
from tflite_forge.core.errors import InputError
from tflite_forge.emulator.backends import BACKENDS, CPU
from tflite_forge.emulator.devices import Device
from tflite_forge.emulator.inside.protocol import Outcome, Termination
from tflite_forge.emulator.libraries import RuntimeLibraries
from tflite_forge.emulator.session import DEFAULT_TIMEOUT_SECONDS, Run, Step, execute_runs
from tflite_forge.emulator.tensors import ModelInterface, read_model_interface
from tflite_forge.runners.jobs import JobExecutor
from tflite_forge_runtime.bench import compare, inputs
from tflite_forge_runtime.bench.report import Difference
from tflite_forge_runtime.tensors import Array, coerce_input, find_tensor_index

FLOAT32_TOLERANCE = 0.002
"""The maximum difference from the CPU's output, as a fraction of that output's range."""
LOW_PRECISION_TOLERANCE = 0.05
"""The same limit for fp16 backends and quantized models."""
IGNORED_LOG_PREFIXES = ("INFO:", "WARNING: Read-only", "coreml_")
"""The prefixes of the lines in TensorFlow Lite's log that explain no failure."""


class RunStatus(StrEnum):
    OK = "ok"
    WRONG = "wrong"
    LEAKED = "leaked"
    REFUSED = "refused"
    CRASHED = "crashed"
    HUNG = "hung"
    LIMIT = "limit"
    """The app used a feature that the emulator does not implement."""


@dataclass(frozen=True)
class Result:
    """The result for one backend. Each field before `outputs` is a key of the JSON report."""

    backend: str
    status: RunStatus
    cause: str = ""
    delegated_ops: int | None = None
    left_ops: dict[str, int] = field(default_factory=dict)
    """The number of undelegated operators, by operator name."""
    reasons: tuple[str, ...] = ()
    """The delegate's log messages about the undelegated operators."""
    difference: Difference | None = None
    backtrace: tuple[str, ...] = ()
    outputs: Sequence[Array] = ()
    was_loaded: bool = True
    """Whether the app created an interpreter."""


def create_cpu_run(
    model: Path, input_file: str = "", thread_count: int = 1, timeout: float = DEFAULT_TIMEOUT_SECONDS
) -> Run:
    """Return a run of one inference, on the arrays in `input_file` or, if it is "", on random values."""
    return Run(model, CPU, [_create_step(read_model_interface(model), input_file)], thread_count, timeout)


def run_backends(
    libraries: RuntimeLibraries,
    device: Device,
    base_run: Run,
    backend_names: Sequence[str],
    jobs: JobExecutor,
) -> list[Result]:
    """Execute `base_run` on each backend. The first element of `backend_names` must be the CPU."""
    runs = [dataclasses.replace(base_run, backend=name) for name in backend_names]
    interface = read_model_interface(base_run.model)
    results: list[Result] = []
    for run, (outcome, step_outputs) in zip(runs, execute_runs(libraries, device, runs, jobs), strict=True):
        actual_outputs = step_outputs[-1] if step_outputs else ()
        expected_outputs = results[0].outputs if results else ()
        results.append(evaluate_run(run, outcome, actual_outputs, expected_outputs, interface))
    return results


def evaluate_run(
    run: Run,
    outcome: Outcome,
    actual_outputs: Sequence[Array],
    expected_outputs: Sequence[Array],
    interface: ModelInterface,
) -> Result:
    """Convert `outcome` to a result. A delegate's outputs are compared with `expected_outputs`, if any."""
    log_lines = [
        line.removeprefix("ERROR: ") for line in outcome.log if not line.startswith(IGNORED_LOG_PREFIXES)
    ]
    if outcome.termination is not Termination.FINISHED:
        return Result(
            run.backend,
            RunStatus(outcome.termination),
            _describe_failure(run, outcome, log_lines),
            backtrace=tuple(outcome.backtrace),
            was_loaded=outcome.was_loaded,
        )
    result = Result(run.backend, RunStatus.OK, outputs=actual_outputs)
    if outcome.leaks:
        leak_counts = ", ".join(f"{count} of {class_name}" for class_name, count in outcome.leaks.items())
        cause = f"It never released these objects: {leak_counts}."
        result = dataclasses.replace(result, status=RunStatus.LEAKED, cause=cause)
    if run.backend == CPU:
        return result
    undelegated_names = [get_operator_names().get(code, str(code)) for code in outcome.undelegated_opcodes]
    result = dataclasses.replace(
        result,
        delegated_ops=outcome.delegated_count,
        left_ops=dict(Counter(undelegated_names)),
        reasons=_parse_delegate_reasons(log_lines),
    )
    if not expected_outputs:
        return result
    return compare_outputs(result, expected_outputs, interface)


def compare_outputs(result: Result, expected_outputs: Sequence[Array], interface: ModelInterface) -> Result:
    """Return `result` with its `difference`, and with the status WRONG if that exceeds the tolerance."""
    actual = list(map(inputs.to_comparable_array, interface.outputs, result.outputs, strict=True))
    expected = list(map(inputs.to_comparable_array, interface.outputs, expected_outputs, strict=True))
    quantized_ranges = list(map(inputs.compute_quantized_range, interface.outputs))
    output_difference = compare.compute_difference(actual, expected, quantized_ranges)
    result = dataclasses.replace(result, difference=output_difference)
    if output_difference.relative is None:
        return mark_wrong(result, "Its shapes, infinities or NaNs are not the CPU's.")
    is_low_precision = interface.is_quantized or BACKENDS[result.backend].allows_precision_loss
    tolerance = LOW_PRECISION_TOLERANCE if is_low_precision else FLOAT32_TOLERANCE
    if output_difference.relative > tolerance:
        return mark_wrong(result, f"It is off by {output_difference.relative:.2g} times an output's range.")
    return result


def mark_wrong(result: Result, cause: str) -> Result:
    return dataclasses.replace(result, status=RunStatus.WRONG, cause=cause)


def _create_step(interface: ModelInterface, input_file: str) -> Step:
    user_arrays = {
        find_tensor_index(interface.inputs, key): array
        for key, array in inputs.read_input_file(input_file).items()
    }
    arrays = list(inputs.generate_random_inputs(interface.inputs))
    missing_names = []
    for index, info in enumerate(interface.inputs):
        if index in user_arrays:
            resized_info = dataclasses.replace(info, shape=user_arrays[index].shape)
            arrays[index] = coerce_input(resized_info, user_arrays[index])
        else:
            missing_names.append(info.name)
    if user_arrays and missing_names:
        raise InputError(
            f"--input {input_file} has no array for the model inputs {missing_names}.",
            "Save one array per input with np.savez().",
        )
    needs_resize = any(
        array.shape != info.shape for array, info in zip(arrays, interface.inputs, strict=True)
    )
    return Step(arrays, needs_resize)


def _describe_failure(run: Run, outcome: Outcome, log_lines: Sequence[str]) -> str:
    match outcome.termination:
        case Termination.REFUSED:
            return " ".join(dict.fromkeys(log_lines))
        case Termination.HUNG:
            return f"It had not ended after {run.timeout:g} s."
        case _:
            return outcome.cause


def _parse_delegate_reasons(log_lines: Sequence[str]) -> tuple[str, ...]:
    """Return the distinct reasons in the lines of the form `SUBJECT: REASON`.

    Metal's subject is an operator type, which is kept. Core ML's is a tensor name, which is removed so that
    a reason is not repeated for each tensor.
    """
    reasons = []
    for line in log_lines:
        subject, separator, reason = line.partition(": ")
        if separator:
            reasons.append(line if subject.isupper() else reason)
    return tuple(dict.fromkeys(reasons))
