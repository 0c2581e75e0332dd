"""The constants of the Metal shim, compared with the declarations that tests/apple verifies."""

import re

import pytest

from tests.support.commands import CHECKOUT
from tflite_forge.emulator import chips
from tflite_forge.emulator.inside.tools import NATIVE_DIRECTORY

REFERENCE_HEADER = CHECKOUT / "recipes/toolchain/apple/include/Metal/Types.h"
METAL_NAMES_BY_SHIM_NAME = {
    "TEXTURE_2D": "MTLTextureType2D",
    "SHADER_READ": "MTLTextureUsageShaderRead",
    "READ": "MTLTextureUsageShaderRead",
    "WRITE": "MTLTextureUsageShaderWrite",
    "STORAGE_PRIVATE": "MTLStorageModePrivate",
    "RGBA16_FLOAT": "MTLPixelFormatRGBA16Float",
    "RGBA32_FLOAT": "MTLPixelFormatRGBA32Float",
}


def parse_constant_values(source, name):
    matches = re.findall(rf"\b{name}\b(?: API_AVAILABLE\S+ \S+)? = (\w+)(?: << (\d+))?", source)
    return {int(number, 0) << int(shift or 0) for number, shift in matches}


@pytest.mark.parametrize(("shim_name", "metal_name"), METAL_NAMES_BY_SHIM_NAME.items())
def test_shim_constant_equals_the_metal_constant(shim_name, metal_name):
    shim_source = "".join(path.read_text() for path in NATIVE_DIRECTORY.glob("metal*"))
    (expected_value,) = parse_constant_values(REFERENCE_HEADER.read_text(), metal_name)
    assert parse_constant_values(shim_source, shim_name) == {expected_value}


def test_metal_language_availability_matches_the_header():
    pattern = r"Version\w+ API_AVAILABLE\(macos\((.*?)\), ios\((.*?)\)\) = (\w+)"
    declarations = re.findall(pattern, REFERENCE_HEADER.read_text())
    assert len(declarations) == 2
    for macos_version, ios_version, value in declarations:
        assert chips.load_chip_table().metal_languages[value] == {"ios": ios_version, "macos": macos_version}
