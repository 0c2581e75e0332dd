"""Compares each library with LiteRT on models from current converters."""

import numpy as np
import pytest

from tests import zoo
from tests.executed.reference import assert_model_matches, assert_outputs_match
from tests.support import models

SIGNATURES_BY_MODEL = {
    "dense.signatures": ("encode", "serving_default"),
    "torch_classifier.signatures": ("batch_3", "serving_default"),
}


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("name", models.TEST_MODEL_NAMES)
def test_outputs_match_litert_and_xnnpack_delegates_at_least_as_many_operators(driver, name, threads):
    model = models.read_model_bytes(name)
    reference = driver.run_reference(model)
    assert reference.status == "ran"
    assert all(len(np.unique(output)) > 4 for output in reference.outputs), (
        f"an output of {name} has fewer than 5 distinct values"
    )
    first, second, undelegated_count = driver.run_steps(model, threads, [reference, reference, "left"])
    assert_model_matches(name, first, reference.outputs)
    assert_outputs_match(second, first, integer_tolerance=0, tolerance=0)
    assert int(undelegated_count) <= reference.undelegated_count


@pytest.mark.parametrize(
    ("name", "signature"),
    [(name, signature) for name, signatures in SIGNATURES_BY_MODEL.items() for signature in signatures],
)
def test_signature_outputs_match_litert(driver, name, signature):
    outputs, expected_outputs, _ = driver.run_model(models.read_model_bytes(name), 2, signature=signature)
    assert_outputs_match(outputs, expected_outputs)


@pytest.mark.parametrize("name", [name for name in zoo.NAMES if ".open-" in name])
def test_dynamic_dimension_can_be_resized(driver, name):
    model = models.read_model_bytes(name)
    batch, *other_dimensions = driver.run_reference(model).inputs[0].shape
    shape = (batch, 48, 20, 3) if name.endswith("size") else (5, *other_dimensions)
    outputs, expected_outputs, resize_statuses = driver.run_model(model, 2, [shape])
    assert resize_statuses == ["resized"]
    assert_outputs_match(outputs, expected_outputs)
