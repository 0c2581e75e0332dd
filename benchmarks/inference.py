"""Compares tflite-forge's library and Python runtime with the latest ai-edge-litert, with default settings.

    .venv/bin/python -m benchmarks.inference [--library dist/linux-x86_64] [--rounds 20]

Each runtime is called from Python as an app would call it: set the input, run, and copy every output. Short
measurements of the two are interleaved in alternating order, so that system noise affects both equally. Each
ratio is the median over the rounds. The first run installs TensorFlow's converter in a temporary directory,
to create the full-size models.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from benchmarks import inference_models
from tests.support.commands import CHECKOUT, run_command

FORGE_RUNTIME = "tflite_forge_runtime"
LITERT_RUNTIME = "ai_edge_litert"
WORKER_SCRIPT = Path(__file__).with_name("inference_worker.py")
MODEL_GROUPS = {"tuned on": inference_models.TUNING_MODELS, "not tuned on": inference_models.HELD_OUT_MODELS}
ROUNDS_PER_LOAD = 5
FIRST_LOAD_ROUND_COUNT = 7


def start_worker(runtime_name, variables, stack):
    env = {**os.environ, **variables, "OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, WORKER_SCRIPT, runtime_name]
    worker = subprocess.Popen(command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    return stack.enter_context(worker)


def call_worker(worker, method_name, *arguments):
    """Call a method of the `Benchmark` object in the process `worker`, and return its result."""
    print(json.dumps([method_name, *arguments], default=str), file=worker.stdin, flush=True)
    response = worker.stdout.readline()
    if not response:
        sys.exit(f"The worker {worker.args[-1]} exited during {method_name}. See its error above.")
    return json.loads(response)


def alternate_order(items, round_index):
    return items[::-1] if round_index % 2 else items


def compare_workers(workers, label, round_count, model_path, thread_count, method_name):
    """Call `method_name` in both workers `round_count` times, print the results, and return the ratio."""
    samples = {worker: [] for worker in workers}
    for round_index in range(round_count):
        if round_index % ROUNDS_PER_LOAD == 0:
            # Reload periodically, because the memory layout of a single load can bias the result.
            for worker in workers:
                call_worker(worker, "load_model", model_path, thread_count)
        for worker in alternate_order(workers, round_index):
            samples[worker].append(call_worker(worker, method_name))
    for worker in workers:
        call_worker(worker, "unload_model")
    return print_comparison(label, *samples.values())


def print_comparison(label, forge_samples, litert_samples):
    """Print the median of each runtime and the median of the ratios, and return that ratio."""
    sample_pairs = zip(forge_samples, litert_samples, strict=True)
    ratio = statistics.median(forge_sample / litert_sample for forge_sample, litert_sample in sample_pairs)
    forge_median = statistics.median(forge_samples)
    litert_median = statistics.median(litert_samples)
    print(f"{label:44}{forge_median:12.4g}{litert_median:12.4g}{ratio:8.2f}", flush=True)
    return ratio


def print_heading(title):
    print(f"\n{title:44}{'tflite-forge':>12}{'LiteRT':>12}{'ratio':>8}")


def compare_inference(workers, thread_count, round_count):
    for title, model_names in MODEL_GROUPS.items():
        print_heading(f"{thread_count} thread(s), {title}, ms")
        ratios_by_category = {}
        for model_name in model_names:
            model_path = inference_models.get_model_path(model_name)
            ratio = compare_workers(workers, model_name, round_count, model_path, thread_count, "time_run")
            ratios_by_category.setdefault(inference_models.get_category(model_name), []).append(ratio)
        for category, ratios in ratios_by_category.items():
            print(f"{f'Geometric mean, {category}':68}{statistics.geometric_mean(ratios):8.2f}")
        print(f"{'The slowest':68}{max(map(max, ratios_by_category.values())):8.2f}")


def compare_under_cpu_load(workers, round_count):
    print_heading("2 threads, every core busy, ms")
    with ExitStack() as stack:
        for _ in os.sched_getaffinity(0):
            busy_process = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"]))
            stack.callback(busy_process.kill)
        for model_name in ("iris_landmark", "hand_landmark_full", "detector.int8"):
            model_path = inference_models.get_model_path(model_name)
            compare_workers(workers, model_name, round_count, model_path, 2, "time_sustained_run")


def compare_first_load(worker_factories, label, model_path):
    """Time a load in a new process, as at app start. Later loads can reuse memory from earlier loads."""
    warm_up_path = inference_models.get_dense_model_path(0)
    samples = {factory: [] for factory in worker_factories}
    for round_index in range(FIRST_LOAD_ROUND_COUNT):
        for factory in alternate_order(worker_factories, round_index):
            with ExitStack() as stack:
                samples[factory].append(
                    call_worker(factory(stack), "time_first_load", warm_up_path, model_path)
                )
    print_comparison(label, *samples.values())


def compare_overheads(worker_factories, workers, round_count):
    tiny_path = inference_models.get_dense_model_path(0)
    medium_path = inference_models.get_dense_model_path(64)
    huge_path = inference_models.get_dense_model_path(1024)
    print_heading("Other costs")
    compare_workers(workers, "pred on one ADD, µs", round_count, tiny_path, 1, "time_pred")
    vision_paths = {
        model_name: inference_models.get_model_path(model_name)
        for model_name in ("iris_landmark", "pose_landmark_full", "detector.float32")
    }
    for name, path in {"one ADD": tiny_path, **vision_paths, "64 MB": medium_path, "1 GB": huge_path}.items():
        if path != tiny_path:
            compare_first_load(worker_factories, f"First load of {name}, ms", path)
        reload_round_count = 5 if path == huge_path else round_count
        compare_workers(workers, f"Load {name} again, ms", reload_round_count, path, 1, "time_reload")
    compare_workers(workers, "Resize 64 MB, ms", round_count, medium_path, 1, "time_resize")
    compare_workers(workers, "Private memory with 1 GB loaded, MB", 1, huge_path, 1, "measure_memory")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--library", default="dist/linux-x86_64")
    parser.add_argument("--litert", default="ai-edge-litert", help="a pip requirement; by default the latest")
    parser.add_argument("--rounds", type=int, default=20)
    parser.add_argument("--threads", type=int, nargs="*", default=[1, 2])
    arguments = parser.parse_args()
    if os.getloadavg()[0] > 1:
        print("The load average is above 1, so the multithreaded results will be unreliable.")
    with tempfile.TemporaryDirectory() as litert_directory, ExitStack() as stack:
        pip_options = ["--no-deps", "--no-compile", "--target", litert_directory]
        run_command(sys.executable, "-m", "pip", "install", *pip_options, arguments.litert)
        forge_env = {"PYTHONPATH": str(CHECKOUT / "runtime/src"), "TFLITE_FORGE_LIBRARY": arguments.library}
        worker_factories = [
            partial(start_worker, FORGE_RUNTIME, forge_env),
            partial(start_worker, LITERT_RUNTIME, {"PYTHONPATH": litert_directory}),
        ]
        workers = [factory(stack) for factory in worker_factories]
        print(" against ".join(call_worker(worker, "get_version") for worker in workers))
        for thread_count in arguments.threads:
            compare_inference(workers, thread_count, arguments.rounds)
        compare_under_cpu_load(workers, arguments.rounds)
        compare_overheads(worker_factories, workers, arguments.rounds)


if __name__ == "__main__":
    main()
