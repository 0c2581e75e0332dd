"""Architectures at the sizes that apps use. They are too large to commit, so the benchmark generates them."""

import numpy as np
import tensorflow as tf
from keras import layers, ops

from tests.zoo.keras_models import VOCABULARY_SIZE, apply_conv, apply_depthwise, apply_squeeze_excite


def build_mobilenet_v3_large(x):
    def apply_block(x, size, expanded_filters, filters, is_gated, strides):
        activation = "hard_swish" if expanded_filters > 120 else "relu"
        y = apply_depthwise(
            x if expanded_filters == x.shape[-1] else apply_conv(x, expanded_filters, activation=activation),
            size,
            strides,
            activation,
        )
        y = apply_conv(
            apply_squeeze_excite(y, "hard_sigmoid") if is_gated else y, filters, activation="linear"
        )
        return x + y if x.shape == y.shape else y

    x = apply_conv(x, 16, 3, 2, "hard_swish")
    for block_settings in [
        *[(3, 16, 16, 0, 1), (3, 64, 24, 0, 2), (3, 72, 24, 0, 1), (5, 72, 40, 1, 2), (5, 120, 40, 1, 1)],
        *[(5, 120, 40, 1, 1), (3, 240, 80, 0, 2), (3, 200, 80, 0, 1), (3, 184, 80, 0, 1), (3, 184, 80, 0, 1)],
        *[(3, 480, 112, 1, 1), (3, 672, 112, 1, 1), (5, 672, 160, 1, 2), *[(5, 960, 160, 1, 1)] * 2],
    ]:
        x = apply_block(x, *block_settings)
    x = layers.GlobalAveragePooling2D()(apply_conv(x, 960, activation="hard_swish"))
    return layers.Dense(1000, "softmax")(layers.Dense(1280, "hard_swish")(x))


def build_detector(x):
    """Apply the architecture of the smallest YOLOv8 model."""

    def apply_silu_conv(x, filters, size=1, strides=1):
        return apply_conv(x, filters, size, strides, "swish")

    def apply_split_block(x, filters, repeats=1):
        parts = ops.split(apply_silu_conv(x, filters), 2, -1)
        for _ in range(repeats):
            parts.append(
                parts[-1] + apply_silu_conv(apply_silu_conv(parts[-1], filters // 2, 3), filters // 2, 3)
            )
        return apply_silu_conv(layers.Concatenate()(parts), filters)

    def apply_head(x):
        boxes, scores = (
            layers.Conv2D(width, 1)(apply_silu_conv(apply_silu_conv(x, width, 3), width, 3))
            for width in (64, 80)
        )
        boxes = ops.sum(
            ops.softmax(ops.reshape(boxes, (1, -1, 4, 16)), -1) * np.arange(16, dtype="float32"), -1
        )
        return layers.Concatenate()([boxes, ops.sigmoid(ops.reshape(scores, (1, -1, 80)))])

    feature_maps = [apply_silu_conv(x, 16, 3, 2)]
    for filters, repeats in [(32, 1), (64, 2), (128, 2), (256, 1)]:
        feature_maps.append(
            apply_split_block(apply_silu_conv(feature_maps[-1], filters, 3, 2), filters, repeats)
        )
    pyramid = [apply_silu_conv(feature_maps[4], 128)]
    for _ in range(3):
        pyramid.append(layers.MaxPooling2D(5, 1, "same")(pyramid[-1]))
    coarse = apply_silu_conv(layers.Concatenate()(pyramid), 256)
    middle = apply_split_block(layers.Concatenate()([layers.UpSampling2D()(coarse), feature_maps[3]]), 128)
    fine = apply_split_block(layers.Concatenate()([layers.UpSampling2D()(middle), feature_maps[2]]), 64)
    middle = apply_split_block(layers.Concatenate()([apply_silu_conv(fine, 64, 3, 2), middle]), 128)
    coarse = apply_split_block(layers.Concatenate()([apply_silu_conv(middle, 128, 3, 2), coarse]), 256)
    return ops.transpose(
        layers.Concatenate(1)([apply_head(feature_map) for feature_map in (fine, middle, coarse)]), (0, 2, 1)
    )


def build_sound_classifier(waveform):
    """Apply YAMNet's architecture to a 1-second `waveform`: a log mel spectrogram, then MobileNet."""
    mel = tf.signal.linear_to_mel_weight_matrix(64, 257, 16000).numpy()
    x = layers.Lambda(lambda x: tf.math.log(tf.abs(tf.signal.stft(x, 400, 160)) @ mel + 0.01)[..., None])(
        waveform
    )
    x = apply_conv(x, 32, 3, 2)
    for filters in (64, 128, 128, 256, 256, *[512] * 6, 1024, 1024):
        x = apply_conv(apply_depthwise(x, 3, 2 if filters > max(64, x.shape[-1]) else 1), filters)
    return layers.Dense(521, "sigmoid")(layers.GlobalAveragePooling2D()(x))


def build_transformer(tokens):
    x = layers.Embedding(VOCABULARY_SIZE, 256, "lecun_normal")(tokens)
    for _ in range(4):
        x = layers.LayerNormalization()(x + layers.MultiHeadAttention(4, 64)(x, x))
        x = layers.LayerNormalization()(x + layers.Dense(256)(layers.Dense(1024, "gelu")(x)))
    return layers.Dense(32)(x[:, 0])


INPUTS = {
    build_mobilenet_v3_large: ((224, 224, 3), "float32"),
    build_detector: ((320, 320, 3), "float32"),
    build_sound_classifier: ((15600,), "float32"),
    build_transformer: ((128,), "int32"),
}
