"""Builds the sample recipe through the command line, with a separate compile cache for each test."""

import json
import os
import shutil
import subprocess
import time
from pathlib import Path

from tests.support.commands import CHECKOUT, FORGE_COMMAND, run_forge, skip_or_fail
from tflite_forge import pipeline
from tflite_forge.backends.base import ExecutionOptions
from tflite_forge.backends.recipe.backend import RecipeJob
from tflite_forge.backends.recipe.plan import RecipeRequest, make_plan
from tflite_forge.cache.layout import Cache
from tflite_forge.core.files import compute_sha256, list_files_recursively
from tflite_forge.core.progress import Reporter
from tflite_forge.recipe.load import load_recipe
from tflite_forge.runners.container import ContainerRunner

SAMPLE = CHECKOUT / "tests" / "building" / "sample"
NOBODY_ID = 65534
COMPILE_MNEMONICS = {"CppCompile", "PrecompileHeader"}

ENDLESS_CONSTEXPR_SOURCE = """
constexpr long Spin(long n) { long x = 0; for (long i = 0; i < n; i++) x ^= i; return x; }
static_assert(Spin(1L << 40) >= 0);
"""
"""Source that takes hours to compile once the constexpr step limit is raised by the flag below."""
UNBOUNDED_CONSTEXPR_FLAG = "--per_file_copt=core.cc@-fconstexpr-steps=2147483647"


class SampleProject:
    """A copy of `recipe` with a separate output directory and cache. Downloads and unpacked tools are
    shared.
    """

    def __init__(self, directory, runner="host", recipe=SAMPLE):
        self.directory = directory
        self.runner = runner
        self.recipe = shutil.copytree(recipe, directory / "my recipe")
        self.dist = directory / "my dist"
        self.cache = Cache(directory / "cache")
        self.cache.create_directories()
        shared_cache = Cache()
        self.cache.downloads.rmdir()
        self.cache.downloads.symlink_to(shared_cache.downloads)
        (self.cache.state / "unpacked").symlink_to(shared_cache.state / "unpacked")
        self.env = {"TFLITE_FORGE_CACHE": str(self.cache.root)}

    def get_arguments(self, task, *flags):
        return [task, "--recipe", self.recipe, "--out", self.dist, "--runner", self.runner, *flags]

    def try_build(self, task, *flags):
        return run_forge(*self.get_arguments(task, *flags), env=self.env)

    def run_build(self, task, *flags):
        result = self.try_build(task, *flags)
        assert result.returncode == 0, result.stdout + result.stderr
        return result

    def start_build(self, task, *flags):
        command = [*FORGE_COMMAND, *map(str, self.get_arguments(task, *flags))]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "stdin": subprocess.DEVNULL}
        return subprocess.Popen(command, env={**os.environ, **self.env}, text=True, **pipes)

    def build_and_list_compiled_files(self, task, *flags):
        """Run `task`, and return the stems of the files that were compiled rather than read from the
        cache.
        """
        log = self.directory / "actions.json"
        self.run_build(task, *flags, "--", f"--execution_log_json_file={log}")
        return read_compiled_files(log)

    def append_text(self, name, text):
        with (self.recipe / name).open("a") as file:
            file.write(text)

    def replace_text(self, name, old, new):
        text = (self.recipe / name).read_text()
        assert old in text
        (self.recipe / name).write_text(text.replace(old, new))


def build_as_nobody(sample, target, monkeypatch, features=(), memory=None):
    """Build `target` in the container as user nobody.

    This process remains root, because root may be the owner of the checkout.
    """
    if os.getuid() != 0:
        skip_or_fail("root, to act as another user")
    run_job = ContainerRunner.run

    def run_as_nobody(runner, job, output):
        for path in (sample.cache.compiled, job.directory, *job.directory.rglob("*")):
            os.chown(path, NOBODY_ID, NOBODY_ID)
        with monkeypatch.context() as patch:
            patch.setattr(os, "getuid", lambda: NOBODY_ID)
            patch.setattr(os, "getgid", lambda: NOBODY_ID)
            return run_job(runner, job, output)

    monkeypatch.setattr(ContainerRunner, "run", run_as_nobody)
    monkeypatch.setenv("TFLITE_FORGE_CACHE", str(sample.cache.root))
    plan = make_plan(RecipeRequest(load_recipe(str(sample.recipe)), target, features))
    try:
        pipeline.run_build_job(
            RecipeJob(plan, ExecutionOptions(runner="container", memory=memory)), sample.dist, Reporter()
        )
        assert {path.stat().st_uid for path in sample.cache.compiled.rglob("*")} == {NOBODY_ID}
    finally:
        run_forge("clean", "--keep-downloads", env=sample.env)


def read_logged_actions(execution_log):
    return json.loads("[" + execution_log.read_text().replace("}{", "},{") + "]")


def read_compiled_files(execution_log):
    actions = read_logged_actions(execution_log)
    executed_actions = [
        action for action in actions if action["mnemonic"] in COMPILE_MNEMONICS and not action["cacheHit"]
    ]
    return sorted(Path(action["listedOutputs"][0]).name.partition(".")[0] for action in executed_actions)


def hash_files(directory):
    return {name: compute_sha256(path) for name, path in list_files_recursively(directory).items()}


def wait_until(condition, timeout_seconds=180):
    """Poll `condition` until it returns a true value, and return that value. Fail at the timeout."""
    deadline = time.monotonic() + timeout_seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"{condition} was still false after {timeout_seconds} seconds"
        time.sleep(0.1)
    return result


def list_processes_in(directory):
    """Return the command line, by process ID, of each process whose working directory is under
    `directory`.
    """
    command_lines = {}
    for entry in Path("/proc").glob("[0-9]*"):
        try:
            if (entry / "cwd").readlink().is_relative_to(directory):
                command_lines[int(entry.name)] = (entry / "cmdline").read_text().split("\0")
        except OSError:
            continue
    return command_lines
