"""Comparison of a backend's outputs and times with the CPU's."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from tflite_forge_runtime.bench.report import Difference, Measures
from tflite_forge_runtime.tensors import Array

TIMING_TOLERANCE = 0.05
"""Two medians that differ by less than this fraction count as equal."""
MIN_OUTPUT_RANGE = 1e-3
"""This lower bound keeps rounding errors in a near-zero output, such as a low score, from dominating."""


def compute_difference(
    actual_outputs: Sequence[Array],
    expected_outputs: Sequence[Array],
    quantized_ranges: Sequence[float | None],
) -> Difference:
    """Return the maximum absolute and relative differences over all outputs."""
    max_absolute = 0.0
    max_relative = 0.0
    for actual, expected, type_range in zip(actual_outputs, expected_outputs, quantized_ranges):
        is_finite = np.isfinite(expected)
        if actual.shape != expected.shape or not _has_same_nonfinite_values(actual, expected, is_finite):
            return Difference(None, None)
        absolute = float(np.abs(actual[is_finite] - expected[is_finite]).max(initial=0))
        output_range = type_range or float(np.abs(expected[is_finite]).max(initial=MIN_OUTPUT_RANGE))
        max_absolute = max(max_absolute, absolute)
        max_relative = max(max_relative, absolute / output_range)
    return Difference(max_absolute, max_relative)


def _has_same_nonfinite_values(actual: Array, expected: Array, is_finite: Array) -> bool:
    """`is_finite` is the mask of the finite elements of `expected`."""
    if not np.isfinite(actual[is_finite]).all():
        return False
    return np.array_equal(actual[~is_finite], expected[~is_finite], equal_nan=True)


def is_faster(candidate: Measures, baseline: Measures) -> bool:
    return candidate.median_ms < baseline.median_ms * (1 - TIMING_TOLERANCE)


def compute_break_even(backend: Measures, cpu: Measures, is_cold: bool) -> int | None:
    """Return the run count from which the total time of `backend`, including the load, is below the CPU's."""
    if not is_faster(backend, cpu):
        return None
    extra_startup_ms = _compute_startup_ms(backend, is_cold) - _compute_startup_ms(cpu, is_cold)
    if extra_startup_ms < 0:
        return 1
    return 2 + math.floor(extra_startup_ms / (cpu.median_ms - backend.median_ms))


def _compute_startup_ms(measures: Measures, is_cold: bool) -> float:
    """Return the time of the load plus the first run."""
    if is_cold:
        return measures.cold_load_ms + measures.cold_first_run_ms
    return measures.cached_load_ms + measures.first_run_ms
