"""Keras architectures: the blocks of well-known models, at a width and depth that keep the files small.

`build_NAME` applies the architecture NAME to an input tensor.
"""

import keras
import numpy as np
import tensorflow as tf
from keras import layers, ops

IMAGE_SHAPE = (32, 32, 3)
VOCABULARY_SIZE = 100


def apply_conv(x, filters, size=1, strides=1, activation="relu", **options):
    x = layers.Conv2D(filters, size, strides, "same", kernel_initializer="he_normal", **options)(x)
    return layers.Activation(activation)(layers.BatchNormalization()(x))


def apply_depthwise(x, size=3, strides=1, activation="relu6", **options):
    initializer = keras.initializers.RandomNormal(stddev=1.4 / size)
    return layers.DepthwiseConv2D(
        size, strides, "same", activation=activation, depthwise_initializer=initializer, **options
    )(x)


def apply_squeeze_excite(x, gate):
    channels = x.shape[-1]
    summary = apply_conv(layers.GlobalAveragePooling2D(keepdims=True)(x), channels // 4)
    return x * apply_conv(summary, channels, activation=gate)


def apply_inverted_residual(x, filters, size, strides, activation, gate=None):
    y = apply_depthwise(apply_conv(x, 3 * x.shape[-1], activation=activation), size, strides, activation)
    y = apply_conv(apply_squeeze_excite(y, gate) if gate else y, filters, activation="linear")
    return x + y if x.shape == y.shape else y


def apply_classifier(x):
    return layers.Dense(32)(layers.GlobalAveragePooling2D()(x))


def apply_mobile_network(x, activation, gate=None):
    x = apply_conv(x, 8, 3, 2, activation)
    for filters, size, strides in [(16, 3, 2), (16, 5, 1), (24, 3, 2)]:
        x = apply_inverted_residual(x, filters, size, strides, activation, gate)
    return apply_classifier(apply_conv(x, 64, activation=activation))


def build_mobilenet_v2(x):
    return layers.Softmax()(apply_mobile_network(x, "relu6"))


def build_mobilenet_v3(x):
    return apply_mobile_network(x, "hard_swish", "hard_sigmoid")


def build_efficientnet(x):
    return apply_mobile_network(layers.Rescaling(2.0, -0.5)(x), "swish", "sigmoid")


def build_resnet(x):
    x = layers.MaxPooling2D(3, 2)(layers.ZeroPadding2D()(apply_conv(x, 16, 7, 2)))
    for groups in (1, 4):
        x = layers.ReLU()(x + apply_conv(apply_conv(x, 16, 3, groups=groups), 16, 3, activation="linear"))
    return apply_classifier(layers.AveragePooling2D(2)(x))


def build_convnext(x):
    x = layers.LayerNormalization()(layers.Conv2D(32, 4, 4)(x))
    y = layers.LayerNormalization()(apply_depthwise(x, 7, activation=None))
    return apply_classifier(x + layers.Dense(32)(layers.Dense(64, "gelu")(y)))


def build_mean_then_convolution(x):
    return apply_conv(
        layers.GlobalAveragePooling2D(keepdims=True)(apply_conv(x, 16, 3)), 48, activation="linear"
    )


def build_yolo(x):
    """Apply split blocks, a pooling pyramid, upsampling, and a head that decodes bounding boxes."""

    def apply_silu_conv(x, filters, size=1, strides=1):
        return apply_conv(x, filters, size, strides, "swish")

    def apply_split_block(x):
        first, second = ops.split(apply_silu_conv(x, 16), 2, -1)
        return apply_silu_conv(
            layers.Concatenate()([first, second, second + apply_silu_conv(second, 8, 3)]), 16
        )

    def apply_head(x):
        boxes = ops.softmax(ops.reshape(layers.Conv2D(16, 1)(x), (1, -1, 4, 4)), -1)
        boxes = ops.sum(boxes * np.arange(4, dtype="float32") / 4, -1)
        return layers.Concatenate()(
            [boxes, ops.reshape(layers.Conv2D(6, 1, activation="sigmoid")(x), (1, -1, 6))]
        )

    fine = apply_split_block(apply_silu_conv(apply_silu_conv(x, 8, 3, 2), 16, 3, 2))
    pyramid = [apply_silu_conv(fine, 16, 3, 2)]
    for _ in range(2):
        pyramid.append(layers.MaxPooling2D(5, 1, "same")(pyramid[-1]))
    coarse = apply_silu_conv(layers.Concatenate()(pyramid), 16)
    fine = apply_split_block(layers.Concatenate()([layers.UpSampling2D()(coarse), fine]))
    return ops.transpose(layers.Concatenate(1)([apply_head(fine), apply_head(coarse)]), (0, 2, 1))


def build_ssd(x):
    feature_maps = [apply_conv(x, 16, 3, 2)]
    for _ in range(2):
        feature_maps.append(
            layers.PReLU("random_uniform", shared_axes=[1, 2])(
                apply_conv(apply_depthwise(feature_maps[-1], 3, 2), 24, 1, 1, None)
            )
        )
    return [
        layers.Concatenate(1)(
            [
                layers.Reshape((-1, width))(layers.Conv2D(2 * width, 1)(feature_map))
                for feature_map in feature_maps[1:]
            ]
        )
        for width in (4, 3)
    ]


def build_unet(x):
    skip = apply_conv(x, 8, 3, activation="leaky_relu")
    downsampled = apply_conv(layers.MaxPooling2D()(skip), 16, 3, activation="elu")
    upsampled = layers.Conv2DTranspose(8, 3, 2, "same", activation="relu")(downsampled)
    return apply_conv(layers.Concatenate()([upsampled, skip]), 2, 3, activation="sigmoid")


def build_deeplab(x):
    x = apply_conv(apply_conv(x, 8, 3, 2), 16, 3, 2)
    branches = [apply_conv(x, 8), *(apply_conv(apply_depthwise(x, dilation_rate=rate), 8) for rate in (2, 3))]
    global_features = apply_conv(layers.GlobalAveragePooling2D(keepdims=True)(x), 8)
    x = layers.Concatenate()([*branches, layers.Resizing(8, 8)(global_features)])
    return layers.UpSampling2D(4, interpolation="bilinear")(apply_conv(x, 5, activation="linear"))


def build_super_resolution(x):
    x = layers.Lambda(lambda x: tf.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]], "REFLECT"))(x)
    x = layers.GroupNormalization(4)(layers.Conv2D(16, 3, activation="tanh")(x))
    return layers.Lambda(lambda x: tf.nn.depth_to_space(x, 2))(apply_conv(x, 12, 3, activation="linear"))


