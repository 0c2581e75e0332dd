"""No task deletes or overwrites a file that it did not write."""

import json
import shutil

import pytest

from tests.install.projects import write_files
from tests.release.samples import edit_manifest
from tests.support.commands import run_forge
from tests.support.sample import hash_files
from tests.support.stub_releases import CORE

RELEASE_ARGUMENTS = ("--dry", "release", "--tag", "v1", "--repo", "a/b", "--target", "ios", "--dist")
FOREIGN_MANIFESTS = ["", "// A comment.\n{}", '{"fingerprint": "ab:cd"}', "[]", '{"format": 1, "files": {}}']


@pytest.fixture(scope="module")
def source_dist(stub_release_factory, tmp_path_factory):
    directory = tmp_path_factory.mktemp("source_dist")
    stub_release_factory.create_ios_build(directory)
    stub_release_factory.create_desktop_build(directory, "linux-x86_64")
    return directory


@pytest.fixture
def dist_directory(source_dist, tmp_path):
    return shutil.copytree(source_dist, tmp_path / "dist")


def run_package_task(source_dist, output_directory):
    bundle = source_dist / f"ios/{CORE}.xcframework"
    return run_forge("package", "--path", bundle, "--runtime-version=2.17.0", "--out", output_directory)


def assert_rejected(run_task, directory, *expected_values):
    """Assert that `run_task` exits with code 2, names `expected_values` and does not modify `directory`."""
    original_hashes = hash_files(directory)
    result = run_task()
    assert result.returncode == 2, result.stderr
    for value in expected_values:
        assert value in result.stderr
    assert hash_files(directory) == original_hashes


@pytest.mark.parametrize("manifest_text", FOREIGN_MANIFESTS)
def test_app_directory_with_a_foreign_manifest_is_rejected(source_dist, tmp_path, manifest_text):
    write_files(tmp_path / "ios", {"manifest.json": manifest_text, "Podfile": "target 'Runner'\n"})
    assert_rejected(lambda: run_package_task(source_dist, tmp_path), tmp_path, "Podfile")
    assert_rejected(lambda: run_forge("build-ios", "--out", tmp_path), tmp_path, "Podfile")


@pytest.mark.parametrize(
    "name", ["notes.txt", f"{CORE}.xcframework/_CodeSignature/CodeResources", ".git/HEAD"]
)
def test_user_file_in_a_build_directory_is_reported(source_dist, tmp_path, name):
    assert run_package_task(source_dist, tmp_path).returncode == 0
    write_files(tmp_path / "ios", {name: "user content"})
    assert_rejected(lambda: run_package_task(source_dist, tmp_path), tmp_path, name)


def test_build_with_a_deleted_file_and_finder_metadata_is_rebuilt(source_dist, tmp_path):
    run_package_task(source_dist, tmp_path)
    original_hashes = hash_files(tmp_path / "ios")
    (tmp_path / f"ios/{CORE}.podspec").unlink()
    write_files(tmp_path / "ios", {".DS_Store": ""})
    assert run_package_task(source_dist, tmp_path).returncode == 0
    assert hash_files(tmp_path / "ios") == original_hashes
    manifest = json.loads((tmp_path / "ios/manifest.json").read_text())
    assert manifest["made_by"] == run_forge("--version").stdout.strip()


def test_symlinked_output_directory_remains_a_symlink(source_dist, tmp_path):
    (tmp_path / "dist").mkdir()
    (tmp_path / "dist/ios").symlink_to("../link_target")
    for _ in range(2):
        assert run_package_task(source_dist, tmp_path / "dist").returncode == 0
        assert (tmp_path / "dist/ios").is_symlink()
        assert (tmp_path / "link_target/manifest.json").is_file()


def test_build_of_a_different_recipe_is_not_replaced(dist_directory):
    build_directory = dist_directory / "linux-x86_64"
    edit_manifest(build_directory, recipe="tensorflow-lite")
    arguments = ("build-linux", "--recipe", "armnn", "--out", dist_directory)
    assert_rejected(lambda: run_forge(*arguments), dist_directory, "armnn", "tensorflow-lite", "--out")


@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        (RELEASE_ARGUMENTS, "release/SHA256SUMS.asc"),
        (("wheels", "--dist"), "wheels/.git/HEAD"),
        (("wheels", "--dist"), "wheels/tflite_forge_runtime-9-py3-none-any.whl"),
    ],
)
def test_user_file_in_the_release_or_wheels_directory_is_reported(dist_directory, arguments, name):
    for _ in range(2):
        result = run_forge(*arguments, dist_directory)
        assert result.returncode == 0, result.stderr
    write_files(dist_directory, {name: "user content"})
    assert_rejected(lambda: run_forge(*arguments, dist_directory), dist_directory, name.partition("/")[2])


def test_podspec_is_replaced_only_if_unmodified(dist_directory):
    arguments = ("podspec", "--flutter-plugin", "my_plugin", "--dist", dist_directory)
    path = dist_directory / "flutter/my_plugin.podspec"
    assert run_forge(*arguments).returncode == 0
    # Git on Windows converts the line endings, which is not a modification.
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert run_forge(*arguments, "--pod-version", "3.0").returncode == 0
    for text in (path.read_text().replace("3.0", "3.1"), "Pod::Spec.new do |s|\nend\n"):
        path.write_text(text)
        assert_rejected(lambda: run_forge(*arguments), dist_directory, path.name)


def test_html_report_does_not_replace_a_user_file(tmp_path):
    write_files(tmp_path, {"index.html": "<p>User content.</p>\n"})
    path = tmp_path / "index.html"
    assert_rejected(lambda: run_forge("bench", "--model", "m.tflite", "--html", path), tmp_path, path.name)
