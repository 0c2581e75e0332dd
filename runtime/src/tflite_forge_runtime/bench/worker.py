"""The process that measures one start of one backend. It communicates through files in a job directory."""

from __future__ import annotations

import json
import sys
import time
import warnings
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from tflite_forge_runtime import capi, opencl
from tflite_forge_runtime.armnn import ArmNNDelegate, load_delegate
from tflite_forge_runtime.bench import process_stats
from tflite_forge_runtime.bench.inputs import (
    compute_quantized_range,
    generate_random_inputs,
    read_input_file,
    to_comparable_array,
)
from tflite_forge_runtime.bench.options import CPU_BACKEND
from tflite_forge_runtime.bench.report import Status
from tflite_forge_runtime.bench.settings import Settings
from tflite_forge_runtime.cache import KernelCache
from tflite_forge_runtime.delegates import Delegate, GpuDelegate, MetalDelegate
from tflite_forge_runtime.errors import BackendUnavailableError, DelegateError, LibraryError, TFLiteError
from tflite_forge_runtime.model import TensorFlowModel
from tflite_forge_runtime.tensors import Array, Shape

JOB_FILENAME = "job.json"
STAGE_FILENAME = "stage.txt"
RESPONSE_FILENAME = "response.json"
OUTPUTS_FILENAME = "outputs.npz"
WARMUP_RUN_COUNT = 3
MAX_TIMEOUT_FRACTION = 0.25
"""The fraction of the timeout after which the warm-up runs and the timed runs stop."""
OPENCL_BACKENDS = ("gpu", "gpu:fp16", "armnn:GpuAcc")


@dataclass
class WorkerResponse:
    """The result of one process. After a failure, the fields that were not measured have their defaults."""

    status: Status = "ok"
    cause: str = ""
    fix: str = ""
    library: str | None = None
    runtime_version: str | None = None
    load_ms: float = 0
    load_warning: str = ""
    first_run_ms: float = 0
    run_times_ms: list[float] = field(default_factory=list)
    cpu_ms: float = 0
    wait_fraction: float = 0
    delegated_count: int | None = None
    operator_count: int | None = None
    quantized_ranges: list[float | None] = field(default_factory=list)
    is_cache_hit: bool = False
    peak_memory_bytes: int | None = None
    device: str = ""


