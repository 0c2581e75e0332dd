"""Redaction of the user's Bazel flags, which can contain secrets, for the manifest, which is published."""

import hashlib
import re
from collections.abc import Sequence

MASK = "***"

_OPTION_PATTERN = re.compile(r"(?P<name>--[a-z][a-z0-9_]*|-[a-z])(?:=(?P<value>.*))?", re.DOTALL)
_SIMPLE_VALUE = r"[0-9]{1,3}|true|false|yes|no|on|off"
_COMPILER_FLAG = (
    rf"-O[0-3sz]|-g[0-3]?|-gline-tables-only|-w|-[Wfm][a-z][a-z0-9+-]*|-[DU]\w+(=({_SIMPLE_VALUE}))?"
    r"|-(march|mcpu|mtune|std|fsanitize|flto|fvisibility)=[a-z0-9.,+_-]+"
)
_SAFE_VALUE_PATTERNS = {
    r"--(host_)?(copt|cxxopt|conlyopt|objccopt|linkopt)": _COMPILER_FLAG,
    r"--(host_)?compilation_mode|-c": r"opt|dbg|fastbuild",
    r"--config|--(host_)?(cpu|features)": r"-?[a-z][a-z0-9_]*",
    r"--define": rf"\w+=({_SIMPLE_VALUE})|symbols=keep",
    r"--jobs|-j": r"[0-9]+|auto",
    r"--strip": r"always|never|sometimes",
    r".*": _SIMPLE_VALUE,
}
"""Maps a pattern of option names to the pattern of the values that cannot contain a secret."""
_ASSIGNMENT_PREFIX_PATTERN = re.compile(r"(?:-D)?[A-Za-z_]\w*=(?!=|$)")
_ASSIGNMENT_OPTION_PATTERN = re.compile(r"--define|--\w+_env|--\w+opt")
"""The options whose values can have the form NAME=VALUE."""


def redact_flags(flags: Sequence[str]) -> tuple[str, ...]:
    """Return `flags` with every option name intact, and with `MASK` for each value that may be a secret."""
    redacted_flags = []
    pending_option = ""  # The previous argument, if it is an option whose value may follow.
    for argument in flags:
        match = _OPTION_PATTERN.fullmatch(argument)
        if not match:
            redacted_flags.append(_redact_value(pending_option, argument))
            pending_option = ""
        elif match["value"] is None:
            redacted_flags.append(argument)
            pending_option = argument
        else:
            redacted_flags.append(f"{match['name']}={_redact_value(match['name'], match['value'])}")
            pending_option = ""
    return tuple(redacted_flags)


def hash_flags(flags: Sequence[str]) -> str:
    """Return a hash that distinguishes flags with the same redacted form, or "" if nothing is redacted.

    The hash function is deliberately slow, to resist brute-force guessing of the redacted values.
    """
    if redact_flags(flags) == tuple(flags):
        return ""
    encoded_flags = "\0".join(flags).encode(errors="surrogateescape")
    return hashlib.pbkdf2_hmac("sha256", encoded_flags, b"tflite-forge flags", 600_000).hex()


def _redact_value(option: str, value: str) -> str:
    for option_pattern, value_pattern in _SAFE_VALUE_PATTERNS.items():
        if re.fullmatch(option_pattern, option) and re.fullmatch(value_pattern, value):
            return value
    if _ASSIGNMENT_OPTION_PATTERN.fullmatch(option) and (prefix := _ASSIGNMENT_PREFIX_PATTERN.match(value)):
        return prefix[0] + MASK
    return MASK
