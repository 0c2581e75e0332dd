"""Invoke's program, with help and error messages for users who do not know Invoke."""

import shutil
import textwrap
from collections import deque
from pathlib import Path
from typing import NoReturn, cast, get_args

from invoke.collection import Collection
from invoke.exceptions import Exit, ParseError
from invoke.parser.argument import Argument
from invoke.program import Program

from tflite_forge import __version__
from tflite_forge.cli.common import ForgeTask, TaskGroup
from tflite_forge.core.command import FORGE
from tflite_forge.core.errors import InputError, format_suggestion

EXAMPLE_COMMANDS = {
    f"{FORGE} audit Runner.ipa": "Find out why a symbol is missing from an app or a library.",
    f"{FORGE} build-ios --metal": "Build the iOS frameworks, with no Mac.",
    f"{FORGE} install ../my_app --release dist": "Install the frameworks into a Flutter app.",
}
GLOBAL_FLAGS = {"--dry": "Show what would be done.", "--help": "Show a task's flags."}
DEFAULT_HELP_WIDTH = 110
MIN_HELP_WIDTH = 80


class ForgeProgram(Program):
    def core_args(self) -> list[Argument]:
        # When `invoke` runs tasks.py, the command line may still have the flags that located that file.
        return super().core_args() + self.task_args()

    def print_version(self) -> None:
        print(f"tflite-forge {__version__}")

    def print_help(self) -> None:
        print("Build, check and ship TensorFlow Lite's native binaries.")
        _print_section("Start here", EXAMPLE_COMMANDS)
        tasks = self._get_tasks()
        for group in get_args(TaskGroup):
            summaries = {name: _get_summary(task) for name, task in tasks.items() if task.group == group}
            _print_section(group, summaries)
        print(f"\n`{FORGE} TASK --help` lists a task's flags. `{FORGE} --version` prints the version.")

    def print_task_help(self, name: str) -> None:
        task = self._get_tasks()[name]
        placeholder = f" [{task.positional.removeprefix('--').upper()}]" if task.positional else ""
        print(f"Usage: {FORGE} {name}{placeholder} [FLAGS]\n\n{task.__doc__}")
        _print_section("Flags", describe_task_flags(task) | GLOBAL_FLAGS)

    def parse_tasks(self) -> None:
        if isinstance(help_topic := self.args.help.value, str):
            self._require_task(help_topic)
        self.core.unparsed = self._normalize_arguments(self.core.unparsed)
        all_tasks = self.collection
        named_tasks = [
            task for name, task in self._get_tasks().items() if name in (*self.core.unparsed, help_topic)
        ]
        # Invoke builds and copies a parser for each task of its collection, which delays every start.
        self.collection = Collection(*named_tasks)
        try:
            super().parse_tasks()
        except (ParseError, ValueError) as error:
            _raise_usage_error(f"{error}.")
        finally:
            self.collection = all_tasks

    def _get_tasks(self) -> dict[str, ForgeTask]:
        return {name: cast(ForgeTask, self.collection[name]) for name in self.collection.task_names}

    def _require_task(self, name: str) -> ForgeTask:
        """Return the task called `name`. Exit with a usage error if there is none."""
        tasks = self._get_tasks()
        if name not in tasks:
            suggestion = format_suggestion(name.replace("_", "-").lower(), tasks)
            raise Exit(
                f"error: There is no task {name!r}.\n{suggestion}`{FORGE} --help` lists the tasks.",
                code=InputError.exit_code,
            )
        return tasks[name]

    def _normalize_arguments(self, arguments: list[str]) -> list[str]:
        """Validate `arguments`, and insert the task's flag before each positional argument for Invoke."""
        normalized: list[str] = []
        remaining = deque(arguments)
        task_name = ""
        while remaining:
            token = remaining.popleft()
            task = self._require_task(task_name or token)
            if token.startswith("-"):
                normalized.extend(self._consume_flag(task_name, token, remaining))
            elif task_name and self._is_positional_argument(task, token):
                normalized.extend([task.positional, token])
            else:
                task_name = token
                normalized.append(self._require_task(token).name.replace("_", "-"))
        return normalized

    def _is_positional_argument(self, task: ForgeTask, token: str) -> bool:
        """Return whether `token` is a value for `task`. A task's name is a value only if it is a path."""
        return bool(task.positional) and (token not in self._get_tasks() or Path(token).exists())

    def _consume_flag(self, task_name: str, token: str, remaining: deque[str]) -> list[str]:
        """Validate the flag `token`. Return it, with its value if that is the next token in `remaining`."""
        flag, equals_sign, inline_value = token.partition("=")
        argument = self._require_argument(task_name, flag)
        if not argument.takes_value:
            return [token]
        if equals_sign:
            _validate_flag_value(task_name, flag, argument, inline_value)
            return [token]
        if argument.optional and (not remaining or remaining[0].startswith("-")):
            return [token]
        if not remaining:
            _raise_usage_error(f"{flag} requires a value.", task_name)
        value = remaining.popleft()
        _validate_flag_value(task_name, flag, argument, value)
        return [token, value]

    def _require_argument(self, task_name: str, flag: str) -> Argument:
        """Return the task's or Invoke's argument for `flag`. Exit with a usage error if there is none."""
        task_arguments = _get_arguments_by_flag(self._require_task(task_name))
        arguments = self._get_core_arguments_by_flag() | task_arguments
        if flag not in arguments:
            suggestion = format_suggestion(flag, [*task_arguments, *GLOBAL_FLAGS])
            _raise_usage_error(f"{task_name} has no flag {flag}.", task_name, suggestion)
        return arguments[flag]

    def _get_core_arguments_by_flag(self) -> dict[str, Argument]:
        arguments = {}
        for argument in self.core_args():
            for name in argument.names:
                prefix = "-" if len(name) == 1 else "--"
                arguments[prefix + name] = argument
        return arguments


