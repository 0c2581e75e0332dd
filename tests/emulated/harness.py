"""A harness that runs several models in one job of the emulator."""

from tests.executed.reference import run_litert_on_seeded_inputs
from tflite_forge.cache.layout import Cache
from tflite_forge.core.progress import Reporter
from tflite_forge.emulator import chips, devices, session
from tflite_forge.emulator.comparison import RunStatus, create_cpu_run, evaluate_run, run_backends
from tflite_forge.emulator.inside.protocol import Termination
from tflite_forge.emulator.libraries import find_libraries, scan_build_directory
from tflite_forge.emulator.tensors import read_model_interface
from tflite_forge.runners.host import HostRunner
from tflite_forge.runners.jobs import JobExecutor


def create_host_jobs():
    return JobExecutor(Cache(), HostRunner(Cache()), Reporter())


class EmulatorHarness:
    """An emulated device with the libraries of `build_directory`."""

    def __init__(self, build_directory, chip_key=chips.DEFAULT_CHIP):
        chip = chips.get_chip(chip_key)
        self.libraries = find_libraries(build_directory, chip, scan_build_directory(build_directory))
        self.device = devices.create_device(chip, self.libraries.min_os)

    def execute_runs(self, *runs):
        """Return the outcome and the outputs of each run."""
        return session.execute_runs(self.libraries, self.device, runs, create_host_jobs())

    def run_model(self, model, *backend_names):
        """Run `model` on random inputs. Return the CPU's result, followed by one for each backend."""
        cpu_run = create_cpu_run(model)
        return run_backends(self.libraries, self.device, cpu_run, ["cpu", *backend_names], create_host_jobs())

    def assert_outputs_match(self, model, backend, references, **run_options):
        """Run each step of `references`, a list of steps with their expected outputs, and compare."""
        run = session.Run(model, backend, [step for step, _ in references], **run_options)
        ((outcome, step_outputs),) = self.execute_runs(run)
        assert outcome.termination is Termination.FINISHED, outcome
        assert outcome.leaks == {}, outcome
        assert outcome.delegated_count > 0 or backend == "cpu"
        for actual_outputs, (_, expected_outputs) in zip(step_outputs, references, strict=True):
            result = evaluate_run(run, outcome, actual_outputs, expected_outputs, read_model_interface(model))
            assert result.status is RunStatus.OK, result.cause


def create_reference_step(model, shape=(), signature=""):
    """Return a step with generated inputs, and the outputs that LiteRT computes for those inputs."""
    reference = run_litert_on_seeded_inputs(model.read_bytes(), shape, signature)
    return session.Step(reference.inputs, bool(shape), signature), reference.outputs
