"""The help and default of each option, for `python -m tflite_forge_runtime.bench` and `tflite-forge bench`.

tflite-forge imports this module at every start, so it must not import NumPy or the rest of the runtime.
"""

from __future__ import annotations

from typing import NamedTuple

CPU_BACKEND = "cpu"
BUILTIN_BACKENDS = (
    CPU_BACKEND,
    "gpu",
    "gpu:fp16",
    "metal",
    "metal:fp16",
    "armnn:CpuAcc",
    "armnn:GpuAcc",
    "armnn:CpuRef",
)
EXTERNAL_PREFIX = "external:"
BACKEND_CHOICES = f"{', '.join(BUILTIN_BACKENDS)} and {EXTERNAL_PREFIX}LIBRARY"


class Option(NamedTuple):
    help: str
    default: str = ""
    """The default as it would be typed on the command line. `settings.parse_settings` converts it."""


OPTIONS = {
    "model": Option("The .tflite file."),
    "backends": Option(f"A comma-separated list of {BACKEND_CHOICES}. cpu always runs.", CPU_BACKEND),
    "library": Option("TensorFlow Lite's C library, or its directory."),
    "armnn": Option("libarmnnDelegate.so, or its directory."),
    "option": Option("KEY=VALUE for Arm NN and external delegates."),
    "input": Option("A .npy file, or a .npz with an array for each input, to use instead of random values."),
    "signature": Option("The signature to run, if the model has several and none is serving_default."),
    "threads": Option("The number of CPU threads.", "1"),
    "runs": Option("The number of timed runs. They stop early after a quarter of --timeout.", "100"),
    "timeout": Option("Seconds after which a backend's process is killed and reported as hung.", "300"),
    "tolerance": Option("The maximum difference from the CPU's output, as a fraction of its range.", "0.05"),
    "json": Option("Print only JSON."),
}
