"""The command that invoked tflite-forge, so that a hint can be copied to the shell unchanged."""

import os
import sys
from pathlib import Path


def _detect_invoked_command() -> str:
    # ./inv sets this variable. It is removed so that subprocesses do not inherit it.
    launcher = os.environ.pop("TFLITE_FORGE_LAUNCHER", "")
    if launcher:
        return launcher
    program = Path(sys.argv[0] if sys.argv else "")
    if program.stem in ("inv", "invoke"):
        return program.stem
    return "invoke" if program.parent.name == "invoke" else "tflite-forge"


FORGE = _detect_invoked_command()
