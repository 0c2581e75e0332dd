"""Inspects Mach-O files with LLVM's tools, so that tests do not depend on tflite-forge's Mach-O reader."""

import re
import struct
from typing import NamedTuple

from tests.support.commands import run_command

LC_SYMTAB = 2
DEFINED_AND_EXTERNAL = 0x0F
N_NO_DEAD_STRIP = 0x20


class Import(NamedTuple):
    library: str | None  # None in an object file, whose imports are not bound to a library.
    weak: bool


def run_objdump(toolchain, path, *options):
    return run_command(toolchain.get_tool("llvm-objdump"), "--macho", *options, path)


def read_imports(toolchain, path, cpu="all"):
    listing = run_command(toolchain.get_tool("llvm-nm"), "-um", "--no-llvm-bc", f"--arch={cpu}", path)
    matches = re.findall(r"\(undefined.*?\) (weak )?external (\S+)(?: \(from (\S+)\))?", listing)
    return {name: Import(library or None, bool(weak)) for weak, name, library in matches}


def read_export_trie(toolchain, path):
    return set(re.findall(r"^0x\w+\s+(\S+)", run_objdump(toolchain, path, "--exports-trie"), re.MULTILINE))


def read_loaded_libraries(toolchain, path):
    """Return the major compatibility version of each library that `path` loads, by install name."""
    listing = run_objdump(toolchain, path, "--dylibs-used")
    return {
        name: int(major) for name, major in re.findall(r"\t(/\S+) \(compatibility version (\d+)", listing)
    }


def read_selectors(toolchain, path, cpu="arm64"):
    listing = run_objdump(toolchain, path, f"--arch={cpu}", "--section=__TEXT,__objc_methname")
    # In Xcode's object files, a selector that is only sent is an import, for which the linker emits a stub.
    stubs = {
        name.partition("$")[2]
        for name in read_imports(toolchain, path, cpu)
        if name.startswith("_objc_msgSend$")
    }
    return stubs | set(re.findall(r"^[0-9a-f]{16}\s+(\S+)$", listing, re.MULTILINE))


def read_deployment_target(toolchain, path, cpu):
    """Return the platform and minimum OS version of slice `cpu`, such as ("ios", (12, 0))."""
    commands = run_objdump(toolchain, path, f"--arch={cpu}", "--private-headers")
    match = re.search(r"LC_VERSION_MIN_(\w+)\n.*\n +version (\S+)", commands)
    match = match or re.search(r"platform (\w+)\n.*\n +minos (\S+)", commands)
    system, version = match.groups()
    return "macos" if system.lower().startswith("macos") else "ios", tuple(map(int, version.split(".")[:2]))


def clear_no_dead_strip_flags(image):
    """Return `image`, a thin 64-bit object file, without N_NO_DEAD_STRIP on its exported symbols.

    `ld -r` produces this form, and Google's frameworks have it.
    """
    image = bytearray(image)
    offset = 32  # The load commands follow the 32-byte header.
    while struct.unpack_from("<I", image, offset)[0] != LC_SYMTAB:
        offset += struct.unpack_from("<I", image, offset + 4)[0]
    table_offset, symbol_count = struct.unpack_from("<II", image, offset + 8)
    for entry in range(table_offset, table_offset + 16 * symbol_count, 16):
        if image[entry + 4] == DEFINED_AND_EXTERNAL:
            image[entry + 6] &= ~N_NO_DEAD_STRIP
    return image
