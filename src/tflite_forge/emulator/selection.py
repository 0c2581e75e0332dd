"""Selecting the build, the chip and the backends to emulate."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tflite_forge.binary.tree import Binary
from tflite_forge.core.command import FORGE
from tflite_forge.core.errors import InputError
from tflite_forge.dist import manifest as manifests
from tflite_forge.emulator import chips, devices
from tflite_forge.emulator.backends import BACKENDS, CPU
from tflite_forge.emulator.chips import DEFAULT_CHIP, Chip
from tflite_forge.emulator.libraries import RuntimeLibraries, find_libraries, scan_build_directory
from tflite_forge.platforms.base import Slice


@dataclass(frozen=True)
class Configuration:
    build_directory: Path
    libraries: RuntimeLibraries
    device: devices.Device
    backend_names: list[str]
    """The backends to run. The CPU is always the first."""


def select_configuration(
    build_directory: Path | None,
    dist_directory: Path,
    requested_chip: Chip | None,
    requested_backends: Sequence[str],
) -> Configuration:
    """Validate the user's choices and select a default for each omitted one.

    `build_directory` defaults to the first build in `dist_directory` that has a slice for the chip.
    `requested_backends` defaults to every backend that the libraries implement.
    """
    if build_directory is None:
        build_directory = _find_build_directory(
            dist_directory, requested_chip or chips.get_chip(DEFAULT_CHIP)
        )
    binaries = scan_build_directory(build_directory)
    chip = requested_chip or select_default_chip(binaries)
    libraries = find_libraries(build_directory, chip, binaries)
    device = devices.create_device(chip, libraries.min_os)
    for backend_name in requested_backends:
        delegate = BACKENDS[backend_name].delegate
        if delegate and backend_name not in libraries.binaries:
            raise InputError(
                f"--backends includes {backend_name}, "
                f"but no library in {build_directory} defines {delegate.entry_symbol}.",
                device.get_missing_delegate_hint(delegate),
            )
    backend_names = dict.fromkeys([CPU, *(requested_backends or libraries.binaries)])
    return Configuration(build_directory, libraries, device, list(backend_names))


def select_default_chip(binaries: Sequence[Binary]) -> Chip:
    """Return the first chip that `binaries` have a slice for. The default chip is tried first."""
    default_chip = chips.get_chip(DEFAULT_CHIP)
    for chip in (default_chip, *chips.load_chip_table().chips.values()):
        if any(chip.matches_slice(binary.facts.platform, binary.facts.arch) for binary in binaries):
            return chip
    return default_chip


def select_earliest_chip(slice_: Slice) -> Chip:
    """Return the earliest chip that can run `slice_`, for which `chips.has_chip` must be true."""
    return next(
        chip
        for chip in chips.load_chip_table().chips.values()
        if chip.matches_slice(slice_.platform, slice_.arch) and chip.can_upgrade_to(slice_.min_os)
    )


def _find_build_directory(dist_directory: Path, chip: Chip) -> Path:
    for build_directory in manifests.find_build_directories(dist_directory):
        for library in manifests.read_manifest(build_directory).libraries:
            if any(chip.matches_slice(slice_.platform, slice_.arch) for slice_ in library.slices):
                return build_directory
    command = f"{FORGE} build-{chip.platform_definition.name}"
    if chip.gpu_name:
        command += " --metal"
    raise InputError(
        f"No build in the --dist directory {dist_directory} has the {chip.platform}-{chip.arch} slice "
        f"that the emulated {chip.name} requires.",
        f"Run `{command}`, or set --path to the directory of a build.",
    )
