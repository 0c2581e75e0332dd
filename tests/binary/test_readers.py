"""Reader cases that the third-party binaries do not cover, using binaries from the real linkers."""

import ctypes
import platform
import random
import struct

import pytest

from tests.binary.factory import (
    ANDROID,
    ARM_SIMULATOR,
    DEVICE,
    INTEL_SIMULATOR,
    LINUX,
    MAC,
    generate_c_source,
)
from tflite_forge.binary import file_range, names, read_slices
from tflite_forge.core.errors import InputError
from tflite_forge.core.versions import parse_version

SOURCE = generate_c_source(["Public"], hidden=["Private"], imported=["Imported"])
EXPECTED_STATUSES = {"Public": "exported", "Private": "hidden", "Imported": "undefined", "Other": "absent"}
BINARY_BUILDERS = {
    "mach-o object": lambda make: make.compile_object(SOURCE),
    "mach-o object, 32 bits": lambda make: make.compile_object(SOURCE, "armv7-apple-ios9.0"),
    "mach-o object, pre-linked": lambda make: make.link_macho(SOURCE, "-r"),
    "mach-o archive": lambda make: make.create_archive(make.compile_object(SOURCE)),
    "mach-o shared": lambda make: make.link_macho(SOURCE, "-dylib"),
    "mach-o shared, chained fixups": lambda make: make.link_macho(
        SOURCE, "-dylib", "-fixup_chains", target="arm64-apple-ios16.0"
    ),
    "mach-o executable": lambda make: make.link_ios_executable(extra_source=SOURCE),
    "elf object": lambda make: make.compile_object(SOURCE, LINUX),
    "elf archive": lambda make: make.create_archive(make.compile_object(SOURCE, LINUX), archive_format="gnu"),
    "elf shared": lambda make: make.link_elf_library(SOURCE),
    "elf shared, 32 bits": lambda make: make.link_elf_library(SOURCE, target="armv7a-linux-androideabi21"),
    "elf shared, big-endian": lambda make: make.link_elf_library(SOURCE, target="aarch64_be-linux-gnu"),
    "elf executable": lambda make: make.run_tool(
        "ld.lld",
        "-pie",
        "-E",
        make.compile_object(SOURCE, LINUX),
        make.link_elf_library(generate_c_source(["Imported"])),
    ),
}


def read_symbol_statuses(path, symbol_names=EXPECTED_STATUSES):
    (facts,) = read_slices(path)
    return {name: facts.get_symbol_status(name) for name in symbol_names}


@pytest.mark.parametrize("description", BINARY_BUILDERS)
def test_symbol_statuses_are_read_from_all_formats(binary_factory, description):
    path = BINARY_BUILDERS[description](binary_factory)
    (facts,) = read_slices(path)
    assert f"{facts.format} {facts.kind}" == description.partition(",")[0]
    assert read_symbol_statuses(path) == EXPECTED_STATUSES


@pytest.mark.parametrize("target", ["x86_64-w64-windows-gnu", "i686-w64-windows-gnu"])
def test_dll_exports_only_names_in_the_export_table(binary_factory, target):
    dll = binary_factory.link_dll(
        generate_c_source(["Public", "Private", "AlsoPrivateWithALongName"]),
        "/export:Public",
        "/debug:symtab",
        target=target,
    )
    expected = {"Public": "exported", "Private": "hidden", "AlsoPrivateWithALongName": "hidden"}
    assert read_symbol_statuses(dll, expected) == expected


def test_fat_slices_have_independent_platforms(binary_factory):
    slices = read_slices(
        binary_factory.create_fat_binary(
            binary_factory.compile_object(SOURCE),
            binary_factory.create_archive(
                binary_factory.compile_object(generate_c_source(["B"]), INTEL_SIMULATOR)
            ),
        )
    )
    assert {(facts.arch, facts.platform, facts.min_os, facts.kind, *facts.exports) for facts in slices} == {
        ("arm64", "ios", "12.0", "object", "Public"),
        ("x86_64", "ios-simulator", "12.0", "archive", "B"),
    }


def test_fat_file_with_64_bit_offsets_is_read(binary_factory):
    objects = [binary_factory.compile_object(SOURCE), binary_factory.compile_object(SOURCE, INTEL_SIMULATOR)]
    fat = binary_factory.run_tool("llvm-lipo", "-create", "-fat64", *objects, output_flag="-output")
    assert fat.read_bytes()[:4] == b"\xca\xfe\xba\xbf"
    assert [set(facts.exports) for facts in read_slices(fat)] == [{"Public"}] * 2


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        (DEVICE, ("ios", "12.0")),
        (ARM_SIMULATOR, ("ios-simulator", "14.0")),
        (MAC, ("macos", "11.0")),
        ("x86_64-apple-ios9.3.1-simulator", ("ios-simulator", "9.3.1")),
        ("arm64-apple-ios14.0-macabi", ("ios-maccatalyst", "14.0")),
    ],
)
def test_apple_platform_and_min_os_are_read(binary_factory, target, expected):
    (facts,) = read_slices(binary_factory.compile_object(SOURCE, target))
    assert (facts.platform, facts.min_os) == expected


def test_archive_resolves_imports_between_members_and_has_the_highest_min_os(binary_factory):
    ios_15_object = binary_factory.compile_object(generate_c_source(["Imported"]), "arm64-apple-ios15.0")
    (facts,) = read_slices(
        binary_factory.create_archive(binary_factory.compile_object(SOURCE), ios_15_object)
    )
    assert (set(facts.exports), set(facts.undefined), facts.min_os) == ({"Public", "Imported"}, set(), "15.0")


