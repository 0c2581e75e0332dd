"""The command line's help, usage errors and argument parsing."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.commands import CHECKOUT, FORGE_COMMAND, run_forge
from tflite_forge.cli import create_task_collection, develop
from tflite_forge.cli.common import forge_task
from tflite_forge.cli.program import describe_task_flags


@pytest.mark.parametrize("arguments", [[], ["--help"]])
def test_help_lists_examples_and_then_every_task_by_group(arguments):
    help_text = run_forge(*arguments).stdout
    section_offsets = [help_text.index(title) for title in ("Start here:", "Check:", "Build:", "Ship:")]
    assert section_offsets == sorted(section_offsets)
    assert all(f"\n  {name} " in help_text for name in create_task_collection().task_names)
    assert not [word for word in ("sudo", "pty", "shell", "core-opts") if word in help_text]


@pytest.mark.parametrize(
    ("task", "expected_flag", "unexpected_flags"),
    [
        ("build-armnn", "--arch", "--models --upstream --sha256"),
        ("build-windows", "--with", "--upstream"),
        ("build-android", "--ndk", "--metal --arch"),
        ("audit", "--dist", "--out"),
    ],
)
def test_a_tasks_help_lists_only_flags_of_that_task(task, expected_flag, unexpected_flags):
    help_text = run_forge(task, "--help").stdout
    assert expected_flag in help_text
    assert not [flag for flag in unexpected_flags.split() if f"  {flag} " in help_text]


def test_no_flag_description_ends_in_two_full_stops():
    tasks = create_task_collection(develop)
    for name in tasks.task_names:
        for usage, description in describe_task_flags(tasks[name]).items():
            assert not description.endswith(".."), f"{name} {usage}"


@pytest.mark.parametrize(
    ("default", "expected_text"), [(".", "the current directory"), ("..", "'..'"), ("dist", "dist")]
)
def test_a_default_is_distinct_from_the_full_stop_that_follows(default, expected_text):
    @forge_task("Check", help={"path": "A directory."})
    def check_directory(context, path=default):
        pass

    assert describe_task_flags(check_directory) == {"--path VALUE": f"A directory. Default: {expected_text}."}


@pytest.mark.parametrize(
    ("command", "expected_pattern"),
    [
        ("buld-ios", r"(?s)buld-ios.*build-ios\?"),
        ("--help verify_symbol", r"(?s)verify_symbol.*verify-symbols\?"),
        ("build-ios --metl", r"(?s)--metl.*--metal\?"),
        ("audit --requires=A", r"(?s)--requires.*--require\?"),
        ("build-ios --jobs many", r"--jobs.*'many'"),
        ("build-ios --jobs=many", r"--jobs.*'many'"),
        ("build-ios --with metl", r"(?s)metl.*\bmetal\?"),
        ("audit --path", r"--path .*value"),
    ],
)
@pytest.mark.slow
def test_a_usage_error_names_the_argument_and_the_closest_match(command, expected_pattern):
    result = run_forge(*command.split())
    assert result.returncode == 2, result.stderr
    assert re.search(expected_pattern, result.stderr), result.stderr


@pytest.mark.parametrize(
    ("short_command", "explicit_command"),
    [
        ("audit .", "audit --path ."),
        ("symbols release", "symbols --path release"),
        ("verify-symbols --json a --require B b", "verify-symbols --json --path a --require B --path b"),
        ("package a.zip", "package --path a.zip"),
        ("bench --dry --library a.so a.tflite", "bench --dry --library a.so --model a.tflite"),
        ("--dry build-ios --with coreml,Metal", "--dry build-ios --metal --coreml"),
    ],
)
@pytest.mark.slow
def test_a_short_command_is_equivalent_to_its_explicit_form(tmp_path, short_command, explicit_command):
    (tmp_path / "release").mkdir()
    actual = run_forge(*short_command.split(), cwd=tmp_path)
    expected = run_forge(*explicit_command.split(), cwd=tmp_path)
    assert actual.returncode == expected.returncode
    assert actual.stdout == expected.stdout
    assert actual.stderr == expected.stderr
    assert "--help`" not in actual.stderr  # Every usage error suggests --help.


@pytest.mark.parametrize(
    ("command", "name"),
    [
        (["./inv"], "./inv"),
        ([Path(sys.executable).with_name("invoke")], "invoke"),
        ([sys.executable, "-m", "invoke"], "invoke"),
        (FORGE_COMMAND, "tflite-forge"),
    ],
)
def test_a_hint_names_the_launcher_that_the_user_ran(tmp_path, command, name):
    result = subprocess.run(
        [*command, "audit", "--dist", tmp_path], cwd=CHECKOUT, capture_output=True, text=True
    )
    assert f"`{name} build-ios --metal`" in result.stderr


def test_no_hint_in_the_source_hard_codes_the_invoke_launcher():
    files = [path for path in (CHECKOUT / "src").rglob("*") if path.suffix in (".py", ".toml")]
    assert not [path for path in files if "`invoke " in path.read_text(encoding="utf-8")]


def test_a_recipes_minimum_ios_version_is_the_default_and_the_lower_limit(tmp_path):
    recipe = shutil.copytree(CHECKOUT / "tests/building/sample", tmp_path / "recipe")
    (recipe / "recipe.toml").write_text('oldest.ios = "14.5"\n' + (recipe / "recipe.toml").read_text())
    plan = run_forge("--dry", "build-ios", "--recipe", recipe).stdout
    assert re.search(r"ios-arm64 \([^)]*14\.5", plan)
    result = run_forge("build-ios", "--recipe", recipe, "--min-ios", "13")
    assert result.returncode == 2
    assert re.search(r"(?=.*\bsample\b).*14\.5", result.stderr)
