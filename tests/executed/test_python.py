"""Compares the runtime package, on the Linux library, with LiteRT."""

import pytest

from tests.executed.reference import assert_model_matches, assert_outputs_match, get_reference_data
from tests.executed.test_zoo import SIGNATURES_BY_MODEL
from tests.runtime import libraries
from tests.support import models
from tflite_forge_runtime import TensorFlowModel

pytestmark = pytest.mark.real("linux")


@pytest.mark.parametrize("name", [*models.VISION, "face_detection_full_range_sparse", "hand_recrop"])
def test_vision_models_match_litert_before_and_after_a_resize(build, name):
    model = TensorFlowModel(library=libraries.build_linux_library(build))
    content = models.get_mediapipe_model(name).read_bytes()
    model.load(content, num_threads=2)
    for shape in ((), (2, *model.get_input_shape()[1:])):
        inputs, expected_outputs = get_reference_data(content, shape)
        model.resize_input(inputs[0].shape)
        assert_outputs_match(list(model.run(inputs).values()), expected_outputs)


@pytest.mark.parametrize("name", models.TEST_MODEL_NAMES)
def test_outputs_do_not_depend_on_the_previous_inputs(build, name):
    inputs, expected_outputs = get_reference_data(models.read_model_bytes(name))
    with TensorFlowModel(library=libraries.build_linux_library(build)) as model:
        model.load(models.get_model_path(name), signature=SIGNATURES_BY_MODEL.get(name, [None])[0])
        model.run([array * 0 for array in inputs])
        assert_model_matches(name, list(model.run(inputs).values()), expected_outputs)
