import shutil
import zipfile

import pytest

from tests.package.consumers import run_with_cmake, run_with_pkg_config, write_client
from tests.support.stub_releases import DESKTOP, DESKTOP_SLICES, create_desktop_target, create_draft_manifest
from tflite_forge.binary import read_slices
from tflite_forge.core.errors import InputError
from tflite_forge.dist import manifest as manifests
from tflite_forge.package.desktop import package_desktop


@pytest.fixture(scope="module")
def relocated_prefix(stub_release_factory, tmp_path_factory):
    """The Linux archive, extracted to an unrelated directory. The build directory is deleted."""
    dist_directory = tmp_path_factory.mktemp("dist")
    prefix = tmp_path_factory.mktemp("relocated") / "my libraries"
    output_directory = stub_release_factory.create_desktop_build(dist_directory, "linux-x86_64")
    shutil.unpack_archive(output_directory / f"{DESKTOP}-linux-x86_64.zip", prefix)
    shutil.rmtree(dist_directory)
    return prefix


@pytest.mark.parametrize("run_client", [run_with_pkg_config, run_with_cmake])
def test_client_builds_and_runs(relocated_prefix, tmp_path, run_client):
    write_client(tmp_path, "c_api.h")
    assert run_client(relocated_prefix, tmp_path) == "2.14.1"


def test_cmake_rejects_a_request_for_a_later_version(relocated_prefix, tmp_path):
    write_client(tmp_path, "c_api.h", version="2.17")
    with pytest.raises(AssertionError, match=r"version: 2\.14\.1"):
        run_with_cmake(relocated_prefix, tmp_path)


@pytest.mark.parametrize(
    ("target", "expected_filenames"),
    [
        ("linux-aarch64", ["libtensorflowlite_c.so"]),
        ("macos-universal", ["libtensorflowlite_c.dylib"]),
        ("windows-x86_64", ["tensorflowlite_c.dll", "tensorflowlite_c.lib"]),
    ],
)
def test_library_filenames_are_platform_specific(stub_release_factory, tmp_path, target, expected_filenames):
    output_directory = stub_release_factory.create_desktop_build(tmp_path, target)
    manifest = manifests.read_manifest(output_directory)
    [library] = manifest.libraries
    filenames = sorted(path.name for path in (output_directory / "lib").iterdir() if path.is_file())
    assert filenames == expected_filenames
    architectures = {slice_.arch for slice_ in read_slices(output_directory / library.path)}
    assert architectures == {slice_.arch for slice_ in DESKTOP_SLICES[target]}
    with zipfile.ZipFile(output_directory / library.archive) as archive:
        assert set(archive.namelist()) == set(manifest.files) - {library.archive}
    cmake_config = (output_directory / f"lib/cmake/{DESKTOP}/{DESKTOP}Config.cmake").read_text()
    assert all(f'/lib/{name}"' in cmake_config for name in expected_filenames)


def test_library_with_two_linux_architectures_is_rejected(stub_release_factory, tmp_path):
    library = stub_release_factory.create_library(
        DESKTOP, DESKTOP_SLICES["linux-x86_64"] + DESKTOP_SLICES["linux-aarch64"]
    )
    with pytest.raises(InputError, match=f"{DESKTOP}.*linux-x86_64, linux-aarch64"):
        package_desktop(
            [library], create_draft_manifest("linux-x86_64"), create_desktop_target("linux-x86_64"), tmp_path
        )
