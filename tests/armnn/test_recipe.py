"""The Arm NN recipe and its build plan. Nothing is built."""

import shutil

import pytest

from tests.support.commands import run_forge
from tflite_forge import platforms
from tflite_forge.backends.recipe.plan import RecipeRequest, make_plan
from tflite_forge.core.errors import InputError
from tflite_forge.recipe.load import load_recipe


def make_armnn_plan(recipe="armnn", arch="x86_64"):
    return make_plan(
        RecipeRequest(load_recipe(str(recipe)), platforms.linux.create_target(arch, prefix="armnn"))
    )


def test_delegate_uses_unpatched_sources_of_built_in_runtime():
    runtime_recipe = load_recipe("tensorflow-lite").file
    plan = make_armnn_plan()
    assert plan.draft.runtime_version == runtime_recipe.version
    assert plan.sources["tensorflow"].excerpt == runtime_recipe.sources["tensorflow"].excerpt
    assert plan.sources["tensorflow"].patches == ()


def test_only_aarch64_uses_compute_library():
    common_sources = {"abseil", "armnn", "flatbuffers", "tensorflow"}
    assert set(make_armnn_plan().sources) == common_sources
    assert set(make_armnn_plan(arch="aarch64").sources) == common_sources | {"compute_library"}


@pytest.mark.parametrize(
    ("old_text", "new_text", "error_pattern"),
    [
        ('"flatbuffers"', '"flatbufers"', "flatbufers.*tensorflow-lite.*flatbuffers"),
        ('"flatbuffers"', '"eigen"', r"sources/eigen\.BUILD"),
        ("sources.tensorflow-lite", "sources.tensorflow-light", "recipe.*tensorflow-light"),
        ('tensorflow-lite = ["abseil", "flatbuffers", "tensorflow"]', 'armnn = ["armnn"]', r"sources\.armnn"),
        ('"$ORIGIN"', '"/opt/lib"', "run_paths"),
        ('"$ORIGIN"', '"$ORIGIN,-z,execstack"', "run_paths"),
    ],
)
def test_invalid_recipe_edit_is_reported(tmp_path, old_text, new_text, error_pattern):
    recipe_path = shutil.copytree(load_recipe("armnn").directory, tmp_path / "edited") / "recipe.toml"
    recipe_path.write_text(recipe_path.read_text().replace(old_text, new_text))
    with pytest.raises(InputError, match=f"(?s){error_pattern}"):
        make_armnn_plan(recipe_path)


def test_dry_run_accepts_architecture_alias(tmp_path):
    result = run_forge("--dry", "build-armnn", "--arch", "ARM64", "--out", tmp_path)
    assert result.returncode == 0
    assert "libarmnnDelegate.so (2 exports)" in result.stdout
    assert str(tmp_path / "armnn-aarch64") in result.stdout
    assert not any(tmp_path.iterdir())


def test_unsupported_architecture_is_rejected():
    result = run_forge("build-armnn", "--arch", "armv7")
    assert result.returncode == InputError.exit_code
    assert "aarch64" in result.stderr
