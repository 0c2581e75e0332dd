"""Users' copies of the recipes from tflite-forge 0.1.0 still work."""

import ctypes

import pytest

from tests.support.released import get_release_checkout
from tflite_forge import platforms
from tflite_forge.backends.recipe.plan import RecipeRequest, make_plan
from tflite_forge.recipe.load import load_recipe


@pytest.fixture(scope="module")
def released_recipes():
    return get_release_checkout() / "recipes"


def test_released_armnn_recipe_reuses_the_released_source_pins(released_recipes):
    runtime_recipe_file = load_recipe(str(released_recipes / "tensorflow-lite")).file
    armnn_recipe = load_recipe(str(released_recipes / "armnn"))
    plan = make_plan(RecipeRequest(armnn_recipe, platforms.linux.create_target(prefix="armnn")))
    for name in ("tensorflow", "flatbuffers"):
        assert plan.sources[name].archives == runtime_recipe_file.sources[name].archives


@pytest.mark.full("released")
def test_released_runtime_recipe_builds(build, released_recipes):
    dist = build("build-linux", "--recipe", released_recipes / "tensorflow-lite")
    library = ctypes.CDLL(dist / "linux-x86_64/lib/libtensorflowlite_c.so")
    library.TfLiteVersion.restype = ctypes.c_char_p
    assert library.TfLiteVersion() == b"2.14.1"


@pytest.mark.full("released")
def test_released_metal_delegate_builds_with_the_default_flatc(build, released_recipes):
    dist = build(
        "build-ios",
        "--metal",
        "--arch",
        "arm64",
        "--linkage",
        "static",
        "--recipe",
        released_recipes / "tensorflow-lite",
    )
    assert (dist / "ios/TensorFlowLiteCMetal.framework/TensorFlowLiteCMetal").is_file()
