"""Tests of random, mostly invalid resizes. The library rejects what LiteRT rejects, and never crashes."""

import math
import os
import random

import pytest

from tests.executed.reference import assert_model_matches
from tests.support import models

SEED = os.environ.get("RESIZE_SEED", "0")
"""Set RESIZE_SEED to another string to generate different shapes."""


def generate_shapes(original_shape, rng):
    """Return shuffled shapes with tiny, odd or zero sizes, or another batch size, channel count or rank."""

    def replace_axis(axis, size):
        return tuple(
            size if index == axis % len(original_shape) else old_size
            for index, old_size in enumerate(original_shape)
        )

    def resize_inner_axes(compute_size):
        return (
            original_shape[0],
            *(compute_size(old_size) for old_size in original_shape[1:-1]),
            original_shape[-1],
        )

    shapes = [
        resize_inner_axes(lambda _: rng.randint(1, 4)),
        resize_inner_axes(lambda old_size: rng.randint(1, min(2 * old_size, 120)) | 1),
        resize_inner_axes(lambda old_size: max(1, old_size + rng.choice([-8, -1, 1, 8]))),
        replace_axis(rng.randrange(len(original_shape)), 0),
        replace_axis(rng.randrange(len(original_shape)), rng.randint(1, 9)),
        replace_axis(0, rng.randint(2, 3)),
        replace_axis(
            -1,
            rng.choice([1, original_shape[-1] + 1, max(1, original_shape[-1] - 1), 2 * original_shape[-1]]),
        ),
        rng.choice([original_shape[1:], original_shape[:-1], original_shape[-1:]]) or original_shape,
        rng.choice(
            [(1, *original_shape), (*original_shape, 1), (*original_shape, 2), (1, 1, 1, 1, *original_shape)]
        ),
    ]
    return rng.sample(shapes, len(shapes))


@pytest.mark.parametrize("resize_first", [False, True], ids=["after allocating", "before allocating"])
@pytest.mark.parametrize("name", [*models.TEST_MODEL_NAMES, *models.MEDIAPIPE])
def test_resize_is_rejected_or_correct_and_the_model_remains_usable(driver, name, resize_first):
    model = models.read_model_bytes(name)
    rng = random.Random(f"{SEED} {name} {resize_first}")
    if driver.arm_cpu and name not in models.TEST_MODEL_NAMES[::8]:
        pytest.skip("the checks are the same on every processor, and emulation is slow")
    baseline = driver.run_reference(model)
    shapes = generate_shapes(baseline.inputs[0].shape, rng)
    outcomes = [driver.run_reference(model, shape, resize_first=resize_first) for shape in shapes]
    steps = []
    for shape, outcome in zip(shapes, outcomes, strict=True):
        resize_step = "new:" + ",".join(map(str, shape)) if resize_first else shape
        steps += [resize_step, outcome]
        if not resize_first or outcome.status == "refused":
            steps += [baseline.inputs[0].shape, baseline]
    results = iter(driver.run_steps(model, rng.randint(1, 3), steps)[1::2])
    for shape, reference in zip(shapes, outcomes, strict=True):
        result = next(results)
        if name.startswith("dense.") and math.prod(shape) % baseline.inputs[0].shape[-1]:
            assert result == "refused", shape  # LiteRT drops the elements that do not fill a row.
        elif result == "refused" and reference.status == "ran":
            # LiteRT's XNNPACK accepts an empty batch and some shapes of a wrong rank, and reads stale sizes.
            assert (
                not shape[0]
                or driver.run_reference(model, shape, resize_first=True, disable_xnnpack=True).status != "ran"
            ), shape
        elif reference.status == "ran":
            assert_model_matches(name, result, reference.outputs)
        elif reference.status == "refused":
            # An empty batch may instead produce an empty output.
            assert result == "refused" or (shape[0] == 0 and result.startswith("0,")), shape
        if not resize_first or reference.status == "refused":
            assert_model_matches(name, next(results), baseline.outputs)
