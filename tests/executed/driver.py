"""Compiles and runs driver.c, which calls a library through the C API as an app would."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tests.executed.reference import Outcome, run_litert_on_seeded_inputs
from tests.support.commands import require_program, run_command

DRIVER_SOURCE = Path(__file__).with_name("driver.c")
STATUS_MODEL_REFUSED = 3


class DriverError(AssertionError):
    """The driver exited with a non-zero `status`."""

    def __init__(self, status, log):
        super().__init__(f"status {status}\n{log}")
        self.status = status


@dataclass
class Driver:
    command: list
    variables: dict
    directory: Path
    arm_cpu: str = ""

    def run_reference(self, model, shape=(), signature="", **options):
        """Run `model` in LiteRT on the same CPU type as the driver."""
        return run_litert_on_seeded_inputs(model, shape, signature, arm_cpu=self.arm_cpu, **options)

    def run_model(self, model, threads=1, resizes=(), signature=""):
        """Resize the input to each shape in `resizes`, then run `model`.

        Return the library's outputs, LiteRT's outputs, and the status of each resize.
        """
        reference = self.run_reference(model, resizes[-1] if resizes else (), signature)
        assert reference.status == "ran"
        *resize_statuses, outputs = self.run_steps(model, threads, [*resizes, reference], signature)
        assert outputs != "refused", self.log
        return outputs, reference.outputs, resize_statuses

    def run_steps(self, model, threads, steps, signature=""):
        """Run `steps` in a single process, and return a result for each step.

        A step is a shape to resize to, the name of a driver command, or an Outcome whose inputs to run.
        """
        for stale_file in [*self.directory.glob("in*"), *self.directory.glob("out*")]:
            stale_file.unlink()
        (self.directory / "model.tflite").write_bytes(model)
        arguments = [self._prepare_step(step_index, step, signature) for step_index, step in enumerate(steps)]
        lines = self._run_process(threads, *arguments).splitlines()
        return [
            self._parse_result(step_index, *pair)
            for step_index, pair in enumerate(zip(steps, lines, strict=True))
        ]

    def _prepare_step(self, step_index, step, signature):
        """Write the input files of `step`, if any, and return its command-line argument."""
        if isinstance(step, tuple):
            return ",".join(map(str, step))
        if isinstance(step, str):
            return step
        for index, array in enumerate(step.inputs):
            array.tofile(self.directory / f"in{step_index}.{index}")
        return f"run:{signature}" if signature else "run"

    def _parse_result(self, step_index, step, line):
        if not isinstance(step, Outcome) or step.status != "ran" or line == "refused":
            return line
        shapes = [[int(size) for size in shape.split(",") if size] for shape in line.split(";")[:-1]]
        return [
            np.fromfile(self.directory / f"out{step_index}.{index}", expected_output.dtype).reshape(shape)
            for index, (expected_output, shape) in enumerate(zip(step.outputs, shapes, strict=True))
        ]

    @property
    def log(self):
        return (self.directory / "log").read_text(errors="replace")

    def _run_process(self, *arguments):
        # Redirect to files, because Wine's server would keep a pipe open.
        with (self.directory / "printed").open("w") as stdout, (self.directory / "log").open("w") as log:
            command = [*self.command, *map(str, arguments)]
            variables = {**os.environ, **self.variables}
            process = subprocess.run(
                command, cwd=self.directory, env=variables, stdout=stdout, stderr=log, timeout=600
            )
        if process.returncode:
            raise DriverError(process.returncode, self.log)
        return (self.directory / "printed").read_text()


def create_linux_driver(dist, directory, compiler="cc", wrapper=(), arm_cpu="", flags=()):
    link_flags = [f"-L{dist}/lib", "-ltensorflowlite_c", f"-Wl,-rpath,{dist}/lib"]
    run_command(
        require_program(compiler),
        *flags,
        DRIVER_SOURCE,
        f"-I{dist}/include",
        *link_flags,
        "-o",
        directory / "driver",
    )
    return Driver([*wrapper, directory / "driver"], {}, directory, arm_cpu)
