"""Checking whether a build's output directory can be replaced, and whether it is up to date."""

from pathlib import Path

from tflite_forge.core.errors import InputError
from tflite_forge.dist import manifest as manifests
from tflite_forge.dist import ownership
from tflite_forge.dist.manifest import Manifest


def validate_replaceable(directory: Path, recipe_name: str) -> None:
    """Raise InputError if `directory` contains anything other than a build of `recipe_name`."""
    ownership.validate_ownership(directory, manifests.read_build_hashes)
    if not (directory / manifests.FILENAME).is_file():
        return
    existing_recipe = manifests.read_manifest(directory).recipe or manifests.DEFAULT_RECIPE_NAME
    requested_recipe = recipe_name or manifests.DEFAULT_RECIPE_NAME
    if existing_recipe != requested_recipe:
        raise InputError(
            f"{directory} contains a build of {existing_recipe}, and this is a build of {requested_recipe}.",
            "Nothing was changed. Choose another --out, or delete that directory.",
        )


def find_up_to_date_build(directory: Path, fingerprint: str) -> Manifest | None:
    """Return the manifest in `directory` if the build has `fingerprint` and is unmodified, or else None."""
    try:
        manifest = manifests.read_manifest(directory)
        ownership.validate_ownership(directory, manifests.read_build_hashes)
    except InputError:
        return None
    if manifest.fingerprint != fingerprint or manifest != manifest.add_seal():
        return None
    return None if manifests.find_changed_files(manifest, directory) else manifest
