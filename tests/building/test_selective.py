"""With --models, a build contains only the operators that the user's models use."""

import re

import numpy as np
import pytest

from tests.executed import quantized
from tests.runtime import graphs
from tests.support import models
from tests.support.commands import run_forge
from tests.support.fixtures import LINUX_BUILD
from tflite_forge.backends.recipe.selection import select_operators
from tflite_forge.binary import read_slices
from tflite_forge.dist import manifest
from tflite_forge.recipe.load import load_recipe
from tflite_forge_runtime import ModelError, TensorFlowModel

FACE_OPERATORS = {"ADD", "CONV_2D", "DEPTHWISE_CONV_2D", "DEQUANTIZE", "MAX_POOL_2D", "PAD", "PRELU"}


def test_the_selection_is_the_union_of_the_models(toolchain):
    recipe = load_recipe("tensorflow-lite")
    face_selection = select_operators(recipe, [models.get_mediapipe_model("face_landmark")])
    assert face_selection.operators.keys() == FACE_OPERATORS
    assert "UINT8" not in face_selection.tensor_types
    combined_selection = select_operators(
        recipe, [models.get_mediapipe_model("face_landmark"), models.get_armnn_model(toolchain)]
    )
    assert combined_selection.operators.keys() > FACE_OPERATORS
    assert "UINT8" in combined_selection.tensor_types


def write_too_new_model(toolchain, tmp_path):
    tensor = graphs.Tensor((1,))
    (tmp_path / "new.tflite").write_bytes(
        graphs.build_single_op_model("ADD", [tensor, tensor], [tensor], version=99)
    )
    return tmp_path / "new.tflite"


@pytest.mark.parametrize(
    ("get_model_path", "expected_pattern"),
    [
        (
            lambda toolchain, _: models.get_tensorflow_model(toolchain, "multi_add_flex"),
            r"multi_add_flex.*Flex",
        ),
        (
            lambda toolchain, _: models.get_tensorflow_model(toolchain, "custom_sinh"),
            r"custom_sinh.*\bSinh\b",
        ),
        (write_too_new_model, r"(?=.*2\.22\.0).*\bADD\b.*\b99\b"),
        (lambda _, tmp_path: tmp_path / "absent.tflite", r"absent\.tflite"),
    ],
    ids=["flex", "custom", "too new", "absent"],
)
def test_an_unsupported_model_is_rejected_before_the_build_starts(
    toolchain, tmp_path, get_model_path, expected_pattern
):
    cache = tmp_path / "cache"
    model_list = f"{models.get_mediapipe_model('face_landmark')}, {get_model_path(toolchain, tmp_path)}"
    result = run_forge("build-ios", "--models", model_list, cwd=tmp_path, env={"TFLITE_FORGE_CACHE": cache})
    assert result.returncode == 2
    assert re.search(expected_pattern, result.stderr), result.stderr
    assert not cache.exists()


def run_model(dist, model):
    """Run `model` on seeded random inputs. Return the outputs, and the placement of its nodes."""
    with TensorFlowModel(library=dist / "linux-x86_64") as runner:
        runner.load(model)
        rng = np.random.default_rng(6)
        inputs = [(rng.random(info.shape) * 100).astype(info.dtype) for info in runner.inputs]
        return runner.run(inputs), runner.placement


def assert_matches_full_build(build, dist, model):
    actual_outputs, actual_placement = run_model(dist, model)
    expected_outputs, expected_placement = run_model(build(*LINUX_BUILD), model)
    assert actual_outputs.keys() == expected_outputs.keys()
    for name, expected_values in expected_outputs.items():
        np.testing.assert_array_equal(actual_outputs[name], expected_values)
    assert actual_placement == expected_placement


@pytest.fixture(scope="module")
def face_dist(build):
    build(*LINUX_BUILD)  # The selective build then finds most of its objects in the cache.
    return build(*LINUX_BUILD, "--models", models.get_mediapipe_model("face_landmark"))


@pytest.mark.real("selective")
def test_outputs_equal_the_full_librarys(build, face_dist):
    assert_matches_full_build(build, face_dist, models.get_mediapipe_model("face_landmark"))


@pytest.mark.real("selective")
def test_the_c_api_exports_are_unchanged(build, face_dist):
    library = "linux-x86_64/lib/libtensorflowlite_c.so"
    assert (
        read_slices(face_dist / library)[0].exports == read_slices(build(*LINUX_BUILD) / library)[0].exports
    )


@pytest.mark.real("selective")
def test_another_model_fails_naming_the_missing_operator(face_dist):
    with pytest.raises(ModelError, match=r"CONCATENATION|RELU|RESHAPE"):
        run_model(face_dist, models.get_mediapipe_model("face_detection_short_range"))


@pytest.mark.real("selective")
def test_the_manifest_records_the_operators_and_audit_uses_them(face_dist):
    build_manifest = manifest.read_manifest(face_dist / "linux-x86_64")
    assert build_manifest.selective
    assert build_manifest.ops.keys() == FACE_OPERATORS
    audit_arguments = ("audit", "--path", face_dist / "linux-x86_64", "--model")
    assert run_forge(*audit_arguments, models.get_mediapipe_model("face_landmark")).returncode == 0
    result = run_forge(*audit_arguments, models.get_mediapipe_model("face_detection_short_range"))
    assert result.returncode == 1
    assert "CONCATENATION" in result.stdout


