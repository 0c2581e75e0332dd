"""The result type of every rule."""

from dataclasses import dataclass
from typing import Literal

Severity = Literal["error", "warning", "note"]


@dataclass(frozen=True)
class Finding:
    rule: str
    severity: Severity
    """An error fails the audit. A note reports a check that was skipped."""
    path: str
    message: str
    fix: str


def create_skip_note(rule: str, path: str, item: str, reason: str, fix: str) -> Finding:
    """Return a note that `rule` did not check `item` because of `reason`."""
    return Finding(rule, "note", path, f"{item} was not checked: {reason}.", fix)
