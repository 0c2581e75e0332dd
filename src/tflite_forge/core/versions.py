"""Parsing and comparing the version strings in projects and binaries."""

import re
from collections.abc import Iterable


def parse_version(version: str) -> tuple[int, ...]:
    """Return the three leading integers of `version`, padded with zeros: `2.14-rc1` is (2, 14, 0)."""
    match = re.match(r"[0-9]{1,9}(\.[0-9]{1,9}){0,2}", version.strip())
    components = tuple(map(int, match[0].split("."))) if match else ()
    return (*components, 0, 0, 0)[:3]


def normalize_version(version: str) -> str:
    """Return `version` as exactly three dot-separated integers, which Info.plist and CMake require."""
    return ".".join(map(str, parse_version(version)))


def max_version(versions: Iterable[str]) -> str:
    return max(versions, key=parse_version)
