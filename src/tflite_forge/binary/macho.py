"""Reading thin Mach-O images and objects. The constants are from Apple's mach-o/loader.h and nlist.h."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass, field

from tflite_forge.binary.facts import UNKNOWN_PLATFORM, Kind, SliceFacts, SymbolCollector
from tflite_forge.binary.file_range import CorruptFileError, FileRange, StringTable
from tflite_forge.binary.trie import iter_exported_names

MAGICS = {  # A value is the byte order and whether addresses have 64 bits.
    b"\xcf\xfa\xed\xfe": ("<", True),
    b"\xce\xfa\xed\xfe": ("<", False),
    b"\xfe\xed\xfa\xcf": (">", True),
    b"\xfe\xed\xfa\xce": (">", False),
}
KINDS: dict[int, Kind] = {1: "object", 2: "executable", 6: "shared", 7: "shared", 8: "shared"}
MAX_FILE_TYPE = 14
CPUS = {7: "i386", 0x1000007: "x86_64", 12: "arm", 0x100000C: "arm64", 0x200000C: "arm64_32", 18: "ppc"}
SUBTYPES = {
    ("arm", 6): "armv6",
    ("arm", 9): "armv7",
    ("arm", 11): "armv7s",
    ("arm", 12): "armv7k",
    ("arm64", 2): "arm64e",
    ("x86_64", 8): "x86_64h",
}
PLATFORMS = {
    1: "macos",
    2: "ios",
    3: "tvos",
    4: "watchos",
    6: "ios-maccatalyst",
    7: "ios-simulator",
    8: "tvos-simulator",
    9: "watchos-simulator",
    11: "xros",
    12: "xros-simulator",
}

LC_SEGMENT = 0x1
LC_SYMTAB = 0x2
LC_ID_DYLIB = 0xD
LC_SEGMENT_64 = 0x19
LC_RPATH = 0x1C
LC_DYLD_INFO = 0x22
LC_BUILD_VERSION = 0x32
LC_DYLD_EXPORTS_TRIE = 0x33
LC_REQ_DYLD = 0x80000000
DEPENDENCY_COMMANDS = (0xC, 0x1F, 0x20, 0x23)
PLATFORMS_BY_VERSION_MIN_COMMAND = {0x24: "macos", 0x25: "ios", 0x2F: "tvos", 0x30: "watchos"}

N_STAB = 0xE0
N_PEXT = 0x10
N_TYPE = 0x0E
N_EXT = 0x01
N_UNDF = 0x0
N_PBUD = 0xC
N_SECT = 0xE
N_NO_DEAD_STRIP = 0x20
N_WEAK_REF = 0x40
N_WEAK_DEF = 0x80
LOCAL_SYMBOL_TYPES = (N_SECT, N_SECT | N_PEXT)  # Nearly all symbols are local, so they are read in batches.
AUTO_HIDDEN_FLAGS = N_WEAK_REF | N_WEAK_DEF


@dataclass
class _LoadCommands:
    byte_order: str
    build_versions: list[tuple[str, int, int]] = field(default_factory=list)
    """The platform, minimum OS version and SDK version of every version command."""
    paths_by_command: dict[int, list[str]] = field(default_factory=dict)
    symbol_table: tuple[int, ...] = (0, 0, 0, 0)
    export_trie: FileRange | None = None
    has_bitcode: bool = False


def read_image(file_range: FileRange, symbols: SymbolCollector) -> SliceFacts | None:
    """Return the header's facts and add the symbol names to `symbols`. Return None for a dSYM."""
    byte_order, is_64_bit = MAGICS[file_range.peek_bytes(0, 4)]
    header = file_range.unpack_record(f"{byte_order}5I4x", 4, "the header")
    cpu_type, cpu_subtype, file_type, command_count, commands_size = header
    if not 0 < file_type <= MAX_FILE_TYPE:
        raise CorruptFileError(f"{file_type} is not a valid Mach-O file type")
    if file_type not in KINDS:
        return None
    cpu_name = CPUS.get(cpu_type, f"cpu-{cpu_type:#x}")
    is_intel = cpu_name in ("i386", "x86_64")
    header_size = 32 if is_64_bit else 28
    command_data = file_range.read_bytes(header_size, commands_size, "the load commands")
    commands = _LoadCommands(byte_order)
    for command, body in _iter_load_commands(command_data, command_count, byte_order):
        try:
            _parse_load_command(commands, command, body, file_range, is_intel)
        except struct.error:
            raise CorruptFileError(f"load command {command:#x} is too short") from None
    _read_symbols(file_range, commands, is_64_bit, KINDS[file_type], symbols)
    arch = SUBTYPES.get((cpu_name, cpu_subtype & 0xFFFFFF), cpu_name)
    return _build_facts(commands, KINDS[file_type], arch)


def _iter_load_commands(data: bytes, command_count: int, byte_order: str) -> Iterator[tuple[int, bytes]]:
    offset = 0
    for _ in range(command_count):
        command, size = struct.unpack(f"{byte_order}II", data[offset : offset + 8].ljust(8, b"\0"))
        if size < 8 or offset + size > len(data):
            raise CorruptFileError(f"the load commands do not fit in the declared {len(data):,} bytes")
        yield command & ~LC_REQ_DYLD, data[offset : offset + size]
        offset += size


