"""The rules by which Apple's validator rejects a neural network, for the layers that the delegate writes.

The rules come from mlmodel/src/Validation in coremltools. The shapes of each layer's inputs are checked when
the model is evaluated.
"""

import math
from typing import Any

from .errors import require_valid

RANK5_ARRAY_MAPPING = 0
MIN_EXACT_MAPPING_VERSION = 4
DEFAULT_KERNEL_SIZE = (3, 3)
INPUT_COUNT_LIMITS = {
    "add": (1, math.inf),
    "concat": (2, math.inf),
    "convolution": (1, 2),
    "multiply": (1, math.inf),
}
"""The minimum and maximum number of inputs, by layer type. Every other layer has exactly one input."""
REQUIRED_ONEOF_FIELDS = {
    "activation": ("NonlinearityType", "nonlinearity"),
    "convolution": ("ConvolutionPaddingType", "padding type"),
    "padding": ("PaddingType", "padding type"),
    "pooling": ("PoolingPaddingType", "padding type"),
}
"""The name and description of the field that must be set, even if the layer does not use it."""
ALL_RANKS = range(1, 6)
ALLOWED_RANKS = {
    "concat": range(3, 6),
    "convolution": range(4, 6),
    "pooling": range(4, 6),
    "reshape": range(5, 6),
}
"""The ranks that a model's input or output may have under the exact mapping, by adjacent layer type."""


def validate_model(model: Any) -> None:
    """Raise InvalidModelError for the first rule that `model` violates."""
    network = model.neuralNetwork
    inputs = model.description.input
    outputs = model.description.output
    require_valid(bool(inputs and outputs and network.layers), "it needs an input, an output and a layer")
    has_exact_mapping = network.arrayInputShapeMapping != RANK5_ARRAY_MAPPING
    require_valid(
        not has_exact_mapping or model.specificationVersion >= MIN_EXACT_MAPPING_VERSION,
        "its version does not have the exact mapping of shapes",
    )
    ranks = {feature.name: len(feature.type.multiArrayType.shape) for feature in (*inputs, *outputs)}
    allowed_input_ranks = ALL_RANKS if has_exact_mapping else (1, 3)
    for feature in inputs:
        rank = ranks[feature.name]
        require_valid(rank in allowed_input_ranks, f"input {feature.name} has rank {rank}")
    defined_blobs = {feature.name for feature in inputs}
    layer_outputs = set()
    for layer in network.layers:
        _validate_layer(layer, ranks if has_exact_mapping else {})
        require_valid(defined_blobs.issuperset(layer.input), f"nothing makes the input of layer {layer.name}")
        require_valid(
            defined_blobs.isdisjoint(layer.output), f"layer {layer.name} writes over another's output"
        )
        defined_blobs.update(layer.output)
        layer_outputs.update(layer.output)
    for feature in outputs:
        require_valid(feature.name in layer_outputs, f"no layer makes its output {feature.name}")
        layer_outputs.remove(feature.name)


def _validate_layer(layer: Any, ranks: dict[str, int]) -> None:
    layer_type = layer.WhichOneof("layer")
    label = f"layer {layer.name}"
    require_valid(layer_type is not None, f"{label} has no type")
    min_count, max_count = INPUT_COUNT_LIMITS.get(layer_type, (1, 1))
    require_valid(min_count <= len(layer.input) <= max_count, f"{label} has {len(layer.input)} inputs")
    require_valid(len(layer.output) == 1, f"{label} has {len(layer.output)} outputs")
    allowed_ranks = ALLOWED_RANKS.get(layer_type, ALL_RANKS)
    for blob in ranks.keys() & {*layer.input, *layer.output}:
        require_valid(ranks[blob] in allowed_ranks, f"{label} does not take rank {ranks[blob]}")
    _validate_params(label, layer_type, getattr(layer, layer_type))


def _validate_params(label: str, layer_type: str, params: Any) -> None:
    if layer_type in REQUIRED_ONEOF_FIELDS:
        field_name, description = REQUIRED_ONEOF_FIELDS[layer_type]
        require_valid(params.WhichOneof(field_name) is not None, f"the {description} of {label} is not set")
    match layer_type:
        case "convolution":
            output_channel_count = params.outputChannels
            if params.isDeconvolution:
                output_channel_count //= max(params.nGroups, 1)
            kernel_area = math.prod([*params.kernelSize, *DEFAULT_KERNEL_SIZE][:2])
            _validate_weights(label, params, output_channel_count * params.kernelChannels * kernel_area)
        case "innerProduct":
            _validate_weights(label, params, params.inputChannels * params.outputChannels)
        case "padding":
            require_valid(len(params.paddingAmounts.borderAmounts) in (0, 2), f"{label} must pad two axes")
        case "reshape":
            require_valid(
                len(params.targetShape) in (3, 4), f"the target shape of {label} must have 3 or 4 axes"
            )
        case "resizeBilinear":
            require_valid(len(params.targetSize) in (0, 2), f"the target size of {label} must have 2 axes")


def _validate_weights(label: str, params: Any, weight_count: int) -> None:
    expected_counts = {"weights": weight_count}
    if params.hasBias:
        expected_counts["bias"] = params.outputChannels
    for field_name, expected_count in expected_counts.items():
        weight_params = getattr(params, field_name)
        # Exactly one of the two precisions must contain values.
        actual_counts = sorted([len(weight_params.floatValue), len(weight_params.float16Value) // 2])
        require_valid(
            expected_count > 0 and actual_counts == [0, expected_count],
            f"{label} needs {expected_count} values in its {field_name}",
        )
    precisions = {bool(getattr(params, field_name).float16Value) for field_name in expected_counts}
    require_valid(len(precisions) == 1, f"the weights and the bias of {label} differ in precision")
