"""Streaming the entries of zip and tar archives. This module never writes an entry to disk."""

import errno
import lzma
import os
import struct
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from stat import S_ISLNK, S_IXUSR
from typing import IO, NamedTuple, cast

from tflite_forge.binary import sniff
from tflite_forge.core.errors import InputError

MAX_ENTRY_COUNT = 100_000
MAX_UNPACKED_BYTES = 4 << 30
MAX_NESTING_DEPTH = 4
MAX_PATH_LENGTH = 4096
MAX_CENTRAL_DIRECTORY_BYTES = 32 << 20
MANUAL_UNPACK_HINT = "Unpack the archive manually, and pass the part that you need to --path."

_ZIP_ENCRYPTED_FLAG = 1
_FORMAT_ERRORS = (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, struct.error)


class Entry(NamedTuple):
    name: str
    """A relative POSIX path that cannot escape the archive."""
    open: Callable[[], IO[bytes]] | None
    """A function that opens the content, or None for a directory, a link or an encrypted entry."""
    link_target: str = ""
    """The target of a link, relative to the entry's directory."""
    is_encrypted: bool = False
    zip_offset: int | None = None
    """The offset of the content in a zip archive that stores it uncompressed, or else None."""
    is_executable: bool = False


class ArchiveLimits:
    """The entry count and size limits, which the archive at `path` shares with its nested archives."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._entry_count = 0
        self._unpacked_bytes = 0

    def add_entries(self, entry_count: int, unpacked_bytes: int) -> None:
        self._entry_count += entry_count
        self._unpacked_bytes += unpacked_bytes
        self.check_limit(self._entry_count <= MAX_ENTRY_COUNT, f"{MAX_ENTRY_COUNT:,} entries")
        self.check_limit(
            self._unpacked_bytes <= MAX_UNPACKED_BYTES, f"{MAX_UNPACKED_BYTES >> 30} GiB unpacked"
        )

    def check_limit(self, is_within_limit: bool, limit_description: str) -> None:
        if not is_within_limit:
            raise InputError(f"{self._path} exceeds the limit of {limit_description}.", MANUAL_UNPACK_HINT)


@contextmanager
def open_archive(file: IO[bytes], path: str, limits: ArchiveLimits) -> Iterator[Iterator[Entry]]:
    """Yield the entries of `file`. Corruption, even if the block detects it, raises an InputError."""
    file.seek(0)
    iter_entries = _iter_zip_entries if file.read(4) in sniff.ZIP_MAGICS else _iter_tar_entries
    file.seek(0)
    try:
        yield iter_entries(file, limits)
    except NotImplementedError as error:
        raise InputError(f"{path} cannot be unpacked: {error}.", MANUAL_UNPACK_HINT) from error
    except (*_FORMAT_ERRORS, ValueError, OverflowError, OSError) as error:
        if isinstance(error, OSError) and error.errno and error.errno != errno.EINVAL:
            raise  # This is an I/O error: gzip and bz2 report corruption as an OSError without an errno.
        reason = str(error).splitlines()[0].rstrip(":") if str(error) else "unexpected end of file"
        raise InputError(
            f"{path} is truncated or corrupt, or is not a zip or tar archive: {reason}.",
            sniff.CORRUPT_FILE_HINT,
        ) from error


def _sanitize_entry_name(name: str, limits: ArchiveLimits) -> str:
    limits.check_limit(len(name) <= MAX_PATH_LENGTH, f"{MAX_PATH_LENGTH:,} characters in a path")
    parts = name.replace("\\", "/").split("/")
    return "/".join(part for part in parts if part not in ("", ".", ".."))


def _iter_zip_entries(file: IO[bytes], limits: ArchiveLimits) -> Iterator[Entry]:
    _check_central_directory_size(file, limits)
    with zipfile.ZipFile(file) as archive:
        members = archive.infolist()
        limits.add_entries(len(members), sum(member.file_size for member in members))
        for member in members:
            name = _sanitize_entry_name(member.filename, limits)
            is_encrypted = bool(member.flag_bits & _ZIP_ENCRYPTED_FLAG)
            if member.filename.endswith(("/", "\\")) or is_encrypted:
                yield Entry(name, None, is_encrypted=is_encrypted)
            elif S_ISLNK(member.external_attr >> 16):
                with archive.open(member) as stream:
                    yield Entry(name, None, link_target=stream.read(MAX_PATH_LENGTH).decode(errors="replace"))
            else:
                yield Entry(name, partial(archive.open, member), zip_offset=_read_zip_offset(file, member))


def _check_central_directory_size(file: IO[bytes], limits: ArchiveLimits) -> None:
    """Check the Zip64 end record, because zipfile parses the entire central directory when it opens a file.

    Only a Zip64 central directory can be large enough to matter.
    """
    file_size = file.seek(0, os.SEEK_END)
    file.seek(max(file_size - 0x10100, 0))
    tail = file.read()
    end_record_offset = tail.rfind(b"PK\x05\x06")
    zip64_record_offset = end_record_offset - 76
    if zip64_record_offset >= 0 and tail.startswith(b"PK\x06\x06", zip64_record_offset):
        entry_count, directory_bytes = struct.unpack_from("<QQ", tail, zip64_record_offset + 32)
        limits.check_limit(entry_count <= MAX_ENTRY_COUNT, f"{MAX_ENTRY_COUNT:,} entries")
        limits.check_limit(
            directory_bytes <= MAX_CENTRAL_DIRECTORY_BYTES,
            f"{MAX_CENTRAL_DIRECTORY_BYTES >> 20} MiB of entry names",
        )


def _read_zip_offset(file: IO[bytes], member: zipfile.ZipInfo) -> int | None:
    """Return the offset of the data after the local header of `member`, or None if it is compressed."""
    if member.compress_type != zipfile.ZIP_STORED:
        return None
    file.seek(member.header_offset + 26)
    name_length, extra_length = struct.unpack("<HH", file.read(4))
    return member.header_offset + 30 + int(name_length + extra_length)


def _iter_tar_entries(file: IO[bytes], limits: ArchiveLimits) -> Iterator[Entry]:
    with tarfile.open(fileobj=file, errors="replace") as archive:
        for member in iter(archive.next, None):
            limits.add_entries(1, max(member.size, 0))
            name = _sanitize_entry_name(member.name, limits)
            if member.isreg():
                open_member = cast(Callable[[], IO[bytes]], partial(archive.extractfile, member))
                yield Entry(name, open_member, is_executable=bool(member.mode & S_IXUSR))
            elif member.islnk():
                # The target of a hard link is relative to the archive's root.
                link_target = "../" * name.count("/") + _sanitize_entry_name(member.linkname, limits)
                yield Entry(name, None, link_target=link_target)
            else:
                yield Entry(name, None, link_target=member.linkname)
            cast(list[object], vars(archive)["members"]).clear()  # tarfile would cache all headers.
        # tarfile stops without an error at a truncated or corrupt header. A complete archive ends in zeros.
        stream = cast(IO[bytes], archive.fileobj)
        if stream.tell() - archive.offset < tarfile.BLOCKSIZE or stream.read(1 << 20).strip(b"\0"):
            raise EOFError("the end-of-archive marker is missing")
