"""The contents of a staged release."""

import json
import plistlib
import re
import shutil

import pytest

from tests.release.samples import PROVENANCE_FIELDS, SOURCES, edit_manifest
from tests.release.staged import (
    DOWNLOAD_URL,
    compute_file_hashes,
    read_pod_archive,
    read_swift_archives,
    read_validated_sbom,
    read_zip_members,
    resolve_asset_path,
    stage_sample_release,
)
from tests.support.commands import require_program, run_command
from tests.support.ruby import evaluate_podspec
from tests.support.stub_releases import CORE, DESKTOP_SLICES, DEVICE, INTEL_SIMULATOR, METAL
from tflite_forge.binary import read_slices
from tflite_forge.core.files import FileDigest, compute_sha256
from tflite_forge.core.zips import write_zip
from tflite_forge.dist import manifest as manifests
from tflite_forge.release import index as indexes

DEVICE_BINARY = f"{CORE}.xcframework/ios-arm64/{CORE}.framework/{CORE}"


@pytest.fixture(scope="module")
def release_directory(all_platforms_dist, tmp_path_factory):
    dist_directory = shutil.copytree(all_platforms_dist, tmp_path_factory.mktemp("staged") / "dist")
    return stage_sample_release(dist_directory).release.directory


def test_assets_of_all_platforms_and_linkages_have_distinct_names(release_directory):
    assert set(compute_file_hashes(release_directory)) == {
        *(f"{name}_xcframework{suffix}.zip" for name in (CORE, METAL) for suffix in ("", "-ios-dynamic")),
        *(f"{CORE}-{target}.zip" for target in ("ios", "ios-dynamic")),
        *(f"{CORE}{linkage}.podspec{suffix}" for linkage in ("", "-static") for suffix in ("", ".json")),
        *(f"tensorflowlite_c-{target}.zip" for target in DESKTOP_SLICES),
        "tensorflowlite_c-linux-x86_64-armnn-linux-x86_64.zip",
        "Package.swift",
        "licenses.zip",
        "sbom.cdx.json",
        "RELEASE_NOTES.md",
        "release-manifest.json",
        "SHA256SUMS",
    }


def test_checksums_cover_every_other_file(release_directory):
    output = run_command(
        require_program("sha256sum"), "--check", "--strict", "SHA256SUMS", cwd=release_directory
    )
    expected_lines = [
        f"{name}: OK" for name in compute_file_hashes(release_directory) if name != "SHA256SUMS"
    ]
    assert output.splitlines() == expected_lines


def test_release_manifest_maps_builds_to_archive_assets(release_directory):
    index = indexes.read_index(release_directory / indexes.FILENAME)
    assert index.format == 1
    assert index.runtime_version == "2.14.1"
    assert index.download_url == DOWNLOAD_URL
    for target, manifest in index.targets.items():
        assert manifest == manifests.read_manifest(release_directory.parent / target)
        assert {field: getattr(manifest, field) for field in PROVENANCE_FIELDS} == PROVENANCE_FIELDS
        archives = {asset.copy_of: asset for asset in index.find_assets("archive", target)}
        for library in manifest.libraries:
            asset = archives[library.archive]
            assert compute_sha256(release_directory / asset.name) == asset.sha256
            assert asset.sha256 == manifest.files[library.archive].sha256


@pytest.mark.parametrize(("name", "target"), [(CORE, "ios-dynamic"), (f"{CORE}-static", "ios")])
def test_podspec_source_archive_contains_all_vendored_files(release_directory, name, target):
    members = read_pod_archive(release_directory, f"{name}.podspec.json")
    assert members[DEVICE_BINARY] == (release_directory.parent / target / DEVICE_BINARY).read_bytes()
    assert not [path for path in members if path.endswith(".zip")]
    ruby_spec = evaluate_podspec(release_directory / f"{name}.podspec")
    json_spec = json.loads((release_directory / f"{name}.podspec.json").read_text())
    assert ruby_spec["source"] == json_spec["source"]


