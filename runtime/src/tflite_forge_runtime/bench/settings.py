"""Parsing and validation of the benchmark's options, before any process starts."""

from __future__ import annotations

import difflib
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from tflite_forge_runtime.bench.options import (
    BACKEND_CHOICES,
    BUILTIN_BACKENDS,
    CPU_BACKEND,
    EXTERNAL_PREFIX,
    OPTIONS,
)
from tflite_forge_runtime.errors import TFLiteError
from tflite_forge_runtime.model import MAX_THREAD_COUNT

MAX_RUN_COUNT = 1_000_000
MAX_TIMEOUT_SECONDS = 86_400

_Number = TypeVar("_Number", int, float)


@dataclass(frozen=True)
class Settings:
    """The parsed values of `OPTIONS`. An empty string means that the option is not set."""

    model: str
    backends: tuple[str, ...]
    library: str
    armnn: str
    delegate_options: dict[str, str]
    input: str
    signature: str
    thread_count: int
    run_count: int
    timeout_seconds: float
    tolerance: float


def parse_settings(arguments: Mapping[str, str], delegate_options: Iterable[str]) -> Settings:
    """Return the validated settings, or raise `TFLiteError`.

    `arguments` maps option names to their text; a missing or empty value selects the default.
    `delegate_options` has the value of each `--option`.
    """
    values = {name: arguments.get(name) or option.default for name, option in OPTIONS.items()}
    settings = Settings(
        model=values["model"],
        backends=_parse_backends(values["backends"]),
        library=values["library"],
        armnn=values["armnn"],
        delegate_options=_parse_delegate_options(delegate_options),
        input=values["input"],
        signature=values["signature"],
        thread_count=_parse_number("--threads", values["threads"], int, 1, MAX_THREAD_COUNT),
        run_count=_parse_number("--runs", values["runs"], int, 1, MAX_RUN_COUNT),
        timeout_seconds=_parse_number("--timeout", values["timeout"], float, 1, MAX_TIMEOUT_SECONDS),
        tolerance=_parse_number("--tolerance", values["tolerance"], float, 0, math.inf),
    )
    if not settings.model:
        raise TFLiteError("--model is required.", "Pass --model FILE.tflite.")
    for flag, path in (("--model", settings.model), ("--input", settings.input)):
        if path and not Path(path).expanduser().is_file():
            raise TFLiteError(f"{flag} must be an existing file, got {path}.", "Check the path.")
    return settings


def _parse_backends(text: str) -> tuple[str, ...]:
    """Return the canonical name of each backend in `text`, without duplicates and with the CPU first."""
    names = filter(None, map(str.strip, text.split(",")))
    return tuple(dict.fromkeys([CPU_BACKEND, *map(_normalize_backend, names)]))


def _normalize_backend(name: str) -> str:
    kind, colon, argument = map(str.strip, name.partition(":"))
    if kind.lower() + colon == EXTERNAL_PREFIX and argument:
        return EXTERNAL_PREFIX + argument
    canonical_names = {backend.lower(): backend for backend in BUILTIN_BACKENDS}
    if canonical_name := canonical_names.get((kind + colon + argument).lower()):
        return canonical_name
    close_matches = difflib.get_close_matches(name.lower(), canonical_names, n=1)
    suggestion = f"Did you mean {canonical_names[close_matches[0]]}? " if close_matches else ""
    raise TFLiteError(
        f"--backends has the unknown backend {name!r}.", f"{suggestion}The backends are {BACKEND_CHOICES}."
    )


def _parse_delegate_options(assignments: Iterable[str]) -> dict[str, str]:
    options = {}
    for assignment in assignments:
        key, separator, value = map(str.strip, assignment.partition("="))
        if not key or not separator:
            raise TFLiteError(
                f"--option must have the form KEY=VALUE, got {assignment!r}.",
                "Pass, for example, --option enable-fast-math=true.",
            )
        if key.lower() == "backends":
            raise TFLiteError("--option cannot set `backends`.", "Use --backends armnn:CpuAcc.")
        options[key] = value
    return options


def _parse_number(
    flag: str, text: str, number_type: type[_Number], minimum: float, maximum: float
) -> _Number:
    fix = f"Correct {flag}, or omit it to use the default."
    try:
        value = number_type(text)
    except ValueError:
        expected_type = "an integer" if number_type is int else "a number"
        raise TFLiteError(f"{flag} must be {expected_type}, got {text!r}.", fix) from None
    if not minimum <= value <= maximum:
        expected_range = f"at least {minimum}" if maximum == math.inf else f"between {minimum} and {maximum}"
        raise TFLiteError(f"{flag} must be {expected_range}, got {text}.", fix)
    return value