@pytest.mark.parametrize(
    ("command_header", "field_offset", "expected_status"),
    [((2, 24), 12, "exported"), ((0x80000022, 48), 44, "hidden")],
    ids=["empty symbol table", "empty export trie"],
)
def test_only_the_trie_exports_from_a_linked_image(
    binary_factory, tmp_path, command_header, field_offset, expected_status
):
    """The symbol table is for debuggers: dlsym works without it, but fails without the export trie."""
    data = binary_factory.link_macho(SOURCE, "-dylib").read_bytes()
    offset = data.index(struct.pack("<II", *command_header)) + field_offset
    (tmp_path / "lib").write_bytes(data[:offset] + bytes(4) + data[offset + 4 :])
    assert read_symbol_statuses(tmp_path / "lib")["Public"] == expected_status


def test_common_and_no_dead_strip_symbols_are_exported(binary_factory):
    source = generate_c_source(["Retained"], no_dead_strip=True, extra_source="int Tentative;")
    (facts,) = read_slices(binary_factory.compile_object(source, DEVICE, "-fcommon"))
    assert (set(facts.exports), set(facts.no_dead_strip)) == ({"Retained", "Tentative"}, {"Retained"})


@pytest.mark.parametrize("hash_style", ["gnu", "sysv"])
def test_elf_without_section_headers_is_read(binary_factory, hash_style):
    library = binary_factory.link_elf_library(SOURCE, f"--hash-style={hash_style}")
    stripped_library = binary_factory.allocate_path("stripped.so")
    binary_factory.run_tool("llvm-strip", "--strip-sections", library).rename(stripped_library)
    assert read_symbol_statuses(stripped_library) == EXPECTED_STATUSES | {"Private": "absent"}


@pytest.mark.skipif(
    (platform.system(), platform.machine()) != ("Linux", "x86_64"), reason="loads the library"
)
def test_elf_agrees_with_the_real_dlsym(binary_factory):
    extra_source = """__attribute__((weak)) int Weak(void) { return 0; }
        __attribute__((visibility("protected"))) int Protected(void) { return 0; }
        __asm__(".symver OldCode, Retired@V1");"""
    script = binary_factory.write_text_file(
        "versions", "V1 { global: Public; Weak; Protected; Retired; local: *; };"
    )
    path = binary_factory.link_elf_library(
        generate_c_source(["Public", "Unlisted", "OldCode"], ["Private"], extra_source=extra_source),
        "--version-script",
        script,
    )
    candidate_names = ["Public", "Unlisted", "OldCode", "Private", "Weak", "Protected", "Retired"]
    library = ctypes.CDLL(str(path))
    resolved_names = {name for name in candidate_names if hasattr(library, name)}
    assert set(read_slices(path)[0].exports) == resolved_names == {"Public", "Weak", "Protected"}


def test_elf_platform_is_inferred_from_dependencies(binary_factory):
    libm = binary_factory.link_versioned_stub("libm.so.6", "GLIBC_2.9", "Old")
    libc = binary_factory.link_versioned_stub("libc.so.6", "GLIBC_2.17", "New")
    (linux,) = read_slices(
        binary_factory.link_elf_library(
            generate_c_source(imported=["Old", "New"]), libm, libc, "-rpath", "$ORIGIN:/opt"
        )
    )
    assert (linux.platform, linux.min_os, linux.run_paths) == ("linux", "2.17", ("$ORIGIN", "/opt"))
    assert linux.import_versions == {"Old": "GLIBC_2.9", "New": "GLIBC_2.17"}
    assert read_slices(binary_factory.link_android_library(SOURCE, target=ANDROID))[0].platform == "android"


def test_bitcode_members_are_counted_but_not_parsed(binary_factory):
    bitcode = binary_factory.compile_object(generate_c_source(["InBitcode"]), DEVICE, "-flto")
    assert (
        read_slices(binary_factory.create_archive(binary_factory.compile_object(SOURCE), bitcode))[
            0
        ].bitcode_member_count
        == 1
    )
    with pytest.raises(InputError, match="LLVM bitcode"):
        read_slices(binary_factory.create_archive(bitcode))


def test_uncached_string_table_is_read(binary_factory, monkeypatch):
    monkeypatch.setattr(file_range, "MAX_CACHED_STRING_TABLE_BYTES", 0)
    assert set(
        read_slices(binary_factory.compile_object(generate_c_source(["Short", "L" * 2000])))[0].exports
    ) == {"Short", "L" * 2000}


@pytest.mark.parametrize("seed", range(5))
def test_name_set_matches_a_builtin_set(seed, monkeypatch):
    monkeypatch.setattr(names, "MAX_BUFFER_BYTES", 20_000)
    rng = random.Random(seed)
    sample_names = ["".join(rng.choices("abé_", k=rng.randint(1, 7))) for _ in range(3000)]
    collector = names.NameCollector()
    for name in sample_names[:2000]:
        collector.add(name)
    name_set = collector.build_set(names.NameSet(sorted(set(sample_names[1900:2100]))))
    expected = set(sample_names[:2000]) - set(sample_names[1900:2100])
    assert list(name_set) == sorted(expected)
    assert name_set == expected
    assert [name in name_set for name in sample_names] == [name in expected for name in sample_names]
    for prefix in sample_names[:50]:
        assert list(name_set.iter_with_prefix(prefix)) == sorted(
            name for name in expected if name.startswith(prefix)
        )


def test_versions_are_compared_numerically():
    assert parse_version("2.9") < parse_version("2.17") < parse_version("2.17.1-rc0")
    assert parse_version("12") == parse_version("12.0.0")
