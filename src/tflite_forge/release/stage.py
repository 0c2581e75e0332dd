"""Staging of `dist/release/`. Its content depends only on the builds in `dist/` and on the destination."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from tflite_forge.audit.gate import validate_build_output
from tflite_forge.core.errors import InputError
from tflite_forge.core.files import FileDigest, compute_file_digest, compute_sha256, remove_tree
from tflite_forge.dist.build_output import BuildOutput, copy_listed_files
from tflite_forge.dist.ownership import replace_output_atomically
from tflite_forge.package import podspec
from tflite_forge.platforms.ios import DIRECTORY_NAMES_BY_LINKAGE
from tflite_forge.release import index as indexes
from tflite_forge.release import notes, sbom, swift
from tflite_forge.release.builds import ReleaseSelection, list_ios_builds, select_release_builds
from tflite_forge.release.destination import Destination
from tflite_forge.release.index import Index
from tflite_forge.release.staging_area import StagingArea
from tflite_forge.release.upload import StagedRelease

RELEASE_DIRECTORY = "release"
CHECKSUMS_FILENAME = "SHA256SUMS"
LICENSES_FILENAME = "licenses.zip"
_LICENSE_FILENAME_PREFIXES = ("license", "licence", "copying", "notice")


@dataclass(frozen=True)
class StagingResult:
    release: StagedRelease
    index: Index
    warnings: Sequence[str]


def stage_release(
    dist_directory: Path, destination: Destination, selection: ReleaseSelection
) -> StagingResult:
    """Audit the selected builds in `dist_directory`, and atomically replace its `release` subdirectory."""
    selected_builds = select_release_builds(dist_directory, selection)
    release_directory = dist_directory / RELEASE_DIRECTORY
    with replace_output_atomically(release_directory, _read_staged_hashes) as staging_directory:
        copies_directory = staging_directory / ".builds"
        builds = [copy_listed_files(build, copies_directory) for build in selected_builds]
        warnings = []
        for build in builds:
            warnings += _audit_build(build)
        staging_area = StagingArea(staging_directory, destination)
        warnings += _add_build_assets(staging_area, builds)
        release_notes = notes.render_release_notes(staging_area, builds)
        staging_area.add_asset(notes.FILENAME, "notes", release_notes)
        remove_tree(copies_directory)
        index = _create_index(staging_area, builds)
        files = _write_index_and_checksums(staging_directory, index)
    return StagingResult(StagedRelease(release_directory, files, release_notes), index, warnings)


def _read_staged_hashes(release_directory: Path) -> dict[str, str]:
    """Return the expected SHA-256 of each file in `release_directory`, or an empty string for the index."""
    index_path = release_directory / indexes.FILENAME
    asset_hashes = {asset.name: asset.sha256 for asset in indexes.read_index(index_path).assets}
    checksums = _format_checksums(asset_hashes | {indexes.FILENAME: compute_sha256(index_path)})
    return asset_hashes | {indexes.FILENAME: "", CHECKSUMS_FILENAME: hashlib.sha256(checksums).hexdigest()}


def _format_checksums(hashes: Mapping[str, str]) -> bytes:
    return "".join(f"{hashes[name]}  {name}\n" for name in sorted(hashes)).encode()


def _audit_build(build: BuildOutput) -> list[str]:
    """Return the warnings for `build`. Raise VerificationError if the audit finds an error."""
    warnings = [
        f"{build.target}/{finding.path}: {finding.message} [{finding.rule}]\n  {finding.fix}"
        for finding in validate_build_output(build.directory)
    ]
    if untested_warning := build.manifest.describe_untested_slices():
        warnings.append(untested_warning)
    return warnings


def _add_build_assets(staging_area: StagingArea, builds: Sequence[BuildOutput]) -> list[str]:
    """Add every asset that the release notes describe to `staging_area`, and return the warnings."""
    ios_builds = list_ios_builds(builds)
    for build in builds:
        _add_archives(staging_area, build)
    for build in ios_builds:
        _add_pod_assets(staging_area, build, is_default=build is ios_builds[0])
    warnings = []
    if ios_builds:
        warnings += swift.add_swift_package(staging_area, ios_builds[0])
    warnings += _add_licenses(staging_area, builds)
    staging_area.add_asset(sbom.FILENAME, "sbom", sbom.render_sbom(staging_area, builds))
    return warnings


def _list_archives(build: BuildOutput) -> list[str]:
    """Return the archives of the libraries of `build`, followed by its other top-level archives."""
    library_archives = [library.archive for library in build.manifest.libraries]
    top_level_archives = [
        name for name in build.manifest.files if "/" not in name and name.endswith((".zip", ".aar"))
    ]
    return list(dict.fromkeys([*library_archives, *top_level_archives]))


def _add_archives(staging_area: StagingArea, build: BuildOutput) -> None:
    """Add the archives of `build` under names that do not depend on the other builds of the release.

    The target is appended to a name, unless the target is `ios` or the name already contains it.
    """
    for archive in _list_archives(build):
        path = PurePosixPath(archive)
        if build.target == DIRECTORY_NAMES_BY_LINKAGE["static"] or build.target in path.stem:
            asset_name = path.name
        else:
            asset_name = f"{path.stem}-{build.target}{path.suffix}"
        library_names = [library.name for library in build.manifest.libraries if library.archive == archive]
        staging_area.add_asset(
            asset_name, "archive", build.directory / archive, build.target, library_names, copy_of=archive
        )


def _add_pod_assets(staging_area: StagingArea, build: BuildOutput, *, is_default: bool) -> None:
    """Add the podspec of `build`, and a zip archive of all its frameworks: a podspec has only one source."""
    archives = _list_archives(build)
    bundle_files = {name: build.directory / name for name in build.manifest.files if name not in archives}
    bundle_name = f"{build.library_names[0]}-{build.target}.zip"
    bundle = staging_area.add_asset(bundle_name, "bundle", bundle_files, build.target, build.library_names)
    source = {"http": staging_area.get_download_url(bundle), "sha256": bundle.sha256}
    spec = podspec.create_framework_podspec(build.manifest, source)
    for path in map(str, spec.list_values("vendored_frameworks", "resource_bundles")):
        if not any(name == path or name.startswith(f"{path}/") for name in bundle_files):
            raise InputError(
                f"The podspec references {path}, which the manifest of {build.target} does not list.",
                f"Rebuild {build.target}.",
            )
    podspec_name = spec.path if is_default else f"{spec.name}-{build.manifest.linkage}.podspec"
    staging_area.add_asset(podspec_name, "podspec", spec.to_ruby(), build.target, build.library_names)
    staging_area.add_asset(
        f"{podspec_name}.json", "podspec", spec.to_json(), build.target, build.library_names
    )


def _add_licenses(staging_area: StagingArea, builds: Sequence[BuildOutput]) -> list[str]:
    """Add a zip archive with a directory of licences for each of `builds`, and return the warnings."""
    members: dict[str, Path] = {}
    warnings = []
    for build in builds:
        licenses = _list_distinct_licenses(build)
        if not licenses:
            warnings.append(f"{build.target} contains no licence files, so {LICENSES_FILENAME} omits it.")
        for license_name, relative_path in licenses:
            member_name = f"{build.target}/{license_name}"
            if member_name in members:
                member_name = f"{build.target}/{relative_path}"
            members[member_name] = build.directory / relative_path
    if members:
        staging_area.add_asset(LICENSES_FILENAME, "licenses", members)
    return warnings


def _list_distinct_licenses(build: BuildOutput) -> list[tuple[str, str]]:
    """Return the name and the relative path of each licence of `build`.

    A licence that several frameworks or slices contain with the same name and hash is returned once.
    """
    distinct_licenses: dict[tuple[str, str], tuple[str, str]] = {}
    for relative_path, file in build.manifest.files.items():
        if license_name := _get_license_name(relative_path):
            distinct_licenses.setdefault((license_name, file.sha256), (license_name, relative_path))
    return list(distinct_licenses.values())


def _get_license_name(path: str) -> str:
    """Return `path` relative to its `licenses` directory, or its filename if it is a standalone licence.

    Return an empty string if `path` is not a licence.
    """
    *directory_names, filename = path.split("/")
    for depth, directory_name in enumerate(directory_names):
        if directory_name.lower() == "licenses":
            return "/".join([*directory_names[depth + 1 :], filename])
    is_license = filename.lower().startswith(_LICENSE_FILENAME_PREFIXES) and not filename.endswith(".h")
    return filename if is_license else ""


def _create_index(staging_area: StagingArea, builds: Sequence[BuildOutput]) -> Index:
    return Index(
        tag=staging_area.destination.tag,
        repo=staging_area.destination.repo,
        runtime_version=builds[0].manifest.runtime_version,
        download_url=staging_area.destination.download_url,
        targets={build.target: build.manifest for build in builds},
        assets=tuple(staging_area.assets),
    )


def _write_index_and_checksums(directory: Path, index: Index) -> dict[str, FileDigest]:
    """Write `index` and then SHA256SUMS to `directory`. Return every file of the release, in upload order."""
    files = {asset.name: FileDigest(asset.sha256, asset.size) for asset in index.assets}

    def write_file(name: str, content: bytes) -> None:
        (directory / name).write_bytes(content)
        files[name] = compute_file_digest(directory / name)

    write_file(indexes.FILENAME, indexes.encode_index(index))
    write_file(CHECKSUMS_FILENAME, _format_checksums({name: file.sha256 for name, file in files.items()}))
    return files
