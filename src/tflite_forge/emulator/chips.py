"""The chips that can be emulated, and the OS versions that introduced each system feature."""

import functools
from pathlib import Path

import msgspec

from tflite_forge import platforms
from tflite_forge.core.versions import parse_version
from tflite_forge.platforms.base import Platform
from tflite_forge.recipe.load import read_toml_file

DEFAULT_CHIP = "a15"

type Availability = dict[str, dict[str, str]]
"""The OS version that introduced a feature, by feature name and then by platform name."""


class Chip(msgspec.Struct, frozen=True, kw_only=True):
    """An entry of chips.toml, which documents the fields."""

    name: str
    gpu_name: str = ""
    platform: str = "ios"
    arch: str = "arm64"
    machine: str = ""
    cpu_family: int = 0
    core_count: int = 0
    min_os_version: str
    max_os_version: str = ""
    qemu_cpu: str = ""
    features: tuple[str, ...] = ()

    @property
    def platform_definition(self) -> Platform:
        return platforms.get_platform(self.platform)

    def matches_slice(self, platform: str, arch: str) -> bool:
        return self.platform == platform and self.arch == arch

    def can_upgrade_to(self, os_version: str) -> bool:
        return not self.max_os_version or parse_version(os_version) <= parse_version(self.max_os_version)


class ChipTable(msgspec.Struct, frozen=True):
    chips: dict[str, Chip]
    imports: Availability
    selectors: Availability
    metal_languages: Availability
    coreml_specifications: Availability


@functools.cache
def load_chip_table() -> ChipTable:
    return read_toml_file(Path(__file__).with_name("chips.toml"), ChipTable)


def get_chip(key: str) -> Chip:
    """Return the chip that `--chip key` selects."""
    return load_chip_table().chips[key]


def has_chip(platform: str, arch: str) -> bool:
    return any(chip.matches_slice(platform, arch) for chip in load_chip_table().chips.values())
