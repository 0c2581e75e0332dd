"""Merging thin Mach-O files into a fat binary and splitting a fat binary, as `lipo` does."""

import shutil
import struct
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from tflite_forge.binary.sniff import FAT_MAGICS
from tflite_forge.core.errors import InputError

FAT_MAGIC = 0xCAFEBABE
THIN_MAGIC = b"\xcf\xfa\xed\xfe"
FAT_HEADER = struct.Struct(">II")
FAT_ARCH_ENTRY = struct.Struct(">IIIII")


class Cpu(NamedTuple):
    alignment_bits: int
    """The base-2 logarithm of the page size. A slice is page-aligned, so that it can be memory-mapped."""
    type: int
    subtype: int


CPUS = {"x86_64": Cpu(12, 0x01000007, 3), "arm64": Cpu(14, 0x0100000C, 0)}


def merge_thin_binaries(binaries: Mapping[str, Path], output_path: Path) -> None:
    """Write `binaries`, keyed by architecture, to `output_path` with their bytes and signatures unchanged.

    If there is only one architecture, the output is a thin binary.
    """
    if len(binaries) == 1:
        [path] = binaries.values()
        shutil.copyfile(path, output_path)
        return
    slices = sorted((_read_cpu(arch, path), path) for arch, path in binaries.items())
    header = FAT_HEADER.pack(FAT_MAGIC, len(slices))
    end_offset = FAT_HEADER.size + FAT_ARCH_ENTRY.size * len(slices)
    with output_path.open("wb") as fat_file:
        for cpu, path in slices:
            padding = -end_offset % (1 << cpu.alignment_bits)
            offset = end_offset + padding
            fat_file.seek(offset)
            with path.open("rb") as thin_file:
                shutil.copyfileobj(thin_file, fat_file)
            end_offset = fat_file.tell()
            size = end_offset - offset
            header += FAT_ARCH_ENTRY.pack(cpu.type, cpu.subtype, offset, size, cpu.alignment_bits)
        fat_file.seek(0)
        fat_file.write(header)


def split_fat_binary(binary_path: Path, output_directory: Path) -> list[Path]:
    """Write each slice of `binary_path` to `output_directory`, and return the paths of the thin files.

    A thin binary is returned as it is. The fat header is not validated, so the caller must have parsed
    `binary_path` before.
    """
    with binary_path.open("rb") as fat_file:
        header = fat_file.read(FAT_HEADER.size)
        magic = header[:4]
        if magic not in FAT_MAGICS:
            return [binary_path]
        entry_struct = struct.Struct(FAT_MAGICS[magic])
        _, slice_count = FAT_HEADER.unpack(header)
        entries = fat_file.read(entry_struct.size * slice_count)
        thin_paths = [output_directory / str(index) for index in range(slice_count)]
        output_directory.mkdir(parents=True)
        for index, (offset, size) in enumerate(entry_struct.iter_unpack(entries)):
            fat_file.seek(offset)
            thin_paths[index].write_bytes(fat_file.read(size))
    return thin_paths


def _read_cpu(arch: str, path: Path) -> Cpu:
    if arch not in CPUS:
        raise InputError(
            f"The architecture {arch} is not supported in a fat binary.", f"Use {' or '.join(CPUS)}."
        )
    with path.open("rb") as thin_file:
        header = thin_file.read(12)
    if not header.startswith(THIN_MAGIC):
        # A static archive has no Mach-O header that declares a CPU subtype.
        return CPUS[arch]
    cpu_type, cpu_subtype = struct.unpack_from("<II", header, 4)
    if cpu_type != CPUS[arch].type:
        raise InputError(
            f"{path} has the CPU type {cpu_type:#x}, but {arch} is {CPUS[arch].type:#x}.",
            f"Rebuild it for {arch}.",
        )
    return CPUS[arch]._replace(subtype=cpu_subtype)
