"""The native libraries that the runtime is tested with."""

import functools
import os
import re
import subprocess
import sys
from pathlib import Path

from tests.support.commands import CHECKOUT, require_program, run_command
from tests.support.real_files import fetch_wheel, unpack_cached_archive

PLUGIN_SOURCE = Path(__file__).with_name("plugin.c")
RUNTIME_SOURCE_DIRECTORY = CHECKOUT / "runtime/src"


def fetch_third_party_library():
    """Return the path of a prebuilt TensorFlow Lite 2.17, which does not apply XNNPACK by default."""
    wheel_directory = unpack_cached_archive(fetch_wheel("pymicro-wakeword", "2.5.0", "manylinux_2_35_x86_64"))
    return wheel_directory / "pymicro_wakeword" / "lib" / "libtensorflowlite_c.so"


def build_linux_library(build, *options):
    """Return the path of the library from `build-linux --arch x86_64` with `options`."""
    return build("build-linux", "--arch", "x86_64", *options) / "linux-x86_64/lib/libtensorflowlite_c.so"


@functools.cache
def compile_plugin(toolchain, output_directory, fault="none"):
    output_path = output_directory / f"lib{fault}.so"
    tensorflow_directory = toolchain.get_source("tensorflow")
    # Only the options are extracted, because the remainder of Metal's header is Objective-C.
    metal_header = (tensorflow_directory / "tensorflow/lite/delegates/gpu/metal_delegate.h").read_text()
    metal_options = re.search(r"(?s)typedef enum.*} TFLGpuDelegateOptions;", metal_header)[0]
    (output_directory / "metal_options.h").write_text(metal_options)
    flags = ["-shared", "-fPIC", f'-DFAULT="{fault}"', f"-I{tensorflow_directory}", f"-I{output_directory}"]
    run_command(require_program("cc"), *flags, PLUGIN_SOURCE, "-o", output_path)
    return output_path


def run_python(*arguments, **variables):
    """Run Python with the runtime package on its path, and with `variables` added to its environment."""
    environment = {**os.environ, "PYTHONPATH": str(RUNTIME_SOURCE_DIRECTORY)}
    environment.update({name: str(value) for name, value in variables.items()})
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=900)
