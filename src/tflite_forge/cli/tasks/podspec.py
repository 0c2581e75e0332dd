"""The `podspec` task, which writes the podspec for a Flutter plugin's `ios/` directory."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

from invoke.context import Context

from tflite_forge.cli.common import DIST_HELP, forge_task, is_dry
from tflite_forge.core.command import FORGE
from tflite_forge.core.errors import InputError

if TYPE_CHECKING:
    from tflite_forge.dist.manifest import Manifest

RUBY_COMMENT_FORMAT = "# {}"


@forge_task(
    "Ship",
    help={
        "flutter_plugin": "The plugin's name, such as tflite_flutter.",
        "linkage": "static or dynamic. Default: the linkage that is built, or dynamic if both are.",
        "pod_version": "The version in the podspec.",
        "dist": f"{DIST_HELP} The podspec is written to its flutter/ subdirectory.",
    },
)
def podspec(
    context: Context, flutter_plugin: str = "", linkage: str = "", pod_version: str = "", dist: str = "dist"
) -> None:
    """Write the podspec for a Flutter plugin that vendors the frameworks. With --dry, print it."""
    from tflite_forge.dist.ownership import append_seal, write_sealed_file
    from tflite_forge.package.podspec import create_plugin_podspec, find_notices_file

    plugin_name = flutter_plugin.strip()
    if not plugin_name:
        raise InputError(
            "--flutter-plugin is missing. (build-ios writes the podspec for the standalone frameworks.)",
            f"Pass the plugin's name, for example `{FORGE} podspec --flutter-plugin tflite_flutter`.",
        )
    dist_directory = Path(dist).expanduser()
    manifest, build_directory = resolve_vendored_build(dist_directory, linkage)
    spec = create_plugin_podspec(plugin_name, manifest, pod_version)
    if is_dry(context):
        sys.stdout.write(append_seal(spec.to_ruby(), RUBY_COMMENT_FORMAT))
        return
    output_path = dist_directory / "flutter" / spec.path
    write_sealed_file(output_path, spec.to_ruby(), RUBY_COMMENT_FORMAT)

    vendored_files = [library.path for library in manifest.libraries]
    if notices_filename := find_notices_file(manifest):
        vendored_files.append(notices_filename)
    if build_directory:
        location = f"from {build_directory}"
    else:
        location = f"which `{FORGE} build-ios --metal` writes to {manifest.target}/"
    print(f"Wrote {output_path}")
    print(f"Copy it to the plugin's ios/ directory with {' and '.join(vendored_files)}, {location}.")
    if len(manifest.libraries) == 1:
        print(
            f"The {manifest.target} build has no Metal delegate. "
            f"To add it, run `{FORGE} build-ios --metal`, then rerun this command."
        )


def resolve_vendored_build(dist_directory: Path, linkage: str = "") -> tuple[Manifest, Path | None]:
    """Return the manifest and the directory of the iOS build in `dist_directory`.

    If there is no such build, return None as the directory, and a predicted manifest of the default build
    that has the fields that a podspec needs.
    """
    from msgspec.structs import replace

    from tflite_forge.backends.recipe.plan import RecipeRequest, make_plan
    from tflite_forge.core.files import FileDigest
    from tflite_forge.dist import manifest as manifests
    from tflite_forge.package.layout import get_notices_filename
    from tflite_forge.platforms import ios
    from tflite_forge.recipe.load import load_recipe

    candidate_linkages = [linkage] if linkage else ["dynamic", "static"]
    candidate_targets = [ios.create_target(linkage=candidate) for candidate in candidate_linkages]
    for target in candidate_targets:
        build_directory = dist_directory / target.name
        if (build_directory / manifests.FILENAME).is_file():
            return manifests.read_manifest(build_directory), build_directory
    plan = make_plan(
        RecipeRequest(load_recipe(manifests.DEFAULT_RECIPE_NAME), candidate_targets[-1], ("metal",))
    )
    libraries = tuple(
        manifests.Library(
            name=library_spec.name,
            path=f"{library_spec.name}.xcframework",
            archive="",
            slices=ios.SLICES,
            exports=(),
            pod=library_spec.pod,
        )
        for library_spec in plan.library_specs
    )
    predicted_manifest = replace(plan.draft, libraries=libraries)
    predicted_files = {get_notices_filename(predicted_manifest): FileDigest("", 0)}
    return replace(predicted_manifest, files=predicted_files), None
