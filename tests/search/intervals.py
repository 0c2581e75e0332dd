"""Interval arithmetic on real values: the oracle gives a lower and an upper bound for each element.

A correct kernel may round in any order, so its output is only known to be within bounds. Propagating the
bounds keeps a rounding step at one operator from being reported as an error at a later one.
"""

import functools
import itertools
from dataclasses import dataclass

import numpy as np

FLOAT_EPSILON = {"float32": 1e-5, "float16": 8e-3}
"""The relative error that one operator may add."""
MAX_ERROR_STEPS = 1.5
"""A quantized result may be one step from the correctly rounded one."""


class UnspecifiedResultError(Exception):
    """The operator does not define a result for these inputs, so any outcome but a crash is acceptable."""


@dataclass(frozen=True)
class Interval:
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def from_exact(cls, values):
        values = np.asarray(values, np.float64)
        return cls(values, values)

    @property
    def shape(self):
        return self.low.shape

    @property
    def center(self):
        return (self.low + self.high) / 2

    @property
    def radius(self):
        return (self.high - self.low) / 2

    @property
    def magnitude(self):
        return np.maximum(np.abs(self.low), np.abs(self.high))

    def widen(self, radius):
        return Interval(np.asarray(self.low - radius), np.asarray(self.high + radius))

    def clip(self, low, high):
        return apply_monotonic(lambda values: np.clip(values, low, high), self)


def apply_monotonic(function, *operands):
    """Bound a function that never decreases when an input element grows. It may return a list of arrays."""
    low = function(*(operand.low for operand in operands))
    high = function(*(operand.high for operand in operands))
    if isinstance(low, list):
        return [Interval(np.asarray(a), np.asarray(b)) for a, b in zip(low, high, strict=True)]
    return Interval(np.asarray(low, np.float64), np.asarray(high, np.float64))


def apply_elementwise(function, *operands, sample_count=3):
    """Bound a function whose extremes are at 0, or close to one of `sample_count` evenly spaced points."""

    def list_samples(operand):
        shares = np.linspace(0, 1, sample_count)
        points = [operand.low * (1 - share) + operand.high * share for share in shares]
        return [np.clip(point, operand.low, operand.high) for point in (*points, 0)]

    results = [function(*point) for point in itertools.product(*map(list_samples, operands))]
    low, high = (functools.reduce(extreme, results) for extreme in (np.minimum, np.maximum))
    return Interval(np.asarray(low, np.float64), np.asarray(high, np.float64))


def apply_bilinear(function, left, right, epsilon=FLOAT_EPSILON["float32"]):
    """Bound a sum of products of the elements of `left` and `right`, such as a convolution."""
    max_magnitude = function(left.magnitude, right.magnitude)
    radius = max_magnitude - function(np.abs(left.center), np.abs(right.center))
    return Interval.from_exact(function(left.center, right.center)).widen(
        np.abs(radius) + epsilon * max_magnitude
    )


def add_intervals(left, right):
    return apply_monotonic(np.add, left, right)


def apply_softmax(logits):
    exponentials = np.exp(logits.center - logits.center.max(-1, keepdims=True))
    center = exponentials / exponentials.sum(-1, keepdims=True)
    factor = np.exp(2 * logits.radius.max(-1, keepdims=True))
    return Interval(center / factor, np.minimum(center * factor, 1))


def quantize_interval(interval, tensor, error_steps=MAX_ERROR_STEPS):
    """The bounds on the integers that `tensor` stores."""
    limits = np.iinfo(tensor.dtype)
    low = np.ceil(interval.low / tensor.scale - error_steps) + tensor.zero_point
    high = np.floor(interval.high / tensor.scale + error_steps) + tensor.zero_point
    return Interval(low, high).clip(limits.min, limits.max)


def dequantize_values(values, tensor):
    """The real values that the stored `values` of `tensor` stand for."""
    values = np.asarray(values, np.float64)
    if tensor.block_scales:
        scales = tensor.block_scales.value.astype(np.float64)
        return (values.reshape(scales.size, -1) * scales.reshape(-1, 1)).reshape(values.shape)
    if tensor.scale is None:
        return values
    scale = np.asarray(tensor.scale, np.float64)
    if scale.ndim:
        scale = scale.reshape([-1 if axis == tensor.axis else 1 for axis in range(values.ndim)])
    return (values - tensor.zero_point) * scale


def round_to_tensor(interval, tensor, is_exact):
    """The bounds once the result is stored in `tensor`. `is_exact` is for operators that only move data."""
    if tensor.scale is not None:
        stored = quantize_interval(interval, tensor, 0.5 if is_exact else MAX_ERROR_STEPS)
        return apply_monotonic(lambda values: dequantize_values(values, tensor), stored)
    if is_exact or tensor.dtype not in FLOAT_EPSILON:
        return interval
    return interval.widen(FLOAT_EPSILON[tensor.dtype] * (interval.magnitude + 0.2))
