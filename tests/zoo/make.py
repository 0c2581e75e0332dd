"""Generate all test models, or the named architectures, with the converters in requirements.txt.

python -m tests.zoo.make [ARCHITECTURE...]
python -m tests.zoo.make --full-size DIRECTORY  # for the benchmark; needs only Keras and TensorFlow
"""

import functools
import sys
import tempfile
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from tests import zoo
from tests.zoo import full_size, keras_models

EXTENDED_VARIANTS = "float32 float16 dynamic int8 16x8"
BASIC_VARIANTS = "float32 dynamic int8"
VARIANTS_BY_ARCHITECTURE = {
    "mobilenet_v2": f"{EXTENDED_VARIANTS} uint8 open-batch open-size q-int8",
    "mobilenet_v3": f"{BASIC_VARIANTS} float16 open-batch q-dynamic8",
    "efficientnet": f"{BASIC_VARIANTS} float16",
    "resnet": f"{BASIC_VARIANTS} 16x8 q-dynamic4",
    "convnext": f"{BASIC_VARIANTS} q-weights8",
    "mean_then_convolution": "float32 int8",
    "yolo": f"{EXTENDED_VARIANTS} q-int8",
    "ssd": f"{BASIC_VARIANTS} uint8 float16",
    "unet": BASIC_VARIANTS,
    "deeplab": BASIC_VARIANTS,
    "super_resolution": "float32 float16 int8",
    "vision_transformer": f"{BASIC_VARIANTS} q-dynamic4",
    "text_transformer": f"{BASIC_VARIANTS} open-batch",
    "text_convolution": f"{BASIC_VARIANTS} float16",
    "lstm": "float32 dynamic",
    "gru": "float32 float16",
    "unrolled_rnn": "float32 int8",
    "audio_classifier": "float32 dynamic",
    "keyword_spotter": f"{BASIC_VARIANTS} 16x8",
    "dense": f"{BASIC_VARIANTS} signatures q-int8 q-16x8 q-dynamic8 q-dynamic4 q-dynamic2 "
    "q-blocks4 q-weights4 q-rotated4",
    "torch_classifier": "float32 signatures q-dynamic8 q-int8",
    "torch_segmenter": "float32 q-dynamic8",
    "torch_encoder": "float32 q-dynamic8 q-blocks4",
    "torch_lstm": "float32",
    "torch_decoder": "float32 q-dynamic8 q-dynamic4 q-blocks4",
    "torch_composite": "float32",
}
"""ai-edge-quantizer produces the variants that start with `q-`, and the converter produces the others."""

QUANTIZER_RECIPES = {
    "q-int8": "static_wi8_ai8",
    "q-16x8": "static_wi8_ai16",
    "q-dynamic8": "dynamic_wi8_afp32",
    "q-dynamic4": "dynamic_wi4_afp32",
    "q-dynamic2": "dynamic_wi2c_afp32",
    "q-blocks4": "dynamic_wi4b32_afp32",
    "q-rotated4": "dynamic_wi4c_hr_afp32",
    "q-weights8": "weight_only_wi8_afp32",
    "q-weights4": "weight_only_wi4_afp32",
}


def generate_samples(shape, dtype):
    generator = np.random.default_rng(0)
    is_float = np.dtype(dtype).kind == "f"
    low, high = (-1, 1) if is_float else (0, keras_models.VOCABULARY_SIZE)
    return [generator.uniform(low, high, shape).astype(dtype) for _ in range(16)]


def convert_keras_model(name, variant):
    architecture = getattr(full_size, f"build_{name}", None) or getattr(keras_models, f"build_{name}")
    input_spec = (keras_models.INPUTS | full_size.INPUTS).get(
        architecture, (keras_models.IMAGE_SHAPE, "float32")
    )
    model = keras_models.create_model(architecture, input_spec, None if variant == "open-batch" else 1)
    (x,) = model.inputs
    shape = (1, None, None, 3) if variant == "open-size" else x.shape
    archive = keras.export.ExportArchive()
    archive.track(model)
    if variant == "signatures":
        encoder = keras.Model(x, model.layers[1].output)
        archive.add_endpoint("encode", lambda x: encoder(x), [tf.TensorSpec(shape, x.dtype, "x")])
    call = (lambda x: model.call(x)) if variant == "open-size" else (lambda x: model(x))
    archive.add_endpoint("serving_default", call, [tf.TensorSpec(shape, x.dtype, "x")])
    with tempfile.TemporaryDirectory() as directory:
        archive.write_out(directory, verbose=False)
        converter = tf.lite.TFLiteConverter.from_saved_model(directory)
        _configure_converter(
            converter, variant, lambda: ([sample] for sample in generate_samples(shape, x.dtype))
        )
        return converter.convert()


def _configure_converter(converter, variant, dataset):
    if variant in ("float16", "dynamic", "int8", "uint8", "16x8"):
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
    if variant == "float16":
        converter.target_spec.supported_types = [tf.float16]
    if variant in ("int8", "uint8", "16x8"):
        converter.representative_dataset = dataset
    if variant in ("int8", "uint8"):
        converter.inference_output_type = tf.as_dtype(variant)
        if next(dataset())[0].dtype.kind == "f":
            converter.inference_input_type = tf.as_dtype(variant)
    if variant == "16x8":
        op_sets = tf.lite.OpsSet
        converter.target_spec.supported_ops = [
            op_sets.EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8
        ]
        converter.inference_input_type = converter.inference_output_type = tf.int16


def quantize_model(content, variant):
    from ai_edge_quantizer import quantizer, recipe

    job = quantizer.Quantizer(bytearray(content), getattr(recipe, QUANTIZER_RECIPES[variant])())
    calibration = None
    if job.need_calibration:
        runner = tf.lite.Interpreter(model_content=content).get_signature_runner()
        ((name, tensor),) = runner.get_input_details().items()
        data = [{name: sample} for sample in generate_samples(tensor["shape"], tensor["dtype"])]
        calibration = job.calibrate({"serving_default": data}, num_threads=1)
    return bytes(job.quantize(calibration, enable_progress_report=False).quantized_model)


@functools.cache
def generate_model(name, variant):
    if variant in QUANTIZER_RECIPES:
        return quantize_model(generate_model(name, "float32"), variant)
    if name.startswith("torch_"):
        from tests.zoo import torch_models

        return torch_models.convert_model(name, (3, 1) if variant == "signatures" else (1,))
    return convert_keras_model(name, variant)


def write_models(variants_by_architecture, output_directory):
    for name, variants in variants_by_architecture.items():
        for variant in variants.split():
            (output_directory / f"{name}.{variant}.tflite").write_bytes(generate_model(name, variant))


def main(arguments):
    if arguments[:1] == ["--full-size"]:
        names = [function.__name__.removeprefix("build_") for function in full_size.INPUTS]
        write_models(dict.fromkeys(names, BASIC_VARIANTS), Path(arguments[1]))
    else:
        write_models(
            {name: VARIANTS_BY_ARCHITECTURE[name] for name in arguments or VARIANTS_BY_ARCHITECTURE},
            zoo.MODEL_DIRECTORY,
        )


if __name__ == "__main__":
    main(sys.argv[1:])