def describe_task_flags(task: ForgeTask) -> dict[str, str]:
    """Return the usage of each flag of `task`, mapped to its help text and its default value."""
    descriptions = {}
    for flag, argument in _get_arguments_by_flag(task).items():
        usage = flag
        if argument.takes_value:
            usage += " [VALUE]" if argument.optional else " VALUE"
        description = task.help_texts[str(argument.name)]
        if argument.kind is list:
            description += " Repeatable."
        elif argument.takes_value and argument.default:
            description += f" Default: {_format_default(argument.default)}."
        descriptions[usage] = description
    return descriptions


def _format_default(value: object) -> str:
    """Format `value` so that it cannot be confused with the full stop that follows it."""
    text = str(value)
    if text == ".":
        return "the current directory"
    return repr(text) if text.endswith(".") else text


def _get_summary(task: ForgeTask) -> str:
    """Return the first sentence of the docstring of `task`."""
    first_sentence, _, _ = (task.__doc__ or "").partition(". ")
    return first_sentence.rstrip(".") + "."


def _get_arguments_by_flag(task: ForgeTask) -> dict[str, Argument]:
    return {f"--{argument.names[0]}": argument for argument in task.get_arguments()}


def _validate_flag_value(task_name: str, flag: str, argument: Argument, value: str) -> None:
    """Reject a `value` that is not an integer if `argument` requires one. Invoke's error omits the flag."""
    if argument.kind is int:
        try:
            int(value)
        except ValueError:
            _raise_usage_error(f"{flag} must be an integer, got {value!r}.", task_name)


def _raise_usage_error(cause: str, task_name: str = "TASK", suggestion: str = "") -> NoReturn:
    """Exit with InputError's code. Invoke would exit with 1, which means that a check found errors."""
    raise Exit(
        f"error: {cause}\n{suggestion}`{FORGE} {task_name} --help` lists the flags.",
        code=InputError.exit_code,
    )


def _print_section(title: str, rows: dict[str, str]) -> None:
    """Print `rows` in two columns under `title`. Print nothing if `rows` is empty."""
    if not rows:
        return
    print(f"\n{title}:")
    indent = max(map(len, rows)) + 4
    width = max(shutil.get_terminal_size((DEFAULT_HELP_WIDTH, 0)).columns, MIN_HELP_WIDTH)
    for name, text in rows.items():
        first_column = f"  {name}".ljust(indent)
        print(textwrap.fill(text, width, initial_indent=first_column, subsequent_indent=" " * indent))
