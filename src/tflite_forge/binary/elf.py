"""Reading ELF images and objects. pyelftools parses the structure, but is too slow for symbol tables."""

import io
import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import IO, Any, NamedTuple, cast

from elftools.elf.dynamic import DynamicSegment
from elftools.elf.elffile import ELFFile
from elftools.elf.segments import Segment

from tflite_forge.binary.facts import UNKNOWN_PLATFORM, Kind, SliceFacts, SymbolCollector
from tflite_forge.binary.file_range import CorruptFileError, FileRange, MalformedFileError, StringTable
from tflite_forge.core.versions import parse_version

ARCHES = {"EM_AARCH64": "aarch64", "EM_X86_64": "x86_64", "EM_ARM": "armv7", "EM_386": "x86"}
KINDS: dict[str, Kind] = {"ET_REL": "object", "ET_EXEC": "executable", "ET_DYN": "shared"}
BIONIC_LIBRARIES = {"libc.so", "libm.so", "libdl.so", "liblog.so", "libandroid.so", "libc++_shared.so"}
LINUX_LIBRARY_PREFIXES = ("libc.so.6", "libm.so.6", "libstdc++.so.6", "ld-linux", "libc.musl")
MAX_STRUCTURE_BYTES = 4 << 20
MAX_VERSION_COUNT = 0x7FFF

SHN_UNDEF = 0
SHN_ABS = 0xFFF1
STB_LOCAL = 0
STB_WEAK = 2
STT_SECTION = 3
STT_FILE = 4
STV_INTERNAL = 1
STV_HIDDEN = 2
VERSYM_HIDDEN = 0x8000
PF_X = 1
DF_1_PIE = 0x08000000


class _BoundedStream(io.RawIOBase):
    """A file object over a FileRange. It limits the total bytes read, so a corrupt count cannot hang it."""

    def __init__(self, file_range: FileRange) -> None:
        self._file_range = file_range
        self._position = 0
        self._remaining_bytes = MAX_STRUCTURE_BYTES

    def seek(self, offset: int, whence: int = 0, /) -> int:
        self._position = offset + (0, self._position, self._file_range.size)[whence]
        return self._position

    def read(self, size: int = -1, /) -> bytes:
        self._remaining_bytes -= size
        if size < 0 or self._remaining_bytes < 0:
            raise CorruptFileError(f"the headers exceed {MAX_STRUCTURE_BYTES >> 20} MiB")
        data = self._file_range.peek_bytes(self._position, size)
        self._position += len(data)
        return data


class _Symbol(NamedTuple):
    name: str
    is_defined: bool
    is_visible: bool
    is_weak: bool


def read_image(file_range: FileRange, symbols: SymbolCollector) -> SliceFacts | None:
    """Return the header's facts and add the symbol names to `symbols`. Return None for debug data."""
    file_range.check_bounds(0, 64, "the header")
    try:
        return _parse_image(ELFFile(cast(IO[bytes], _BoundedStream(file_range))), file_range, symbols)
    except MalformedFileError, OSError:
        raise
    except Exception as error:  # pyelftools raises arbitrary exception types for corrupt fields.
        raise MalformedFileError(f"truncated or corrupt: {error or type(error).__name__}") from error


def _parse_image(elf: ELFFile, file_range: FileRange, symbols: SymbolCollector) -> SliceFacts | None:
    if elf["e_type"] == "ET_CORE":
        return None
    if elf["e_type"] not in KINDS:
        raise CorruptFileError(f"{elf['e_type']} is not a valid ELF file type")
    file_range.check_bounds(elf["e_shoff"], elf["e_shnum"] * elf["e_shentsize"], "the section headers")
    machine = str(elf["e_machine"])
    arch = ARCHES.get(machine, machine.removeprefix("EM_").lower())
    facts = SliceFacts(format="elf", kind=KINDS[elf["e_type"]], arch=arch, platform=UNKNOWN_PLATFORM)
    for symbol in _iter_symtab_symbols(elf, file_range):
        if symbol.name and facts.kind == "object":
            _add_symbol(symbol, symbols)
        elif symbol.name and symbol.is_defined:
            # The collector removes the name from `hidden` if the dynamic symbol table exports it.
            symbols.hidden.add(symbol.name.partition("@")[0])
    return facts if facts.kind == "object" else _parse_segments(elf, file_range, facts, symbols)


def _iter_symtab_symbols(elf: ELFFile, file_range: FileRange) -> Iterator[_Symbol]:
    """Yield the symbols in SHT_SYMTAB, which `strip` removes. It is among the last sections."""
    sections = (elf.get_section(index) for index in reversed(range(elf.num_sections())))
    symtab = next((section for section in sections if section["sh_type"] == "SHT_SYMTAB"), None)
    if not symtab:
        return
    strtab = elf.get_section(symtab["sh_link"])
    strings = StringTable(file_range.get_subrange(strtab["sh_offset"], strtab["sh_size"], "the string table"))
    symbol_count = symtab["sh_size"] // symtab["sh_entsize"]
    yield from _iter_symbols(elf, file_range, symtab["sh_offset"], symbol_count, strings)


