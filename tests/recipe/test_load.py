"""Loading and validating recipes and build flags."""

import random
import re
import shutil

import pytest

from tests.support.commands import run_forge
from tests.support.sample import SAMPLE
from tflite_forge import platforms
from tflite_forge.backends.recipe.plan import RecipeRequest, make_plan
from tflite_forge.backends.recipe.workspace import format_starlark
from tflite_forge.core.errors import InputError
from tflite_forge.core.paths import get_data_directory
from tflite_forge.recipe.load import load_recipe, load_toolchain


@pytest.fixture
def recipe_directory(tmp_path):
    return shutil.copytree(SAMPLE, tmp_path / "my recipe")


def edit_recipe(recipe_directory, old_text, new_text):
    text = (recipe_directory / "recipe.toml").read_text()
    assert old_text in text
    (recipe_directory / "recipe.toml").write_text(text.replace(old_text, new_text, 1))


def test_crlf_bom_and_blank_lines_are_ignored(recipe_directory):
    expected_recipe = load_recipe(str(recipe_directory))
    for name in ("recipe.toml", "exports/core.txt"):
        path = recipe_directory / name
        path.write_bytes(b"\xef\xbb\xbf\r\n" + path.read_bytes().replace(b"\n", b"\r\n\r\n"))
    assert load_recipe(str(recipe_directory / "recipe.toml")) == expected_recipe


@pytest.mark.parametrize(
    ("old_text", "new_text", "expected_pattern"),
    [
        ("format = 1", "format = 2", "format 2.* format 1"),
        ("targets =", "target =", r"`target`.*\n.*\btargets\b"),
        ("libraries =", "Libraries =", r"`Libraries`.*\n.*\blibraries\b"),
        ('name = "sample"', 'name = "../sample"', "ASCII.*`name`"),
        ('name = "sample"', "name = ", r"TOML.*line \d+"),
        ('version = "1.2.3"', "version = 1.2", "`version`"),
        ('"exports/core.txt"', '"../core.txt"', r"\.exports`"),
        ('"exports/core.txt"', '"exports/none.txt"', r"recipe\.toml .*/exports/none\.txt"),
        ('framework = "Sample"\n', "", "iOS.*`framework`"),
        ('framework = "Sample"\n', 'framework = "Sample"\nsources = ["zlib"]\n', r"core .*zlib.*\[sources\]"),
        ("components.core", "components.main", r"\[components\.core\]"),
        ("format = 1", "format = " + "[" * 5000, r"recipe\.toml .*nested"),
        ("format = 1", "#" * 2**20, " 1 MiB"),
    ],
    ids=lambda text: text[:24],
)
def test_invalid_recipe_is_rejected(recipe_directory, old_text, new_text, expected_pattern):
    edit_recipe(recipe_directory, old_text, new_text)
    with pytest.raises(InputError, match=expected_pattern):
        load_recipe(str(recipe_directory))


def test_utf16_recipe_is_rejected(recipe_directory):
    path = recipe_directory / "recipe.toml"
    path.write_text(path.read_text(), encoding="utf-16")
    with pytest.raises(InputError, match=r"recipe\.toml .*UTF-8"):
        load_recipe(str(recipe_directory))


def test_export_list_with_linker_script_syntax_is_rejected(recipe_directory):
    (recipe_directory / "exports" / "core.txt").write_text("SampleAdd\n*\n")
    with pytest.raises(InputError, match=r"core\.txt .*'\*'.* C identifier"):
        load_recipe(str(recipe_directory))


def test_similar_recipe_name_is_suggested():
    with pytest.raises(InputError, match=r"tensorflow-lite\?"):
        load_recipe("tensorflowlite")


def test_mutated_recipe_is_planned_or_rejected(tmp_path):
    recipe_directory = shutil.copytree(get_data_directory("recipes") / "tensorflow-lite", tmp_path / "recipe")
    lines = (recipe_directory / "recipe.toml").read_text().splitlines()
    rng = random.Random(2141)
    rejected_count = 0
    for _ in range(80):
        mutated_lines = list(lines)
        index = rng.randrange(len(lines))
        column = rng.randrange(len(lines[index]) + 1)
        mutated_lines[index] = rng.choice(
            ["", rng.choice(lines), lines[index][:column] + rng.choice('"[./\0é') + lines[index][column:]]
        )
        (recipe_directory / "recipe.toml").write_text("\n".join(mutated_lines))
        try:
            assert make_plan(
                RecipeRequest(load_recipe(str(recipe_directory)), platforms.linux.create_target())
            ).library_specs
        except InputError:
            rejected_count += 1
    assert 20 < rejected_count < 80


def test_starlark_strings_are_escaped():
    value = {'a"b': ['") + fail("x', "back\\slash\n", "é"], "none": None, "n": (1, 2)}
    assert eval(format_starlark(value)) == {**value, "n": [1, 2]}


def test_toolchain_lock_loads_and_debian_archives_have_a_sha1():
    toolchain = load_toolchain()
    assert len(toolchain.tools) > 50
    for path in get_data_directory("recipes").glob("*/recipe.toml"):
        for source in load_recipe(path.parent.name).file.sources.values():
            assert all(archive.sha1 for archive in source.archives if archive.debian)


@pytest.mark.parametrize(
    ("arguments", "expected_pattern"),
    [
        (["build-ios", "--arch", "armv7"], "--arch armv7 .*32-bit"),
        (["build-ios", "--arch", "arm64,i386"], "--arch arm64,i386 .*32-bit"),
        (["build-ios", "--arch", "arm46"], r"'arm46'.*arm64\?"),
        (["build-ios", "--min-ios", "11.0"], r"--min-ios 11\.0.*12\.0"),
        (["build-ios", "--min-ios", "twelve"], r"'twelve'.*--min-ios.*13\.0"),
        (["build-ios", "--linkage", "shared"], "'shared'.*static, dynamic"),
        (["build-ios", "--pod-version", "#{exit}"], r"(?=.*#\{exit\}).*CocoaPods"),
        (["build-linux", "--runner", "docker"], "auto, container, host"),
        (["build-linux", "--memory", "4"], "(?=.*--memory).*4g"),
        (["build-linux", "--gpu", "--recipe", SAMPLE], "(?=.*sample).*--gpu"),
        (["build-linux", "--models", "a.tflite", "--recipe", SAMPLE], "(?=.*sample).*--models"),
        (["build-linux", "--metal"], "(?=.*build-linux).*--metal"),
    ],
)
@pytest.mark.slow
def test_invalid_flag_is_rejected_before_any_file_is_written(tmp_path, arguments, expected_pattern):
    result = run_forge(*arguments, cwd=tmp_path, env={"TFLITE_FORGE_CACHE": tmp_path / "cache"})
    assert result.returncode == 2
    assert re.search(expected_pattern, result.stderr, re.DOTALL)
    assert list(tmp_path.iterdir()) == []
