import pytest

from tests.binary.conftest import binary_factory  # noqa: F401
from tests.binary.packing import write_layout_directory


@pytest.fixture
def write_layout(tmp_path_factory):
    """Return a function that writes a layout to a new directory whose name suggests no platform."""
    return lambda layout: write_layout_directory(tmp_path_factory.mktemp("in"), layout)
