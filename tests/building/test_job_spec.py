"""The description of a source that the host passes to the driver."""

from tflite_forge.recipe.load import load_recipe
from tflite_forge.runners import unpacking


def test_the_keys_that_are_hashed_into_a_source_directory_name_are_stable():
    """Renaming or reordering a key would invalidate every user's cache."""
    recipe = load_recipe("tensorflow-lite")
    expected_keys = {"opencl": ["path", "strip", "keep"], "abseil": ["path", "root", "strip", "keep"]}
    for name, keys in expected_keys.items():
        source_spec = unpacking.describe_source(name, recipe.file.sources[name], recipe.directory)
        (archive_spec,) = source_spec["archives"]
        assert list(archive_spec) == keys
