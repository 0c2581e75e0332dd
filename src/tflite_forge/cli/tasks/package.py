"""The `package` task, which packages prebuilt binaries into `dist/`."""

import sys
from pathlib import Path

from invoke.context import Context

from tflite_forge.cli.building import run_build_pipeline
from tflite_forge.cli.common import forge_task
from tflite_forge.core.command import FORGE
from tflite_forge.core.errors import InputError, parse_choice


@forge_task(
    "Build",
    positional="--path",
    help={
        "path": "A framework, xcframework or Android .so, or a directory or archive that contains them.",
        "ignore": "An audit rule to waive. The manifest records it.",
        "license": "A licence file to include with the binaries.",
        "runtime_version": "The TensorFlow Lite version. Default: read from the binary.",
        "pod_version": "The version in the podspec, for dependent pods that pin a different version.",
        "out": "The output directory.",
    },
    iterable=["path", "ignore", "license"],
)
def package(
    context: Context,
    path: list[str] | None = None,
    ignore: list[str] | None = None,
    license: list[str] | None = None,
    runtime_version: str = "",
    pod_version: str = "",
    out: str = "dist",
) -> None:
    """Package prebuilt binaries: add missing metadata, audit them and write them to dist/."""
    from tflite_forge.audit.request import parse_version_option, split_option_values
    from tflite_forge.audit.rules import ALL_RULES
    from tflite_forge.backends.prebuilt.backend import plan_prebuilt_jobs
    from tflite_forge.backends.prebuilt.inputs import PrebuiltRequest
    from tflite_forge.package.names import validate_pod_version

    if not path or not all(path):
        raise InputError(
            "--path is missing or empty.",
            f"Pass the path of a framework, for example `{FORGE} package TensorFlowLiteC.framework`.",
        )
    request = PrebuiltRequest(
        runtime_version=parse_version_option("--runtime-version", runtime_version, "2.16.0"),
        pod_version=validate_pod_version(pod_version) if pod_version else "",
        waived=tuple(
            sorted({parse_choice("--ignore", rule, ALL_RULES) for rule in split_option_values(ignore or ())})
        ),
        licenses=tuple(Path(name).expanduser() for name in license or ()),
    )
    input_paths = [Path(name).expanduser() for name in path]
    dist_directory = Path(out).expanduser()
    with plan_prebuilt_jobs(input_paths, request) as (jobs, notes):
        for note in dict.fromkeys(notes):
            print(f"note: {note}", file=sys.stderr)
        for job in jobs:
            run_build_pipeline(context, job, dist_directory)
