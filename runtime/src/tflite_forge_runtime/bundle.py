"""MediaPipe's `.task` bundles, which are ZIP archives of models and of nested bundles."""

from __future__ import annotations

import io
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import IO

from tflite_forge_runtime.errors import ModelError

MAX_NESTING_DEPTH = 3


def is_bundle(header: bytes) -> bool:
    """Return whether `header` is the start of a bundle.

    A bundle starts with zero padding that aligns its models. A model with metadata also ends in a ZIP
    archive, but is not a bundle.
    """
    return header[4:8] != b"TFL3" and header.lstrip(b"\0").startswith(b"PK\3\4")


def read_model(file: IO[bytes], bundle_name: str, model_name: str | None, max_bytes: int) -> bytes:
    """Return the content of one model in the bundle `file`.

    `model_name` may omit the directory and the extension. If it is None, the bundle must contain one model.
    """
    try:
        models = dict(_iter_models(zipfile.ZipFile(file), "", max_bytes))
        matches = [path for path in models if not model_name or _is_name_of(model_name, path)]
        if len(matches) == 1:
            archive, entry = models[matches[0]]
            return archive.read(entry)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        raise ModelError(
            f"{bundle_name} is not a readable bundle: {error}.", "Download the bundle again."
        ) from None
    cause = f"{bundle_name} is an archive with {len(matches) or 'no'} models"
    if model_name:
        cause += f" named {model_name!r}"
    if not models:
        raise ModelError(f"{cause}.", "Pass a .tflite file or a .task bundle.")
    raise ModelError(f"{cause}.", f"Set model_name to one of {list(models)}.")


def _is_name_of(model_name: str, entry_path: str) -> bool:
    path = entry_path.lower()
    aliases = (path, path.removesuffix(".tflite"), PurePosixPath(path).name, PurePosixPath(path).stem)
    return model_name.strip().lower() in aliases


def _iter_models(
    archive: zipfile.ZipFile, prefix: str, max_bytes: int
) -> Iterator[tuple[str, tuple[zipfile.ZipFile, zipfile.ZipInfo]]]:
    """Yield the path, archive and entry of each model. `prefix` is the path of `archive` in the bundle."""
    for entry in archive.infolist():
        name = entry.filename.lower()
        if PurePosixPath(name).name.startswith("._"):  # Finder adds these AppleDouble files, in __MACOSX.
            continue
        if not name.endswith((".tflite", ".task")):
            continue
        if entry.file_size > max_bytes:
            raise ValueError(f"{entry.filename} has {entry.file_size:,} bytes, and the limit is 2 GiB")
        if prefix.count("/") >= MAX_NESTING_DEPTH:
            raise ValueError(f"{entry.filename} is nested in more than {MAX_NESTING_DEPTH} bundles")
        if name.endswith(".tflite"):
            yield prefix + entry.filename, (archive, entry)
        else:
            nested_archive = zipfile.ZipFile(io.BytesIO(archive.read(entry)))
            yield from _iter_models(nested_archive, f"{prefix}{entry.filename}/", max_bytes)
