import functools

import pytest

from tests.runtime import graphs, libraries
from tflite_forge_runtime import TensorFlowModel


@pytest.fixture(autouse=True)
def unset_library_variable(monkeypatch):
    monkeypatch.delenv("TFLITE_FORGE_LIBRARY", raising=False)


@pytest.fixture(
    scope="session", params=["third_party", pytest.param("forge", marks=pytest.mark.real("linux"))]
)
def library(request, build):
    """The path of TensorFlow Lite's C library."""
    if request.param == "third_party":
        return libraries.fetch_third_party_library()
    return libraries.build_linux_library(build)


@pytest.fixture
def load_model(library):
    def create_and_load(source, *arguments, **options):
        model = TensorFlowModel(library=library)
        model.load(source, *arguments, **options)
        return model

    return create_and_load


@pytest.fixture(scope="session")
def compile_plugin(toolchain, tmp_path_factory):
    """`compile_plugin(fault)` returns the path of the delegate that is built from plugin.c."""
    return functools.partial(libraries.compile_plugin, toolchain, tmp_path_factory.mktemp("plugins"))


@pytest.fixture
def read_plugin_log(tmp_path, monkeypatch):
    """`read_plugin_log()` returns the keys and values that the delegate logged since the previous call."""
    log_path = tmp_path / "plugin.log"
    monkeypatch.setenv("PLUGIN_LOG", str(log_path))

    def read_and_delete():
        lines = log_path.read_text().splitlines()
        log_path.unlink()
        return dict(line.split("=", 1) for line in lines)

    return read_and_delete


@pytest.fixture
def add_model_path(tmp_path):
    """A model with one ADD, at a path that contains a space and a non-ASCII character."""
    path = tmp_path / "my models" / "süm.tflite"
    path.parent.mkdir()
    path.write_bytes(graphs.build_add_model())
    return path