class Worker:
    def __init__(self, job_directory: Path) -> None:
        job = json.loads((job_directory / JOB_FILENAME).read_bytes())
        self._job_directory = job_directory
        self._backend: str = job["backend"]
        self._is_cold: bool = job["is_cold"]
        self._settings = Settings(**job["settings"])
        self._response = WorkerResponse()

    def run_job(self) -> None:
        try:
            with TensorFlowModel(library=self._settings.library or None) as model:
                self._measure_model(model)
                self._record_stage("shutting down")
        except TFLiteError as error:
            self._response.status = "missing" if self._is_backend_missing(error) else "failed"
            self._response.cause = error.cause
            self._response.fix = error.fix
        (self._job_directory / RESPONSE_FILENAME).write_bytes(json.dumps(asdict(self._response)).encode())

    def _record_stage(self, description: str) -> None:
        """Write the phrase that the report shows if this process crashes or times out."""
        (self._job_directory / STAGE_FILENAME).write_bytes(description.encode())

    def _measure_model(self, model: TensorFlowModel) -> None:
        user_inputs = read_input_file(self._settings.input)
        self._measure_load(model, {key: array.shape for key, array in user_inputs.items()})
        input_arrays = user_inputs or dict(enumerate(generate_random_inputs(model.inputs)))
        self._record_stage("in its first run")
        start_time = time.perf_counter()
        outputs = model.run(input_arrays)
        self._response.first_run_ms = (time.perf_counter() - start_time) * 1e3
        comparable_outputs = [to_comparable_array(info, outputs[info.name]) for info in model.outputs]
        np.savez(self._job_directory / OUTPUTS_FILENAME, *comparable_outputs)
        if not self._is_cold:
            self._record_stage("in its timed runs")
            self._measure_steady_state(model, input_arrays)
        self._record_metadata(model)

    def _measure_load(self, model: TensorFlowModel, shapes: dict[Any, Shape]) -> None:
        settings = self._settings
        self._record_stage("while loading")
        api = capi.load_api(settings.library or None)
        self._response.runtime_version = api.version
        self._response.library = str(api.library.path)
        delegates = self._create_delegates()
        cache = KernelCache(rebuild=self._is_cold)
        with warnings.catch_warnings(record=True) as load_warnings:
            warnings.simplefilter("always")
            start_time = time.perf_counter()
            model.load(
                settings.model,
                settings.thread_count,
                delegates=delegates,
                cache=cache,
                signature=settings.signature or None,
            )
            model.resize_inputs(shapes)
            self._response.load_ms = (time.perf_counter() - start_time) * 1e3
        if load_warnings:
            self._response.load_warning = str(load_warnings[-1].message)

    def _create_delegates(self) -> list[Delegate]:
        settings = self._settings
        kind, _, argument = self._backend.partition(":")
        if kind == CPU_BACKEND:
            return []
        if kind == "gpu":
            return [GpuDelegate(allow_precision_loss=argument == "fp16")]
        if kind == "metal":
            return [MetalDelegate(allow_precision_loss=argument == "fp16")]
        if kind == "armnn":
            return [ArmNNDelegate(argument, settings.delegate_options, settings.armnn or None)]
        return [load_delegate(argument, settings.delegate_options)]

    def _measure_steady_state(self, model: TensorFlowModel, input_arrays: dict[Any, Array]) -> None:
        """Warm up, and then time at least one run."""
        deadline = time.perf_counter() + self._settings.timeout_seconds * MAX_TIMEOUT_FRACTION
        for _ in range(WARMUP_RUN_COUNT):
            if time.perf_counter() < deadline:
                model.run(input_arrays)
        run_times_ms = self._response.run_times_ms
        initial_cpu_seconds = time.process_time()
        initial_wait_seconds = process_stats.read_runqueue_wait_seconds()
        start_time = time.perf_counter()
        for _ in range(self._settings.run_count):
            run_start_time = time.perf_counter()
            model.run(input_arrays)
            run_end_time = time.perf_counter()
            run_times_ms.append((run_end_time - run_start_time) * 1e3)
            if run_end_time >= deadline:
                break
        cpu_seconds = time.process_time() - initial_cpu_seconds
        wall_seconds = time.perf_counter() - start_time
        self._response.cpu_ms = cpu_seconds * 1e3 / len(run_times_ms)
        self._response.wait_fraction = process_stats.compute_wait_fraction(
            initial_wait_seconds, wall_seconds, cpu_seconds if self._backend == CPU_BACKEND else None
        )

    def _record_metadata(self, model: TensorFlowModel) -> None:
        response = self._response
        if placement := model.placement:
            response.operator_count = placement.total
            is_cpu = self._backend == CPU_BACKEND
            response.delegated_count = sum(placement.delegated.values()) if is_cpu else placement.requested
        response.quantized_ranges = [compute_quantized_range(info) for info in model.outputs]
        response.is_cache_hit = model.cache_status == "loaded"
        response.peak_memory_bytes = process_stats.read_peak_memory_bytes()
        if self._backend in OPENCL_BACKENDS:
            response.device = "; ".join(opencl.list_gpus())

    def _is_backend_missing(self, error: TFLiteError) -> bool:
        if isinstance(error, (LibraryError, BackendUnavailableError)):
            return True
        return (
            isinstance(error, DelegateError) and self._backend in OPENCL_BACKENDS and not opencl.list_gpus()
        )


if __name__ == "__main__":
    Worker(Path(sys.argv[1])).run_job()
