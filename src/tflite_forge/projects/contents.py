"""The content of a path in a user's project, and the digest under which the lock file records it."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Symlink:
    target: str


@dataclass(frozen=True)
class RestoredFile:
    """The bytes of an earlier file. It gets its own mode back, and not that of the file that it replaces."""

    data: bytes
    is_executable: bool


type Content = Path | bytes | RestoredFile | Symlink | None
"""A file to copy, the bytes of a file, a symbolic link, or None for no file."""


def read_content(path: Path) -> Content:
    """Return what is at `path`. A symbolic link to a file counts as that file."""
    if path.is_file():
        return path
    return Symlink(str(path.readlink())) if path.is_symlink() else None


def is_file_content(content: Content) -> bool:
    return not isinstance(content, Symlink | None)


def load_bytes(content: Content) -> bytes:
    match content:
        case Symlink(target):
            return os.fsencode(target)
        case RestoredFile(data):
            return data
        case Path():
            return content.read_bytes()
        case _:
            return content or b""


def is_text(data: bytes) -> bool:
    return b"\0" not in data


def try_decode_text(content: Content) -> str | None:
    """Return the text of a UTF-8 file, and None for any other content."""
    data = load_bytes(content)
    try:
        return data.decode() if is_file_content(content) and is_text(data) else None
    except UnicodeDecodeError:
        return None


def compute_digest(content: Content) -> str:
    """Return the SHA-256, or an empty string for None.

    Text is hashed with LF, since Git converts line ends.
    """
    if content is None:
        return ""
    data = load_bytes(content)
    return hashlib.sha256(data.replace(b"\r\n", b"\n") if is_text(data) else data).hexdigest()
