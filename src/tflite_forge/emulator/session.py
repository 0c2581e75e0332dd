"""Launching an app on an emulated device once per run, in a single job of a runner."""

import dataclasses
import itertools
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from tflite_forge.core.errors import ForgeError
from tflite_forge.emulator.backends import BACKENDS
from tflite_forge.emulator.devices import Device
from tflite_forge.emulator.inside.protocol import (
    APP_KEY,
    LIBRARY_DIRECTORY_NAME,
    RESULTS_FILENAME,
    AppSpec,
    Outcome,
    RunSpec,
    Termination,
    get_run_directory,
)
from tflite_forge.emulator.libraries import RuntimeLibraries
from tflite_forge.emulator.tensors import read_output
from tflite_forge.platforms.base import normalize_arch
from tflite_forge.platforms.delegates import CORE_ML, METAL
from tflite_forge.recipe.load import Toolchain, load_toolchain, read_toml_file
from tflite_forge.recipe.model import Source
from tflite_forge.runners import unpacking
from tflite_forge.runners.inside.protocol import JobSpec
from tflite_forge.runners.jobs import JobExecutor
from tflite_forge_runtime.tensors import Array

PACKAGE_DIRECTORY = Path(__file__).parent
JOB_MODULE_NAME = "emulate"
"""The name of the copy of `inside/` in the job directory."""
MODEL_FILENAME = "model.tflite"
DEFAULT_TIMEOUT_SECONDS = 300
QEMU_SOURCE_NAMES = {"aarch64": "qemu", "armv7": "qemu_arm"}
METAL_WAIT_TYPES = ("passive", "active", "do-not-wait", "aggressive")
"""The index of each name is its value in TFLGpuDelegateWaitType."""

type StepOutputs = list[list[Array]]
"""The output tensors of each step that completed."""


class EmulatorStartError(ForgeError):
    """The emulator does not work on this host. This implies nothing about the libraries."""


@dataclass(frozen=True)
class Step:
    """One inference. If `resize` is true, the input tensors are first resized to the shapes of `inputs`."""

    inputs: Sequence[Array]
    resize: bool = False
    signature: str = ""


@dataclass(frozen=True)
class Run:
    """One launch of the app, which loads `model` on `backend` and executes `steps`."""

    model: Path
    backend: str
    steps: Sequence[Step]
    thread_count: int = 1
    timeout: float = DEFAULT_TIMEOUT_SECONDS
    wait_type: str = "passive"
    """An element of METAL_WAIT_TYPES."""
    binds_buffers: bool = False
    """Whether the app binds Metal buffers to the input and output tensors."""
    variables: dict[str, str] = field(default_factory=dict)
    """Environment variables that override those of the device."""


def execute_runs(
    libraries: RuntimeLibraries, device: Device, runs: Sequence[Run], jobs: JobExecutor
) -> list[tuple[Outcome, StepOutputs]]:
    """Return the outcome and the outputs of each run. Raise EmulatorStartError if the emulator fails."""
    toolchain = load_toolchain()
    uses_coreml = any(BACKENDS[run.backend].delegate is CORE_ML for run in runs)
    sources = select_sources(toolchain, device, uses_coreml)
    job_name = f"{JOB_MODULE_NAME}-{device.chip.arch}"
    with jobs.open_job_directory(job_name) as job_directory:
        jobs.download_inputs(toolchain, sources.values())
        app = _stage_app(libraries, device, runs, toolchain, job_directory)
        job_spec: JobSpec = {
            "sources": [
                unpacking.describe_source(name, source, PACKAGE_DIRECTORY) for name, source in sources.items()
            ],
            "copies": {},
            "module": JOB_MODULE_NAME,
            APP_KEY: dataclasses.asdict(app),
        }
        try:
            jobs.run_driver(job_name, job_directory, toolchain, job_spec, network=False)
        except ForgeError as error:
            fix = f"Try the other --runner. The log is {jobs.get_log_path(job_name)}"
            raise EmulatorStartError(error.cause, fix) from None
        return _read_results(job_directory)


def load_emulator_sources() -> dict[str, Source]:
    return read_toml_file(PACKAGE_DIRECTORY / "tools.toml", dict[str, Source])