def apply_encoder(x):
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 16)(x, x))
    return layers.LayerNormalization()(x + layers.Dense(32)(layers.Dense(64, "gelu")(x)))


def build_vision_transformer(x):
    patches = layers.Reshape((-1, 32))(layers.Conv2D(32, 8, 8)(x))
    return layers.Dense(32)(apply_encoder(patches)[:, 0])


def build_text_transformer(tokens):
    return layers.Dense(32)(apply_encoder(layers.Embedding(VOCABULARY_SIZE, 32, "lecun_normal")(tokens)))


def build_text_convolution(tokens):
    x = layers.Embedding(VOCABULARY_SIZE, 32, "lecun_normal")(tokens)
    pooled = [layers.GlobalMaxPooling1D()(layers.Conv1D(16, size, activation="relu")(x)) for size in (2, 3)]
    return layers.Dense(32)(layers.Concatenate()(pooled))


def build_lstm(x):
    return layers.Dense(32)(layers.LSTM(32)(x))


def build_gru(x):
    return layers.Bidirectional(layers.GRU(16, return_sequences=True))(x)


def build_unrolled_rnn(x):
    return layers.SimpleRNN(32, unroll=True)(x)


def build_audio_classifier(waveform):
    """Classify `waveform` from its log mel spectrogram, as YAMNet does."""
    mel = tf.signal.linear_to_mel_weight_matrix(16, 65, 16000).numpy()
    x = layers.Lambda(lambda x: tf.math.log(tf.abs(tf.signal.stft(x, 128, 64)) @ mel + 0.01)[..., None])(
        waveform
    )
    return apply_classifier(apply_conv(apply_depthwise(apply_conv(x, 16, 3, 2)), 32))


def build_keyword_spotter(x):
    for rate in (1, 2):
        x = layers.Conv1D(24, 3, padding="causal", dilation_rate=rate, activation="relu")(x)
    return layers.Dense(32)(layers.GlobalAveragePooling1D()(layers.SeparableConv1D(32, 5)(x)))


def build_dense(x):
    return layers.Dense(32)(layers.Dense(64, "tanh")(layers.Dense(64, "relu")(x)))


INPUTS = {
    **dict.fromkeys([build_text_transformer, build_text_convolution], ((12,), "int32")),
    **dict.fromkeys([build_lstm, build_gru, build_unrolled_rnn], ((6, 32), "float32")),
    build_audio_classifier: ((1024,), "float32"),
    build_keyword_spotter: ((20, 16), "float32"),
    build_dense: ((64,), "float32"),
}


def create_model(architecture, input_spec, batch=1):
    keras.backend.clear_session()
    keras.utils.set_random_seed(0)
    shape, dtype = input_spec
    x = keras.Input(shape, batch, dtype, name="x")
    model = keras.Model(x, architecture(x))
    generator = np.random.default_rng(0)
    for weight in model.weights:
        if weight.name in ("bias", "beta"):  # A converter drops a bias of zeros.
            weight.assign(generator.normal(0, 0.1, weight.shape))
    return model
