import shutil

import pytest

from tests.release.gitea import run_gitea_server
from tests.release.github import MockGitHub
from tests.release.samples import PROVENANCE_FIELDS, edit_manifest
from tests.release.uploading import create_staged_release
from tests.support.stub_releases import DESKTOP_SLICES, get_shared_factory


@pytest.fixture
def github():
    with MockGitHub() as server:
        yield server


@pytest.fixture(scope="session")
def gitea_server(heavy_dependency, tmp_path_factory):
    with run_gitea_server(tmp_path_factory.mktemp("gitea")) as server:
        yield server


@pytest.fixture
def gitea(gitea_server):
    return gitea_server.create_repository()


@pytest.fixture(params=["github", "gitea"])
def server(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def staged_release(tmp_path):
    return create_staged_release(tmp_path / "staged")


@pytest.fixture(scope="session")
def stub_release_factory(toolchain, tmp_path_factory):
    return get_shared_factory(toolchain, tmp_path_factory.getbasetemp())


@pytest.fixture(scope="session")
def all_platforms_dist(stub_release_factory, tmp_path_factory):
    """A `dist` directory with iOS and desktop builds. Tests must not modify it."""
    directory = tmp_path_factory.mktemp("dist")
    stub_release_factory.create_ios_build(directory, "static", **PROVENANCE_FIELDS)
    stub_release_factory.create_ios_build(directory, "dynamic", **PROVENANCE_FIELDS)
    for target in DESKTOP_SLICES:
        edit_manifest(stub_release_factory.create_desktop_build(directory, target), **PROVENANCE_FIELDS)
    armnn_directory = shutil.copytree(directory / "linux-x86_64", directory / "armnn-linux-x86_64")
    edit_manifest(armnn_directory, target=armnn_directory.name, recipe="armnn")
    return directory


@pytest.fixture
def dist_directory(all_platforms_dist, tmp_path):
    """A modifiable `dist` directory with a static iOS build, a dynamic iOS build and a Linux build."""
    directory = tmp_path / "my project" / "dist"
    for target in ("ios", "ios-dynamic", "linux-x86_64"):
        shutil.copytree(all_platforms_dist / target, directory / target)
    return directory