@pytest.mark.real("selective")
def test_a_float_build_rejects_a_quantized_model_of_its_operators(face_dist, tmp_path):
    (tmp_path / "int8.tflite").write_bytes(quantized.create_quantized_model("CONV_2D", "int8"))
    with pytest.raises(ModelError, match=r"CONV_2D.*\bINT8\b"):
        run_model(face_dist, tmp_path / "int8.tflite")
    result = run_forge("audit", "--path", face_dist / "linux-x86_64", "--model", tmp_path / "int8.tflite")
    assert result.returncode == 1
    assert re.search(r"CONV_2D.*\bINT8\b", result.stdout)


@pytest.mark.parametrize(
    "model_names",
    [
        pytest.param(
            "yolo.float32 mobilenet_v3.float16 selfie_segmentation", marks=pytest.mark.real("selective")
        ),
        *(
            pytest.param(model_names, marks=pytest.mark.full("selective"))
            for model_names in (
                "torch_encoder.float32 audio_classifier.float32 convnext.float32 text_convolution.float32",
                "torch_decoder.float32 gru.float32",
                "mobilenet_v2.int8 ssd.uint8 resnet.dynamic unet.int8",
                "dense.q-blocks4 dense.q-dynamic2 dense.q-rotated4 text_transformer.dynamic",
            )
        ),
    ],
)
def test_a_selective_build_matches_the_full_build_or_rejects_an_unselected_model(build, model_names):
    build(*LINUX_BUILD)
    selected_names = model_names.split()
    dist = build(
        *LINUX_BUILD, "--models", ",".join(str(models.get_model_path(name)) for name in selected_names)
    )
    rejected_names = set()
    for name in models.TEST_MODEL_NAMES:
        try:
            assert_matches_full_build(build, dist, models.get_model_path(name))
        except ModelError as error:
            assert "load" in error.cause
            rejected_names.add(name)
    assert rejected_names
    assert rejected_names.isdisjoint(selected_names)


@pytest.mark.full("selective")
@pytest.mark.parametrize(
    "name", ["hand_landmark_lite", "palm_detection_lite", "face_detection_full_range_sparse"]
)
def test_other_models_keep_the_kernels_that_they_need(build, name):
    assert_matches_full_build(
        build,
        build(*LINUX_BUILD, "--models", models.get_mediapipe_model(name)),
        models.get_mediapipe_model(name),
    )


@pytest.mark.full("selective")
def test_each_elementwise_operator_keeps_its_xnnpack_kernels(build, tmp_path):
    tensor = graphs.Tensor((3, 40))
    unary_operators = [
        "ABS",
        "CEIL",
        "COS",
        "ELU",
        "EXP",
        "GELU",
        "LOG",
        "RSQRT",
        "SIN",
        "FLOOR",
        "HARD_SWISH",
        "LOGISTIC",
        "NEG",
        "ROUND",
        "SQRT",
        "SQUARE",
        "TANH",
    ]
    binary_options = {"DIV": "DivOptions", "MUL": "MulOptions", "SUB": "SubOptions"}
    binary_options |= dict.fromkeys(["MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE"])
    models_by_operator = {op: graphs.build_single_op_model(op, [tensor], [tensor]) for op in unary_operators}
    models_by_operator |= {
        op: graphs.build_single_op_model(op, [tensor, tensor], [tensor], options)
        for op, options in binary_options.items()
    }
    models_by_operator["LEAKY_RELU"] = graphs.build_single_op_model(
        "LEAKY_RELU", [tensor], [tensor], "LeakyReluOptions", Alpha=0.1
    )
    models_by_operator["SOFTMAX"] = graphs.build_single_op_model(
        "SOFTMAX", [tensor], [tensor], "SoftmaxOptions", Beta=1.0
    )
    permutation = graphs.create_constant_tensor([1, 0], "int32")
    models_by_operator["TRANSPOSE"] = graphs.build_single_op_model(
        "TRANSPOSE", [tensor, permutation], [graphs.Tensor((40, 3))]
    )
    paths = []
    for op, model in models_by_operator.items():
        path = tmp_path / f"{op}.tflite"
        path.write_bytes(model)
        paths.append(path)
    dist = build(*LINUX_BUILD, "--models", ",".join(map(str, paths)))
    for path in paths:
        assert_matches_full_build(build, dist, path)


@pytest.mark.full("selective")
def test_a_quantized_model_keeps_xnnpacks_quantized_kernels(build, toolchain):
    model = models.get_armnn_model(toolchain)
    assert_matches_full_build(build, build(*LINUX_BUILD, "--models", model), model)


@pytest.mark.full("selective")
def test_ios_builds_selectively_too(build):
    ios_build = ("build-ios", "--metal", "--arch", "arm64", "--linkage", "static")
    dist = build(*ios_build, "--models", models.get_mediapipe_model("face_landmark"))
    (core,) = read_slices(dist / "ios" / "TensorFlowLiteC.framework" / "TensorFlowLiteC")
    hidden_symbols = " ".join(core.hidden)
    assert "Register_PRELUEv" in hidden_symbols
    assert "Register_LSTMEv" not in hidden_symbols
