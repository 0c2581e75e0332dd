"""Times the Linux x86_64 build (cold, warm, unchanged and selective) against upstream's CMake build.

    .venv/bin/python -m benchmarks.build [--without-cmake]

It takes about 15 minutes on two cores, and needs cmake and ninja. For both builds, the times exclude
downloads, installing the compiler and unpacking the sources.
"""

import argparse
import os
import shutil
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks import cmake_baseline
from tests.support import models
from tests.support.commands import run_command
from tests.support.sample import SampleProject
from tests.support.toolchain import Toolchain
from tflite_forge.core.paths import get_data_directory

LIBRARY_PATH = "linux-x86_64/lib/libtensorflowlite_c.so"
LOAD_COUNT = 20
ROUNDS_PER_LOAD = 20
RUNS_PER_ROUND = 3


def measure_seconds(function, *arguments):
    start_time = time.monotonic()
    function(*arguments)
    return time.monotonic() - start_time


def read_code_kilobytes(toolchain, library_path):
    rows = [
        line.split() for line in run_command(toolchain.get_tool("llvm-size"), "-A", library_path).splitlines()
    ]
    return next(int(row[1]) for row in rows if row[:1] == [".text"]) / 1000


def measure_inference_ratio(model_path, library_path, baseline_path):
    """Return the median ratio of the inference time with `library_path` to that with `baseline_path`.

    The two libraries run alternately, and the model is loaded `LOAD_COUNT` times.
    """
    from tflite_forge_runtime import TensorFlowModel

    ratios = []
    for _ in range(LOAD_COUNT):
        model = TensorFlowModel(library=library_path)
        baseline_model = TensorFlowModel(library=baseline_path)
        model.load(model_path)
        baseline_model.load(model_path)
        image = np.random.default_rng(0).random(model.get_input_shape(), np.float32)
        for _ in range(ROUNDS_PER_LOAD):
            seconds = min(measure_seconds(model.pred, image) for _ in range(RUNS_PER_ROUND))
            baseline_seconds = min(measure_seconds(baseline_model.pred, image) for _ in range(RUNS_PER_ROUND))
            ratios.append(seconds / baseline_seconds)
    return statistics.median(ratios)


def print_row(label, value, unit, baseline=None, target_ratio=None):
    comparison = f"{value / baseline:7.3f}  (target {target_ratio})" if baseline else ""
    print(f"{label:<44}{value:12,.1f} {unit:<3}{comparison}", flush=True)


def create_project(directory):
    """Return a project with a separate cache and output directory that builds the built-in recipe."""
    return SampleProject(directory, recipe=get_data_directory("recipes") / "tensorflow-lite")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--without-cmake", action="store_true")
    arguments = parser.parse_args()
    toolchain = Toolchain()
    core_count = len(os.sched_getaffinity(0))
    with tempfile.TemporaryDirectory() as temporary_directory:
        setup_project = create_project(Path(temporary_directory, "unpack"))
        cold_project = create_project(Path(temporary_directory, "cold"))
        warm_project = create_project(Path(temporary_directory, "warm"))
        selective_project = create_project(Path(temporary_directory, "selective"))
        setup_project.try_build("build-linux", "--", "--nobuild")
        print(f"{core_count} cores")

        cmake_seconds = None
        if not arguments.without_cmake:
            cmake_directory = Path(temporary_directory, "cmake")
            configure_command = cmake_baseline.prepare_sources(toolchain, cmake_directory)
            cmake_seconds = measure_seconds(
                cmake_baseline.build_library, configure_command, cmake_directory, core_count
            )
            print_row("Upstream's CMake build", cmake_seconds, "s")
        cold_seconds = measure_seconds(cold_project.run_build, "build-linux")
        print_row("Cold", cold_seconds, "s", cmake_seconds, 0.33)
        print_row("Again, nothing changed", measure_seconds(cold_project.run_build, "build-linux"), "s")
        shutil.copytree(cold_project.cache.compiled, warm_project.cache.compiled, dirs_exist_ok=True)
        warm_seconds = measure_seconds(warm_project.run_build, "build-linux")
        print_row("New checkout, warm compile cache", warm_seconds, "s", cold_seconds, 0.1)

        landmark_model = models.get_mediapipe_model("face_landmark")
        model_list = f"{landmark_model},{models.get_mediapipe_model('face_detection_short_range')}"
        selective_seconds = measure_seconds(
            selective_project.run_build, "build-linux", "--models", model_list
        )
        print_row("Cold, for two face models", selective_seconds, "s", cold_seconds, 0.5)
        selective_project.run_build("build-linux", "--models", landmark_model)
        full_library = cold_project.dist / LIBRARY_PATH
        selective_library = selective_project.dist / LIBRARY_PATH
        full_kilobytes = read_code_kilobytes(toolchain, full_library)
        selective_kilobytes = read_code_kilobytes(toolchain, selective_library)
        print_row("Code of the full library", full_kilobytes, "kB")
        print_row("Code for face_landmark", selective_kilobytes, "kB", full_kilobytes, 0.35)
        ratio = measure_inference_ratio(landmark_model, selective_library, full_library)
        print(f"Inference time, selective / full library: {ratio:.2f}")


if __name__ == "__main__":
    main()
