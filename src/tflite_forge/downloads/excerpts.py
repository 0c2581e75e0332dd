"""Extracts the files that a recipe uses from a large tarball into a small zip archive."""

import ast
import fnmatch
import hashlib
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from tflite_forge.core.errors import InputError
from tflite_forge.recipe.model import Excerpt, FileLists

ZIP_TIMESTAMP = (1980, 1, 1, 0, 0, 0)


def hash_zip_contents(zip_path: Path) -> str:
    """Return the SHA-256 of the `sha256sum` output for the files in `zip_path`, sorted by name.

    The hash does not depend on the compressor. Return "" if the file is not a valid zip archive.
    """
    listing_digest = hashlib.sha256()
    try:
        with zipfile.ZipFile(zip_path) as archive:
            for entry in sorted(archive.infolist(), key=lambda entry: entry.filename):
                if entry.is_dir():
                    continue
                with archive.open(entry) as stream:
                    file_digest = hashlib.file_digest(stream, "sha256")  # type: ignore[call-overload]
                listing_digest.update(f"{file_digest.hexdigest()}  {entry.filename}\n".encode())
    except zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError, RuntimeError, ValueError:
        return ""
    return listing_digest.hexdigest()


def write_excerpt(
    excerpt: Excerpt, tarball_path: Path, zip_path: Path, report_progress: Callable[[int, int], None]
) -> None:
    """Copy the files that `excerpt` selects from `tarball_path` to `zip_path`, in a single pass.

    `report_progress` receives the number of bytes read and the size of the tarball.
    """
    keep_pattern = _compile_path_patterns(excerpt.keep)
    omit_pattern = _compile_path_patterns(excerpt.omit)
    listed_paths: set[str] = set()
    total_bytes = tarball_path.stat().st_size
    try:
        with (
            tarball_path.open("rb") as stream,
            tarfile.open(fileobj=stream) as tarball,
            zipfile.ZipFile(zip_path, "w") as zip_archive,
        ):
            for entry in _iter_tar_entries(tarball):
                report_progress(stream.tell(), total_bytes)
                name = "/".join(entry.name.split("/")[excerpt.tarball.strip :])
                is_selected = name in listed_paths or (
                    keep_pattern.match(name) and not omit_pattern.match(name)
                )
                if is_selected and entry.isfile() and (entry_stream := tarball.extractfile(entry)):
                    content = entry_stream.read()
                    zip_archive.writestr(zipfile.ZipInfo(name, ZIP_TIMESTAMP), content, zipfile.ZIP_DEFLATED)
                    if excerpt.lists and fnmatch.fnmatchcase(name, excerpt.lists.files):
                        listed_paths.update(_iter_listed_paths(excerpt.lists, name, content))
    except (tarfile.TarError, lzma.LZMAError, zlib.error, EOFError) as error:
        raise InputError(
            f"{tarball_path.name} is not a tarball: {error}.",
            "Set the excerpt's `tarball` to a tar archive.",
        ) from error


def _iter_tar_entries(tarball: tarfile.TarFile) -> Iterator[tarfile.TarInfo]:
    """Yield each entry without caching it. tarfile's cache uses nearly 1 GB for a million entries."""
    while entry := tarball.next():
        tarball.members.clear()  # type: ignore[attr-defined]
        yield entry


def _compile_path_patterns(patterns: Iterable[str]) -> re.Pattern[str]:
    """Compile glob `patterns`, each of which matches a file, or a directory and everything in it."""
    expressions = []
    for pattern in patterns:
        expressions.append(fnmatch.translate(pattern))
        expressions.append(fnmatch.translate(f"{pattern.rstrip('/')}/*"))
    return re.compile("|".join(expressions) or "(?!)")


def _iter_listed_paths(file_lists: FileLists, file_name: str, starlark_source: bytes) -> Iterator[str]:
    """Yield the paths in the list variables of `starlark_source` that match `file_lists.variables`."""
    try:
        statements = ast.parse(starlark_source).body
    except (SyntaxError, ValueError) as error:
        raise InputError(
            f"{file_name} is not valid Starlark: {error}.", "Correct the excerpt's `lists`."
        ) from error
    for statement in statements:
        match statement:
            case ast.Assign([ast.Name(variable)], ast.List(items)):
                if not fnmatch.fnmatchcase(variable, file_lists.variables):
                    continue
                for item in items:
                    if isinstance(item, ast.Constant):
                        yield f"{file_lists.root}/{item.value!s}"
