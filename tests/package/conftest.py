import pytest

from tests.support.stub_releases import get_shared_factory


@pytest.fixture(scope="session")
def stub_release_factory(toolchain, tmp_path_factory):
    return get_shared_factory(toolchain, tmp_path_factory.getbasetemp())
