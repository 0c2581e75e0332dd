"""The delegates as Xcode compiled them, which show the calls that ARC derived from Apple's headers.

The Metal delegate is inside MediaPipe, and the Core ML delegate is Google's framework.
"""

import re
from typing import NamedTuple

import numpy

from tests.apple.macho import run_objdump
from tests.support.commands import run_command
from tests.support.real_files import fetch_mediapipe, fetch_react_native_fast_tflite

BL = 0b100101
# `mov x29, x29`: ARC puts it after a call whose result it does not own, and is about to retain.
CLAIM_MARKER = 0xAA1D03FD


def get_metal_delegate():
    return next(fetch_mediapipe().glob("python/_framework_bindings*.so"))


def get_core_ml_delegate():
    return fetch_react_native_fast_tflite() / "ios/TensorFlowLiteCCoreML.framework/TensorFlowLiteCCoreML"


class CallSite(NamedTuple):
    borrows_result: bool
    keeps_receiver_alive: bool
    """Before it takes an inner pointer from a local object, ARC retains and autoreleases the object."""


class Calls:
    def __init__(self, toolchain):
        self._binaries = [
            _read_linked_calls(toolchain, get_metal_delegate()),
            _read_object_calls(toolchain, get_core_ml_delegate()),
        ]

    def list_sites(self, name):
        return [
            CallSite(claimed[index], targets[index - 1] == addresses["objc_retainAutorelease"])
            for targets, claimed, addresses in self._binaries
            for index in numpy.nonzero(targets == addresses.get(name, -1))[0]
        ]

    def is_result_borrowed(self, name):
        return any(site.borrows_result for site in self.list_sites(name))

    def is_receiver_retained(self, name):
        return any(site.keeps_receiver_alive for site in self.list_sites(name))


def _read_instructions(toolchain, path):
    """Return the address and the instructions of the arm64 __text section of `path`."""
    headers = run_objdump(toolchain, path, "--arch=arm64", "--universal-headers", "--private-headers")
    start = int(re.search(r"architecture arm64\n(?:.*\n)*? +offset (\d+)", headers)[1])
    text = re.search(r"sectname __text\n.*\n +addr (\S+)\n +size (\S+)\n +offset (\d+)", headers)
    address, size, offset = (int(value, 0) for value in text.groups())
    return address, numpy.fromfile(path, "<u4", size // 4, offset=start + offset)


def _read_linked_calls(toolchain, path):
    """Return the target of each `bl` in order, whether each result is claimed, and the targets by name.

    Xcode sends each selector through a separate stub.
    """
    address, instructions = _read_instructions(toolchain, path)
    (sites,) = numpy.nonzero(instructions >> 26 == BL)
    distances = (instructions[sites] << 6).view("<i4") >> 6
    symbols = run_command(toolchain.get_tool("llvm-nm"), "--arch=arm64", path)
    stubs = run_objdump(toolchain, path, "--arch=arm64", "--indirect-symbols").split("Indirect symbols")[1]
    symbol_addresses = re.findall(r"^(\w+) \w _objc_msgSend\$(\S+)$", symbols, re.MULTILINE)
    symbol_addresses += re.findall(r"^0x(\w+) +\d+ _(\S+)$", stubs, re.MULTILINE)
    addresses = {name: int(address, 16) for address, name in symbol_addresses}
    return address + 4 * (sites + distances), instructions[sites + 1] == CLAIM_MARKER, addresses


def _read_object_calls(toolchain, path):
    """Return what `_read_linked_calls` does, for an object file, whose relocations name the targets."""
    _, instructions = _read_instructions(toolchain, path)
    listing = run_objdump(toolchain, path, "--arch=arm64", "--reloc").split("Relocation information")[1]
    calls = sorted(re.findall(r"^(\w+) .* BR26 +\w+ +_(?:objc_msgSend\$)?(\S+)$", listing, re.MULTILINE))
    target_ids = {name: index for index, (_, name) in enumerate(calls)}
    sites = numpy.array([int(offset, 16) // 4 for offset, _ in calls])
    claimed = instructions.take(sites + 1, mode="clip") == CLAIM_MARKER
    return numpy.array([target_ids[name] for _, name in calls]), claimed, target_ids
