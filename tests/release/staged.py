"""Helpers that stage a release, and read it as CocoaPods, SwiftPM and SBOM validators do."""

import hashlib
import json
import re
import zipfile

from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator

from tflite_forge.core.files import compute_sha256, list_files_recursively
from tflite_forge.release.builds import ReleaseSelection
from tflite_forge.release.destination import parse_destination
from tflite_forge.release.stage import stage_release

DOWNLOAD_URL = "https://github.com/acme/vision/releases/download/v2.14.1-1"


def stage_sample_release(dist_directory, **selection_fields):
    return stage_release(
        dist_directory,
        parse_destination("v2.14.1-1", "acme/vision", "", {}),
        ReleaseSelection(**selection_fields),
    )


def compute_file_hashes(directory):
    return {name: compute_sha256(path) for name, path in list_files_recursively(directory).items()}


def read_zip_members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def resolve_asset_path(release_directory, url):
    """Return the staged file that is published at `url`."""
    base_url, _, name = url.rpartition("/")
    assert base_url == DOWNLOAD_URL
    return release_directory / name


def read_pod_archive(release_directory, podspec_name):
    """Return the members of the pod's source archive, and assert its hash and its vendored paths."""
    spec = json.loads((release_directory / podspec_name).read_text())
    archive_path = resolve_asset_path(release_directory, spec["source"]["http"])
    assert spec["source"]["sha256"] == hashlib.sha256(archive_path.read_bytes()).hexdigest()
    members = read_zip_members(archive_path)
    for subspec in spec["subspecs"]:
        assert all(f"{path}/Info.plist" in members for path in subspec["vendored_frameworks"])
        for resource_paths in subspec.get("resource_bundles", {}).values():
            assert all(path in members for path in resource_paths)
    return members


def read_swift_archives(release_directory):
    """Return the archive members of each binary target in Package.swift, and assert each checksum."""
    pattern = r'\.binaryTarget\(\s*name: "(\w+)",\s*url: "(\S+\.zip)",\s*checksum: "([0-9a-f]{64})"\s*\)'
    members_by_target = {}
    for name, url, checksum in re.findall(pattern, (release_directory / "Package.swift").read_text()):
        archive_path = resolve_asset_path(release_directory, url)
        assert compute_sha256(archive_path) == checksum
        members = read_zip_members(archive_path)
        assert {path.partition("/")[0] for path in members} == {f"{name}.xcframework"}
        members_by_target[name] = members
    return members_by_target


def read_validated_sbom(release_directory):
    text = (release_directory / "sbom.cdx.json").read_text()
    assert JsonStrictValidator(SchemaVersion.V1_6).validate_str(text) is None
    return json.loads(text)
