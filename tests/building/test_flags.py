"""How a manifest records the Bazel flags that follow `--`."""

import random

import pytest

from tests.support.sample import SAMPLE
from tflite_forge import platforms
from tflite_forge.backends.flags import redact_flags
from tflite_forge.backends.recipe.plan import RecipeRequest, make_plan
from tflite_forge.recipe.load import load_recipe

FLAG_TEMPLATES = [
    "--repo_env=npm_token={}",
    "--action_env GH_PAT={}",
    "--copt=-DAPI_KEY={}",
    "--copt -DAPI_KEY={}",
    "--cxxopt=-I/home/{}",
    "--define=a={}",
    "--linkopt=-Wl,--defsym=a={}",
    "--per_file_copt=a.cc@-DA={}",
    "--remote_header=x-api-key={}",
    "--bes_header Authorization={}",
    "--remote_cache=grpcs://team:{}@cache.invalid/a",
    "--remote_cache=https://cache.invalid/{}",
    "--//my:setting={}",
    "--unheard_of={}",
    "--unheard_of {}",
]


def create_draft_manifest(*flags):
    return make_plan(
        RecipeRequest(load_recipe(str(SAMPLE)), platforms.linux.create_target(), bazel_flags=flags)
    ).draft


@pytest.mark.parametrize("flag_template", FLAG_TEMPLATES)
def test_unrecognized_values_are_redacted(flag_template):
    rng = random.Random(flag_template)
    for alphabet in ("0123456789", "abcdef", "aB3_-=/+", "é\n 'x"):
        secret = "".join(rng.choices(alphabet, k=rng.randint(6, 40)))
        flags = [argument.format(secret) for argument in flag_template.split()]
        assert secret not in " ".join(redact_flags(flags))


def test_flag_names_and_safe_values_are_not_redacted():
    safe_flags = (
        "-c",
        "dbg",
        "-k",
        "--copt=-O3",
        "--copt=-DMODE=2",
        "--copt",
        "-march=armv8.2-a",
        "--define=a=true",
    )
    assert create_draft_manifest(*safe_flags, "--repo_env=npm_token=s3cret").flags == (
        *safe_flags,
        "--repo_env=npm_token=***",
    )


def test_flags_with_the_same_redacted_form_have_different_fingerprints():
    first_draft = create_draft_manifest("--define=KEY_BITS=1024")
    second_draft = create_draft_manifest("--define=KEY_BITS=2048")
    assert first_draft.flags == second_draft.flags
    assert first_draft.fingerprint != second_draft.fingerprint
