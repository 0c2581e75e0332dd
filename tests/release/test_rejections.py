"""Builds that cannot be released. A rejection leaves the previously staged release unchanged."""

import shutil

import pytest
from msgspec.structs import replace

from tests.release.samples import edit_manifest
from tests.release.staged import compute_file_hashes, stage_sample_release
from tests.support.stub_releases import CORE, DEVICE, INTEL_SIMULATOR, METAL
from tflite_forge.core.errors import InputError, VerificationError
from tflite_forge.dist import manifest as manifests


@pytest.fixture
def assert_rejected(dist_directory):
    """Stage a release, and return a function that asserts that restaging fails without modifying it."""
    original_hashes = compute_file_hashes(stage_sample_release(dist_directory).release.directory)

    def assert_staging_fails(error_type, pattern, **selection_fields):
        with pytest.raises(error_type, match=f"(?s){pattern}") as exc_info:
            stage_sample_release(dist_directory, **selection_fields)
        assert compute_file_hashes(dist_directory / "release") == original_hashes
        return exc_info.value

    return assert_staging_fails


def test_mixed_runtime_versions_are_rejected(dist_directory, assert_rejected):
    edit_manifest(dist_directory / "linux-x86_64", runtime_version="2.17.0")
    pattern = r"ios \(2\.14\.1\).*linux-x86_64 \(2\.17\.0\).*--target"
    assert_rejected(InputError, pattern, allow_selective=True, allow_no_simulator=True)
    result = stage_sample_release(dist_directory, targets=["ios", "ios-dynamic"])
    assert list(result.index.targets) == ["ios", "ios-dynamic"]


def test_selective_build_requires_allow_selective(dist_directory, assert_rejected):
    edit_manifest(dist_directory / "linux-x86_64", selective=True, ops={"ADD": (1, 2)})
    assert_rejected(InputError, "linux-x86_64.*--allow-selective")
    notes = stage_sample_release(dist_directory, allow_selective=True).release.notes
    [caveat] = [line for line in notes.splitlines() if line.startswith("**linux-x86_64 ")]
    assert "selective" in caveat
    assert "ADD" in caveat


def test_device_only_build_requires_allow_no_simulator(dist_directory, assert_rejected, stub_release_factory):
    stub_release_factory.create_ios_build(dist_directory, "dynamic", (DEVICE,))
    assert_rejected(InputError, f"ios-dynamic/{CORE}.*--allow-no-simulator")
    notes = stage_sample_release(dist_directory, allow_no_simulator=True).release.notes
    [caveat] = [line for line in notes.splitlines() if line.startswith("**ios-dynamic ")]
    assert "simulator" in caveat


def test_simulator_only_build_is_rejected(dist_directory, assert_rejected, stub_release_factory):
    stub_release_factory.create_ios_build(dist_directory, "static", (INTEL_SIMULATOR,))
    assert_rejected(InputError, f"ios/{CORE}.*{INTEL_SIMULATOR.name}.*--arch")


def test_dynamic_build_without_a_library_of_the_static_build_is_rejected(
    dist_directory, assert_rejected, stub_release_factory
):
    stub_release_factory.create_ios_build(dist_directory, "dynamic", names=[CORE])
    assert_rejected(InputError, f"ios-dynamic.*{METAL}.*--metal")


def test_modified_or_missing_file_is_rejected(dist_directory, assert_rejected):
    archive = dist_directory / "ios" / f"{CORE}_xcframework.zip"
    archive.write_bytes(archive.read_bytes() + b"\0")
    assert str(archive) in assert_rejected(VerificationError, archive.name).cause
    archive.unlink()
    assert str(archive) in assert_rejected(VerificationError, archive.name).cause


def test_build_that_fails_the_audit_is_rejected(dist_directory, assert_rejected):
    build_directory = dist_directory / "linux-x86_64"
    [library] = manifests.read_manifest(build_directory).libraries
    edit_manifest(build_directory, libraries=(replace(library, exports=("TfLiteNeverBuilt",)),))
    error = assert_rejected(VerificationError, "TfLiteNeverBuilt")
    assert ".release.new" not in str(error)


def test_slice_that_is_missing_from_the_binary_is_rejected(stub_release_factory, tmp_path):
    build_directory = stub_release_factory.create_ios_build(
        tmp_path, "static", (DEVICE,), [CORE], xcframework=False
    )
    [library] = manifests.read_manifest(build_directory).libraries
    edit_manifest(build_directory, libraries=(replace(library, slices=(DEVICE, INTEL_SIMULATOR)),))
    with pytest.raises(VerificationError, match=r"\[manifest-slice\]"):
        stage_sample_release(tmp_path)


def test_renamed_copy_of_a_build_is_rejected(dist_directory, assert_rejected):
    shutil.copytree(dist_directory / "ios", dist_directory / "ios copy")
    assert_rejected(InputError, "ios copy.*'ios'")


def test_manifest_without_libraries_is_rejected(dist_directory, assert_rejected):
    edit_manifest(dist_directory / "ios", libraries=())
    assert_rejected(InputError, r"ios/manifest\.json.*`libraries`")


def test_unknown_target_is_rejected_with_a_suggestion(assert_rejected):
    error = assert_rejected(InputError, "ios-dinamic.*--target", targets=["ios-dinamic"])
    # The target appears as the suggestion, and in the list of valid values.
    assert str(error).count("ios-dynamic") == 2


def test_invalid_asset_name_is_rejected(dist_directory, assert_rejected):
    build_directory = (dist_directory / "linux-x86_64").rename(dist_directory / "linux (old)")
    edit_manifest(build_directory, target="linux (old)")
    assert_rejected(InputError, r"'tensorflowlite_c-linux-x86_64-linux \(old\)\.zip'")


def test_user_release_directory_is_not_replaced(dist_directory):
    release_directory = dist_directory / "release"
    release_directory.mkdir()
    (release_directory / "app.ipa").write_text("user content")
    with pytest.raises(InputError) as exc_info:
        stage_sample_release(dist_directory)
    for value in ("app.ipa", "release-manifest.json"):
        assert value in str(exc_info.value)
    assert list(compute_file_hashes(release_directory)) == ["app.ipa"]


def test_missing_dist_directory_is_rejected(tmp_path):
    with pytest.raises(InputError, match=r"(?s)manifest\.json.*--dist"):
        stage_sample_release(tmp_path / "dist")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("name", ["RELEASE_NOTES.md", f"{CORE}.podspec", "SHA256SUMS"])
def test_edited_staged_file_is_not_overwritten(dist_directory, name):
    path = stage_sample_release(dist_directory).release.directory / name
    edited_text = path.read_text() + "# The user's line.\n"
    path.write_text(edited_text)
    with pytest.raises(InputError, match=name):
        stage_sample_release(dist_directory)
    assert path.read_text() == edited_text


def test_edited_build_podspec_is_not_overwritten(stub_release_factory, tmp_path):
    path = stub_release_factory.create_ios_build(tmp_path) / f"{CORE}.podspec"
    edited_text = path.read_text() + "# The user's line.\n"
    path.write_text(edited_text)
    with pytest.raises(InputError, match=path.name):
        stub_release_factory.create_ios_build(tmp_path)
    assert path.read_text() == edited_text