def _iter_symbols(
    elf: ELFFile, file_range: FileRange, offset: int, symbol_count: int, strings: StringTable
) -> Iterator[_Symbol]:
    """Yield all entries of a symbol table in order. An entry that is not code or data has an empty name."""
    is_64_bit = elf.elfclass == 64
    record_format = _get_byte_order(elf) + ("IBBHQ8x" if is_64_bit else "II4xBBH")
    for record in file_range.iter_records(record_format, offset, symbol_count, "the symbol table"):
        if is_64_bit:
            name_offset, st_info, st_other, section_index, value = record
        else:
            name_offset, value, st_info, st_other, section_index = record
        binding = st_info >> 4
        symbol_type = st_info & 0xF
        visibility = st_other & 3
        is_unnamed = (
            not name_offset
            or symbol_type in (STT_SECTION, STT_FILE)
            or (section_index == SHN_ABS and not value)
        )
        name = "" if is_unnamed else strings[name_offset]
        is_visible = binding != STB_LOCAL and visibility not in (STV_INTERNAL, STV_HIDDEN)
        yield _Symbol(name, section_index != SHN_UNDEF, is_visible, binding == STB_WEAK)


def _add_symbol(symbol: _Symbol, symbols: SymbolCollector) -> None:
    if not symbol.is_defined:
        symbols.undefined.add(symbol.name)
        if symbol.is_weak:
            symbols.weak_imports.add(symbol.name)
    elif symbol.is_visible:
        symbols.exports.add(symbol.name)
    else:
        symbols.hidden.add(symbol.name)


def _get_byte_order(elf: ELFFile) -> str:
    return "<" if elf.little_endian else ">"


def _parse_segments(
    elf: ELFFile, file_range: FileRange, facts: SliceFacts, symbols: SymbolCollector
) -> SliceFacts | None:
    """Return `facts` with the properties of a linked image added, or None if the file is debug data."""
    segments = list(elf.iter_segments())
    load_segments = _filter_segments(segments, "PT_LOAD")
    dynamic_segment = next((segment for segment in segments if isinstance(segment, DynamicSegment)), None)
    if dynamic_segment is not None and not dynamic_segment["p_filesz"]:
        return None
    if not load_segments:
        raise CorruptFileError("there is no PT_LOAD segment")
    for segment in load_segments:
        file_range.check_bounds(segment["p_offset"], segment["p_filesz"], "a segment")
    stack_segments = _filter_segments(segments, "PT_GNU_STACK")
    facts = replace(
        facts,
        load_alignment=min(segment["p_align"] for segment in load_segments),
        has_executable_stack=any(segment["p_flags"] & PF_X for segment in stack_segments),
    )
    for relro in _filter_segments(segments, "PT_GNU_RELRO"):
        facts = replace(facts, relro_alignment=_compute_relro_alignment(relro, load_segments))
    required_versions: dict[int, str] = {}
    if dynamic_segment is not None:
        tables = _DynamicTables(elf, file_range, dynamic_segment)
        required_versions = tables.read_required_versions()
        import_versions = tables.collect_symbols(symbols, required_versions)
        facts = tables.update_facts(facts, import_versions)
    return _infer_platform(facts, list(required_versions.values()), _read_android_api_level(segments))


def _filter_segments(segments: list[Segment], segment_type: str) -> list[Segment]:
    return [segment for segment in segments if segment["p_type"] == segment_type]


def _read_android_api_level(segments: list[Segment]) -> int | None:
    note_segments = _filter_segments(segments, "PT_NOTE")
    notes = [note for segment in note_segments for note in cast(Any, segment).iter_notes()]
    for note in notes:
        if note["n_name"] == "Android":
            return int.from_bytes(note["n_descdata"][:4], "little")
    return None


def _compute_relro_alignment(relro: Segment, load_segments: list[Segment]) -> int | None:
    """Return the smallest alignment of the RELRO boundaries that are inside a loaded segment, if any.

    The loader rounds RELRO outwards to page boundaries, so no other boundary matters.
    """
    if not relro["p_memsz"]:
        return None
    inner_boundaries = [
        address
        for address in (relro["p_vaddr"], relro["p_vaddr"] + relro["p_memsz"])
        if any(load["p_vaddr"] < address < load["p_vaddr"] + load["p_memsz"] for load in load_segments)
    ]
    return min((address & -address for address in inner_boundaries), default=None)


