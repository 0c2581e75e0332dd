import pytest

from tests.emulated.harness import EmulatorHarness
from tests.support.fixtures import IOS_ARM64_BUILD


@pytest.fixture
def ios_directory(build):
    return build(*IOS_ARM64_BUILD) / "ios"


@pytest.fixture
def emulator(ios_directory):
    return EmulatorHarness(ios_directory)


@pytest.fixture
def write_model(tmp_path):
    """A function that writes a serialized model to a path that contains a space, and returns that path."""

    def write_content(content):
        path = tmp_path / "my model.tflite"
        path.write_bytes(content)
        return path

    return write_content
