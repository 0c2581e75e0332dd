"""Unpacking untrusted zip and tar archives without writing outside the output directory."""

import os
import posixpath
import shutil
import zipfile
from pathlib import Path

from tflite_forge.binary import archives, sniff
from tflite_forge.core.errors import InputError
from tflite_forge.core.files import is_path_traversal

MAX_DIRECTORY_DEPTH = 64
_INVALID_ARCHIVE_HINT = "Get a new copy of the archive from its publisher. None of its files were used."


def unpack_archive(
    archive_path: Path,
    output_directory: Path,
    display_name: str = "",
    *,
    preserve_links_and_modes: bool = False,
) -> None:
    """Extract `archive_path` into `output_directory`, which the caller must discard after an error.

    Errors refer to the archive as `display_name`. If `preserve_links_and_modes` is true, links and
    executable bits are restored, which a source build requires.
    """
    display_name = display_name or str(archive_path)
    link_targets: dict[Path, str] = {}
    limits = archives.ArchiveLimits(display_name)
    with archive_path.open("rb") as file, archives.open_archive(file, display_name, limits) as entries:
        is_zip = file.peek(4).startswith(sniff.ZIP_MAGICS)
        for entry in entries:
            depth = entry.name.count("/")
            limits.check_limit(depth <= MAX_DIRECTORY_DEPTH, f"{MAX_DIRECTORY_DEPTH} nested directories")
            target = posixpath.normpath(posixpath.join(posixpath.dirname(entry.name), entry.link_target))
            _reject_path_traversal(display_name, entry.name, target)
            _extract_entry(display_name, entry, output_directory)
            if preserve_links_and_modes and entry.link_target:
                link_targets[output_directory / entry.name] = entry.link_target
            elif preserve_links_and_modes and entry.is_executable:
                (output_directory / entry.name).chmod(0o755)
        # Symlinks are created last, so that no file is written through a symlink.
        _create_symlinks(display_name, link_targets, output_directory)
        if is_zip:
            # The entry names above were sanitized. A zip archive that needed it is untrustworthy.
            for raw_name in zipfile.ZipFile(file).namelist():
                _reject_path_traversal(display_name, raw_name, raw_name)


def _create_symlinks(display_name: str, link_targets: dict[Path, str], output_directory: Path) -> None:
    for path, link_target in link_targets.items():
        relative_parent = os.path.relpath(os.path.realpath(path.parent), output_directory.resolve())
        _reject_path_traversal(display_name, path.name, relative_parent)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to(link_target)


def _reject_path_traversal(display_name: str, entry_name: str, relative_path: str) -> None:
    if is_path_traversal(relative_path):
        raise InputError(
            f"{display_name} contains {entry_name!r}, which points outside the output directory.",
            _INVALID_ARCHIVE_HINT,
        )


def _extract_entry(display_name: str, entry: archives.Entry, output_directory: Path) -> None:
    if entry.is_encrypted:
        raise InputError(
            f"{display_name} requires a password.", "Unpack it manually, and pass the resulting directory."
        )
    if not entry.open:
        return
    path = output_directory / entry.name
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with entry.open() as source, path.open("wb") as destination:
            shutil.copyfileobj(source, destination)
    except FileExistsError, NotADirectoryError, IsADirectoryError:
        raise InputError(
            f"{display_name} contains {entry.name!r} as both a file and a directory.", _INVALID_ARCHIVE_HINT
        ) from None
