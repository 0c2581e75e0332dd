"""Runs each backend in two worker processes, cold and then cached, and evaluates it against the CPU."""

from __future__ import annotations

import json
import math
import os
import platform
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import numpy as np

from tflite_forge_runtime.bench import worker
from tflite_forge_runtime.bench.compare import compute_break_even, compute_difference
from tflite_forge_runtime.bench.options import CPU_BACKEND
from tflite_forge_runtime.bench.report import Difference, Measures, Report, Result
from tflite_forge_runtime.bench.settings import Settings
from tflite_forge_runtime.bench.summary import format_verdict
from tflite_forge_runtime.bench.worker import WorkerResponse
from tflite_forge_runtime.errors import TFLiteError
from tflite_forge_runtime.tensors import Array

DISABLED_DRIVER_CACHES = {
    "POCL_KERNEL_CACHE": "0",
    "CUDA_CACHE_DISABLE": "1",
    "MESA_SHADER_CACHE_DISABLE": "true",
    "NEO_CACHE_PERSISTENT": "0",
}
"""Without these variables, only the first load of a model on a machine would be cold."""
LOG_FILENAME = "log"
MAX_LOG_LINE_COUNT = 5
MAX_LOG_BYTES = 2000
SIGKILL = 9
"""Linux sends this signal when it runs out of memory. `signal.SIGKILL` does not exist on Windows."""

ProgressCallback = Callable[[str], None]


@dataclass(frozen=True)
class WorkerRun:
    response: WorkerResponse
    outputs: list[Array] = field(default_factory=list)


def run_benchmark(settings: Settings, report_progress: ProgressCallback) -> Report:
    """Measure each backend. Raise `TFLiteError` if no backend can use the model, the input or the library."""
    runs = {backend: _run_backend(settings, backend, report_progress) for backend in settings.backends}
    cpu, *delegate_results = (_create_result(backend, backend_runs) for backend, backend_runs in runs.items())
    if cpu.status in ("missing", "failed") and not any(result.measures for result in delegate_results):
        raise TFLiteError(cpu.cause, cpu.fix)
    results = [cpu]
    for result in delegate_results:
        results.append(_evaluate_result(result, cpu, runs, settings.tolerance))
    cold_responses = (backend_runs[0].response for backend_runs in runs.values())
    library_response = next((response for response in cold_responses if response.library), WorkerResponse())
    return Report(
        model=settings.model,
        library=library_response.library or settings.library,
        runtime_version=library_response.runtime_version or "unknown",
        machine=f"{platform.system()} {platform.machine()}, {os.cpu_count()} processors",
        threads=settings.thread_count,
        results=tuple(results),
        verdict=format_verdict(results),
    )


def _run_backend(settings: Settings, backend: str, report_progress: ProgressCallback) -> list[WorkerRun]:
    """Return the cold run, followed by the cached run if the cold run succeeded."""
    report_progress(f"{backend}: cold start")
    cold_run = _run_worker(settings, backend, is_cold=True)
    if cold_run.response.status != "ok":
        return [cold_run]
    report_progress(f"{backend}: cached start and timed runs")
    return [cold_run, _run_worker(settings, backend, is_cold=False)]


def _run_worker(settings: Settings, backend: str, is_cold: bool) -> WorkerRun:
    with tempfile.TemporaryDirectory(prefix="tflite-forge-bench-") as temporary_directory:
        job_directory = Path(temporary_directory)
        job = {"settings": asdict(settings), "backend": backend, "is_cold": is_cold}
        (job_directory / worker.JOB_FILENAME).write_bytes(json.dumps(job).encode())
        exit_code = _execute_worker_process(job_directory, settings.timeout_seconds)
        response_path = job_directory / worker.RESPONSE_FILENAME
        if exit_code != 0 or not response_path.exists():
            return WorkerRun(_describe_abnormal_exit(exit_code, job_directory, settings.timeout_seconds))
        response = WorkerResponse(**json.loads(response_path.read_bytes()))
        if response.status != "ok":
            return WorkerRun(response)
        with np.load(job_directory / worker.OUTPUTS_FILENAME) as archive:
            return WorkerRun(response, [archive[f"arr_{index}"] for index in range(len(archive.files))])


def _execute_worker_process(job_directory: Path, timeout_seconds: float) -> int | None:
    """Return the exit code, which is negative for a signal, or None if the process timed out."""
    environment = {
        **os.environ,
        **DISABLED_DRIVER_CACHES,
        # NumPy's BLAS would start threads that busy-wait, which would count as the model's CPU time.
        "OPENBLAS_NUM_THREADS": "1",
        # The worker must import the same modules as this process.
        "PYTHONPATH": os.pathsep.join(sys.path),
        "PYTHONSAFEPATH": "1",
    }
    with (job_directory / LOG_FILENAME).open("wb") as log:
        try:
            return subprocess.run(
                [sys.executable, "-m", worker.__name__, str(job_directory)],
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                timeout=timeout_seconds,
                check=False,
            ).returncode
        except subprocess.TimeoutExpired:
            return None


