import pytest

from tests.support.sample import SampleProject


@pytest.fixture
def sample(tmp_path, toolchain):
    return SampleProject(tmp_path)
