"""Recognising known failures in the log of a build or of an app."""

import functools
import re
from dataclasses import dataclass
from pathlib import Path

import msgspec

from tflite_forge.core.data_files import load_toml

MAX_LINE_LENGTH = 2000
"""The rest of a longer line of an app's log, such as a linker's command, is ignored."""


class FailurePattern(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pattern: str
    cause: str
    fix: str
    quote: bool = True
    """Whether the log's own lines add anything to `cause`."""
    rules: tuple[str, ...] = ()
    delegate: str = ""
    """A delegate that the app must be using, since it failed in this way."""


class PatternTable(msgspec.Struct, frozen=True):
    build: tuple[FailurePattern, ...]
    app: tuple[FailurePattern, ...]


@dataclass(frozen=True)
class LogMatch:
    failure: FailurePattern
    line: str


@functools.cache
def load_patterns() -> PatternTable:
    return load_toml(Path(__file__).with_suffix(".toml"), PatternTable)


def match_build_log(log: str) -> FailurePattern | None:
    """Return the first failure that occurs in `log`, with the matched groups expanded in its cause."""
    for failure in load_patterns().build:
        if match := re.search(failure.pattern, log, re.MULTILINE):
            return msgspec.structs.replace(failure, cause=match.expand(failure.cause))
    return None


def match_app_log(log: str) -> list[LogMatch]:
    """Return each failure that occurs in `log` once, in the order of the lines."""
    expressions = {failure: re.compile(failure.pattern) for failure in load_patterns().app}
    first_lines: dict[FailurePattern, str] = {}
    for line in dict.fromkeys(line[:MAX_LINE_LENGTH].strip() for line in log.splitlines()):
        for failure, expression in expressions.items():
            if expression.search(line):
                first_lines.setdefault(failure, line)
                break
    return [LogMatch(failure, line) for failure, line in first_lines.items()]