def _describe_abnormal_exit(
    exit_code: int | None, job_directory: Path, timeout_seconds: float
) -> WorkerResponse:
    stage_path = job_directory / worker.STAGE_FILENAME
    stage = stage_path.read_bytes().decode() if stage_path.exists() else "at its start"
    log_text = (job_directory / LOG_FILENAME).read_bytes()[-MAX_LOG_BYTES:].decode(errors="replace")
    log_tail = "".join(f"\n  {line}" for line in log_text.splitlines()[-MAX_LOG_LINE_COUNT:] if line.strip())
    if exit_code is None:
        cause = f"It was still busy {stage} after {timeout_seconds:g} s, and was stopped.{log_tail}"
        return WorkerResponse("hung", cause, "If it is only slow, raise --timeout.")
    if exit_code < 0:
        exit_reason = f"signal {-exit_code} ({signal.strsignal(-exit_code)})"
    else:
        exit_reason = f"exit code {exit_code}"
    if exit_code == -SIGKILL:
        fix = "The system may have run out of memory. Try a smaller model, or close other programs."
    else:
        fix = "Update the delegate or its driver, and check that it was built for this TensorFlow Lite."
    return WorkerResponse("crashed", f"Its process ended with {exit_reason} {stage}.{log_tail}", fix)


def _create_result(backend: str, runs: list[WorkerRun]) -> Result:
    last_response = runs[-1].response
    if last_response.status != "ok":
        return Result(backend, last_response.status, last_response.cause, last_response.fix)
    cold, cached = (run.response for run in runs)
    measures = Measures(
        cold_load_ms=cold.load_ms,
        cold_first_run_ms=cold.first_run_ms,
        cached_load_ms=cached.load_ms,
        first_run_ms=cached.first_run_ms,
        median_ms=float(np.median(cached.run_times_ms)),
        p90_ms=float(np.percentile(cached.run_times_ms, 90)),
        cpu_ms=cached.cpu_ms,
        runs=len(cached.run_times_ms),
        peak_memory_bytes=max(cold.peak_memory_bytes or 0, cached.peak_memory_bytes or 0) or None,
        delegated_ops=cached.delegated_count,
        total_ops=cached.operator_count,
        cache_used=cached.is_cache_hit,
        device=cached.device,
        waited=cached.wait_fraction,
    )
    if backend != CPU_BACKEND and measures.delegated_ops == 0:
        fix = "Convert the model with operators and types that this delegate supports."
        return Result(backend, "fallback", cached.load_warning, fix, measures)
    return Result(backend, "ok", measures=measures)


def _evaluate_result(
    result: Result, cpu: Result, runs: dict[str, list[WorkerRun]], tolerance: float
) -> Result:
    """Return `result` with its difference from the CPU, and with break-even counts if it is correct."""
    measures = result.measures
    if not measures or not cpu.measures:
        return result
    reference_run = runs[CPU_BACKEND][0]
    differences = [
        compute_difference(run.outputs, reference_run.outputs, reference_run.response.quantized_ranges)
        for run in runs[result.backend]
    ]
    max_difference = max(differences, key=_get_relative_error)
    result = replace(result, difference=max_difference)
    if result.status != "ok":
        return result
    if max_difference.relative is None or max_difference.relative > tolerance:
        fix = "Turn off reduced precision, or try real data with --input: noise can exaggerate a difference."
        return replace(result, status="wrong", cause=_describe_mismatch(max_difference, tolerance), fix=fix)
    return replace(
        result,
        beats_cpu_after=compute_break_even(measures, cpu.measures, is_cold=False),
        beats_cpu_after_cold=compute_break_even(measures, cpu.measures, is_cold=True),
    )


def _get_relative_error(mismatch: Difference) -> float:
    return math.inf if mismatch.relative is None else mismatch.relative


def _describe_mismatch(mismatch: Difference, tolerance: float) -> str:
    if mismatch.relative is None:
        return "Its outputs have another shape than the CPU's, or NaN or infinity where the CPU's do not."
    return (
        f"Its outputs differ from the CPU's by up to {mismatch.largest:.3g}, which is "
        f"{mismatch.relative:.1%} of an output's range; the tolerance is {tolerance:.1%}."
    )
