"""The link stubs allow only the imports that system-symbols.toml lists, from the listed libraries."""

import pytest

from tests.apple import macho
from tests.apple.cross import TABLE, TARGETS, CrossCompiler, write_stubs
from tests.apple.evidence import table

SYSTEM_LINK_FLAGS = [
    "-lobjc",
    "-lc++",
    "-framework",
    "Foundation",
    "-framework",
    "Metal",
    "-framework",
    "CoreML",
]
SAMPLE = """
#import <Metal/Metal.h>
#include <cstdio>
#include <stdexcept>
#include <string>
#include <vector>
extern "C" int sample(int count) {
  static std::vector<std::string> names(count, std::to_string(count));
  if (count < 0) throw std::runtime_error("negative");
  id<MTLDevice> device = MTLCreateSystemDefaultDevice();
  [[NSMutableDictionary dictionary] setObject:device.name forKey:@"name"];
  return std::printf("%s %lu", names[0].c_str(), device.maxThreadsPerThreadgroup.width);
}
"""


@pytest.mark.parametrize("target", TARGETS)
def test_every_listed_symbol_links_and_binds_to_the_listed_library(toolchain, tmp_path, target):
    expected_libraries = {
        symbol: group["library"]
        for group in table.list_groups()
        if target in group.get("targets", TARGETS)
        for symbol in group["symbols"]
    }
    compiler = CrossCompiler(toolchain, target, tmp_path)
    source = compiler.write_file(
        "all.s", ".data\n" + "".join(f'.quad "{symbol}"\n' for symbol in expected_libraries)
    )
    imports = macho.read_imports(
        toolchain, compiler.link_binary("-dylib", compiler.compile_source(source), *SYSTEM_LINK_FLAGS)
    )
    assert {symbol: import_.library for symbol, import_ in imports.items()} == expected_libraries


@pytest.mark.parametrize("target", ["arm64-ios", "x86_64-macos"])
def test_a_small_library_links(toolchain, tmp_path, target):
    compiler = CrossCompiler(toolchain, target, tmp_path)
    library = compiler.link_binary(
        "-dylib", compiler.compile_source(compiler.write_file("sample.mm", SAMPLE), "-O2"), *SYSTEM_LINK_FLAGS
    )
    assert "_sample" in macho.read_export_trie(toolchain, library)
    metal = "Metal.framework/Versions/A/Metal" if target.endswith("macos") else "Metal.framework/Metal"
    assert f"/System/Library/Frameworks/{metal}" in macho.read_loaded_libraries(toolchain, library)


@pytest.mark.parametrize(
    ("symbol", "availability"),
    [
        ("_aligned_alloc", "iOS 13"),
        ("_objc_alloc_init", "iOS 12.2"),
        ("__ZNSt3__122__libcpp_verbose_abortEPKcz", "iOS 16.3"),
        ("_objc_msgSend_stret", "Intel only"),
    ],
)
def test_import_that_is_unavailable_on_ios_12_fails_the_link(ios_compiler, symbol, availability):
    result = ios_compiler.try_link(
        "-dylib",
        ios_compiler.compile_source(ios_compiler.write_file("new.s", f".data\n.quad {symbol}\n")),
        *SYSTEM_LINK_FLAGS,
    )
    assert result.returncode != 0, availability
    assert f'"{symbol}", referenced from' in result.stderr


@pytest.mark.parametrize(
    ("entry", "expected_values"),
    [
        ('library = "libSystem"\nsymbols = ["_new"]', ("witness", "_new", "darwin-headers")),
        (
            'library = "libz"\nwitness = "darwin-headers"\nsymbols = ["_new"]',
            ("library", "_new", "libSystem"),
        ),
        ('library = "libobjc"\nwitness = "darwin-headers"\nsymbols = ["_free"]', ("_free",)),
        ('library = "libSystem"\nwitness = "darwin-headers"', ("'symbols'",)),
        ('library = "libSystem"\nwitness = "darwin-headers"\nsymbols = "_new"', ("list", "'_new'")),
        (
            'library = "Metal"\nwitness = "ios-sdk"\ntargets = ["ios"]\nsymbols = ["_new"]',
            (", ".join(TARGETS),),
        ),
        ("symbols = [", ("system-symbols.toml: ",)),
    ],
)
def test_invalid_table_entry_is_rejected(tmp_path, entry, expected_values):
    edited = tmp_path / TABLE.name
    edited.write_text(f"{TABLE.read_text()}\n[[imports]]\n{entry}\n")
    result = write_stubs(edited, "arm64-ios", tmp_path / "sdk")
    assert result.returncode == 1
    assert [value for value in expected_values if value not in result.stderr] == []
    assert "Traceback" not in result.stderr
    assert not (tmp_path / "sdk").exists()


def test_unknown_target_error_lists_the_valid_targets(tmp_path):
    result = write_stubs(TABLE, "armv7-ios", tmp_path)
    assert result.returncode == 1
    assert ", ".join(TARGETS) in result.stderr


def test_a_table_saved_on_windows_gives_the_same_stubs(tmp_path):
    saved = tmp_path / "my table.toml"
    saved.write_text(TABLE.read_text(), encoding="utf-8-sig", newline="\r\n")
    stubs = []
    for path, output_directory in [(TABLE, tmp_path / "clean"), (saved, tmp_path / "saved")]:
        assert write_stubs(path, "arm64-macos", output_directory).returncode == 0
        stubs.append(
            {
                stub.relative_to(output_directory): stub.read_bytes()
                for stub in output_directory.rglob("*.tbd")
            }
        )
    assert stubs[0] == stubs[1] != {}