def _infer_platform(facts: SliceFacts, required_versions: list[str], api_level: int | None) -> SliceFacts:
    """Return `facts` with the platform and minimum version that its note and dependencies indicate."""
    if api_level is not None:
        return replace(facts, platform="android", min_os=str(api_level))
    # GLIBC_ABI_DT_RELR indicates packed relocations, which require glibc 2.36.
    glibc_versions = [
        version.removeprefix("GLIBC_").replace("ABI_DT_RELR", "2.36")
        for version in required_versions
        if version.startswith("GLIBC_")
    ]
    if glibc_versions or any(name.startswith(LINUX_LIBRARY_PREFIXES) for name in facts.needed):
        return replace(facts, platform="linux", min_os=max(glibc_versions, key=parse_version, default=""))
    return replace(facts, platform="android") if BIONIC_LIBRARIES.intersection(facts.needed) else facts


class _DynamicTables:
    """The tables that the loader reads. They are located through the dynamic segment, not the sections."""

    def __init__(self, elf: ELFFile, file_range: FileRange, segment: DynamicSegment) -> None:
        self._elf = elf
        self._file_range = file_range
        self._segment = segment
        self._values_by_tag: dict[str, list[int]] = {}
        for tag in segment.iter_tags():
            self._values_by_tag.setdefault(tag["d_tag"], []).append(tag["d_val"])
        size = self._values_by_tag["DT_STRSZ"][0]
        offset = self._get_table_offset("DT_STRTAB")
        self._strings = StringTable(file_range.get_subrange(offset, size, "the string table"))

    def _get_table_offset(self, tag: str) -> int:
        _, offset = self._segment.get_table_offset(tag)
        if offset is None:
            raise CorruptFileError(f"the {tag} table is not in the file")
        return int(offset)

    def _get_strings(self, tag: str) -> tuple[str, ...]:
        return tuple(self._strings[offset] for offset in self._values_by_tag.get(tag, ()))

    def _iter_linked_records(self, record_format: str, offset: int) -> Iterator[tuple[int, tuple[int, ...]]]:
        """Yield (offset, record) for a list in which a record's last field is the distance to the next."""
        record_format = _get_byte_order(self._elf) + record_format
        while True:
            record = self._file_range.unpack_record(record_format, offset, "the version table")
            yield offset, record
            if not record[-1]:
                return
            offset += record[-1]

    def _iter_required_versions(self) -> Iterator[tuple[int, str]]:
        libraries = self._iter_linked_records("8xII", self._get_table_offset("DT_VERNEED"))
        for library_offset, (vn_aux, _) in libraries:
            for _, (index, name_offset, _) in self._iter_linked_records("6xHII", library_offset + vn_aux):
                yield index, self._strings[name_offset]

    def read_required_versions(self) -> dict[int, str]:
        """Return the names of the symbol versions in DT_VERNEED, by version index."""
        if "DT_VERNEED" not in self._values_by_tag:
            return {}
        return dict(itertools.islice(self._iter_required_versions(), MAX_VERSION_COUNT))

    def collect_symbols(self, symbols: SymbolCollector, required_versions: dict[int, str]) -> dict[str, str]:
        """Add the dynamic symbols to `symbols`. Return the version of every versioned import, by name."""
        dynsym = next(self._elf.iter_sections("SHT_DYNSYM"), None)
        symbol_count = dynsym["sh_size"] // dynsym["sh_entsize"] if dynsym else self._segment.num_symbols()
        dynamic_symbols = _iter_symbols(
            self._elf, self._file_range, self._get_table_offset("DT_SYMTAB"), symbol_count, self._strings
        )
        version_indexes: Iterator[tuple[int, ...]] = itertools.repeat((0,))
        if "DT_VERSYM" in self._values_by_tag:
            record_format = _get_byte_order(self._elf) + "H"
            version_indexes = self._file_range.iter_records(
                record_format, self._get_table_offset("DT_VERSYM"), symbol_count, "the version table"
            )
        import_versions = {}
        for symbol, (version_index,) in zip(dynamic_symbols, version_indexes, strict=False):
            if not symbol.name:
                continue
            if version_index & VERSYM_HIDDEN:
                # dlsym ignores a symbol that exists only in a non-default version.
                symbol = symbol._replace(is_visible=False)
            _add_symbol(symbol, symbols)
            if version_index in required_versions:
                import_versions[symbol.name] = required_versions[version_index]
        return import_versions

    def update_facts(self, facts: SliceFacts, import_versions: dict[str, str]) -> SliceFacts:
        """Return a copy of `facts` with `import_versions` and the values of the dynamic tags."""
        search_lists = self._get_strings("DT_RUNPATH") or self._get_strings("DT_RPATH")
        is_pie = self._values_by_tag.get("DT_FLAGS_1", [0])[0] & DF_1_PIE
        sonames = self._get_strings("DT_SONAME")
        return replace(
            facts,
            kind="executable" if is_pie else facts.kind,
            needed=self._get_strings("DT_NEEDED"),
            install_name=sonames[0] if sonames else "",
            run_paths=tuple(path for search_list in search_lists for path in search_list.split(":")),
            import_versions=import_versions,
        )
