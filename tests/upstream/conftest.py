import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.upstream import mocks


class _RejectingProxyHandler(BaseHTTPRequestHandler):
    def do_CONNECT(self):
        self.server.requested_hosts.append(self.path)
        self.send_error(403)

    def log_message(self, *_):
        pass


@pytest.fixture
def proxy():
    """An HTTPS proxy that rejects every connection, and records each `host:port` in `requested_hosts`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _RejectingProxyHandler) as server:
        server.requested_hosts = []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def isolated_cli(tmp_path, proxy):
    return mocks.IsolatedCli(tmp_path, f"http://127.0.0.1:{proxy.server_port}")


@pytest.fixture
def create_checkout(isolated_cli, toolchain):
    """A factory that writes a mock checkout with the given layout, and adds its Bazel to the mirror."""

    def write_checkout(layout=mocks.CURRENT_LAYOUT, tools_prefix=None, disable_bzlmod=True):
        tools_prefix = tools_prefix or toolchain.prefix
        mocks.publish_bazel(isolated_cli.mirror, mocks.BAZEL_VERSIONS[layout], tools_prefix)
        root = isolated_cli.directory / "my checkout"
        return mocks.write_workspace(root, layout, toolchain, tools_prefix, disable_bzlmod)

    return write_checkout


@pytest.fixture
def mock_mac_env(tmp_path, toolchain):
    return mocks.create_mac_environment(tmp_path / "mac", toolchain)


@pytest.fixture(scope="session")
def tensorflow_tree(toolchain):
    """The root of the real TensorFlow 2.14.1 sources."""
    return toolchain.get_released_source()
