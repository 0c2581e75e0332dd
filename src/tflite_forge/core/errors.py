"""User-facing errors. Every error has a cause, a fix and an exit code."""

import itertools
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

MAX_LISTED_NAME_COUNT = 6


class ForgeError(Exception):
    """A task failed. `cause` describes the failure, and `fix` describes the next step."""

    exit_code = 1
    path = ""
    """The input path that caused the error, or an empty string if it is unknown."""

    def __init__(self, cause: str, fix: str) -> None:
        super().__init__(cause, fix)
        self.cause = cause
        self.fix = fix

    def __str__(self) -> str:
        return f"{self.cause}\n{self.fix}"


class InputError(ForgeError):
    """An argument or an input file is invalid."""

    exit_code = 2


class VerificationError(ForgeError):
    """A binary is readable but failed verification, so it must not be shipped."""


@contextmanager
def attach_error_path(path: object) -> Iterator[None]:
    """Attach `path` to any ForgeError that the block raises, unless the error already has a path."""
    try:
        yield
    except ForgeError as error:
        error.path = error.path or str(path)
        raise


def format_suggestion(value: str, candidates: Iterable[str]) -> str:
    """Return a sentence, with a trailing space, that suggests the candidate most similar to `value`.

    Return an empty string if no candidate is similar.
    """
    import difflib

    matches = difflib.get_close_matches(value, list(candidates), n=1)
    return f"Did you mean {matches[0]}? " if matches else ""


def parse_choice[Choice: str](option: str, value: str, choices: Iterable[Choice]) -> Choice:
    """Return the element of `choices` that equals `value`, ignoring case. Errors name `option`."""
    choices_by_key = {choice.lower(): choice for choice in choices}
    key = value.strip().lower()
    if key not in choices_by_key:
        raise InputError(
            f"Invalid value {value!r} for {option}.",
            f"{format_suggestion(key, choices_by_key)}Use one of: {', '.join(choices_by_key.values())}.",
        )
    return choices_by_key[key]


def is_caused_by(error: BaseException | None, error_type: type[BaseException]) -> bool:
    """Return whether `error`, or an exception that it wraps, is an `error_type`."""
    while error is not None and not isinstance(error, error_type):
        error = error.__cause__ or error.__context__
    return error is not None


def format_truncated_list(names: Iterable[str], max_count: int = MAX_LISTED_NAME_COUNT) -> str:
    """Format `names` as `a, b and 3 more`. At most `max_count` names are listed or stored in memory."""
    remaining_names = iter(names)
    items = list(itertools.islice(remaining_names, max_count))
    if omitted_count := sum(1 for _ in remaining_names):
        items.append(f"{omitted_count:,} more")
    leading_items = ", ".join(items[:-1])
    return " and ".join(filter(None, (leading_items, *items[-1:])))