def _parse_load_command(
    commands: _LoadCommands, command: int, body: bytes, file_range: FileRange, is_intel: bool
) -> None:
    """Store the fields of the load command `body` in `commands`."""

    def unpack_fields(field_format: str) -> tuple[int, ...]:
        return struct.unpack_from(commands.byte_order + field_format, body, 8)

    if command in (LC_SEGMENT, LC_SEGMENT_64):
        offset, size = unpack_fields("24xII" if command == LC_SEGMENT else "32xQQ")
        file_range.check_bounds(offset, size, "a segment")
        commands.has_bitcode |= body[8:].startswith(b"__LLVM\0")
    elif command == LC_SYMTAB:
        commands.symbol_table = unpack_fields("4I")
    elif command in (LC_DYLD_INFO, LC_DYLD_EXPORTS_TRIE):
        offset, size = unpack_fields("32xII" if command == LC_DYLD_INFO else "II")
        commands.export_trie = file_range.get_subrange(offset, size, "the export trie")
    elif command == LC_BUILD_VERSION:
        platform_id, min_os, sdk = unpack_fields("3I")
        commands.build_versions.append((PLATFORMS.get(platform_id, UNKNOWN_PLATFORM), min_os, sdk))
    elif command in PLATFORMS_BY_VERSION_MIN_COMMAND:
        platform = PLATFORMS_BY_VERSION_MIN_COMMAND[command]
        min_os, sdk = unpack_fields("II")
        if is_intel and platform != "macos":  # LC_VERSION_MIN_* commands cannot specify a simulator.
            platform += "-simulator"
        commands.build_versions.append((platform, min_os, sdk))
    elif command in (*DEPENDENCY_COMMANDS, LC_ID_DYLIB, LC_RPATH):
        (path_offset,) = unpack_fields("I")
        path = body[path_offset:].partition(b"\0")[0].decode(errors="replace")
        commands.paths_by_command.setdefault(command, []).append(path)


def _read_symbols(
    file_range: FileRange, commands: _LoadCommands, is_64_bit: bool, kind: Kind, symbols: SymbolCollector
) -> None:
    offset, symbol_count, strings_offset, strings_size = commands.symbol_table
    strings = StringTable(file_range.get_subrange(strings_offset, strings_size, "the string table"))
    record_format = commands.byte_order + ("IBxHQ" if is_64_bit else "IBxHI")
    trie = None if kind == "object" else commands.export_trie
    for batch in file_range.iter_record_batches(record_format, offset, symbol_count, "the symbol table"):
        local_offsets = [n_strx for n_strx, n_type, _, _ in batch if n_type in LOCAL_SYMBOL_TYPES and n_strx]
        symbols.hidden.add_all([raw_name.removeprefix("_") for raw_name in strings.get_names(local_offsets)])
        for n_strx, n_type, n_desc, n_value in batch:
            if n_type not in LOCAL_SYMBOL_TYPES and not n_type & N_STAB and n_strx:
                _add_symbol(symbols, strings[n_strx], n_type, n_desc, n_value, has_trie=trie is not None)
    if trie is not None:
        for raw_name in iter_exported_names(trie.read_bytes(0, trie.size, "the export trie")):
            if raw_name.startswith("_"):
                symbols.exports.add(raw_name[1:])


def _add_symbol(
    symbols: SymbolCollector, raw_name: str, n_type: int, n_desc: int, n_value: int, *, has_trie: bool
) -> None:
    """Classify an nlist entry. If `has_trie` is true, only the export trie can export a symbol.

    A `raw_name` without a leading underscore is hidden, because `dlsym` always prepends one.
    """
    name = raw_name.removeprefix("_")
    symbol_type = n_type & N_TYPE
    is_auto_hidden = symbol_type == N_SECT and n_desc & AUTO_HIDDEN_FLAGS == AUTO_HIDDEN_FLAGS
    is_public = n_type & (N_EXT | N_PEXT) == N_EXT
    if symbol_type == N_PBUD or (symbol_type == N_UNDF and not n_value):
        symbols.undefined.add(name)
        if n_desc & N_WEAK_REF:
            symbols.weak_imports.add(name)
    elif has_trie or is_auto_hidden or not is_public or name == raw_name:
        symbols.hidden.add(name)
    else:
        symbols.exports.add(name)
        if n_desc & N_NO_DEAD_STRIP:
            symbols.no_dead_strip.add(name)


def _build_facts(commands: _LoadCommands, kind: Kind, arch: str) -> SliceFacts:
    platform, min_os, sdk = (
        commands.build_versions[0] if commands.build_versions else (UNKNOWN_PLATFORM, 0, 0)
    )
    declared_platforms = {name for name, _, _ in commands.build_versions}
    paths = commands.paths_by_command
    return SliceFacts(
        format="mach-o",
        kind=kind,
        arch=arch,
        platform=platform,
        min_os=_format_packed_version(min_os),
        sdk=_format_packed_version(sdk),
        has_bitcode=commands.has_bitcode,
        zippered={"macos", "ios-maccatalyst"} <= declared_platforms,
        needed=tuple(path for command in DEPENDENCY_COMMANDS for path in paths.get(command, ())),
        install_name=paths.get(LC_ID_DYLIB, [""])[0],
        run_paths=tuple(paths.get(LC_RPATH, ())),
    )


def _format_packed_version(version: int) -> str:
    if not version:
        return ""
    major = version >> 16
    minor = version >> 8 & 0xFF
    patch = version & 0xFF
    return f"{major}.{minor}.{patch}".removesuffix(".0")
