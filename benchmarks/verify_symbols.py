"""Measures the time and peak memory of the verify-symbols process, against LIEF and on 500 MB inputs.

Run it from the checkout: .venv/bin/python -m benchmarks.verify_symbols
It downloads LIEF and the real binaries into the cache, and needs 600 MB of temporary disk space.
"""

import compileall
import os
import shutil
import statistics
import struct
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from tests.binary import samples
from tests.support.commands import FORGE_COMMAND, run_command
from tests.support.real_files import get_cached_directory
from tflite_forge.core.paths import PACKAGE_DIRECTORY

LIEF_REQUIREMENT = "lief==1.0.0"
ROUND_COUNT = 7
LARGE_INPUT_BYTES = 500_000_000
MEMORY_LIMIT_MB = 150


class Measurement(NamedTuple):
    wall_seconds: float
    cpu_seconds: float
    peak_megabytes: float

    def __str__(self) -> str:
        return f"{self.wall_seconds:6.2f} s {self.cpu_seconds:6.2f} s CPU {self.peak_megabytes:5.0f} MB"


def measure_command(*command: object, **environment: str) -> Measurement:
    start_time = time.perf_counter()
    process = subprocess.Popen(
        list(map(str, command)), stdout=subprocess.DEVNULL, env=os.environ | environment
    )
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise SystemExit(f"{command} exited with status {process.returncode}.")
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Measurement(time.perf_counter() - start_time, usage.ru_utime + usage.ru_stime, peak_bytes / 1e6)


def measure_verify_symbols(path: Path) -> Measurement:
    return measure_command(*FORGE_COMMAND, "verify-symbols", "--path", path, "--require", "TfLiteVersion")


def compute_medians(measurements: Sequence[Measurement]) -> Measurement:
    return Measurement(*map(statistics.median, zip(*measurements, strict=True)))


def install_lief(directory: Path) -> None:
    run_command(sys.executable, "-m", "pip", "install", "--target", directory, LIEF_REQUIREMENT)


def compare_with_lief(binary_path: Path) -> bool:
    """Print the costs of verify-symbols and LIEF on `binary_path`. Return whether the targets are met."""
    lief_directory = get_cached_directory(LIEF_REQUIREMENT, install_lief)
    # pip compiles LIEF's bytecode, and the first run in a checkout would compile this package's.
    compileall.compile_dir(PACKAGE_DIRECTORY, quiet=1)
    script = "import sys, lief; lief.logging.disable(); assert lief.MachO.parse(sys.argv[1]).size == 2"
    forge_samples = []
    lief_samples = []
    for _ in range(ROUND_COUNT):
        forge_samples.append(measure_verify_symbols(binary_path.parent))
        lief_samples.append(
            measure_command(sys.executable, "-c", script, binary_path, PYTHONPATH=str(lief_directory))
        )
    forge_median = compute_medians(forge_samples)
    lief_median = compute_medians(lief_samples)
    time_ratio = forge_median.wall_seconds / lief_median.wall_seconds
    cpu_ratio = forge_median.cpu_seconds / lief_median.cpu_seconds
    memory_ratio = forge_median.peak_megabytes / lief_median.peak_megabytes
    print(f"TensorFlowLiteC.framework, {binary_path.stat().st_size / 1e6:.0f} MB, median of {ROUND_COUNT}")
    print(f"  {'verify-symbols':<36}{forge_median}")
    print(f"  {LIEF_REQUIREMENT + ', import and parse':<36}{lief_median}")
    print(
        f"  ratios: time {time_ratio:.2f} (target 0.33), CPU {cpu_ratio:.2f}, "
        f"memory {memory_ratio:.2f} (target 0.50)"
    )
    return time_ratio <= 1 / 3 and memory_ratio <= 1 / 2


def write_framework_zip(path: Path, binary_path: Path) -> None:
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for index in range(LARGE_INPUT_BYTES // binary_path.stat().st_size + 1):
            archive.write(binary_path, f"{index}/{binary_path.parent.name}/{binary_path.name}")


def write_padded_copy(path: Path, source_path: Path) -> None:
    shutil.copyfile(source_path, path)
    os.truncate(path, LARGE_INPUT_BYTES)


def write_symbol_table_object(path: Path) -> None:
    """Write the worst case: a Mach-O object with only unique, unsorted C++ symbols, half of them exported."""
    name_size = 184
    symbol_table_offset = 32 + 24  # The sizes of the header and of the LC_SYMTAB command.
    symbol_count = LARGE_INPUT_BYTES // (16 + name_size)
    string_table_offset = symbol_table_offset + 16 * symbol_count
    string_table_size = 1 + name_size * symbol_count
    with path.open("wb") as file:
        file.write(struct.pack("<8I", 0xFEEDFACF, 0x100000C, 0, 1, 1, 24, 0, 0))
        file.write(
            struct.pack(
                "<6I", 2, 24, symbol_table_offset, symbol_count, string_table_offset, string_table_size
            )
        )
        for index in range(symbol_count):
            file.write(struct.pack("<IBBHQ", 1 + name_size * index, 0xE if index % 2 else 0xF, 1, 0, 0))
        file.write(b"\0" + b"_TfLiteVersion".ljust(name_size, b"\0"))
        for index in range(1, symbol_count):
            name = f"__ZN6tflite3ops7builtin{index * 2654435761 % 2**32:08x}4EvalILNS2_10KernelTypeE{index}E"
            file.write(name.encode().ljust(name_size - 1, b"E") + b"\0")


def measure_large_inputs(binary_path: Path) -> bool:
    """Print the cost of verify-symbols on each large input. Return whether memory stays within the limit."""
    input_writers = {
        "zip of 11 frameworks": lambda path: write_framework_zip(path, binary_path),
        "padded Android library": lambda path: write_padded_copy(path, samples.get_jni_library("arm64-v8a")),
        "padded DLL": lambda path: write_padded_copy(path, samples.get_windows_dll()),
        "object of 2.5 million symbols": write_symbol_table_object,
    }
    print(f"Inputs of {LARGE_INPUT_BYTES // 10**6} MB (target {MEMORY_LIMIT_MB} MB)")
    peak_megabytes = []
    for label, write_input in input_writers.items():
        with tempfile.TemporaryDirectory() as directory:
            input_path = Path(directory, "input")
            write_input(input_path)
            measurement = measure_verify_symbols(input_path)
        print(f"  {label:<36}{measurement}", flush=True)
        peak_megabytes.append(measurement.peak_megabytes)
    return max(peak_megabytes) < MEMORY_LIMIT_MB


def main() -> int:
    binary_path = samples.get_ios_framework() / "TensorFlowLiteC"
    meets_lief_targets = compare_with_lief(binary_path)
    meets_memory_limit = measure_large_inputs(binary_path)
    return 0 if meets_lief_targets and meets_memory_limit else 1


if __name__ == "__main__":
    sys.exit(main())
