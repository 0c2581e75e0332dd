"""Bounds-checked reads of byte ranges, so that a large file is never loaded into memory.

A `description` parameter names the data in error messages, as in "the symbol table".
"""

import itertools
import struct
from collections.abc import Iterator
from typing import IO, Any

RECORDS_PER_READ = 2048
MAX_READ_BYTES = 64 << 20
MAX_CACHED_STRING_TABLE_BYTES = 16 << 20
MAX_BATCHED_NAME_BYTES = 2048
MAX_NAME_BYTES = 1 << 20


class MalformedFileError(Exception):
    """The bytes violate their file format. The message completes the sentence "<file> is ..."."""


class CorruptFileError(MalformedFileError):
    """A field has an invalid value, which `reason` describes."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"corrupt: {reason}")


class FileRange:
    """The `size` bytes of `file` that begin at `start`. Method offsets are relative to `start`."""

    def __init__(self, file: IO[bytes], start: int, size: int) -> None:
        self.file = file
        self.start = start
        self.size = size

    def check_bounds(self, offset: int, size: int, description: str) -> None:
        if size and offset + size > self.size:
            raise MalformedFileError(
                f"truncated or corrupt: {description} would end at byte {self.start + offset + size:,}, "
                f"but the data ends at byte {self.start + self.size:,}"
            )

    def get_subrange(self, offset: int, size: int, description: str) -> FileRange:
        self.check_bounds(offset, size, description)
        return FileRange(self.file, self.start + offset if size else self.start, size)

    def peek_bytes(self, offset: int, size: int) -> bytes:
        """Return `size` bytes at `offset`, or fewer if the range ends earlier."""
        if offset >= self.size:
            return b""
        self.file.seek(self.start + offset)
        return self.file.read(min(size, self.size - offset))

    def read_bytes(self, offset: int, size: int, description: str) -> bytes:
        """Return exactly `size` bytes at `offset`, or raise MalformedFileError."""
        self.check_bounds(offset, size, description)
        if size > MAX_READ_BYTES:
            raise MalformedFileError(
                f"too large to read: {description} exceeds the limit of {MAX_READ_BYTES >> 20} MiB"
            )
        return self.peek_bytes(offset, size)

    def unpack_record(self, record_format: str, offset: int, description: str) -> tuple[Any, ...]:
        data = self.read_bytes(offset, struct.calcsize(record_format), description)
        return struct.unpack(record_format, data)

    def iter_record_batches(
        self, record_format: str, offset: int, record_count: int, description: str
    ) -> Iterator[list[tuple[Any, ...]]]:
        record_size = struct.calcsize(record_format)
        self.check_bounds(offset, record_count * record_size, description)
        for first_index in range(0, record_count, RECORDS_PER_READ):
            batch_length = min(RECORDS_PER_READ, record_count - first_index)
            data = self.read_bytes(
                offset + first_index * record_size, batch_length * record_size, description
            )
            yield list(struct.iter_unpack(record_format, data))

    def iter_records(
        self, record_format: str, offset: int, record_count: int, description: str
    ) -> Iterator[tuple[Any, ...]]:
        batches = self.iter_record_batches(record_format, offset, record_count, description)
        return itertools.chain.from_iterable(batches)


class BoundedNameDecoder:
    """A decoder that limits the total size of the names in a table.

    Names can share bytes, so a corrupt table can expand to far more than `table_size` bytes.
    """

    def __init__(self, table_size: int) -> None:
        self._remaining_bytes = (16 << 20) + 64 * table_size

    def decode_name(self, name: bytes) -> str:
        self._remaining_bytes -= len(name)
        if self._remaining_bytes < 0 or len(name) > MAX_NAME_BYTES:
            raise CorruptFileError("the symbol names overlap")
        return name.decode(errors="replace")


class StringTable:
    """A table of NUL-terminated names, indexed by offset."""

    def __init__(self, table: FileRange) -> None:
        self._table = table
        self._cache = table.peek_bytes(0, table.size) if table.size <= MAX_CACHED_STRING_TABLE_BYTES else b""
        self._decoder = BoundedNameDecoder(table.size)

    def __getitem__(self, offset: int) -> str:
        if not self._cache:
            return self._decoder.decode_name(self._read_uncached_name(offset))
        end = self._cache.find(0, offset)
        if end < 0:
            raise CorruptFileError(f"the symbol name at offset {offset:,} is outside the string table")
        return self._decoder.decode_name(self._cache[offset:end])

    def get_names(self, offsets: list[int]) -> list[str]:
        """Return the names at `offsets`. Decoding them in a batch is faster than separate lookups."""
        cache = self._cache
        ends = [cache.find(0, offset, offset + MAX_BATCHED_NAME_BYTES) for offset in offsets]
        if not ends or -1 in ends:
            return [self[offset] for offset in offsets]
        joined_names = b"\0".join([cache[offset:end] for offset, end in zip(offsets, ends, strict=True)])
        return joined_names.decode(errors="replace").split("\0")

    def _read_uncached_name(self, offset: int) -> bytes:
        for size in (512, 16384, MAX_NAME_BYTES):
            name, terminator, _ = self._table.peek_bytes(offset, size).partition(b"\0")
            if terminator:
                return name
        raise CorruptFileError(f"the symbol name at offset {offset:,} is outside the string table")
