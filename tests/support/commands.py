"""Helpers that run tflite-forge and the external programs that tests require."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[2]
FORGE_COMMAND = [str(Path(sys.executable).with_name("tflite-forge"))]


def run_forge(*arguments, cwd=None, env=None):
    """Run tflite-forge with `arguments` in a subprocess, and assert that it prints no traceback."""
    result = subprocess.run(
        [*FORGE_COMMAND, *map(str, arguments)],
        cwd=cwd,
        env={**os.environ, **{name: str(value) for name, value in (env or {}).items()}},
        capture_output=True,
        text=True,
        stdin=subprocess.DEVNULL,
    )
    assert "Traceback" not in result.stderr, result.stderr
    return result


def run_command(*command, **options):
    """Run `command`, assert that its exit code is 0, and return its standard output."""
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, f"{command}\n{result.stdout}\n{result.stderr}"
    return result.stdout


def skip_or_fail(requirement):
    """Skip the test because `requirement` is unavailable. Fail in CI, which must provide it."""
    if os.environ.get("CI"):
        pytest.fail(f"{requirement} is missing; .ci/run should provide it")
    pytest.skip(f"requires {requirement}")


def require_program(program):
    """Return the path of `program`, or skip the test if it is not on PATH."""
    return shutil.which(program) or skip_or_fail(program)


def copy_checkout(directory):
    """Copy the working tree to `directory`, except tests/ and the files that Git ignores."""
    names = run_command(
        require_program("git"), "ls-files", "--cached", "--others", "--exclude-standard", cwd=CHECKOUT
    )
    for name in names.splitlines():
        if not name.startswith("tests/") and (CHECKOUT / name).exists():
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, directory / name)
    return directory
