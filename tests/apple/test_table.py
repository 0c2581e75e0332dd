"""Checks the evidence that each symbol in system-symbols.toml is in its library at the minimum OS version."""

import re

import pytest

from tests.apple import macho
from tests.apple.cross import TARGETS, CrossCompiler
from tests.apple.evidence import ios_sdk, table

# macOS 10.14 and iOS 12 were released together, with the same C, C++ and Objective-C runtimes.
MAX_EVIDENCE_OS_VERSIONS = {"ios": (12, 0), "macos": (10, 14)}
RUNTIMES = {"libSystem", "libc++", "libobjc"}


@pytest.fixture(scope="module")
def binaries(toolchain):
    return {name: table.Binary(toolchain, table.EVIDENCE_SOURCES[name]) for name in table.BINARIES}


@pytest.fixture(scope="module")
def bound_libraries(binaries):
    """By symbol, the libraries to which Xcode's linker bound it."""
    libraries = {}
    for imports in (imports for binary in binaries.values() for imports in binary.imports.values()):
        for symbol, import_ in imports.items():
            libraries.setdefault(symbol, set()).update({import_.library} - {None})
    return libraries


def test_every_evidence_source_has_a_test():
    assert table.EVIDENCE_SOURCES.keys() - set(table.BINARIES) == {
        "darwin-headers",
        "libcxx-headers",
        "clang",
        "ios-sdk",
    }


@pytest.mark.parametrize("source_name", table.BINARIES)
def test_evidence_binary_targets_the_minimum_os_and_requires_the_listed_symbols(binaries, source_name):
    binary = binaries[source_name]
    for group in table.list_groups(source_name):
        required = {
            symbol
            for cpu, (system, version) in binary.built_for.items()
            if version <= MAX_EVIDENCE_OS_VERSIONS[system]
            and (system == "ios" or group["library"] in RUNTIMES)
            for symbol, import_ in binary.imports[cpu].items()
            # The listing also marks as weak a non-weak reference to a replaceable definition.
            if not import_.weak or group.get("replaceable")
        }
        assert set(group["symbols"]) - required == set()


def test_arm64_symbols_have_arm64_evidence(binaries):
    """The C and Objective-C runtimes have Intel-only helpers. C++ names are the same on both CPUs."""
    for name, binary in binaries.items():
        for group in table.list_groups(name):
            for_arm64 = any(target.startswith("arm64") for target in group.get("targets", TARGETS))
            if for_arm64 and group["library"] != "libc++":
                assert set(group["symbols"]) - binary.imports["arm64"].keys() == set()


@pytest.mark.parametrize("target", TARGETS)
def test_darwin_headers_declare_the_listed_symbols_for_the_minimum_os(toolchain, tmp_path, target):
    compiler = CrossCompiler(toolchain, target, tmp_path)
    symbols = table.list_symbols("darwin-headers", target)
    lines = [f"#include <{header}>" for header in table.EVIDENCE_SOURCES["darwin-headers"]["headers"]]
    lines += [
        f"const void *use{index} = &{symbol[1:].split('$')[0]};" for index, symbol in enumerate(symbols)
    ]
    object_file = compiler.compile_source(
        compiler.write_file("uses.c", "\n".join(lines)), "-Wno-deprecated-declarations"
    )
    assert macho.read_imports(toolchain, object_file) == dict.fromkeys(
        symbols, macho.Import(None, weak=False)
    )


def compile_and_list_required_symbols(compiler, source, *flags):
    object_file = compiler.compile_source(compiler.write_file("uses.mm", source), "-Os", *flags)
    return {
        symbol
        for symbol, import_ in macho.read_imports(compiler.toolchain, object_file).items()
        if not import_.weak
    }


@pytest.mark.parametrize(
    ("source_name", "target"),
    [
        *(("clang", target) for target in TARGETS),
        ("libcxx-headers", "arm64-ios"),
        ("libcxx-headers", "x86_64-macos"),
    ],
)
def test_code_compiled_for_the_minimum_os_requires_the_listed_symbols(
    toolchain, tmp_path, source_name, target
):
    required = compile_and_list_required_symbols(
        CrossCompiler(toolchain, target, tmp_path), table.EVIDENCE_SOURCES[source_name]["source"]
    )
    assert set(table.list_symbols(source_name, target)) - required == set()


def test_clang_does_not_require_the_listed_symbols_on_an_older_os(ios_compiler):
    required = compile_and_list_required_symbols(
        ios_compiler,
        table.EVIDENCE_SOURCES["clang"]["source"],
        "--target=x86_64-apple-macos10.6",
        "-std=c++14",
        "-w",
    )
    assert required & set(table.list_symbols("clang")) == set()


def test_the_availability_annotations_in_libcxx_are_on(ios_compiler):
    source = "#include <charconv>\nvoid show(char *text) { std::to_chars(text, text + 9, 1.5); }"
    with pytest.raises(AssertionError, match=r"unavailable: introduced in iOS 16\.3"):
        compile_and_list_required_symbols(ios_compiler, source)


def test_ios_sdk_symbols_were_introduced_by_ios_12(sdk):
    names = [
        symbol.removeprefix("_OBJC_CLASS_$").removeprefix("_") for symbol in table.list_symbols("ios-sdk")
    ]
    assert names
    assert [name for name in names if sdk[name].since > 12] == []


def test_each_symbol_is_in_the_library_that_the_table_gives(toolchain, bound_libraries):
    in_libsystem = set(re.findall(r"[\w$]+", toolchain.libsystem_stub.read_text()))
    sdk_declarations = {
        name: ios_sdk.read_declarations(name) for name in ("CoreFoundation", "CoreML", "Foundation")
    }
    for group in table.list_groups():
        for symbol in group["symbols"]:
            libraries = bound_libraries.get(symbol, set()) | (
                {"libSystem"} if symbol in in_libsystem else set()
            )
            if not libraries:
                name = symbol.removeprefix("_OBJC_CLASS_$")[1:]
                # Foundation's headers also declare classes that Core Foundation exports.
                candidates = [
                    framework
                    for framework in sdk_declarations
                    if framework != "Foundation" or not symbol.startswith("_OBJC")
                ]
                libraries = {framework for framework in candidates if name in sdk_declarations[framework]}
            if not libraries and symbol.startswith("_objc_"):
                libraries = {"libobjc"}
            if not libraries and symbol.startswith("__Z"):
                libraries = {"libc++"}  # No other listed library exports C++ symbols.
            assert libraries == {group["library"]}, symbol


def test_only_operators_new_and_delete_are_replaceable(binaries):
    for group in table.list_groups():
        for symbol in group["symbols"]:
            assert group.get("replaceable", False) == bool(re.match("__Z(nw|na|dl|da)", symbol)), symbol
    assert binaries["mediapipe"].imports["arm64"]["__Znwm"] == macho.Import("libc++", weak=True)


def test_install_names_and_versions_match_xcodes_binaries(toolchain, binaries):
    on_macos = macho.read_loaded_libraries(toolchain, binaries["mediapipe"].path)
    on_macos |= macho.read_loaded_libraries(toolchain, binaries["coremltools"].path)
    on_ios = macho.read_loaded_libraries(toolchain, binaries["nativescript-ios"].path)
    for name, library in table.CONTENTS["libraries"].items():
        macos_path = library.get("macos_path", library["path"])
        assert on_macos[macos_path] == library["compatibility_version"]
        assert library["path"] == re.sub(r"Versions/\w/", "", macos_path)
        if name not in ("libc++", "CoreML", "Metal"):  # That binary does not load these.
            assert on_ios[library["path"]] == library["compatibility_version"]
