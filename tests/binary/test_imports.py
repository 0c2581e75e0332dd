"""`verify-symbols` starts quickly only if a third-party reader is imported when its format is read."""

import sys

from tests.support.commands import run_command

SLOW_PACKAGES = {"elftools", "pefile", "flatbuffers", "tflite", "numpy", "requests", "jinja2", "filelock"}
SCRIPT = """
import sys
import tflite_forge.binary.model, tflite_forge.binary.scan, tflite_forge.binary.symbol_list
import tflite_forge.binary.version, tflite_forge.dist.outputs, tflite_forge.platforms.delegates
print(*sys.modules)
"""


def test_importing_binary_dist_and_platforms_loads_no_slow_package():
    imported_modules = set(run_command(sys.executable, "-c", SCRIPT).split())
    assert "tflite_forge.binary.scan" in imported_modules
    assert imported_modules & SLOW_PACKAGES == set()
