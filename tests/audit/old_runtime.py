"""Usage: old_runtime.py DIRECTORY

Run each DIRECTORY/*/model.tflite on tflite-runtime, in a child process because the runtime may crash.
"""

import os
import sys
from pathlib import Path

import numpy as np
from tflite_runtime.interpreter import Interpreter


def run_model(model_path):
    interpreter = Interpreter(str(model_path))
    interpreter.allocate_tensors()
    inputs = np.load(model_path.with_name("inputs.npz")).values()
    for details, array in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.set_tensor(details["index"], array)
    interpreter.invoke()
    outputs = [interpreter.get_tensor(details["index"]) for details in interpreter.get_output_details()]
    np.savez(model_path.with_name("outputs.npz"), *outputs)


if __name__ == "__main__":
    for path in Path(sys.argv[1]).glob("*/model.tflite"):
        if not os.fork():
            try:
                run_model(path)
            finally:
                os._exit(0)
        os.wait()
