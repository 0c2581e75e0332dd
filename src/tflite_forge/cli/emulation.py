"""Validating the arguments of `emulate`, and printing its results."""

import dataclasses
import json
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from invoke.exceptions import Exit

from tflite_forge import runners
from tflite_forge.cache.layout import Cache
from tflite_forge.cli.bench.arguments import translate_runtime_errors
from tflite_forge.cli.progress import open_progress_reporter
from tflite_forge.cli.reports import print_escaped
from tflite_forge.core.command import FORGE
from tflite_forge.core.errors import InputError, parse_choice
from tflite_forge.core.files import replace_file_atomically
from tflite_forge.emulator import chips
from tflite_forge.emulator.backends import BACKENDS
from tflite_forge.emulator.comparison import Result, RunStatus, create_cpu_run, run_backends
from tflite_forge.emulator.selection import Configuration, select_configuration
from tflite_forge.emulator.session import Run
from tflite_forge.emulator.summary import format_summary
from tflite_forge.runners.jobs import JobExecutor

REPORT_VERSION = 1
UNREPORTED_FIELDS = ("outputs", "was_loaded")
MAX_THREAD_COUNT = 64
DETAIL_INDENT = " " * 14


@dataclass(frozen=True)
class EmulationRequest:
    configuration: Configuration
    cpu_run: Run


def parse_request(
    *, model: str, path: str, dist: str, chip: str, backends: str, input_file: str, threads: int, timeout: int
) -> EmulationRequest:
    """Validate the flags of `emulate`. An empty string means that the flag was omitted."""
    if not model:
        raise InputError("--model is required.", "Set --model to the path of a .tflite file.")
    if not 1 <= threads <= MAX_THREAD_COUNT:
        raise InputError(
            f"--threads must be between 1 and {MAX_THREAD_COUNT}, got {threads}.",
            "Set --threads to a value in that range, or omit it.",
        )
    if timeout < 1:
        raise InputError(
            f"--timeout must be at least 1 second, got {timeout}.", "Increase --timeout, or omit it."
        )
    requested_chip = None
    if chip:
        requested_chip = chips.get_chip(parse_choice("--chip", chip, chips.load_chip_table().chips))
    requested_backends = [
        parse_choice("--backends", name, BACKENDS) for name in backends.split(",") if name.strip()
    ]
    with translate_runtime_errors():
        cpu_run = create_cpu_run(Path(model).expanduser(), input_file, threads, timeout)
    configuration = select_configuration(
        build_directory=Path(path).expanduser() if path else None,
        dist_directory=Path(dist).expanduser(),
        requested_chip=requested_chip,
        requested_backends=requested_backends,
    )
    return EmulationRequest(configuration, cpu_run)


def run_request(request: EmulationRequest, runner_name: str, output: str, as_json: bool) -> None:
    """Run the model and print the results. Exit with code 1 unless every backend's status is OK."""
    output_directory = Path(output).expanduser()
    output_directory.mkdir(parents=True, exist_ok=True)
    results = _run_model(request, runner_name)
    _validate_cpu_result(request, results[0])
    if output:
        _save_outputs(results, output_directory)
    if as_json:
        _print_json_report(request, results)
    else:
        _print_text_report(request, results)
    if not _are_all_ok(results):
        raise Exit(code=1)


def _run_model(request: EmulationRequest, runner_name: str) -> list[Result]:
    configuration = request.configuration
    cache = Cache()
    with open_progress_reporter() as reporter:
        runner = runners.select_runner(parse_choice("--runner", runner_name, runners.RUNNER_NAMES), cache)
        jobs = JobExecutor(cache, runner, reporter)
        return run_backends(
            configuration.libraries, configuration.device, request.cpu_run, configuration.backend_names, jobs
        )


def _validate_cpu_result(request: EmulationRequest, cpu_result: Result) -> None:
    if cpu_result.status is not RunStatus.REFUSED:
        return
    directory = str(request.configuration.build_directory)
    model = str(request.cpu_run.model)
    raise InputError(
        f"The libraries in {directory} cannot run {model}. {cpu_result.cause}",
        f"Run `{FORGE} audit --path {shlex.quote(directory)} --model {shlex.quote(model)}` "
        "to list the missing operators.",
    )


def _are_all_ok(results: Sequence[Result]) -> bool:
    return all(result.status is RunStatus.OK for result in results)


def _save_outputs(results: Sequence[Result], output_directory: Path) -> None:
    for result in results:
        if result.outputs:
            with (
                replace_file_atomically(output_directory / f"{result.backend}.npz") as path,
                path.open("wb") as file,
            ):
                np.savez(file, *result.outputs)


def _print_json_report(request: EmulationRequest, results: Sequence[Result]) -> None:
    device = request.configuration.device
    report = {
        "version": REPORT_VERSION,
        "ok": _are_all_ok(results),
        "model": str(request.cpu_run.model),
        "chip": device.chip.name,
        "system": device.os_description,
        "results": [_encode_result(result) for result in results],
        "verdict": format_summary(results),
    }
    print(json.dumps(report, indent=2))


def _encode_result(result: Result) -> dict[str, object]:
    # The outputs are removed first, because `asdict` would copy them.
    fields = dataclasses.asdict(dataclasses.replace(result, outputs=()))
    return {name: value for name, value in fields.items() if name not in UNREPORTED_FIELDS}


def _print_text_report(request: EmulationRequest, results: Sequence[Result]) -> None:
    device = request.configuration.device
    print_escaped(
        f"{request.cpu_run.model.name} on an emulated {device.chip.name} with {device.os_description}"
    )
    for result in results:
        print_escaped(f"  {result.backend:<11} {_format_status(result)}")
        if result.left_ops:
            operator_counts = ", ".join(f"{count} {name}" for name, count in result.left_ops.items())
            print_escaped(f"{DETAIL_INDENT}Not delegated: {operator_counts}.")
        for line in filter(None, [*result.reasons, *result.backtrace]):
            print_escaped(f"{DETAIL_INDENT}{line}")
    print()
    for line in format_summary(results):
        print_escaped(line)


def _format_status(result: Result) -> str:
    clauses: list[str] = [result.status]
    if result.delegated_ops is not None:
        operator_count = result.delegated_ops + sum(result.left_ops.values())
        clauses.append(f"delegated {result.delegated_ops} of {operator_count} operators")
    if result.difference and result.difference.relative is not None:
        absolute, relative = dataclasses.astuple(result.difference)
        clauses.append(f"differs from the CPU by at most {absolute:.2g} ({relative:.1e} of the range)")
    return ", ".join(clauses)
