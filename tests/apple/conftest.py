import pytest

from tests.apple import header_parser
from tests.apple.cross import CrossCompiler
from tests.apple.evidence import ios_sdk


@pytest.fixture
def ios_compiler(toolchain, tmp_path):
    return CrossCompiler(toolchain, "arm64-ios", tmp_path)


@pytest.fixture(scope="session")
def declarations(toolchain, tmp_path_factory):
    """The declarations in the toolchain's Apple headers."""
    return header_parser.parse_headers(
        CrossCompiler(toolchain, "arm64-ios", tmp_path_factory.mktemp("declarations"))
    )


@pytest.fixture(scope="session")
def sdk():
    """The declarations in the iOS SDK, by name."""
    return ios_sdk.read_declarations("CoreML", "Metal", "Foundation", "CoreFoundation", "ObjectiveC")
