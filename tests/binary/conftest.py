import pytest

from tests.binary.factory import get_shared_factory


@pytest.fixture(scope="session")
def binary_factory(toolchain, tmp_path_factory):
    return get_shared_factory(toolchain, tmp_path_factory.getbasetemp())
