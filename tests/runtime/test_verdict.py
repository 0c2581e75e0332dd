"""The benchmark's arithmetic and verdict, on fixed measurements."""

import random
import re

import numpy as np
import pytest

from tflite_forge_runtime.bench.compare import compute_break_even, compute_difference
from tflite_forge_runtime.bench.report import Difference, Measures, Result
from tflite_forge_runtime.bench.summary import format_duration, format_verdict


def create_measures(load_ms, median_ms, cold_load_ms=None, cpu_ms=None, delegated_ops=10):
    return Measures(
        cold_load_ms=cold_load_ms or load_ms,
        cold_first_run_ms=median_ms,
        cached_load_ms=load_ms,
        first_run_ms=median_ms,
        median_ms=median_ms,
        p90_ms=median_ms,
        cpu_ms=cpu_ms or median_ms,
        runs=9,
        peak_memory_bytes=1,
        delegated_ops=delegated_ops,
        total_ops=10,
        cache_used=True,
        device="",
    )


def create_verdict(backend, measures, cpu):
    result = Result(
        backend,
        "ok",
        measures=measures,
        beats_cpu_after=compute_break_even(measures, cpu, is_cold=False),
        beats_cpu_after_cold=compute_break_even(measures, cpu, is_cold=True),
    )
    return format_verdict([Result("cpu", "ok", measures=cpu), result])


def compute_total_ms(measures, run_count):
    return measures.cached_load_ms + run_count * measures.median_ms


def test_break_even_is_the_first_run_count_with_a_lower_total_time():
    generator = random.Random(7)
    for _ in range(500):
        cpu = create_measures(generator.randint(1, 50), generator.randint(12, 20))
        gpu = create_measures(generator.randint(1, 900), generator.randint(1, 10))
        expected = next(
            count for count in range(1, 1000) if compute_total_ms(gpu, count) < compute_total_ms(cpu, count)
        )
        assert compute_break_even(gpu, cpu, is_cold=False) == expected


@pytest.mark.parametrize("median_ms", [9.8, 10, 80])
def test_equal_or_slower_median_never_breaks_even_regardless_of_load_time(median_ms):
    assert compute_break_even(create_measures(1, median_ms), create_measures(500, 10), is_cold=False) is None


def test_slower_gpu_with_less_cpu_time_is_recommended_only_for_offloading():
    gpu = create_measures(400, 83, cold_load_ms=13_900, cpu_ms=2)
    summary, recommendation = create_verdict("armnn:GpuAcc", gpu, create_measures(10, 5))
    assert re.search(r"16\.6 .*83\.0 ms.*5\.00 ms", summary)
    assert re.search(r"13\.9 s.*400 ms", summary)
    assert "load off the CPU: 2.00 ms" in summary
    assert recommendation == "Use cpu for speed. Use armnn:GpuAcc only to leave the CPU free for other work."


def test_faster_gpu_is_recommended_from_the_break_even_count():
    gpu = create_measures(110, 1, cold_load_ms=4010, delegated_ops=8)
    summary, recommendation = create_verdict("gpu", gpu, create_measures(10, 5))
    assert re.search("26 runs.*1,001 runs", summary)
    assert "8 of 10" in summary
    assert recommendation == "Use gpu for 26 runs or more per start, and cpu for fewer."


@pytest.mark.parametrize(
    ("output", "reference", "type_range", "expected"),
    [
        ([1, 9], [1, 10], None, (1, 0.1)),
        ([1, 9], [1, 10], 100, (1, 0.01)),
        ([np.nan, -np.inf, 2], [np.nan, -np.inf, 2], None, (0, 0)),
        ([], [], None, (0, 0)),
        ([np.nan], [1], None, (None, None)),
        ([1], [np.inf], None, (None, None)),
        ([1], [1, 1], None, (None, None)),
    ],
)
def test_difference_has_the_absolute_and_relative_error(output, reference, type_range, expected):
    actual = compute_difference([np.array(output, float)], [np.array(reference, float)], [type_range])
    assert actual == Difference(*expected)


def test_relative_error_is_computed_per_output():
    assert (
        compute_difference(np.array([[900.0], [0.1]]), np.array([[900.0], [0.2]]), [None, None]).relative
        == 0.5
    )


def test_durations_have_three_significant_digits():
    actual = list(map(format_duration, (0.0123, 0.99996, 83.04, 999.7, 13_859.76)))
    assert actual == ["0.012 ms", "1.00 ms", "83.0 ms", "1.00 s", "13.9 s"]
