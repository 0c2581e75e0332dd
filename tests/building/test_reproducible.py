"""A cold build of the built-in recipe is reproducible in another directory and as another user."""

import pytest

from tests.support.sample import SampleProject, build_as_nobody, hash_files
from tflite_forge import platforms
from tflite_forge.core.paths import get_data_directory


@pytest.mark.container
@pytest.mark.full("reproducible")
def test_a_cold_build_in_4_gb_as_another_user_is_byte_identical(build, docker_client, tmp_path, monkeypatch):
    cold_sample = SampleProject(tmp_path, recipe=get_data_directory("recipes") / "tensorflow-lite")
    build_as_nobody(cold_sample, platforms.linux.create_target(), monkeypatch, memory=4 * 10**9)
    monkeypatch.undo()
    assert hash_files(cold_sample.dist / "linux-x86_64") == hash_files(
        build("build-linux", "--arch", "x86_64") / "linux-x86_64"
    )


@pytest.mark.container
@pytest.mark.full("reproducible")
def test_a_cold_android_build_with_java_classes_is_byte_identical(
    build, docker_client, tmp_path, monkeypatch
):
    cold_sample = SampleProject(tmp_path, recipe=get_data_directory("recipes") / "tensorflow-lite")
    build_as_nobody(cold_sample, platforms.android.create_target(["arm64-v8a"]), monkeypatch)
    monkeypatch.undo()
    assert hash_files(cold_sample.dist / "android") == hash_files(
        build("build-android", "--abi", "arm64-v8a") / "android"
    )
