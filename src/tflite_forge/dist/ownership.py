"""Ownership checks, which let a task replace only the unmodified files that tflite-forge generated.

Every task that writes an output uses them. If ownership cannot be established, the write is rejected.
"""

import hashlib
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from tflite_forge.core.errors import InputError, format_truncated_list
from tflite_forge.core.files import compute_sha256, replace_directory_atomically, replace_file_atomically

type HashReader = Callable[[Path], Mapping[str, str]]
"""A function that returns the SHA-256 hashes in a directory's manifest, by relative path.

The hash of the manifest itself is an empty string. The function raises InputError if there is no manifest.
"""

_FILE_MANAGER_METADATA = (".DS_Store", "Thumbs.db", "desktop.ini")
_SEAL = "tflite-forge replaces this file only while it matches this hash:"


def list_output_files(directory: Path) -> list[str]:
    """Return the relative paths of all files and symlinks under `directory`, except file manager metadata."""

    def raise_error(error: OSError) -> None:
        raise error

    relative_paths = []
    for parent, subdirectory_names, filenames in os.walk(directory, onerror=raise_error):
        symlink_names = [name for name in subdirectory_names if Path(parent, name).is_symlink()]
        for name in (*filenames, *symlink_names):
            if name not in _FILE_MANAGER_METADATA:
                relative_paths.append(Path(parent, name).relative_to(directory).as_posix())
    return sorted(relative_paths)


def validate_ownership(directory: Path, read_hashes: HashReader) -> None:
    """Raise InputError if `directory` contains a modified file or a user's file, as an app's `ios/` does."""
    if not directory.exists():
        return
    if not directory.is_dir():
        raise InputError(
            f"{directory} is a file that tflite-forge did not generate, and the output must be a directory.",
            "Move or delete the file.",
        )
    existing_files = list_output_files(directory)
    if not existing_files:
        return
    try:
        expected_hashes = read_hashes(directory)
    except InputError as error:
        raise InputError(
            f"{directory} contains {format_truncated_list(existing_files)}, "
            "and is not a recognized output of "
            f"tflite-forge:\n  {error.cause}",
            "Nothing was changed. If it is a corrupt output of tflite-forge, delete the directory. "
            "Otherwise choose another output directory.",
        ) from None
    unlisted_files = [name for name in existing_files if name not in expected_hashes]
    if unlisted_files:
        raise InputError(
            f"{directory} contains {format_truncated_list(unlisted_files)}, "
            "which tflite-forge did not generate.",
            "Nothing was changed. The entire directory is replaced, so move those files out of it first.",
        )
    modified_files = [
        name
        for name in existing_files
        if expected_hashes[name] and _is_modified(directory / name, expected_hashes[name])
    ]
    if modified_files:
        raise InputError(
            f"{directory} contains {format_truncated_list(modified_files)}, "
            "which changed after tflite-forge wrote it.",
            "Nothing was changed. The entire directory is replaced, "
            "so move or delete the modified files first.",
        )


def _is_modified(path: Path, expected_sha256: str) -> bool:
    return not path.is_file() or compute_sha256(path) != expected_sha256


@contextmanager
def replace_output_atomically(directory: Path, read_hashes: HashReader) -> Iterator[Path]:
    """Yield an empty staging directory, which replaces `directory` if the block raises no exception.

    Ownership is validated before and after the block, so that no user file is lost.
    """
    with replace_directory_atomically(directory) as staging_directory:
        validate_ownership(directory, read_hashes)
        yield staging_directory
        validate_ownership(directory, read_hashes)


def write_sealed_file(path: Path, text: str, comment_format: str) -> None:
    """Write a standalone file whose last line is a seal: a comment with the hash of `text`.

    `comment_format` is the comment syntax of the file's language, such as `# {}`.
    """
    validate_seal(path, comment_format)
    with replace_file_atomically(path) as temporary_path:
        temporary_path.write_bytes(append_seal(text, comment_format).encode())


def append_seal(text: str, comment_format: str) -> str:
    """Return `text` followed by a comment line that contains its hash."""
    digest = hashlib.sha256(text.encode()).hexdigest()[:16]
    return text + comment_format.format(f"{_SEAL} {digest}") + "\n"


def validate_seal(path: Path, comment_format: str) -> None:
    """Raise InputError if `path` is a non-empty file whose last line is not the seal of its other lines."""
    if not path.exists():
        return
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    body = "".join(text.splitlines(keepends=True)[:-1])
    if text and text != append_seal(body, comment_format):
        raise InputError(
            f"{path} exists, and tflite-forge did not generate it, or it was edited afterwards.",
            "Nothing was changed. Move the file, or choose another output path.",
        )
