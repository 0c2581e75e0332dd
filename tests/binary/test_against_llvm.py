"""Comparing the binary readers with LLVM's tools on all slices of third-party binaries."""

import re

import pytest

from tests.binary import samples
from tests.support.commands import run_command
from tflite_forge.binary import read_slices

NM_LINE_PATTERN = re.compile(
    r"^.{8,16} \(([^)]*)\) (?:\([^)]*\) |\[[^]]*\] )*((?:weak )?(?:private |non-)?external)(.*)$", re.M
)
NM_ANNOTATION_PATTERN = re.compile(
    r"^ (\(was a private external\) |automatically hidden |\[[^]]*\] )*| \((from|dyn).*\)$"
)
PLATFORMS_BY_LLVM_NAME = {
    "iphoneos": "ios",
    "macosx": "macos",
    "maccatalyst": "ios-maccatalyst",
    "xrsimulator": "xros-simulator",
}


def find_libsodium_files(pattern):
    return list(samples.get_libsodium_directory().glob(pattern))


MACH_O_GROUPS = {
    "frameworks": lambda: [
        samples.get_ios_framework(name) / name for name in ("TensorFlowLiteC", "TensorFlowLiteCCoreML")
    ],
    "mediapipe": lambda: [samples.get_mediapipe_library()],
    "static xcframework": lambda: find_libsodium_files("*/Clibsodium.xcframework/*/libsodium.a"),
    "dylibs": lambda: find_libsodium_files("*-apple/*/lib/libsodium.dylib"),
}
ELF_GROUPS = {
    "android": lambda: [
        *samples.get_jni_directory().glob("*/*.so"),
        *find_libsodium_files("*-android-*/lib/libsodium.so"),
    ],
    "archives": lambda: find_libsodium_files("*-android-*/lib/libsodium.a"),
    "linux": lambda: [samples.get_linux_library()],
}


def list_nm_symbols(toolchain, path, arch):
    """Return symbol names by visibility from `llvm-nm -m`. `-gU` would list private externs as exports."""
    output = run_command(toolchain.get_tool("llvm-nm"), "-mp", f"--arch={arch}", path)
    symbols = {"external": set(), "hidden": set(), "undefined": set()}
    for section, visibility, annotated_name in NM_LINE_PATTERN.findall(output):
        name = NM_ANNOTATION_PATTERN.sub("", annotated_name).removeprefix("_")
        if section == "undefined":
            symbols["undefined"].add(name)
        elif visibility in ("external", "weak external") and "automatically hidden" not in annotated_name:
            symbols["external"].add(name)
        else:
            symbols["hidden"].add(name)
    return symbols


def list_trie_exports(toolchain, path, arch):
    output = run_command(
        toolchain.get_tool("llvm-objdump"), "--macho", "--exports-trie", f"--arch={arch}", path
    )
    return set(re.findall(r"^0x\w+\s+_(\S+)", output, re.M))


def list_declared_targets(toolchain, path, arch):
    """Return the (platform, minimum OS version) pairs in the load commands of `path`."""
    output = run_command(
        toolchain.get_tool("llvm-objdump"), "--macho", "--private-headers", f"--arch={arch}", path
    )
    targets = set()
    for name, version in re.findall(r"platform (\w+)\s+sdk \S+\s+minos (\S+)", output):
        platform = PLATFORMS_BY_LLVM_NAME.get(name.lower(), name.replace("simulator", "-simulator"))
        targets.add((platform, version))
    for name, version in re.findall(r"LC_VERSION_MIN_(\w+)\s+cmdsize \d+\s+version (\S+)", output):
        platform = PLATFORMS_BY_LLVM_NAME.get(name.lower(), name.lower())
        if arch in ("i386", "x86_64") and name != "MACOSX":
            platform += "-simulator"
        targets.add((platform, version))
    return targets


@pytest.mark.parametrize("group", MACH_O_GROUPS)
def test_mach_o_slices_match_llvm(toolchain, group):
    paths = MACH_O_GROUPS[group]()
    assert paths
    for path in paths:
        slices = read_slices(path)
        expected_arches = run_command(toolchain.get_tool("llvm-lipo"), "-archs", path).split()
        assert sorted(facts.arch for facts in slices) == sorted(expected_arches)
        for facts in slices:
            context = (path, facts.arch)
            nm_symbols = list_nm_symbols(toolchain, path, facts.arch)
            defined_names = nm_symbols["external"] | nm_symbols["hidden"]
            if facts.is_static:
                expected_exports = nm_symbols["external"]
            else:
                expected_exports = list_trie_exports(toolchain, path, facts.arch)
            assert expected_exports, context
            assert set(facts.exports) == expected_exports, context
            assert set(facts.hidden) == defined_names - expected_exports, context
            assert set(facts.undefined) == nm_symbols["undefined"] - defined_names, context
            declared_targets = list_declared_targets(toolchain, path, facts.arch)
            assert (facts.platform, facts.min_os) in declared_targets, context


@pytest.mark.parametrize("group", ELF_GROUPS)
def test_elf_slices_match_llvm(toolchain, group):
    paths = ELF_GROUPS[group]()
    assert paths
    for path in paths:
        (facts,) = read_slices(path)
        symbols_flag = "--syms" if facts.is_static else "--dyn-syms"
        output = run_command(toolchain.get_tool("llvm-readelf"), "-W", "-d", "-l", symbols_flag, path)
        rows = re.findall(r"^\s*\d+: \w+\s+\w+ \w+\s+(\w+)\s+(\w+)\s+(\w+) ([^\s@]+)", output, re.M)
        defined_names = {name for _, _, section, name in rows if section not in ("UND", "ABS")}
        absolute_names = {name for _, _, section, name in rows if section == "ABS"}
        undefined_names = {name for _, _, section, name in rows if section == "UND"}
        expected_exports = {
            name
            for binding, visibility, section, name in rows
            if section not in ("UND", "ABS") and binding != "LOCAL" and visibility in ("DEFAULT", "PROTECTED")
        }
        assert expected_exports, path
        assert set(facts.exports) - absolute_names == expected_exports, path
        assert set(facts.undefined) == undefined_names - defined_names, path
        assert list(facts.needed) == re.findall(r"Shared library: \[(.*)\]", output)
        alignments = [int(value, 16) for value in re.findall(r"^\s+LOAD .* (0x\w+)$", output, re.M)]
        assert facts.load_alignment == min(alignments, default=0)


def test_pe_slice_matches_llvm(toolchain):
    path = samples.get_windows_dll()
    (facts,) = read_slices(path)
    exports_output = run_command(toolchain.get_tool("llvm-readobj"), "--coff-exports", path)
    imports_output = run_command(toolchain.get_tool("llvm-readobj"), "--coff-imports", path)
    assert set(facts.exports) == set(re.findall(r"Name: (\S+)", exports_output))
    assert set(facts.undefined) == set(re.findall(r"Symbol: (\S+) \(", imports_output))
    assert list(facts.needed) == re.findall(r"Name: (\S+)", imports_output)
    assert (facts.platform, facts.arch, len(facts.exports)) == ("windows", "x86_64", 149)
