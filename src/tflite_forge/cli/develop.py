"""Tasks for developing tflite-forge in a checkout. The installed package does not offer them."""

import shlex
import subprocess
import sys
from pathlib import Path

from invoke.context import Context
from invoke.exceptions import Exit

from tflite_forge.cli.common import forge_task, get_trailing_arguments, is_dry
from tflite_forge.core.paths import PACKAGE_DIRECTORY

CHECKOUT_DIRECTORY = PACKAGE_DIRECTORY.parents[1]


def _run_module(context: Context, *arguments: str) -> None:
    _run_command(context, sys.executable, "-m", *arguments)


def _run_command(context: Context, *command: str) -> None:
    """Run `command` in the checkout, and exit with its code if it fails. With --dry, only print it."""
    if is_dry(context):
        print(shlex.join(command))
    elif exit_code := subprocess.run(command, cwd=CHECKOUT_DIRECTORY, check=False).returncode:
        raise Exit(code=exit_code)


def _compile_requirements(context: Context, *options: str) -> None:
    _run_module(
        context,
        *("uv", "pip", "compile", "pyproject.toml", "--group=launcher", "--upgrade", "--universal"),
        *("--quiet", "--generate-hashes", "--no-header", "--no-annotate"),
        *options,
    )


@forge_task(
    "Develop",
    help={
        "unit": "Run only the tests that need no network and no toolchain.",
        "ci": "Add the real iOS arm64 and Linux x86_64 builds.",
        "full": "Add every real build.",
        "area": "Run only the real-build tests of this area, such as ios or linux.",
    },
    iterable=["area"],
)
def test(
    context: Context, unit: bool = False, ci: bool = False, full: bool = False, area: list[str] | None = None
) -> None:
    """Run the tests. Arguments after -- go to pytest."""
    if full:
        tier = "full"
    elif ci:
        tier = "ci"
    elif unit:
        tier = "unit"
    else:
        tier = "quick"
    area_options = [f"--area={name}" for name in area or []]
    _run_module(context, "pytest", f"--tier={tier}", *area_options, *get_trailing_arguments(context))


@forge_task("Develop")
def lint(context: Context) -> None:
    """Run ruff on all code, and strict mypy and import-linter on the source."""
    _run_module(context, "ruff", "check")
    _run_module(context, "ruff", "format", "--check")
    _run_module(context, "mypy")
    _run_command(context, str(Path(sys.executable).with_name("lint-imports")), "--no-cache", "--no-logo")


@forge_task(
    "Develop", help={"toolchain": "Resolve recipes/toolchain/conda.lock instead of the Python packages."}
)
def lock(context: Context, toolchain: bool = False) -> None:
    """Pin the newest Python packages in requirements.lock and requirements-dev.lock."""
    if not toolchain:
        _compile_requirements(context, "--output-file=requirements.lock")
        _compile_requirements(
            context, "--group=dev", "--constraints=requirements.lock", "--output-file=requirements-dev.lock"
        )
    elif not is_dry(context):
        from tflite_forge.downloads.conda import write_lock_file

        write_lock_file(CHECKOUT_DIRECTORY / "recipes" / "toolchain")
