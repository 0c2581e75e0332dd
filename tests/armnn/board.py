"""Runs the delegate on the oldest glibc that it supports, which is the glibc in the toolchain's sysroot."""

import re
import shutil
import subprocess
import zipfile
from pathlib import Path

import numpy as np

from tests.support.commands import require_program, run_command

SOURCE_DIRECTORY = Path(__file__).parent
LOADER_NAMES = {"x86_64": "ld-linux-x86-64.so.2", "aarch64": "ld-linux-aarch64.so.1"}
TIMEOUT_SECONDS = 600


class EmulatedBoard:
    """A directory with the driver program, which links TensorFlow Lite, and the delegate from its zip."""

    def __init__(self, toolchain, arch, core_directory, armnn_directory, directory):
        self._toolchain = toolchain
        self._arch = arch
        self._directory = directory
        self._sysroot_package = toolchain.get_source(f"linux_{arch}_sysroot")
        self._sysroot = self._sysroot_package / f"{arch}-conda-linux-gnu" / "sysroot"
        shutil.copyfile(self._sysroot / "lib64" / LOADER_NAMES[arch], directory / "loader")
        (directory / "loader").chmod(0o755)
        (archive_path,) = armnn_directory.glob("*.zip")
        with zipfile.ZipFile(archive_path) as archive:
            self.delegate_path = Path(archive.extract("lib/libarmnnDelegate.so", directory / "my delegate"))
        link_flags = [f"-L{core_directory}/lib", "-ltensorflowlite_c", f"-Wl,-rpath,{core_directory}/lib"]
        self.compile_source("driver.c", directory / "driver", f"-I{core_directory}/include", *link_flags)

    def compile_source(self, source_name, output_path, *flags):
        (gcc_directory,) = self._sysroot_package.glob("lib/gcc/*/*")
        compiler = [self._toolchain.get_tool("clang"), "--no-default-config", "--rtlib=libgcc"]
        target_flags = [
            f"--target={self._arch}-linux-gnu",
            f"--sysroot={self._sysroot}",
            f"-B{gcc_directory}",
            f"-L{gcc_directory}",
        ]
        linker_flags = ["-fuse-ld=lld", f"--ld-path={self._toolchain.get_tool('ld.lld')}", "-static-libgcc"]
        run_command(
            *compiler, *target_flags, *linker_flags, SOURCE_DIRECTORY / source_name, "-o", output_path, *flags
        )

    def run_driver(self, model_path, input_array, delegate_options=None, cpu="cortex-a53"):
        """Run the driver, with the delegate if `delegate_options` is set. Return the completed process."""
        shutil.copyfile(model_path, self._directory / "model.tflite")
        input_array.tofile(self._directory / "in")
        for file_name in ("out", "graph.dot"):
            (self._directory / file_name).unlink(missing_ok=True)
        command = []
        if self._arch != "x86_64":
            command += [require_program("qemu-aarch64"), "-cpu", cpu]
        command += ["./loader", "--inhibit-cache", "--library-path", self._sysroot / "lib64", "./driver"]
        if delegate_options:
            command.append(self.delegate_path)
            for key, value in (delegate_options | {"serialize-to-dot": "graph.dot"}).items():
                command += [key, value]
        else:
            command.append("-")
        return subprocess.run(
            command, cwd=self._directory, env={}, capture_output=True, text=True, timeout=TIMEOUT_SECONDS
        )

    def compute_output(self, model_path, input_array, delegate_options=None, **driver_options):
        """Return the first output as float64. In every test model, it has the dtype of `input_array`."""
        result = self.run_driver(model_path, input_array, delegate_options, **driver_options)
        assert result.returncode == 0, result.stdout + result.stderr
        return np.fromfile(self._directory / "out", input_array.dtype).astype(np.float64)

    def read_used_backends(self):
        """Return the backends to which Arm NN assigned a layer in the last run."""
        graph_path = self._directory / "graph.dot"
        if not graph_path.exists():
            return set()
        return set(re.findall(r"BackendID : (\w+)", graph_path.read_text()))
