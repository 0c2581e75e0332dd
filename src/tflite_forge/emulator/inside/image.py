"""The memory image of one Mach-O file. llvm-objdump decodes its fixups and exports."""

import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from .tools import Tools, run_tool

LC_SEGMENT_64 = 0x19
LC_MAIN = 0x80000028
S_MOD_INIT_FUNC_POINTERS = 0x9
S_THREAD_LOCAL_REGULAR = 0x11
S_THREAD_LOCAL_ZEROFILL = 0x12
S_THREAD_LOCAL_VARIABLES = 0x13
S_INIT_FUNC_OFFSETS = 0x16
SECTION_TYPE_MASK = 0xFF

POINTER = struct.Struct("<Q")
MACH_HEADER = struct.Struct("<16xI12x")
"""The number of load commands."""
LOAD_COMMAND = struct.Struct("<II")
"""The type and the size."""
SEGMENT_COMMAND = struct.Struct("<24x4Q4xII4x")
"""The address, size, file offset, file size, initial protection and number of sections."""
SECTION_HEADER = struct.Struct("<32x2Q16xI12x")
"""The address, size and flags."""

OBJDUMP_TABLE_FLAGS = ("--rebase", "--bind", "--lazy-bind", "--weak-bind", "--exports-trie", "--dyld-info")
WEAK_LOOKUP = "weak"
"""The `library` of a weak binding, which resolves to the first image that defines the symbol."""


@dataclass(frozen=True)
class Segment:
    address: int
    size: int
    protection: int


@dataclass(frozen=True)
class Section:
    address: int
    size: int
    type: int


@dataclass(frozen=True)
class Binding:
    address: int
    symbol: str
    library: str
    addend: int = 0
    is_optional: bool = False


class Image:
    def __init__(self, path: Path, base_address: int, tools: Tools) -> None:
        self.path = path
        self.base_address = base_address
        self.memory = bytearray()
        self.segments: list[Segment] = []
        self.sections: list[Section] = []
        self.exports: dict[str, int] = {}
        self.bindings: list[Binding] = []
        self.entry_address = 0
        self._slide = 0
        self._tools = tools
        self._parse_load_commands(path.read_bytes())
        self._apply_dyld_tables(self._read_dyld_tables())

    def __contains__(self, address: int) -> bool:
        return 0 <= address - self.base_address < len(self.memory)

    def read_pointer(self, address: int) -> int:
        return int(POINTER.unpack_from(self.memory, address - self.base_address)[0])

    def write_pointer(self, address: int, value: int) -> None:
        POINTER.pack_into(self.memory, address - self.base_address, value % 2**64)

    def iter_initializers(self) -> Iterator[int]:
        """Yield the address of each static initializer."""
        for section in self.sections:
            start = section.address - self.base_address
            content = self.memory[start : start + section.size]
            if section.type == S_MOD_INIT_FUNC_POINTERS:
                yield from (address for (address,) in POINTER.iter_unpack(content))
            elif section.type == S_INIT_FUNC_OFFSETS:
                yield from (self.base_address + offset for (offset,) in struct.iter_unpack("<I", content))

    def list_functions(self) -> list[tuple[int, str]]:
        """Return the address and the demangled name of each text symbol, sorted by address."""
        nm = self._tools.get_program("llvm-nm-21")
        functions = []
        for line in run_tool(nm, "--defined-only", "--demangle", "-n", self.path).splitlines():
            columns = line.split(maxsplit=2)
            if columns[1] in "tT":
                functions.append((int(columns[0], 16) + self._slide, columns[2]))
        return functions

    def _parse_load_commands(self, content: bytes) -> None:
        (command_count,) = MACH_HEADER.unpack_from(content)
        offset = MACH_HEADER.size
        for _ in range(command_count):
            command_type, command_size = LOAD_COMMAND.unpack_from(content, offset)
            if command_type == LC_MAIN:
                (entry_offset,) = POINTER.unpack_from(content, offset + LOAD_COMMAND.size)
                self.entry_address = self.base_address + entry_offset
            elif command_type == LC_SEGMENT_64:
                self._map_segment(content, offset)
            offset += command_size

    def _map_segment(self, content: bytes, command_offset: int) -> None:
        fields = SEGMENT_COMMAND.unpack_from(content, command_offset)
        address, size, file_offset, file_size, protection, section_count = fields
        if not protection:
            return
        if not self.segments:
            self._slide = self.base_address - address
        self.segments.append(Segment(address + self._slide, size, protection))
        padding_size = address + self._slide - self.base_address - len(self.memory)
        self.memory += bytes(padding_size)
        self.memory += content[file_offset : file_offset + file_size].ljust(size, b"\0")
        headers_offset = command_offset + SEGMENT_COMMAND.size
        headers = content[headers_offset : headers_offset + SECTION_HEADER.size * section_count]
        for section_address, section_size, flags in SECTION_HEADER.iter_unpack(headers):
            section_type = flags & SECTION_TYPE_MASK
            self.sections.append(Section(section_address + self._slide, section_size, section_type))

    def _read_dyld_tables(self) -> dict[str, str]:
        """Return the text of each table that llvm-objdump prints, by title."""
        objdump = self._tools.get_program("llvm-objdump-21")
        listing = run_tool(objdump, "--macho", *OBJDUMP_TABLE_FLAGS, self.path)
        _, *parts = re.split(r"^(\w[\w ]+ (?:table|trie|information)):$", listing, flags=re.MULTILINE)
        return dict(zip(parts[::2], parts[1::2], strict=True))

    def _iter_rows(self, table: str) -> Iterator[tuple[int, list[str]]]:
        """Yield the relocated address of each row of `table`, and the columns that follow it."""
        for line in table.splitlines():
            if match := re.search(r"(?:^| )0x([0-9A-Fa-f]+) (.*)", line):
                yield int(match[1], 16) + self._slide, match[2].split()

    def _apply_dyld_tables(self, tables: dict[str, str]) -> None:
        """Apply the rebases, and record the exports and the bindings."""
        for address, (symbol, *_) in self._iter_rows(tables["Exports trie"]):
            self.exports[symbol] = address
        for address, _ in self._iter_rows(tables["Rebase table"]):
            self.write_pointer(address, self.read_pointer(address) + self._slide)
        for address, (_, addend, library, symbol, *flags) in self._iter_rows(tables["Bind table"]):
            self.bindings.append(Binding(address, symbol, library, int(addend), is_optional=bool(flags)))
        for address, (library, symbol, *flags) in self._iter_rows(tables["Lazy bind table"]):
            self.bindings.append(Binding(address, symbol, library, is_optional=bool(flags)))
        for address, (_, addend, symbol) in self._iter_rows(tables["Weak bind table"]):
            self.bindings.append(Binding(address, symbol, WEAK_LOOKUP, int(addend)))
        for address, (_, fixup_type, *columns) in self._iter_rows(tables["dyld information"]):
            if fixup_type == "rebase":
                self.write_pointer(address, int(columns[0], 16) + self._slide)
            else:
                addend, library, symbol, *flags = columns
                binding = Binding(address, symbol, library, int(addend, 16), is_optional=bool(flags))
                self.bindings.append(binding)
