"""A chip with an OS version, and the configuration that the system shim needs to emulate it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, override

from tflite_forge.core.command import FORGE
from tflite_forge.core.errors import InputError
from tflite_forge.core.versions import max_version, parse_version
from tflite_forge.emulator import chips
from tflite_forge.emulator.chips import Availability, Chip
from tflite_forge.platforms.delegates import CORE_ML, Delegate
from tflite_forge.recipe.load import Toolchain, read_toml_file

CACHE_SIZE_SYSCTLS = {
    "hw.cachelinesize": 64,
    "hw.l1dcachesize": 2**16,
    "hw.l1icachesize": 2**16,
    "hw.l2cachesize": 2**22,
}
CORE_COUNT_SYSCTLS = (
    "hw.physicalcpu",
    "hw.physicalcpu_max",
    "hw.logicalcpu",
    "hw.logicalcpu_max",
    "hw.cacheconfig",
)


@dataclass(frozen=True)
class Device(ABC):
    chip: Chip
    os_version: str

    version_prefix: ClassVar[str] = ""
    shim_source_names: ClassVar[tuple[str, ...]] = ()
    """The pinned sources from which the system shim is built."""

    @property
    def os_description(self) -> str:
        return f"{self.chip.platform_definition.title} {self.version_prefix}{self.os_version}"

    def create_environment(self) -> dict[str, str]:
        """Return the environment variables of the app's process."""
        return {}

    def list_unavailable_imports(self) -> list[str]:
        """Return the symbols that the shim implements but `os_version` does not export."""
        return []

    def list_graphics_stubs(self, toolchain: Toolchain) -> list[str]:
        """Return the graphics functions that the shim must define as stubs."""
        return []

    @abstractmethod
    def get_missing_delegate_hint(self, delegate: Delegate) -> str:
        """Return the next step for a user whose libraries do not contain `delegate`."""


class AppleDevice(Device):
    shim_source_names = ("apple_sysroot", "libcxx")

    @override
    def create_environment(self) -> dict[str, str]:
        chip_table = chips.load_chip_table()
        unavailable_selectors = self._list_unavailable(chip_table.selectors)
        max_metal_language = self._list_available(chip_table.metal_languages)[-1]
        max_coreml_specification = self._list_available(chip_table.coreml_specifications)[-1]
        integer_sysctls = {
            **CACHE_SIZE_SYSCTLS,
            **dict.fromkeys(CORE_COUNT_SYSCTLS, self.chip.core_count),
            **{f"hw.optional.arm.FEAT_{feature}": 1 for feature in self.chip.features},
            "hw.packages": 1,
            "hw.cpufamily": self.chip.cpu_family,
        }
        return {
            **{f"number:{name}": str(value) for name, value in integer_sysctls.items()},
            "text:hw.machine": self.chip.machine,
            "text:kern.osproductversion": self.os_version,
            "SIMULATOR_RUNTIME_VERSION": self.os_version,
            "GPU_NAME": self.chip.gpu_name,
            "ABSENT_SELECTORS": f" {' '.join(unavailable_selectors)} ",
            "NEWEST_METAL_LANGUAGE": str(int(max_metal_language, 16)),
            "NEWEST_COREML": max_coreml_specification,
        }

    @override
    def list_unavailable_imports(self) -> list[str]:
        return self._list_unavailable(chips.load_chip_table().imports)

    @override
    def get_missing_delegate_hint(self, delegate: Delegate) -> str:
        platform = self.chip.platform_definition
        if delegate is CORE_ML and not platform.has_frameworks:
            return (
                f"{delegate.title} is not built for {platform.title}. Remove {delegate.name} from --backends."
            )
        command = f"{FORGE} build-{platform.name} --{delegate.name}"
        return f"Run `{command}`, or remove {delegate.name} from --backends."

    def _list_available(self, availability: Availability) -> list[str]:
        """Return the features in `availability` that `os_version` has, in the table's order."""
        features = []
        for feature, versions_by_platform in availability.items():
            min_version = versions_by_platform.get(self.chip.platform_definition.name)
            if min_version and parse_version(min_version) <= parse_version(self.os_version):
                features.append(feature)
        return features

    def _list_unavailable(self, availability: Availability) -> list[str]:
        return sorted(availability.keys() - self._list_available(availability))


class AndroidDevice(Device):
    version_prefix = "API "

    @override
    def create_environment(self) -> dict[str, str]:
        return {"ANDROID_API": self.os_version}

    @override
    def list_graphics_stubs(self, toolchain: Toolchain) -> list[str]:
        return list_graphics_functions(toolchain)

    @override
    def get_missing_delegate_hint(self, delegate: Delegate) -> str:
        return "Only the CPU is emulated on Android. Omit --backends."


class LinuxDevice(Device):
    version_prefix = "with glibc from "

    @override
    def get_missing_delegate_hint(self, delegate: Delegate) -> str:
        return "Only the CPU is emulated on Linux. Omit --backends."


DEVICE_TYPES: dict[str, type[Device]] = {"apple": AppleDevice, "bionic": AndroidDevice, "gnu": LinuxDevice}
"""The device class for each toolchain family."""


def create_device(chip: Chip, min_os: str) -> Device:
    """Return a device with the lowest OS version that `chip` supports and that is at least `min_os`."""
    device_type = DEVICE_TYPES[chip.platform_definition.toolchain.family]
    device = device_type(chip, max_version([chip.min_os_version, min_os]))
    if not chip.can_upgrade_to(device.os_version):
        raise InputError(
            f"The libraries require {device.os_description}, "
            f"but the {chip.name} supports at most {chip.max_os_version}.",
            "Choose a newer --chip, or build with a lower --min-ios.",
        )
    return device


def list_graphics_functions(toolchain: Toolchain) -> list[str]:
    """Return the EGL and OpenGL functions that an Android library may import."""
    symbol_table = read_toml_file(toolchain.directory / "android" / "system-symbols.toml", dict[str, Any])
    names = []
    for group in symbol_table["imports"]:
        if "GL" in group["library"]:
            names += group["symbols"]
    return names
