"""Exposes the product's tasks and the development tasks to Invoke."""

import sys

from tflite_forge.cli import create_task_collection, develop, main
from tflite_forge.core.command import FORGE

# Run ForgeProgram under `invoke` too, so that the help and the error messages are the same.
if FORGE != "tflite-forge":
    main(develop)
    sys.exit()

namespace = create_task_collection(develop)
