"""Pooling, image resizing and reductions."""

import numpy as np

from tests.search.builder import FLOAT, INTEGER, REAL, apply_activation, create_op
from tests.search.intervals import (
    FLOAT_EPSILON,
    Interval,
    UnspecifiedResultError,
    apply_monotonic,
)

SAME = 0
VALID = 1


def compute_padding(size, extent, stride, padding):
    """The padding before and after an axis, for a window that spans `extent` elements."""
    if padding == VALID:
        return 0, 0
    total = max(0, (-(-size // stride) - 1) * stride + extent - size)
    return total // 2, total - total // 2


def extract_windows(images, kernel, strides, dilations, padding, fill):
    """An array of batch, height, width, channels, kernel height and kernel width."""
    if images.ndim != 4:
        raise ValueError("an image has four axes")
    extents = [(size - 1) * dilation + 1 for size, dilation in zip(kernel, dilations, strict=True)]
    margins = map(compute_padding, images.shape[1:3], extents, strides, [padding] * 2, strict=True)
    padded = np.pad(images, [(0, 0), *margins, (0, 0)], constant_values=fill)
    if np.greater(extents, padded.shape[1:3]).any():
        raise UnspecifiedResultError
    windows = np.lib.stride_tricks.sliding_window_view(padded, extents, (1, 2))
    return windows[:, :: strides[0], :: strides[1], :, :: dilations[0], :: dilations[1]]


def draw_pair(builder, *options):
    first = builder.choose_option(*options)
    return first, builder.choose_option(first, builder.choose_option(*options))


def apply_sum(function, interval, dtype):
    """Bound a sum with positive weights, whose rounding error grows with the magnitude of its terms."""
    error = FLOAT_EPSILON.get(dtype, 0) * function(interval.magnitude)
    return apply_monotonic(function, interval).widen(error)


def add_pooling(builder, name):
    x = builder.pick_operand(REAL, 4, 4)
    kernel = draw_pair(builder, 1, 2, 2, 3, 3, 4, 5)
    strides = draw_pair(builder, 1, 1, 2, 2, 3, 4)
    padding = builder.choose_option(SAME, VALID)
    activation = builder.draw_activation()
    if builder.is_drawn(0.15):
        kernel = x.shape[1:3]
    reduce = np.nanmax if name == "MAX_POOL_2D" else np.nanmean

    def pool_images(images):
        return reduce(extract_windows(images, kernel, strides, (1, 1), padding, np.nan), (4, 5))

    op = create_op(
        name,
        [x],
        "Pool2D",
        Padding=padding,
        FilterHeight=kernel[0],
        FilterWidth=kernel[1],
        StrideH=strides[0],
        StrideW=strides[1],
        FusedActivationFunction=activation,
    )
    builder.add_operator(
        op, lambda images: apply_activation(apply_sum(pool_images, images, x.dtype), activation), like=x
    )


def add_resize(builder, name):
    x = builder.pick_operand(REAL, 4, 4)
    sizes = [
        builder.choose_option(size, 2 * size, 2 * size, 1, builder.random.randint(1, 20))
        for size in x.shape[1:3]
    ]
    aligns_corners, has_half_pixels = builder.choose_option((False, False), (True, False), (False, True))
    is_bilinear = name == "RESIZE_BILINEAR"

    def resample_axis(interval, axis, size):
        input_size = interval.shape[axis]
        scale = (input_size - 1) / (size - 1) if aligns_corners and size > 1 else input_size / size
        positions = (np.arange(size) + has_half_pixels / 2) * scale
        if is_bilinear:
            positions = np.clip(positions - has_half_pixels / 2, 0, input_size - 1)
            weights = np.maximum(0, 1 - np.abs(positions[:, None] - np.arange(input_size)))
            result = apply_monotonic(
                lambda v: np.moveaxis(np.tensordot(weights, v, (1, axis)), 0, axis), interval
            )
            # Integer kernels store the scale with 10 fractional bits, and the error grows along the axis.
            position_error = size / 1024 if x.scale else 1e-6 * input_size
            return result.widen(2 * position_error * interval.magnitude.max())
        # A position that is an integer in exact arithmetic may round to either side in float32.
        indices = [
            np.clip(positions + aligns_corners / 2 + shift, 0, input_size - 1) for shift in (-1e-4, 1e-4)
        ]
        indices = np.array(indices, int)
        return Interval(
            interval.low.take(indices, axis).min(axis), interval.high.take(indices, axis).max(axis)
        )

    def evaluate_operator(images, _):
        if len(images.shape) != 4:
            raise ValueError("an image has four axes")
        return resample_axis(resample_axis(images, 1, sizes[0]), 2, sizes[1])

    options = "ResizeBilinear" if is_bilinear else "ResizeNearestNeighbor"
    inputs = [x, builder.add_parameter(sizes)]
    op = create_op(name, inputs, options, AlignCorners=aligns_corners, HalfPixelCenters=has_half_pixels)
    builder.add_operator(op, evaluate_operator, like=x, is_exact=not is_bilinear)


REDUCTIONS = {
    "MEAN": (np.mean, REAL),
    "REDUCE_MAX": (np.max, (*REAL, *INTEGER)),
    "REDUCE_MIN": (np.min, (*REAL, *INTEGER)),
    "REDUCE_PROD": (np.prod, FLOAT),
    "SUM": (np.sum, (*REAL, *INTEGER)),
}


def add_reduction(builder, name):
    function, dtypes = REDUCTIONS[name]
    x = builder.pick_operand(dtypes, min_rank=1, is_positive=name == "REDUCE_PROD")
    rank = len(x.shape)
    axes = [
        builder.draw_axis(rank) for _ in range(builder.choose_option(1, 1, 1, 2, 2, 3))
    ]  # May repeat an axis.
    if builder.is_drawn(0.4):
        axes = [1, 2] if rank == 4 else [-1]
    keeps_dims = builder.is_drawn(0.6)

    def reduce_values(values):
        return function(values, tuple({range(values.ndim)[axis] for axis in axes}), keepdims=keeps_dims)

    def evaluate_operator(interval, _):
        if not interval.shape or (name == "REDUCE_PROD" and interval.low.min() <= 0):
            raise UnspecifiedResultError
        return apply_sum(reduce_values, interval, x.dtype)

    axes_tensor = builder.add_parameter(axes[0] if len(axes) == 1 and builder.is_drawn(0.4) else axes)
    op = create_op(name, [x, axes_tensor], "Reducer", KeepDims=keeps_dims)
    shares_quantization = name in ("REDUCE_MAX", "REDUCE_MIN") or builder.is_drawn(0.2)
    builder.add_operator(op, evaluate_operator, like=x if shares_quantization else None)


def add_cumsum(builder, name):
    x = builder.pick_operand((*FLOAT, *INTEGER), min_rank=1)
    axis = builder.draw_axis(len(x.shape))
    is_exclusive = builder.is_drawn(0.3)
    is_reversed = builder.is_drawn(0.3)

    def accumulate_values(values):
        if not values.ndim:
            raise ValueError("CUMSUM needs an axis")
        sums = np.flip(np.cumsum(np.flip(values, axis), axis), axis) if is_reversed else values.cumsum(axis)
        return sums - is_exclusive * values

    inputs = [x, builder.add_parameter(axis)]
    op = create_op(name, inputs, "Cumsum", Exclusive=is_exclusive, Reverse=is_reversed)
    builder.add_operator(op, lambda interval, _: apply_sum(accumulate_values, interval, x.dtype))


GENERATORS = {
    **dict.fromkeys(REDUCTIONS, add_reduction),
    "AVERAGE_POOL_2D": add_pooling,
    "CUMSUM": add_cumsum,
    "MAX_POOL_2D": add_pooling,
    "RESIZE_BILINEAR": add_resize,
    "RESIZE_NEAREST_NEIGHBOR": add_resize,
}
