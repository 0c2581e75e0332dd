"""`diagnose`: from an error message and an app's directory to the fix."""

import os
import sys
from pathlib import Path

from invoke.context import Context

from tflite_forge.cli.common import forge_task
from tflite_forge.core.errors import InputError

MAX_LOG_BYTES = 64 << 20


@forge_task(
    "Check",
    positional="--path",
    help={
        "path": "The directory of a Flutter, React Native, Unity, Kivy or Xcode project.",
        "log": "The error's text, a log file, or - for standard input.",
        "json": "Print only JSON.",
    },
)
def diagnose(context: Context, path: str = ".", log: str = "", json: bool = False) -> None:
    """Report why an app fails, or will fail, and the smallest fix. It needs no build."""
    from tflite_forge.cli.reports import finish_with_report, parse_path_option, report_errors
    from tflite_forge.diagnose import diagnose_project

    with report_errors(json):
        finish_with_report(diagnose_project(parse_path_option("--path", [path])[0], _read_log(log)), json)


def _read_log(argument: str) -> str:
    path = Path(os.path.expanduser(argument))  # noqa: PTH111  (Path.expanduser raises for text such as "~x".)
    if argument == "-":
        content = sys.stdin.buffer.read(MAX_LOG_BYTES + 1)
    elif path.is_file():
        with path.open("rb") as stream:
            content = stream.read(MAX_LOG_BYTES + 1)
    elif argument.lower().endswith((".log", ".txt")) and " " not in argument:
        raise InputError(
            f"--log {argument} is not a file.", "Check the path, or pass the error's text in quotes."
        )
    else:
        return argument
    if len(content) > MAX_LOG_BYTES:
        raise InputError(
            f"--log {argument} exceeds {MAX_LOG_BYTES >> 20} MiB.", "Pass the lines around the first error."
        )
    if b"\0" in content[:64]:
        raise InputError(
            f"--log {argument} is not UTF-8 text.", "Save it as UTF-8, or pass the error's text in quotes."
        )
    return content.decode("utf-8-sig", errors="replace")