def test_package_swift_uses_the_dynamic_frameworks(release_directory):
    archives = read_swift_archives(release_directory)
    assert list(archives) == [CORE, METAL]
    dynamic_binary = release_directory.parent / "ios-dynamic" / DEVICE_BINARY
    assert archives[CORE][DEVICE_BINARY] == dynamic_binary.read_bytes()
    package_source = (release_directory / "Package.swift").read_text()
    assert package_source.startswith("// swift-tools-version:5.3\n")
    assert f'.library(name: "{METAL}", targets: ["{METAL}", "{CORE}"])' in package_source
    assert '.iOS("15.0")' in package_source


def test_sbom_is_valid_and_maps_files_and_sources_to_targets(release_directory):
    sbom = read_validated_sbom(release_directory)
    components = {component["name"]: component for component in sbom["components"]}
    assert components["tensorflow"]["licenses"] == [{"license": {"id": "Apache-2.0"}}]
    assert components["eigen"]["licenses"] == [{"expression": "MPL-2.0 AND BSD-3-Clause"}]
    assert [tool["name"] for tool in sbom["metadata"]["tools"]["components"]] == ["clang"]
    dependencies = {entry["ref"]: entry.get("dependsOn") for entry in sbom["dependencies"]}
    assert set(dependencies["target:ios"]) == {components[pin.name]["bom-ref"] for pin in SOURCES}
    [file_component] = components["tensorflowlite_c-linux-x86_64"]["components"]
    asset_path = resolve_asset_path(release_directory, file_component["externalReferences"][0]["url"])
    assert file_component["hashes"][0]["content"] == compute_sha256(asset_path)


def test_licenses_are_deduplicated_per_target(release_directory):
    members = read_zip_members(release_directory / "licenses.zip")
    targets = [directory.name for directory in manifests.find_build_directories(release_directory.parent)]
    assert members == {f"{target}/little/LICENSE": b"Do as you like.\n" for target in targets}


def test_notes_contain_install_snippets_and_link_only_to_assets(release_directory):
    notes = (release_directory / "RELEASE_NOTES.md").read_text()
    urls = re.findall(rf"{re.escape(DOWNLOAD_URL)}/[\w.-]+", notes)
    linked_paths = {resolve_asset_path(release_directory, url) for url in urls}
    assert all(path.is_file() for path in linked_paths)
    assert {"Package.swift", "tensorflowlite_c-windows-x86_64.zip"} <= {path.name for path in linked_paths}
    assert f"pod '{CORE}', :podspec => '{DOWNLOAD_URL}/{CORE}.podspec'" in notes
    assert f"install --release {DOWNLOAD_URL.replace('download', 'tag')} --into ." in notes
    assert "find_package(tensorflowlite_c CONFIG REQUIRED)" in notes


def test_manifest_text_is_escaped_in_the_notes(dist_directory):
    operators = {"ADD": (1, 2), "<b>\n# [x](y)": (1, 1)}
    edit_manifest(dist_directory / "linux-x86_64", selective=True, ops=operators)
    notes = stage_sample_release(dist_directory, allow_selective=True).release.notes
    assert r": ADD, \<b\> # \[x\](y)." in notes


def test_slice_without_a_smoke_test_is_reported_in_warnings_and_notes(dist_directory):
    build_directory = dist_directory / "linux-x86_64"
    edit_manifest(build_directory, emulated={"linux-x86_64": "not run"})
    warning = manifests.read_manifest(build_directory).describe_untested_slices()
    # The warning names the target and the slice, which have the same name.
    assert warning.count("linux-x86_64") == 2
    result = stage_sample_release(dist_directory)
    assert warning in result.warnings
    assert warning in result.release.notes

    edit_manifest(build_directory, emulated={"linux-x86_64": "cpu ok"})
    result = stage_sample_release(dist_directory)
    assert warning not in result.warnings
    assert warning not in result.release.notes


