"""Core ML's layers as NeuralNetwork.proto defines them. Array axes are batch, channel, height and width."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .errors import InvalidModelError, UnsupportedFeatureError

type Array = NDArray[Any]

# Enum values from NeuralNetwork.proto.
POOLING_MAX = 0
POOLING_AVERAGE = 1
RESHAPE_CHANNEL_LAST = 1
UNARY_THRESHOLD = 7
SAMPLING_STRICT_ALIGN_ENDPOINTS = 0
SAMPLING_ALIGN_ENDPOINTS = 1
SAMPLING_UPSAMPLE = 2


def evaluate_layer(layer: Any, inputs: list[Array]) -> Array:
    layer_type = layer.WhichOneof("layer")
    if layer_type not in LAYER_FUNCTIONS:
        raise UnsupportedFeatureError(f"the Core ML layer {layer_type}")
    try:
        return LAYER_FUNCTIONS[layer_type](getattr(layer, layer_type), *inputs).astype(np.float32)
    except (ValueError, TypeError) as error:
        raise InvalidModelError(
            f"the inputs or weights of layer {layer.name} do not fit it: {error}"
        ) from None


def _decode_weights(weight_params: Any, *shape: int) -> Array:
    if weight_params.float16Value:
        values = np.frombuffer(weight_params.float16Value, "<f2")
    else:
        values = np.array(weight_params.floatValue)
    return values.astype(np.float32).reshape(shape)


def _apply_activation(params: Any, x: Array) -> Array:
    match params.WhichOneof("NonlinearityType"):
        case "ReLU":
            return np.asarray(np.maximum(x, 0))
        case "sigmoid":
            return np.asarray(1 / (1 + np.exp(-x)))
        case "tanh":
            return np.asarray(np.tanh(x))
        case "linear":
            return np.asarray(params.linear.alpha * x + params.linear.beta)
        case nonlinearity:
            raise UnsupportedFeatureError(f"the Core ML activation {nonlinearity}")


def _apply_unary_function(params: Any, x: Array) -> Array:
    if params.type != UNARY_THRESHOLD:
        raise UnsupportedFeatureError(f"the Core ML function {params.type}")
    scale = params.scale or 1
    return np.asarray(np.maximum(scale * x + params.shift, params.alpha))


def _apply_elementwise(operation: Any, params: Any, *inputs: Array) -> Array:
    operands = inputs if len(inputs) > 1 else [*inputs, params.alpha]
    return np.asarray(functools.reduce(operation, operands))


def _apply_concatenation(params: Any, *inputs: Array) -> Array:
    axis = 0 if params.sequenceConcat else 1
    return np.concatenate(inputs, axis)


def _read_border_amounts(padding_params: Any) -> list[tuple[int, int]]:
    return [(edge.startEdgeSize, edge.endEdgeSize) for edge in padding_params.paddingAmounts.borderAmounts]


def _compute_padding(params: Any, sizes: Sequence[int], window_sizes: Sequence[int]) -> list[tuple[int, int]]:
    """Return the padding before and after the height and the width. An odd total has the excess after."""
    if params.HasField("valid"):
        return _read_border_amounts(params.valid) or [(0, 0), (0, 0)]
    if not params.HasField("same"):
        raise UnsupportedFeatureError("Core ML's padding that includes the last pixel")
    padding = []
    for size, stride, window_size in zip(sizes, params.stride, window_sizes, strict=True):
        output_size = math.ceil(size / stride)
        total = max(0, (output_size - 1) * stride + window_size - size)
        padding.append((total // 2, total - total // 2))
    return padding


def _iter_kernel_taps(
    params: Any, x: Array, dilation: Sequence[int], padding_value: float
) -> Iterator[tuple[int, int, Array]]:
    """Yield the row and column of each kernel element, and its input value at every output position."""
    window_sizes = [(size - 1) * factor + 1 for size, factor in zip(params.kernelSize, dilation, strict=True)]
    padding = _compute_padding(params, x.shape[2:], window_sizes)
    padded = np.pad(x, [(0, 0), (0, 0), *padding], constant_values=padding_value)
    windows = np.lib.stride_tricks.sliding_window_view(padded, tuple(window_sizes), (2, 3))
    windows = windows[:, :, :: params.stride[0], :: params.stride[1], :: dilation[0], :: dilation[1]]
    for row, column in np.ndindex(*params.kernelSize):
        yield row, column, windows[..., row, column]


def _apply_convolution(params: Any, x: Array) -> Array:
    result = _compute_deconvolution(params, x) if params.isDeconvolution else _compute_convolution(params, x)
    if params.hasBias:
        return result + _decode_weights(params.bias, params.outputChannels, 1, 1)
    return result


def _compute_convolution(params: Any, x: Array) -> Array:
    batch_size = len(x)
    group_count = params.nGroups or 1
    channel_count = params.outputChannels
    kernel_shape = (group_count, channel_count // group_count, params.kernelChannels, *params.kernelSize)
    kernel = _decode_weights(params.weights, *kernel_shape)
    result = np.zeros(())
    for row, column, values in _iter_kernel_taps(params, x, params.dilationFactor or (1, 1), 0):
        product = kernel[..., row, column] @ values.reshape(batch_size, group_count, -1, values[0, 0].size)
        result = result + product.reshape(batch_size, channel_count, *values.shape[2:])
    return result


def _compute_deconvolution(params: Any, x: Array) -> Array:
    if params.nGroups > 1 or max(params.dilationFactor, default=1) > 1 or not params.outputShape:
        raise UnsupportedFeatureError("a Core ML deconvolution with groups, dilation or no output shape")
    kernel = _decode_weights(params.weights, params.kernelChannels, params.outputChannels, *params.kernelSize)
    row_stride, column_stride = params.stride
    output_height, output_width = params.outputShape
    uncropped_sizes = [
        size * stride + kernel_size
        for size, stride, kernel_size in zip(x.shape[2:], params.stride, params.kernelSize, strict=True)
    ]
    uncropped = np.zeros((len(x), params.outputChannels, *uncropped_sizes), np.float32)
    for row, column in np.ndindex(*params.kernelSize):
        target_view = uncropped[..., row::row_stride, column::column_stride][..., : x.shape[2], : x.shape[3]]
        target_view += np.einsum("io,bihw->bohw", kernel[..., row, column], x, optimize=True)
    (top, _), (left, _) = _compute_padding(params, params.outputShape, params.kernelSize)
    return uncropped[..., top : top + output_height, left : left + output_width]


def _apply_pooling(params: Any, x: Array) -> Array:
    if params.type not in (POOLING_MAX, POOLING_AVERAGE):
        raise UnsupportedFeatureError(f"the Core ML pooling {params.type}")
    reduce_axes: Any = np.nanmax if params.type == POOLING_MAX else np.nanmean
    if params.globalPooling:
        return np.asarray(reduce_axes(x, (2, 3), keepdims=True))
    ignores_padding = params.type == POOLING_MAX or params.avgPoolExcludePadding
    padding_value = np.nan if ignores_padding else 0
    taps = [values for _, _, values in _iter_kernel_taps(params, x, (1, 1), padding_value)]
    return np.asarray(reduce_axes(taps, 0))


def _apply_inner_product(params: Any, x: Array) -> Array:
    weights = _decode_weights(params.weights, params.outputChannels, params.inputChannels)
    bias = _decode_weights(params.bias, params.outputChannels) if params.hasBias else 0
    return np.asarray(x.reshape(len(x), -1) @ weights.T + bias)[..., None, None]


def _apply_padding(params: Any, x: Array) -> Array:
    padding = [(0, 0), (0, 0), *_read_border_amounts(params)]
    if params.HasField("constant"):
        return np.pad(x, padding, constant_values=params.constant.value)
    return np.pad(x, padding, "reflect" if params.HasField("reflection") else "edge")


def _apply_reshape(params: Any, x: Array) -> Array:
    *_, channel_count, height, width = params.targetShape
    if params.mode != RESHAPE_CHANNEL_LAST:
        return x.reshape(-1, channel_count, height, width)
    return x.transpose(0, 2, 3, 1).reshape(-1, height, width, channel_count).transpose(0, 3, 1, 2)


def _apply_bilinear_resize(params: Any, x: Array) -> Array:
    method = params.mode.samplingMethod
    if method not in (SAMPLING_STRICT_ALIGN_ENDPOINTS, SAMPLING_ALIGN_ENDPOINTS, SAMPLING_UPSAMPLE):
        raise UnsupportedFeatureError(f"the Core ML sampling {method}")
    # Each iteration resizes axis 2 and swaps it with axis 3, so the height is resized before the width.
    for target_size in params.targetSize:
        last_index = x.shape[2] - 1
        if method == SAMPLING_UPSAMPLE:
            spacing = x.shape[2] / target_size
        else:
            spacing = last_index / max(target_size - 1, 1)
        is_centered = method == SAMPLING_ALIGN_ENDPOINTS and target_size == 1
        offset = last_index / 2 if is_centered else 0
        coordinates = np.minimum(np.arange(target_size) * spacing + offset, last_index)
        lower_indices = coordinates.astype(int)
        upper_indices = np.minimum(lower_indices + 1, last_index)
        fractions = (coordinates % 1)[:, None]
        interpolated = x[:, :, lower_indices] * (1 - fractions) + x[:, :, upper_indices] * fractions
        x = interpolated.swapaxes(2, 3)
    return x


def _apply_softmax(params: Any, x: Array) -> Array:
    exponentials = np.exp(x - x.max(1, keepdims=True))
    return np.asarray(exponentials / exponentials.sum(1, keepdims=True))


LAYER_FUNCTIONS: dict[str, Callable[..., Array]] = {
    "activation": _apply_activation,
    "add": functools.partial(_apply_elementwise, np.add),
    "concat": _apply_concatenation,
    "convolution": _apply_convolution,
    "innerProduct": _apply_inner_product,
    "multiply": functools.partial(_apply_elementwise, np.multiply),
    "padding": _apply_padding,
    "pooling": _apply_pooling,
    "reshape": _apply_reshape,
    "resizeBilinear": _apply_bilinear_resize,
    "softmax": _apply_softmax,
    "unary": _apply_unary_function,
}
