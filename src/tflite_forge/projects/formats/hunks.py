"""The lines that an edit changed in a text, in a form that can be reverted after other lines have changed."""

import difflib
import hashlib
import re

import msgspec

MIN_DISTINCTIVE_LINE_LENGTH = 16
"""A generated line of this length does not occur in a file by chance."""


class Hunk(msgspec.Struct, frozen=True, omit_defaults=True):
    """The lock file stores these fields."""

    line: int
    """The number of lines above the hunk in the edited text."""
    around: tuple[str, str]
    """Digests of the lines above and below the hunk. The lines themselves may be private."""
    old: tuple[str, ...] = ()
    new: tuple[str, ...] = ()


def compute_hunks(before: str, after: str) -> list[Hunk]:
    old_lines = _split_lines(before)
    new_lines = _split_lines(after)
    opcodes = difflib.SequenceMatcher(None, old_lines, new_lines).get_opcodes()
    return [
        Hunk(
            line=new_start,
            around=_hash_context(new_lines, new_start, new_end),
            old=tuple(old_lines[old_start:old_end]),
            new=tuple(new_lines[new_start:new_end]),
        )
        for tag, old_start, old_end, new_start, new_end in opcodes
        if tag != "equal"
    ]


def contains_hunks(text: str, hunks: list[Hunk]) -> bool:
    lines = _split_lines(text)
    return all(_find_hunk_index(lines, hunk) is not None for hunk in hunks)


def revert_hunks(text: str, hunks: list[Hunk]) -> str | None:
    """Return `text` without the hunks, or None if the user has changed a part of one.

    A hunk that the user has removed or rewritten completely is skipped.
    """
    lines = _split_lines(text)
    actual_endings = {_get_line_ending(line) for line in lines} - {""}
    recorded_endings = {_get_line_ending(line) for hunk in hunks for line in hunk.new or hunk.old} - {""}
    is_converted = len(actual_endings) == 1 and actual_endings.isdisjoint(recorded_endings)
    line_ending = min(actual_endings, default="\n")
    for hunk in reversed(hunks):
        start = _find_hunk_index(lines, hunk)
        if start is None:
            if _is_partly_changed(lines, hunk):
                return None
            continue
        end = start + len(hunk.new)
        old_lines = [re.sub(r"\r?\n", line_ending, line) if is_converted else line for line in hunk.old]
        if old_lines and not _get_line_ending(old_lines[-1]) and end < len(lines):
            old_lines[-1] += line_ending
        lines[start:end] = old_lines
    return "".join(lines)


def _is_partly_changed(lines: list[str], hunk: Hunk) -> bool:
    """Return whether `lines`, which do not contain `hunk`, still show a part of its edit."""
    if not hunk.new:
        return not _find_occurrences(lines, hunk.old)
    generated_lines = {line.strip() for line in hunk.new} - {line.strip() for line in hunk.old}
    remaining_lines = generated_lines.intersection(line.strip() for line in lines)
    return any(len(line) >= MIN_DISTINCTIVE_LINE_LENGTH for line in remaining_lines)


def _find_hunk_index(lines: list[str], hunk: Hunk) -> int | None:
    """Return the occurrence of `hunk.new` with the best context, and then the nearest line number."""

    def count_context_matches(start: int) -> int:
        context = _hash_context(lines, start, start + len(hunk.new))
        return sum(actual == expected for actual, expected in zip(context, hunk.around, strict=True))

    index = max(
        _find_occurrences(lines, hunk.new),
        key=lambda start: (count_context_matches(start), -abs(start - hunk.line)),
        default=None,
    )
    if index is None or count_context_matches(index) == len(hunk.around) or "".join(hunk.new).strip():
        return index
    # A hunk that only deleted lines matches anywhere, so it needs some context.
    is_reverted = "".join(hunk.old).strip() and _find_occurrences(lines, hunk.old)
    return index if count_context_matches(index) and not is_reverted else None


def _find_occurrences(lines: list[str], expected_lines: tuple[str, ...]) -> list[int]:
    actual = [line.rstrip("\r\n") for line in lines]
    expected = [line.rstrip("\r\n") for line in expected_lines]
    starts = range(len(actual) - len(expected) + 1)
    return [start for start in starts if actual[start : start + len(expected)] == expected]


def _hash_context(lines: list[str], start: int, end: int) -> tuple[str, str]:
    def hash_lines(context: list[str]) -> str:
        return hashlib.sha256("".join(context).strip().encode()).hexdigest()[:6]

    return hash_lines(lines[max(start - 1, 0) : start]), hash_lines(lines[end : end + 1])


def _split_lines(text: str) -> list[str]:
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def _get_line_ending(line: str) -> str:
    if line.endswith("\r\n"):
        return "\r\n"
    return "\n" if line.endswith("\n") else ""
