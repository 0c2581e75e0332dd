import numpy as np
import pytest

from tests.armnn.board import EmulatedBoard


@pytest.fixture(scope="session")
def build_armnn(build):
    """A function that builds the delegate for `arch`, and returns the output directory."""
    return lambda arch: build("build-armnn", "--arch", arch) / f"armnn-{arch}"


@pytest.fixture(scope="session")
def build_core(build):
    """A function that builds TensorFlow Lite for `arch`, and returns the output directory."""
    return lambda arch: build("build-linux", "--arch", arch) / f"linux-{arch}"


@pytest.fixture
def create_board(toolchain, build_core, build_armnn, tmp_path):
    return lambda arch: EmulatedBoard(toolchain, arch, build_core(arch), build_armnn(arch), tmp_path)


@pytest.fixture
def random_image():
    """An input for mock_model. A real digit would saturate the softmax, which would hide differences."""
    return np.random.default_rng(0).integers(0, 100, (1, 28, 28, 1)).astype(np.uint8)
