"""A project's own files, and the delegates that their code uses."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tflite_forge.platforms.delegates import DELEGATES, Delegate
from tflite_forge.projects.formats.dart import mask_comments_and_strings
from tflite_forge.projects.formats.text import MAX_TEXT_BYTES, read_code

_GENERATED_DIRECTORIES = frozenset(
    ("node_modules", "Pods", "build", "Library", "Temp", "ephemeral", "DerivedData", "venv", "dist")
)
_LANGUAGES = {
    ".dart": "dart",
    ".swift": "swift",
    ".cs": "csharp",
    **dict.fromkeys((".js", ".jsx", ".ts", ".tsx"), "javascript"),
    **dict.fromkeys((".m", ".mm"), "objective-c"),
}


@dataclass(frozen=True)
class DelegateUsage:
    delegate: Delegate
    path: Path
    line_number: int


def list_source_files(root: Path, *skipped_directories: str) -> list[Path]:
    """Return the files below `root`, except those in hidden, fetched and built directories."""
    skipped_names = _GENERATED_DIRECTORIES.union(skipped_directories)
    paths: list[Path] = []
    for parent, directory_names, file_names in root.walk():
        directory_names[:] = sorted(
            name for name in directory_names if name not in skipped_names and name[0] != "."
        )
        paths.extend(filter(Path.is_file, (parent / name for name in sorted(file_names))))
    return paths


def is_model(path: Path) -> bool:
    return path.name.lower().endswith((".tflite", ".tflite.bytes"))


def scan_source_file(path: Path) -> Iterator[DelegateUsage]:
    language = _LANGUAGES.get(path.suffix)
    if not language or path.stat().st_size >= MAX_TEXT_BYTES:
        return
    if language != "dart":
        yield from scan_code(path, read_code(path), language)
    elif "Delegate" in (source := path.read_text("utf-8-sig", "replace")):
        yield from scan_code(path, mask_comments_and_strings(source), language)


def scan_code(path: Path, code: str, language: str) -> Iterator[DelegateUsage]:
    """Yield the first usage of each delegate in `code`, which is the text of `path` without comments."""
    for delegate in DELEGATES:
        pattern = delegate.usage_patterns.get(language)
        if pattern and (match := re.search(pattern, code)):
            yield DelegateUsage(delegate, path, code.count("\n", 0, match.start()) + 1)