def select_sources(toolchain: Toolchain, device: Device, uses_coreml: bool = False) -> dict[str, Source]:
    """Return the pinned sources that are required to emulate `device`, by name."""
    arch = normalize_arch(device.chip.arch)
    names = [f"linux_{arch}_sysroot"]
    if arch in QEMU_SOURCE_NAMES:
        names.append(QEMU_SOURCE_NAMES[arch])
    names += device.shim_source_names
    if uses_coreml:
        names.append("coreml_python")
    available_sources = toolchain.file.sysroots | load_emulator_sources()
    return {name: available_sources[name] for name in names}


def _stage_app(
    libraries: RuntimeLibraries,
    device: Device,
    runs: Sequence[Run],
    toolchain: Toolchain,
    job_directory: Path,
) -> AppSpec:
    """Copy `inside/`, the libraries, the models and the inputs to `job_directory`."""
    shutil.copytree(
        PACKAGE_DIRECTORY / "inside",
        job_directory / JOB_MODULE_NAME,
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    # Delegates that no run uses are linked too, as they are in the user's app.
    library_paths = list(dict.fromkeys([*libraries.binaries.values(), *libraries.dependencies]))
    library_directory = job_directory / LIBRARY_DIRECTORY_NAME
    library_directory.mkdir()
    for path in library_paths:
        shutil.copyfile(path, library_directory / path.name)
    run_specs = [
        _stage_run(run, device, get_run_directory(job_directory, run_index))
        for run_index, run in enumerate(runs)
    ]
    return AppSpec(
        library_names=[path.name for path in library_paths],
        kept_symbols=list(libraries.kept_symbols),
        toolchain_family=device.chip.platform_definition.toolchain.family,
        platform=device.chip.platform,
        arch=device.chip.arch,
        qemu_cpu=device.chip.qemu_cpu,
        min_os=libraries.min_os,
        unavailable_imports=device.list_unavailable_imports(),
        graphics_stubs=device.list_graphics_stubs(toolchain),
        runs=run_specs,
    )


def _stage_run(run: Run, device: Device, run_directory: Path) -> RunSpec:
    run_directory.mkdir()
    shutil.copyfile(run.model, run_directory / MODEL_FILENAME)
    for step_index, step in enumerate(run.steps):
        for input_index, array in enumerate(step.inputs):
            (run_directory / f"in{step_index}.{input_index}").write_bytes(array.tobytes())
    return RunSpec(
        title=f"Running {run.model.name} on {run.backend}",
        arguments=_format_app_arguments(run),
        environment=device.create_environment() | run.variables,
        uses_gpu=BACKENDS[run.backend].delegate is not None,
        timeout_seconds=run.timeout,
    )


def _format_app_arguments(run: Run) -> list[str]:
    """Return the command line of inside/native/app.m for `run`."""
    backend = BACKENDS[run.backend]
    delegate_argument = run.backend
    if backend.delegate is METAL:
        delegate_argument = f"{int(backend.allows_precision_loss)},{METAL_WAIT_TYPES.index(run.wait_type)}"
    arguments = [MODEL_FILENAME, str(run.thread_count), delegate_argument]
    if run.binds_buffers:
        arguments.append("bind")
    for step_index, step in enumerate(run.steps):
        if step.resize:
            for input_index, array in enumerate(step.inputs):
                dimensions = ",".join(map(str, array.shape))
                arguments.append(f"resize:{input_index}:{dimensions}")
        signature_suffix = f":{step.signature}" if step.signature else ""
        arguments.append(f"run:{step_index}{signature_suffix}")
    return arguments


def _read_results(job_directory: Path) -> list[tuple[Outcome, StepOutputs]]:
    outcomes = msgspec.json.decode((job_directory / RESULTS_FILENAME).read_bytes(), type=list[Outcome])
    results = []
    for run_index, outcome in enumerate(outcomes):
        if outcome.termination is Termination.BROKEN:
            raise EmulatorStartError(
                f"The emulator cannot run on this host: {outcome.cause}", "Try the other --runner."
            )
        run_directory = get_run_directory(job_directory, run_index)
        outputs = [_read_step_outputs(run_directory, step_index) for step_index in range(outcome.step_count)]
        results.append((outcome, outputs))
    return results


def _read_step_outputs(run_directory: Path, step_index: int) -> list[Array]:
    paths = (run_directory / f"out{step_index}.{output_index}" for output_index in itertools.count())
    return [read_output(path) for path in itertools.takewhile(Path.exists, paths)]
