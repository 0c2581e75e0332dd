"""The command line. Only this package reads from or writes to the terminal.

Every task module is imported at start-up, so each task imports its implementation in its body.
"""

import gc
import importlib
import pkgutil
import sys
from types import ModuleType
from typing import TYPE_CHECKING

from tflite_forge.cli import tasks
from tflite_forge.core.command import FORGE
from tflite_forge.core.paths import get_data_directory

if TYPE_CHECKING:
    from invoke.collection import Collection

GC_THRESHOLD = 100_000
"""Imports allocate many objects and no garbage, so Python's default of 2,000 only delays the start."""


def create_task_collection(*extra_modules: ModuleType) -> Collection:
    """Return a collection of every task in `cli.tasks` and in `extra_modules`."""
    from invoke.collection import Collection

    from tflite_forge.cli.common import ForgeTask

    modules = [
        importlib.import_module(f"{tasks.__name__}.{module_info.name}")
        for module_info in pkgutil.iter_modules(tasks.__path__)
    ]
    forge_tasks: list[ForgeTask] = []
    for module in [*modules, *extra_modules]:
        forge_tasks.extend(value for value in vars(module).values() if isinstance(value, ForgeTask))
    return Collection(*forge_tasks)


def main(*extra_modules: ModuleType) -> None:
    gc.set_threshold(GC_THRESHOLD)
    from tflite_forge.cli.common import configure_output_streams
    from tflite_forge.cli.program import ForgeProgram

    # The tasks require the bundled runtime, even if the user has installed another version's wheel.
    sys.path.insert(0, str(get_data_directory("runtime") / "src"))
    configure_output_streams()
    program = ForgeProgram(
        name="tflite-forge", binary=FORGE, namespace=create_task_collection(*extra_modules)
    )
    gc.freeze()  # No later collection, that at exit included, needs to visit the imported modules.
    program.run()
