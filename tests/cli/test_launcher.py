"""The ./inv launcher in a new clone."""

import os
import subprocess

import pytest

from tests.support.commands import copy_checkout, require_program, run_command


@pytest.fixture
def clone(tmp_path):
    return copy_checkout(tmp_path / "clone")


@pytest.mark.slow
def test_development_tools_are_installed_only_for_a_task_that_needs_them(clone):
    python = clone / ".venv/bin/python"
    assert "build-ios" in run_command(clone / "inv", "--list")
    assert "pytest" not in run_command(python, "-m", "pip", "list", "--format=freeze")
    assert "pytest" in run_command(clone / "inv", "--dry", "test")
    assert run_command(python, "-m", "pytest", "--version").startswith("pytest")


def test_the_launcher_reports_the_required_version_if_python_is_missing(clone, tmp_path):
    directory = tmp_path / "bin"
    directory.mkdir()
    for name in ("cat", "cksum", "dirname", "tr"):
        (directory / name).symlink_to(require_program(name))
    environment = os.environ | {"PATH": str(directory), "PYTHON": ""}
    result = subprocess.run([clone / "inv", "--list"], env=environment, capture_output=True, text=True)
    assert result.returncode == 2
    assert "Python 3.14" in result.stderr
