"""The only code that writes a build to `dist/`: build, package, audit, run the smoke test, then commit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from tflite_forge import __version__
from tflite_forge.audit.findings import Finding
from tflite_forge.audit.gate import validate_build_output
from tflite_forge.backends.base import BuildJob, SmokeTestSpec
from tflite_forge.core.files import compute_file_digest, list_files_recursively
from tflite_forge.core.progress import Reporter
from tflite_forge.dist import manifest as manifests
from tflite_forge.dist import outputs, ownership
from tflite_forge.dist.manifest import Library, Manifest
from tflite_forge.emulator import chips
from tflite_forge.package.android import package_android
from tflite_forge.package.apple import package_ios
from tflite_forge.package.desktop import package_desktop
from tflite_forge.package.library import BuiltLibrary
from tflite_forge.platforms.base import Target

type Packager = Callable[[Sequence[BuiltLibrary], Manifest, Target, Path], list[Library]]

PACKAGERS: dict[str, Packager] = {
    "android": package_android,
    "apple": package_ios,
    "desktop": package_desktop,
}
RECIPE_TEST_RECORD = "the recipe's smoke test: ok"
"""The value in `Manifest.emulated` for a slice that only the recipe's smoke test ran."""


@dataclass(frozen=True)
class BuildResult:
    """The result of a build job."""

    output_directory: Path
    """The output directory, `dist/<target>`."""
    manifest: Manifest
    warnings: Sequence[Finding] = ()
    is_new: bool = True
    """False if the output was up to date, so that nothing was built."""


def run_build_job(build_job: BuildJob, dist: Path, reporter: Reporter) -> BuildResult:
    """Run `build_job` and commit its output to `dist`, unless the existing output is up to date."""
    output_directory = dist / build_job.target.name
    outputs.validate_replaceable(output_directory, build_job.draft.recipe)
    if current_manifest := outputs.find_up_to_date_build(output_directory, build_job.draft.fingerprint):
        return BuildResult(output_directory, current_manifest, is_new=False)
    with build_job.produce_binaries(reporter) as (draft, libraries):
        reporter.start_step("Packaging and auditing")
        return package_and_commit(
            dist, build_job.target, draft, libraries, build_job.smoke_test_spec, reporter
        )


def package_and_commit(
    dist: Path,
    target: Target,
    draft: Manifest,
    built_libraries: Sequence[BuiltLibrary],
    smoke_test_spec: SmokeTestSpec | None = None,
    reporter: Reporter | None = None,
) -> BuildResult:
    """Package `built_libraries` in a staging directory, verify them, and replace `dist/<target>` atomically.

    If the audit or the smoke test raises an error, the previous output is unchanged.
    """
    output_directory = dist / target.name
    with ownership.replace_output_atomically(
        output_directory, manifests.read_build_hashes
    ) as staging_directory:
        manifest = _package_libraries(built_libraries, draft, target, staging_directory)
        warnings = validate_build_output(staging_directory)
        if smoke_test_spec:
            records = _run_smoke_test(smoke_test_spec, target, staging_directory, reporter or Reporter())
            manifest = replace(manifest, emulated=records).add_seal()
            manifests.write_manifest(manifest, staging_directory)
    return BuildResult(output_directory, manifest, warnings)


def _package_libraries(
    built_libraries: Sequence[BuiltLibrary], draft: Manifest, target: Target, staging_directory: Path
) -> Manifest:
    """Write the packages and their manifest to `staging_directory`, and return the manifest."""
    packager = PACKAGERS[target.platform.packager]
    libraries = tuple(packager(built_libraries, draft, target, staging_directory))
    files = {
        name: compute_file_digest(path) for name, path in list_files_recursively(staging_directory).items()
    }
    manifest = replace(draft, made_by=f"tflite-forge {__version__}", libraries=libraries, files=files)
    manifest = manifest.add_seal()
    manifests.write_manifest(manifest, staging_directory)
    return manifest


def _run_smoke_test(
    spec: SmokeTestSpec, target: Target, staging_directory: Path, reporter: Reporter
) -> dict[str, str]:
    """Run the packaged binaries in the emulator if possible. Return a record of what ran, by slice name."""
    has_chips = all(chips.has_chip(slice_.platform, slice_.arch) for slice_ in target.slices)
    if not (spec.supports_emulator and has_chips):
        return dict.fromkeys(spec.recipe_tested_slices, RECIPE_TEST_RECORD)

    # The import is deferred because the module loads NumPy, which no other build needs.
    from tflite_forge.emulator import smoke_test

    jobs = spec.options.create_jobs(reporter)
    return smoke_test.run_slices(staging_directory, target.slices, spec.models, jobs)
