"""Reading Windows DLLs and executables with pefile."""

import mmap
from typing import Any

import pefile

from tflite_forge.binary.facts import SliceFacts, SymbolCollector
from tflite_forge.binary.file_range import CorruptFileError, FileRange, MalformedFileError, StringTable

ARCHES = {0x8664: "x86_64", 0x14C: "x86", 0xAA64: "aarch64", 0x1C4: "armv7"}
EXPORT_DIRECTORY_INDEX = 0
IMPORT_DIRECTORY_INDEX = 1
CERTIFICATE_DIRECTORY_INDEX = 4
MAX_EXPORT_COUNT = 0x10000
COFF_SYMBOL_FORMAT = "<8s4xh3xB"
COFF_SYMBOL_SIZE = 18


def read_image(file_range: FileRange, symbols: SymbolCollector) -> SliceFacts:
    """Return the header's facts and add the symbol names to `symbols`. `file_range` must span the file."""
    with mmap.mmap(file_range.file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        try:
            return _parse_image(pefile.PE(data=data, fast_load=True), file_range, symbols)
        except MalformedFileError, OSError:
            raise
        except Exception as error:  # pefile raises arbitrary exception types for corrupt fields.
            raise MalformedFileError(f"truncated or corrupt: {getattr(error, 'value', error)}") from error


def _parse_image(image: Any, file_range: FileRange, symbols: SymbolCollector) -> SliceFacts:
    _check_not_truncated(image, file_range)
    _add_exports(image, file_range, symbols)
    _add_coff_symbols(image.FILE_HEADER, file_range, symbols)
    image.parse_data_directories([IMPORT_DIRECTORY_INDEX])
    libraries = getattr(image, "DIRECTORY_ENTRY_IMPORT", [])
    for library in libraries:
        for entry in library.imports:
            if entry.name:
                symbols.undefined.add(entry.name.decode(errors="replace"))
    header = image.OPTIONAL_HEADER
    machine = image.FILE_HEADER.Machine
    return SliceFacts(
        format="pe",
        kind="shared" if image.is_dll() else "executable",
        arch=ARCHES.get(machine, f"machine-{machine:#x}"),
        platform="windows",
        min_os=f"{header.MajorSubsystemVersion}.{header.MinorSubsystemVersion}",
        needed=tuple(library.dll.decode(errors="replace") for library in libraries),
    )


def _check_not_truncated(image: Any, file_range: FileRange) -> None:
    """Raise MalformedFileError for a truncated file, which pefile parses partially without an error."""
    expected_count = image.FILE_HEADER.NumberOfSections
    if len(image.sections) != expected_count:
        raise MalformedFileError(
            f"truncated or corrupt: only {len(image.sections)} of {expected_count} sections are present"
        )
    for section in image.sections:
        file_range.check_bounds(section.PointerToRawData, section.SizeOfRawData, "a section")
    directories = image.OPTIONAL_HEADER.DATA_DIRECTORY
    if len(directories) > CERTIFICATE_DIRECTORY_INDEX:
        certificates = directories[CERTIFICATE_DIRECTORY_INDEX]
        file_range.check_bounds(certificates.VirtualAddress, certificates.Size, "the signature")


def _add_exports(image: Any, file_range: FileRange, symbols: SymbolCollector) -> None:
    """Add the name table that GetProcAddress searches. pefile truncates its export list for large DLLs."""
    directories = image.OPTIONAL_HEADER.DATA_DIRECTORY
    if not directories or not directories[EXPORT_DIRECTORY_INDEX].VirtualAddress:
        return
    directory_offset = image.get_offset_from_rva(directories[EXPORT_DIRECTORY_INDEX].VirtualAddress)
    export_count, table_rva = file_range.unpack_record("<24xI4xI", directory_offset, "the export table")
    if export_count > MAX_EXPORT_COUNT:
        raise CorruptFileError(f"the export table declares {export_count:,} names")
    strings = StringTable(file_range)
    table_offset = image.get_offset_from_rva(table_rva) if export_count else 0
    for (name_rva,) in file_range.iter_records("<I", table_offset, export_count, "the export table"):
        symbols.exports.add(strings[image.get_offset_from_rva(name_rva)])


def _add_coff_symbols(header: Any, file_range: FileRange, symbols: SymbolCollector) -> None:
    """Add the definitions in the COFF symbol table, which MinGW's linkers keep in an image."""
    table_offset = header.PointerToSymbolTable
    symbol_count = header.NumberOfSymbols
    if not table_offset or not symbol_count:
        return
    strings_offset = table_offset + symbol_count * COFF_SYMBOL_SIZE
    (strings_size,) = file_range.unpack_record("<I", strings_offset, "the string table")
    strings = StringTable(file_range.get_subrange(strings_offset, strings_size, "the string table"))
    has_underscore_prefix = ARCHES.get(header.Machine) == "x86"
    records = file_range.iter_records(COFF_SYMBOL_FORMAT, table_offset, symbol_count, "the symbol table")
    skip_count = 0
    for name_field, section_number, auxiliary_count in records:
        if skip_count:
            skip_count -= 1
            continue
        skip_count = auxiliary_count
        if section_number > 0:
            inline_name = name_field.partition(b"\0")[0].decode(errors="replace")
            name = inline_name or strings[int.from_bytes(name_field[4:], "little")]
            symbols.hidden.add(name.removeprefix("_") if has_underscore_prefix else name)