def test_unlisted_files_are_excluded(dist_directory):
    expected_hashes = compute_file_hashes(stage_sample_release(dist_directory).release.directory)
    for name in ("ios/old.zip", f"ios/{CORE}.xcframework/.DS_Store", "notes/a.zip"):
        (dist_directory / name).parent.mkdir(exist_ok=True)
        (dist_directory / name).write_text("unlisted")
    assert compute_file_hashes(stage_sample_release(dist_directory).release.directory) == expected_hashes


def test_aar_keeps_its_extension_and_has_a_gradle_snippet(dist_directory):
    build_directory = dist_directory / "linux-x86_64"
    aar_path = build_directory / "tflite.aar"
    files = manifests.read_manifest(build_directory).files
    write_zip(aar_path, {"AndroidManifest.xml": b"<manifest/>"})
    aar_record = FileDigest(compute_sha256(aar_path), aar_path.stat().st_size)
    edit_manifest(build_directory, files={**files, aar_path.name: aar_record})
    staged_release = stage_sample_release(dist_directory).release
    assert staged_release.files["tflite-linux-x86_64.aar"].sha256 == compute_sha256(aar_path)
    assert 'implementation(files("libs/tflite-linux-x86_64.aar"))' in staged_release.notes


def test_release_without_ios_builds_has_no_podspec_or_swift_package(dist_directory):
    staged_release = stage_sample_release(dist_directory, targets=["Linux-x86_64"]).release
    assert not [name for name in staged_release.files if CORE in name or name == "Package.swift"]
    assert "CocoaPods" not in staged_release.notes


@pytest.mark.parametrize(
    ("slices", "variants"),
    [((DEVICE,), ["ios-arm64"]), ((DEVICE, INTEL_SIMULATOR), ["ios-arm64", "ios-x86_64-simulator"])],
    ids=["thin", "fat"],
)
def test_static_frameworks_are_repackaged_as_xcframeworks_for_swiftpm(
    stub_release_factory, tmp_path, slices, variants
):
    stub_release_factory.create_ios_build(tmp_path, "static", slices, xcframework=False)
    result = stage_sample_release(tmp_path, allow_no_simulator=True)
    release_directory = result.release.directory
    assert {f"{CORE}_framework.zip", f"{METAL}_framework.zip"} <= set(result.release.files)
    assert f"{METAL}.framework/{METAL}" in read_pod_archive(release_directory, f"{CORE}.podspec.json")
    members = read_swift_archives(release_directory)[METAL]
    entries = plistlib.loads(members[f"{METAL}.xcframework/Info.plist"])["AvailableLibraries"]
    assert [entry["LibraryIdentifier"] for entry in entries] == variants
    thin_path = tmp_path / "thin"
    for slice_, variant in zip(slices, variants, strict=True):
        thin_path.write_bytes(members[f"{METAL}.xcframework/{variant}/{METAL}.framework/{METAL}"])
        [facts] = read_slices(thin_path)
        assert (facts.platform, facts.arch) == (slice_.platform, slice_.arch)
    package_source = (release_directory / "Package.swift").read_text()
    assert "-lc++ -framework Foundation -weak_framework Metal" in package_source
    assert any("--linkage dynamic" in warning for warning in result.warnings)
    has_simulator_caveat = bool(re.search(r"^\*\*ios .*simulator", result.release.notes, re.MULTILINE))
    assert has_simulator_caveat == (INTEL_SIMULATOR not in slices)


def test_package_swift_lists_retention_flags_for_prebuilt_static_frameworks(dist_directory):
    edit_manifest(dist_directory / "ios", recipe="")
    release_directory = stage_sample_release(dist_directory, targets=["ios"]).release.directory
    assert " -Wl,-u,_TFLGpuDelegateCreate " in (release_directory / "Package.swift").read_text()
