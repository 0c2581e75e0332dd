"""The worker process of inference.py for one runtime. Each request and each response is a line of JSON."""

import importlib.metadata
import json
import re
import statistics
import sys
import time
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

MEASUREMENT_SECONDS = 0.04
COOLDOWN_SECONDS = 0.005
"""Idle threads spin briefly. They must stop before the other runtime's measurement starts."""


class Operations(NamedTuple):
    """The operations to time on a loaded model."""

    run_all_outputs: Callable
    run_first_output: Callable
    resize_input: Callable


def create_random_input(shape, dtype):
    values = np.random.default_rng(0).random(shape)
    return (values if np.dtype(dtype).kind == "f" else 100 * values).astype(dtype)


class ForgeRuntime:
    def __init__(self, model_path, thread_count):
        from tflite_forge_runtime import TensorFlowModel

        self.model = TensorFlowModel()
        self.model.load(model_path, thread_count)

    def create_operations(self):
        model = self.model
        input_array = create_random_input(model.inputs[0].shape, model.inputs[0].dtype)
        return Operations(lambda: model.run(input_array), lambda: model.pred(input_array), model.resize_input)

    @staticmethod
    def get_version():
        from tflite_forge_runtime import capi

        return f"TensorFlow Lite {capi.load_api().version} of tflite-forge"


class LiteRtRuntime:
    def __init__(self, model_path, thread_count):
        from ai_edge_litert.interpreter import Interpreter

        self.interpreter = Interpreter(model_path, num_threads=thread_count)
        self.interpreter.allocate_tensors()

    def create_operations(self):
        interpreter = self.interpreter
        (input_details,) = interpreter.get_input_details()
        input_array = create_random_input(input_details["shape"], input_details["dtype"])
        input_index = input_details["index"]
        output_indices = [details["index"] for details in interpreter.get_output_details()]
        first_output_index = output_indices[0]

        def run_all_outputs():
            interpreter.set_tensor(input_index, input_array)
            interpreter.invoke()
            return [interpreter.get_tensor(index) for index in output_indices]

        def run_first_output():
            interpreter.set_tensor(input_index, input_array)
            interpreter.invoke()
            return interpreter.get_tensor(first_output_index)

        def resize_input(shape):
            interpreter.resize_tensor_input(input_index, shape)
            interpreter.allocate_tensors()

        return Operations(run_all_outputs, run_first_output, resize_input)

    @staticmethod
    def get_version():
        return f"ai-edge-litert {importlib.metadata.version('ai-edge-litert')}"


def sample_milliseconds(function, clock=time.perf_counter, min_count=3, min_seconds=MEASUREMENT_SECONDS):
    """Call `function` at least `min_count` times and for at least `min_seconds`. Return each duration."""
    durations = []
    deadline = time.perf_counter() + min_seconds
    while len(durations) < min_count or time.perf_counter() < deadline:
        start_time = clock()
        result = function()
        durations.append((clock() - start_time) * 1e3)
        del result  # Deallocation is not timed.
    time.sleep(COOLDOWN_SECONDS)
    return durations


class Benchmark:
    """The methods that inference.py calls. Times are in milliseconds, unless a method specifies a unit."""

    def __init__(self, runtime_class):
        self.runtime_class = runtime_class

    def get_version(self):
        return self.runtime_class.get_version()

    def load_model(self, model_path, thread_count):
        self.unload_model()
        self.model_path = model_path
        self.thread_count = thread_count
        self.operations = self.runtime_class(model_path, thread_count).create_operations()

    def unload_model(self):
        self.operations = None

    def time_run(self):
        """A single thread is timed with its CPU clock, which excludes the time that it is descheduled."""
        self.operations.run_all_outputs()  # This wakes the threads and warms the CPU caches.
        clock = time.thread_time if self.thread_count == 1 else time.perf_counter
        return statistics.median(sample_milliseconds(self.operations.run_all_outputs, clock))

    def time_sustained_run(self):
        """Return the mean, because the few runs that wait for a descheduled thread dominate the cost."""
        durations = sample_milliseconds(self.operations.run_all_outputs, min_seconds=5 * MEASUREMENT_SECONDS)
        return statistics.mean(durations)

    def time_pred(self):
        """Return the time of one call in microseconds."""
        return min(timeit.repeat(self.operations.run_first_output, number=1000, repeat=5)) * 1e3

    def time_first_load(self, warm_up_path, model_path):
        self.runtime_class(warm_up_path, 1)  # This imports the runtime and opens its library.
        return sample_milliseconds(lambda: self.runtime_class(model_path, 1), min_count=1, min_seconds=0)[0]

    def time_reload(self):
        durations = sample_milliseconds(
            lambda: self.runtime_class(self.model_path, self.thread_count), min_count=1
        )
        return statistics.median(durations)

    def time_resize(self):
        def resize_twice():
            for batch_size in (2, 1):
                self.operations.resize_input([batch_size, 1024])

        return statistics.median(sample_milliseconds(resize_twice)) / 2

    def measure_memory(self):
        """Return the anonymous resident memory after one run, in megabytes."""
        self.operations.run_all_outputs()
        return int(re.search(r"RssAnon:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1e3


def main():
    benchmark = Benchmark(ForgeRuntime if sys.argv[1] == "tflite_forge_runtime" else LiteRtRuntime)
    for line in sys.stdin:
        method_name, *arguments = json.loads(line)
        print(json.dumps(getattr(benchmark, method_name)(*arguments)), flush=True)


if __name__ == "__main__":
    main()
