import pytest

from tests.install.projects import ASSETS, map_assets, stage_test_release
from tests.support.file_server import serve_files
from tests.support.stub_releases import CORE, DESKTOP_SLICES, get_shared_factory


@pytest.fixture(scope="session")
def stub_release_factory(toolchain, tmp_path_factory):
    return get_shared_factory(toolchain, tmp_path_factory.getbasetemp())


@pytest.fixture(scope="session")
def release(stub_release_factory, tmp_path_factory):
    """A staged release of every platform, to be read and never written. Its builds are beside it."""
    dist = tmp_path_factory.mktemp("dist")
    stub_release_factory.create_ios_build(dist, "static")
    stub_release_factory.create_ios_build(dist, "dynamic")
    for target in DESKTOP_SLICES:
        stub_release_factory.create_desktop_build(dist, target)
    return stage_test_release(dist)


@pytest.fixture(scope="session")
def core_only_build(stub_release_factory, tmp_path_factory):
    return stub_release_factory.create_ios_build(tmp_path_factory.mktemp("dist"), names=(CORE,))


@pytest.fixture(scope="session")
def newer_release(stub_release_factory, tmp_path_factory):
    """A later release, with dynamic frameworks and no Metal."""
    dist = tmp_path_factory.mktemp("dist")
    stub_release_factory.create_ios_build(
        dist, "dynamic", names=(CORE,), runtime_version="2.22.0", deployment_target="12.0"
    )
    return stage_test_release(dist, tag="v2.22.0-1")


@pytest.fixture
def url(release):
    with serve_files(map_assets(release)) as server:
        yield server.url + ASSETS
