"""Reading and extending a project's text files without disturbing their line ends."""

import re
from pathlib import Path

from tflite_forge.core.errors import InputError

MAX_TEXT_BYTES = 16 << 20


def read_text(path: Path) -> str:
    """Return the text of `path`, without a byte order mark and with its line ends unchanged."""
    validate_text_size(path, path.stat().st_size)
    return decode_text(path, path.read_bytes())


def read_optional_text(path: Path) -> str:
    """Return the text of `path`, or an empty string if there is no such file."""
    return read_text(path) if path.is_file() else ""


def decode_text(path: Path, data: bytes) -> str:
    """Decode `data`, which is the content of `path`."""
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text.", "Save it as UTF-8.") from None


def validate_text_size(path: Path, byte_count: int) -> None:
    if byte_count > MAX_TEXT_BYTES:
        raise InputError(
            f"{path} exceeds the limit of {MAX_TEXT_BYTES >> 20} MiB.", "Check that it is the right file."
        )


def match_line_endings(original: str, addition: str) -> str:
    """Return `addition` with the line ends of `original`."""
    return addition.replace("\n", "\r\n") if "\r\n" in original else addition


def append_paragraph(original: str, addition: str) -> str:
    """Return `original`, an empty line, and `addition`."""
    separator = "\n" if original.endswith("\n") else "\n\n"
    return original + match_line_endings(original, separator + addition)


def remove_comment_lines(source: str) -> str:
    """Empty each line that starts with `//` or `#`."""
    return re.sub(r"(?m)^[ \t]*(//|#).*", "", source)


def read_code(path: Path) -> str:
    """Return a source file without its comment lines, for a search of ASCII text. A missing file is empty."""
    return remove_comment_lines(path.read_text("utf-8-sig", "replace")) if path.is_file() else ""
