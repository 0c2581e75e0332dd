"""Reading the slices of a binary file, including fat binaries and static archives."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import IO

from tflite_forge.binary import macho, sniff
from tflite_forge.binary.facts import UNKNOWN_PLATFORM, SliceFacts, SymbolCollector
from tflite_forge.binary.file_range import CorruptFileError, FileRange, MalformedFileError
from tflite_forge.core.errors import InputError
from tflite_forge.core.versions import parse_version

AR_HEADER_SIZE = 60
MAX_ARCHIVE_ARCH_COUNT = 32


def read_slices(path: Path) -> list[SliceFacts]:
    """Return the facts of every architecture in a Mach-O, ELF or PE file, or in a static archive."""
    if not path.is_file():
        raise InputError(f"{path} is not a file.", "Pass a library, an object file or an executable.")
    with path.open("rb") as file:
        header = file.read(sniff.HEADER_BYTES)
        if not sniff.is_binary(header, path.name):
            raise sniff.create_file_type_error(str(path), header, "a binary")
        slices = read_slices_from_file(file, str(path))
    if not slices:
        raise InputError(f"{path} {sniff.NO_CODE_REASON}.", "Pass the library that this file belongs to.")
    return [apply_default_elf_platform(facts, "linux") for facts in slices]


def apply_default_elf_platform(facts: SliceFacts, platform: str) -> SliceFacts:
    """Return `facts`, with `platform` if it is an ELF file that indicates neither glibc nor Android."""
    if facts.format == "elf" and facts.platform == UNKNOWN_PLATFORM:
        return replace(facts, platform=platform)
    return facts


def read_slices_from_file(file: IO[bytes], name: str) -> list[SliceFacts]:
    """Return the slices of `file`. The list is empty for debug data, import libraries and bitcode."""
    file_range = FileRange(file, 0, file.seek(0, os.SEEK_END))
    try:
        is_fat = file_range.peek_bytes(0, 4) in sniff.FAT_MAGICS
        thin_ranges = _split_fat_binary(file_range) if is_fat else [file_range]
        return [facts for thin_range in thin_ranges for facts in _read_thin_file(thin_range)]
    except MalformedFileError as error:
        raise InputError(f"{name} is {error}.", sniff.CORRUPT_FILE_HINT) from error


def _split_fat_binary(file_range: FileRange) -> list[FileRange]:
    magic, slice_count = file_range.unpack_record(">4sI", 0, "the fat header")
    if not 0 < slice_count <= sniff.MAX_FAT_SLICE_COUNT:
        raise CorruptFileError(f"the fat header declares {slice_count:,} architectures")
    records = file_range.iter_records(sniff.FAT_MAGICS[magic], 8, slice_count, "the fat header")
    slice_ranges = [file_range.get_subrange(offset, size, "a slice") for offset, size in records]
    valid_magics = (*macho.MAGICS, sniff.AR_MAGIC, *sniff.BITCODE_MAGICS)
    for slice_range in slice_ranges:
        if not slice_range.peek_bytes(0, 8).startswith(valid_magics):
            raise CorruptFileError(f"the slice at byte {slice_range.start:,} is not Mach-O")
    return slice_ranges


def _read_thin_file(file_range: FileRange) -> list[SliceFacts]:
    if file_range.peek_bytes(0, 8) == sniff.AR_MAGIC:
        return _read_static_archive(file_range)
    symbols = SymbolCollector()
    facts = _read_image(file_range, symbols)
    return [symbols.merge_into(facts)] if facts else []


def _read_image(file_range: FileRange, symbols: SymbolCollector) -> SliceFacts | None:
    """Dispatch on the magic number. The ELF and PE readers are imported lazily to keep start-up fast."""
    magic = file_range.peek_bytes(0, 4)
    is_embedded = file_range.start > 0
    if magic in macho.MAGICS:
        return macho.read_image(file_range, symbols)
    if magic == sniff.ELF_MAGIC:
        from tflite_forge.binary import elf

        return elf.read_image(file_range, symbols)
    if magic.startswith(sniff.PE_MAGIC) and not is_embedded:
        from tflite_forge.binary import pe

        return pe.read_image(file_range, symbols)
    if magic in sniff.BITCODE_MAGICS or is_embedded:
        return None
    raise MalformedFileError(f"truncated or corrupt: the magic number {magic.hex()} is unknown")


def _read_static_archive(file_range: FileRange) -> list[SliceFacts]:
    """Return one slice per architecture among the members. Nearly all archives have a single one."""
    slices_by_machine: dict[bytes, tuple[SymbolCollector, SliceFacts]] = {}
    bitcode_count = 0
    for member in _iter_archive_members(file_range):
        header = member.peek_bytes(0, 20)
        if header.startswith(sniff.BITCODE_MAGICS):
            bitcode_count += 1
        machine = header[18:20] if header.startswith(sniff.ELF_MAGIC) else header[4:8]  # e_machine or cputype
        symbols, previous_facts = slices_by_machine.get(machine) or (SymbolCollector(), None)
        if facts := _read_image(member, symbols):
            if previous_facts:
                facts = _select_strictest_member(previous_facts, facts)
            slices_by_machine[machine] = (symbols, facts)
        if len(slices_by_machine) > MAX_ARCHIVE_ARCH_COUNT:
            raise CorruptFileError(f"the members have more than {MAX_ARCHIVE_ARCH_COUNT} architectures")
    return [
        symbols.merge_into(replace(facts, kind="archive", bitcode_member_count=bitcode_count))
        for symbols, facts in slices_by_machine.values()
    ]


def _select_strictest_member(*members: SliceFacts) -> SliceFacts:
    """Return the member with the highest `min_os`, preferring a known platform. Assembly often has none."""
    return max(members, key=lambda facts: (facts.platform != UNKNOWN_PLATFORM, parse_version(facts.min_os)))


def _iter_archive_members(file_range: FileRange) -> Iterator[FileRange]:
    offset = len(sniff.AR_MAGIC)
    while offset < file_range.size:
        name, size_field, terminator = file_range.unpack_record("16s32x10s2s", offset, "a member's header")
        # BSD archives store a long name before the member's data, and write `#1/<length>` as the name.
        name_length_field = name[3:].strip() if name.startswith(b"#1/") else b"0"
        if terminator != b"`\n" or not size_field.strip().isdigit() or not name_length_field.isdigit():
            raise CorruptFileError(f"the member header at byte {file_range.start + offset:,} is invalid")
        size = int(size_field)
        name_length = min(int(name_length_field), size)
        member = file_range.get_subrange(offset + AR_HEADER_SIZE, size, "a member")
        yield member.get_subrange(name_length, size - name_length, "a member")
        offset += AR_HEADER_SIZE + size + size % 2
