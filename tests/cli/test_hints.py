"""Every command that a message suggests names an existing task and flags that the task accepts."""

import ast
import fnmatch
import functools
import itertools
import re
import tomllib

import pytest
from invoke.exceptions import Exit

from tests.support.commands import CHECKOUT
from tflite_forge.cli import create_task_collection, develop
from tflite_forge.cli.program import ForgeProgram

SOURCE_DIRECTORIES = [CHECKOUT / "src", CHECKOUT / "runtime/src", CHECKOUT / "templates"]
TASKS = create_task_collection(develop)

WILDCARD = "*"
"""Replaces an interpolated value, which is known only at run time."""
SAMPLE_VALUE = "1"
"""A value that the parser accepts for a flag of any type."""

QUOTED_COMMAND = re.compile(r"`(?:\{forge\}|tflite-forge|\./inv) ([^`]+)`")
UNQUOTED_COMMAND = re.compile(r"(?<!`)\{forge\} ([^`\n]+)")
BARE_COMMAND = re.compile(rf"(?:{'|'.join(TASKS.task_names)})(?: \S+)?(?: --\S+(?: \S+)?)+(?<![.,:])")
"""A string that is a command without the program's name, and that another string interpolates."""
PLACEHOLDER = re.compile(r"\{\{.*?\}\}|\{[^{}]*\}|\bTASK\b")


def iter_python_strings(node):
    """Yield each string literal under `node`. In an f-string, FORGE becomes {forge}."""
    match node:
        case ast.Constant(str(text)):
            yield text
        case ast.JoinedStr(parts):
            yield "".join(map(format_fstring_part, parts))
            for part in parts:
                if isinstance(part, ast.FormattedValue):
                    yield from iter_python_strings(part.value)
        case _:
            for child in ast.iter_child_nodes(node):
                yield from iter_python_strings(child)


def format_fstring_part(part):
    match part:
        case ast.Constant(text):
            return text
        case ast.FormattedValue(ast.Name("FORGE")):
            return "{forge}"
        case _:
            return WILDCARD


def iter_toml_strings(value):
    match value:
        case str():
            yield value
        case dict():
            yield from iter_toml_strings(list(value.values()))
        case list():
            for item in value:
                yield from iter_toml_strings(item)


def extract_commands(text, suffix):
    """Return the arguments of each command in `text`, the content of a file with the extension `suffix`."""
    if suffix == ".py":
        strings = iter_python_strings(ast.parse(text))
    elif suffix == ".toml":
        strings = iter_toml_strings(tomllib.loads(text))
    else:
        strings = [re.sub(r"\{\{ *forge *\}\}", "{forge}", text)]
    commands = []
    for string in strings:
        commands.extend(QUOTED_COMMAND.findall(string))
        commands.extend(command.removesuffix(".") for command in UNQUOTED_COMMAND.findall(string))
        if BARE_COMMAND.fullmatch(string):
            commands.append(string)
    return [PLACEHOLDER.sub(WILDCARD, command) for command in commands]


@functools.cache
def collect_hints():
    """Return the path and the command of every hint in SOURCE_DIRECTORIES."""
    hints = set()
    for directory in SOURCE_DIRECTORIES:
        for path in directory.rglob("*"):
            if path.is_file() and "__pycache__" not in path.parts:
                text = path.read_text(encoding="utf-8", errors="replace")
                for command in extract_commands(text, path.suffix):
                    hints.add((path.relative_to(CHECKOUT), command))
    return sorted(hints)


def iter_expansions(command):
    """Yield each argument list that `command` can represent, with its wildcards replaced."""
    task_pattern, *tokens = command.split()
    for task_name in fnmatch.filter(TASKS.task_names, task_pattern) or [task_pattern]:
        arguments = TASKS[task_name].get_arguments() if task_name in TASKS.task_names else []
        takes_value = {f"--{argument.names[0]}": argument.takes_value for argument in arguments}
        alternatives = [expand_token(token, list(takes_value)) for token in tokens]
        for expanded_tokens in itertools.product(*alternatives):
            yield [task_name, *add_missing_values(expanded_tokens, takes_value)]


def expand_token(token, flags):
    if token.startswith("-"):
        return fnmatch.filter(flags, token) or [token]
    if token == WILDCARD:
        return [SAMPLE_VALUE, *flags]
    return [token.replace(WILDCARD, SAMPLE_VALUE)]


def add_missing_values(tokens, takes_value):
    """Add a value after each flag that needs one. A hint may name only the flag, as in `audit --model`."""
    arguments = []
    for token, next_token in itertools.pairwise([*tokens, "--"]):
        arguments.append(token)
        if takes_value.get(token) and next_token.startswith("--"):
            arguments.append(SAMPLE_VALUE)
    return arguments


def is_accepted_by_parser(arguments):
    program = ForgeProgram(namespace=TASKS)
    program.create_config()
    try:
        program.parse_core(["tflite-forge", *arguments])
        program.parse_collection()
        program.parse_tasks()
    except Exit as error:
        return error.code == 0  # --version exits during parsing.
    return True


def is_valid_command(command):
    return any(map(is_accepted_by_parser, iter_expansions(command)))


def test_every_suggested_command_parses():
    invalid_hints = [
        f"{path}: {command}" for path, command in collect_hints() if not is_valid_command(command)
    ]
    assert invalid_hints == []


@pytest.mark.parametrize("suffix", [".py", ".toml"])
def test_hints_are_collected_from_code_and_data(suffix):
    """This fails if the source starts to name the program in a way that `extract_commands` misses."""
    source_hints = [path for path, _ in collect_hints() if path.parts[0] == "src" and path.suffix == suffix]
    assert len(source_hints) >= 20


@pytest.mark.parametrize(
    ("suffix", "text", "expected_commands"),
    [
        (".py", 'f"Run `{FORGE} build-{name} --gpu`, " f"then `{FORGE} clean`."', ["build-* --gpu", "clean"]),
        (".py", 'f"For example: {FORGE} package a.zip"', ["package a.zip"]),
        (".py", 'task = "build-ios --metal"', ["build-ios --metal"]),
        (".py", '"tflite-forge did not create this file."', []),
        (
            ".toml",
            '[[rule]]\nfix = "Run `{forge} install {app} --release dist`."',
            ["install * --release dist"],
        ),
        (".j2", "# Run `{{ forge }} podspec --dist {{ dist }}`.", ["podspec --dist *"]),
        (".j2", "# Written by `tflite-forge release`.", ["release"]),
    ],
)
def test_commands_are_extracted_from_each_file_type(suffix, text, expected_commands):
    assert extract_commands(text, suffix) == expected_commands


@pytest.mark.parametrize(
    ("command", "is_valid"),
    [
        ("audit --model", True),
        ("build-* --*", True),
        ("--version", True),
        ("verify-symbols --model", False),
        ("build-windows --metal", False),
        ("build-tvos", False),
        ("verify-* --model", False),
        ("doctor now", False),
    ],
)
def test_only_existing_tasks_and_flags_are_valid(command, is_valid):
    assert is_valid_command(command) is is_valid
