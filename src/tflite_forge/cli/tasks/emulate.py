"""The task `emulate`, which checks a model on the CPU and the delegates of an emulated device."""

from invoke.context import Context

from tflite_forge.cli.common import DIST_HELP, forge_task, is_dry


@forge_task(
    "Run",
    positional="--model",
    help={
        "model": "The .tflite file.",
        "path": "The directory of a build, or of libraries built elsewhere. Default: the iOS build in dist.",
        "backends": "A comma-separated list of cpu, metal, metal:fp16 and coreml. cpu always runs. "
        "Default: every backend that the libraries implement.",
        "chip": "One of a9 to a19, simulator, simulator-intel, mac, mac-intel, android, android-new, "
        "android-armv7, android-x86_64, linux and linux-x86_64. "
        "Default: a15, or the first chip that --path has a slice for.",
        "input": "A .npy file, or a .npz with an array for each input, in place of random values.",
        "output": "The directory to write each backend's outputs to, as BACKEND.npz.",
        "threads": "CPU threads.",
        "timeout": "The number of seconds after which a backend is reported as hung.",
        "dist": DIST_HELP,
        "runner": "container, host, or auto: the container if a Docker engine answers.",
        "json": "Print only JSON.",
    },
)
def emulate(
    context: Context,
    model: str = "",
    path: str = "",
    backends: str = "",
    chip: str = "",
    input: str = "",
    output: str = "",
    threads: int = 1,
    timeout: int = 300,
    dist: str = "dist",
    runner: str = "auto",
    json: bool = False,
) -> None:
    """Run a model with the real iOS or Android binaries, Metal included, on an emulated device."""
    from tflite_forge.cli import emulation, reports

    with reports.report_errors(json):
        request = emulation.parse_request(
            model=model,
            path=path,
            dist=dist,
            chip=chip,
            backends=backends,
            input_file=input,
            threads=threads,
            timeout=timeout,
        )
        if is_dry(context):
            backend_names = ", ".join(request.configuration.backend_names)
            print(f"Would run {model} on {backend_names}, as the {request.configuration.device.chip.name}.")
            return
        emulation.run_request(request, runner, output, json)
