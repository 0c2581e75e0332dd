"""Checks of the workflows and the macOS scripts that require neither GitHub nor a Mac."""

import os
import re
import shlex
import subprocess

import pytest
from invoke.parser import Parser
from ruamel.yaml import YAML

from tests.support.commands import CHECKOUT, require_program, run_command
from tests.support.real_files import fetch_wheel
from tflite_forge.cli import create_task_collection
from tflite_forge.core.files import compute_sha256

WORKFLOWS = sorted((CHECKOUT / ".github/workflows").glob("*.yml"))
APP = CHECKOUT / ".ci/ios-app"
SCRIPTS = [APP / "check", CHECKOUT / ".ci/flutter-app/check", CHECKOUT / ".ci/android/check"]


def read_jobs(name):
    return YAML(typ="safe").load(CHECKOUT / f".github/workflows/{name}.yml")["jobs"]


def list_commands(job):
    return [step["run"] for step in job["steps"] if "run" in step]


def test_the_workflows_are_clean_under_actionlint():
    assert {"ci.yml", "release.yml"} <= {path.name for path in WORKFLOWS}
    assert (
        run_command(
            require_program("actionlint"),
            "-shellcheck",
            require_program("shellcheck"),
            *WORKFLOWS,
            cwd=CHECKOUT,
        )
        == ""
    )


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: path.parent.name)
def test_the_workflows_scripts_are_clean_under_shellcheck(script):
    assert run_command(require_program("shellcheck"), script) == ""
    assert os.access(script, os.X_OK)


@pytest.mark.parametrize("name", ["Podfile", "project.rb"])
def test_the_ruby_files_parse(name):
    assert run_command(require_program("ruby"), "-c", APP / name) == "Syntax OK\n"


def test_every_task_and_flag_that_the_workflows_use_exists():
    lines = [
        line for path in WORKFLOWS for job in read_jobs(path.stem).values() for line in list_commands(job)
    ]
    lines += [line for script in SCRIPTS for line in script.read_text().splitlines()]
    calls = [shlex.split(line)[1:] for line in lines if re.match(r'\S*/inv"? [a-z]', line)]
    parser = Parser(contexts=create_task_collection().to_contexts())
    assert calls and all(len(parser.parse_argv(arguments)) == 1 for arguments in calls)


def test_the_model_is_pinned_to_the_real_wheel():
    digest = compute_sha256(fetch_wheel("mediapipe", "0.10.14", "macosx_11_0_universal2"))
    assert f"mediapipe==0.10.14 --hash=sha256:{digest}\n" in (APP / "model.txt").read_text()


def test_ios_app_script_reports_invalid_arguments_and_missing_xcode(tmp_path):
    def run_check_script(*arguments):
        result = subprocess.run([APP / "check", *arguments], capture_output=True, text=True, env={"PATH": ""})
        assert result.returncode == 2
        return result.stderr

    assert "usage:" in run_check_script(tmp_path, "true")
    (tmp_path / "TensorFlowLiteC.podspec").touch()
    assert "usage:" in run_check_script(tmp_path, "yes")
    stderr = run_check_script(tmp_path, "true")
    assert "Xcode" in stderr
    assert "usage:" not in stderr
