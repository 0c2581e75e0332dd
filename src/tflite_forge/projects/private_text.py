"""Keeping private text out of the lock file, which is committed.

The lock file gets a placeholder with the text's hash. The text goes into the ignored work directory.
"""

import hashlib
import re
from collections.abc import Iterable
from pathlib import Path

from tflite_forge.core.files import replace_file_atomically

WORK_DIRECTORY = ".tflite-forge"
"""It is hidden, so that CocoaPods, Dart and Unity do not take a backup for a part of the project."""
PRIVATE_DIRECTORY = f"{WORK_DIRECTORY}/private"
CREDENTIALS = re.compile(r"(?i)://[^/\s]*:[^/\s]*@|(?<!ssh)://[^/\s]+@|://\S+\?\S*(token|key|sig\w*)=")
"""A password, a token as the user name, or a token in the query. The user name in `ssh://git@` is none."""
_PLACEHOLDER = re.compile(r"<private ([0-9a-f]{64})>")


def create_placeholder(text: str) -> str:
    """The final line ends stay outside the hash, since Git may convert them."""
    stripped = text.rstrip("\r\n")
    return f"<private {hashlib.sha256(stripped.encode()).hexdigest()}>{text[len(stripped) :]}"


def is_placeholder(text: str) -> bool:
    return bool(_PLACEHOLDER.fullmatch(text.rstrip("\r\n")))


def store_texts(root: Path, texts: Iterable[str]) -> None:
    for text in texts:
        with replace_file_atomically(_get_path(root, create_placeholder(text))) as partial:
            partial.write_bytes(text.rstrip("\r\n").encode())


def resolve_placeholder(root: Path, text: str, current_lines: Iterable[str] = ()) -> str:
    """Return the text that `text` stands for, if this clone or `current_lines` has it, or else `text`."""
    if not is_placeholder(text):
        return text
    path, placeholder = _get_path(root, text), text.rstrip("\r\n")
    candidates = [path.read_bytes().decode(errors="replace")] if path.is_file() else current_lines
    matches = (candidate for candidate in candidates if create_placeholder(candidate) == placeholder)
    return next(matches, placeholder) + text[len(placeholder) :]


def _get_path(root: Path, placeholder: str) -> Path:
    return root / PRIVATE_DIRECTORY / str(_PLACEHOLDER.findall(placeholder)[0])
