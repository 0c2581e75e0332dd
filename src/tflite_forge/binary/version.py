"""Searching a binary for the version string that `TfLiteVersion` returns."""

import mmap
import re
from pathlib import Path

_VERSION_PATTERN = re.compile(rb"([12](?<![ -~].)\.[0-9]{1,2}\.[0-9]{1,2}(?:-(?:rc|dev)[0-9]*)?)(?=\0)")


def find_version_strings(path: Path) -> list[str]:
    """Return all version strings in `path`. Other linked libraries can contribute some of them."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return sorted({version.decode() for version in _VERSION_PATTERN.findall(data)})
