"""Parsing symbol list files, which have one name per line and `#` comments."""

import re
from pathlib import Path

from tflite_forge.binary import sniff
from tflite_forge.core.errors import InputError

MAX_LIST_BYTES = 16 << 20
SYMBOL_PATTERN = re.compile(r"[\w$.?@*]+")
SYNTAX_HINT = "Write one symbol per line, such as TfLiteModelCreate. Text after # is a comment."


def read_symbol_list(path: Path) -> list[str]:
    """Return the distinct names in `path`, verbatim and in order. Commas and spaces also separate names."""
    names: list[str] = []
    for line_number, line in enumerate(_read_list_text(path).splitlines(), start=1):
        names.extend(split_symbols(line.partition("#")[0], f"{path}, line {line_number}"))
    if not names:
        raise InputError(f"{path} lists no symbol.", SYNTAX_HINT)
    return list(dict.fromkeys(names))


def split_symbols(text: str, location: str) -> list[str]:
    """Return the symbol names in `text`. The error for an invalid name begins with `location`."""
    tokens = (token.strip("\"'") for token in re.split(r"[,;\s]+", text))
    names = [token for token in tokens if token]
    for name in names:
        if not SYMBOL_PATTERN.fullmatch(name):
            raise InputError(f"{location}: {name[:80]!r} is not a symbol name.", SYNTAX_HINT)
    return names


def _read_list_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_LIST_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.", "Check the path.") from error
    if len(data) > MAX_LIST_BYTES:
        raise InputError(f"{path} exceeds the limit of {MAX_LIST_BYTES >> 20} MiB for a list.", SYNTAX_HINT)
    if data.strip() and (download_error := sniff.detect_failed_download(str(path), data)):
        raise download_error
    text = data.decode("utf-8-sig", errors="replace")
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text; it may be UTF-16.", "Save the list as UTF-8.")
    return text
