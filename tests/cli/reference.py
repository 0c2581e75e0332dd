"""The task reference, generated from the tasks' help. `python -m tests.cli.reference` writes it."""

from collections import Counter

from tests.support.commands import CHECKOUT
from tflite_forge.cli import create_task_collection
from tflite_forge.cli.program import describe_task_flags

PAGE = CHECKOUT / "docs/reference/tasks.md"
INTRODUCTION = """# Tasks

This page is generated from the tasks' help. A flag in brackets, as in `audit [--path] .`, may be
omitted. Every task takes `--dry`, which leaves your project and your builds unchanged. `release --dry` still
stages `dist/release/`, and `--upstream` and `install` still download.
"""


TASK_SPECIFIC_FLAGS = ("--metal", "--path", "--model")
"""Prefixes of the flags that are listed under each task even when several tasks share them."""


def format_flag_table(rows):
    """Format `(flag, help text)` rows as a Markdown table, or return "" if there are no rows."""
    if not rows:
        return ""
    lines = ["", "| Flag | Meaning |", "|---|---|"]
    for flag, help_text in rows:
        escaped_text = help_text.replace("|", r"\|")
        lines.append(f"| `{flag.removesuffix(' VALUE')}` | {escaped_text} |")
    return "\n".join(lines) + "\n"


def format_flag_names(flags):
    return ", ".join(f"`{flag.split()[0]}`" for flag in flags)


def select_task_rows(task_name, flags_by_task, build_flags):
    """Return the task's `(flag, help text)` rows, without those inherited from a group of tasks."""
    rows = list(flags_by_task[task_name].items())
    if task_name.startswith("build-"):
        return [row for row in rows if row not in build_flags.items()]
    if task_name == "audit":
        return [(flag, help_text) for flag, help_text in rows if flag not in flags_by_task["verify-symbols"]]
    return rows


def find_shared_flags(rows_by_task):
    """Map each flag that several tasks describe identically to its most common help text."""
    row_counts = Counter(row for rows in rows_by_task.values() for row in rows)
    shared_flags = {}
    for (flag, help_text), task_count in row_counts.most_common():
        if task_count > 1 and not flag.startswith(TASK_SPECIFIC_FLAGS):
            shared_flags.setdefault(flag, help_text)
    return shared_flags


def render_page():
    namespace = create_task_collection()
    tasks = {name: namespace[name] for name in sorted(namespace.task_names)}
    flags_by_task = {name: describe_task_flags(task) for name, task in tasks.items()}
    build_flags = {
        flag: help_text
        for flag, help_text in flags_by_task["build-linux"].items()
        if flag in flags_by_task["build-macos"]
    }
    rows_by_task = {name: select_task_rows(name, flags_by_task, build_flags) for name in tasks}
    shared_flags = find_shared_flags(rows_by_task)
    sections = [
        INTRODUCTION,
        f"\n## Every build-* task\n{format_flag_table(build_flags.items())}",
        f"\n## Flags that several tasks take\n{format_flag_table(sorted(shared_flags.items()))}",
    ]
    for name, task in tasks.items():
        summary = task.__doc__.removesuffix(" Arguments after -- go to Bazel.")
        if task.positional:
            summary = f"`{name} [{task.positional}] …` {summary}"
        missing_flags = [flag for flag in build_flags if flag not in flags_by_task[name]]
        if name.startswith("build-") and missing_flags:
            summary += f" It does not take {format_flag_names(missing_flags)}."
        if name == "audit":
            summary += " It takes the flags of `verify-symbols` too."
        common_flags = [flag for flag, help_text in rows_by_task[name] if shared_flags.get(flag) == help_text]
        if common_flags:
            summary += f" It also takes {format_flag_names(common_flags)}."
        specific_rows = [
            (flag, help_text) for flag, help_text in rows_by_task[name] if flag not in common_flags
        ]
        sections.append(f"\n## {name}\n\n{summary}\n{format_flag_table(specific_rows)}")
    return "".join(sections)


if __name__ == "__main__":
    PAGE.write_text(render_page(), encoding="utf-8")
