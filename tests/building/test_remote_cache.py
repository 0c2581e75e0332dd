"""--remote-cache against a real nginx with WebDAV."""

import base64
import re
import socket
import subprocess
from contextlib import contextmanager

import pytest

from tests.support.commands import require_program
from tests.support.sample import SampleProject, hash_files, wait_until
from tflite_forge.cache.remote import AUTHORIZATION_VARIABLE, RemoteCache
from tflite_forge.core.errors import InputError
from tflite_forge.core.files import list_files_recursively

PASSWORD = "s3cret p@ss"
ENCODED_PASSWORD = "s3cret%20p%40ss"
NGINX_CONFIG = """
daemon off; master_process off; pid nginx.pid; error_log stderr; events {{}}
http {{
  access_log off;
  client_body_temp_path body; proxy_temp_path body; fastcgi_temp_path body;
  uwsgi_temp_path body; scgi_temp_path body;
  server {{
    listen 127.0.0.1:{port}; root store; client_max_body_size 0;
    auth_basic cache; auth_basic_user_file users;
    dav_methods PUT; create_full_put_path on;
    {extra_config}
  }}
}}
"""


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def start_nginx(directory, extra_config=""):
    port = find_free_port()
    (directory / "store").mkdir(parents=True)
    (directory / "users").write_text(f"team:{{PLAIN}}{PASSWORD}\n")
    (directory / "nginx.conf").write_text(NGINX_CONFIG.format(port=port, extra_config=extra_config))
    with subprocess.Popen(
        [require_program("nginx"), "-p", directory, "-c", "nginx.conf", "-e", "stderr"]
    ) as server:
        try:
            wait_until(lambda: is_listening(port))
            yield f"http://team:{ENCODED_PASSWORD}@127.0.0.1:{port}/bazel"
        finally:
            server.terminate()


def test_a_second_machine_compiles_nothing_and_no_file_contains_the_password(tmp_path, toolchain):
    first = SampleProject(tmp_path / "first")
    second = SampleProject(tmp_path / "second")
    with start_nginx(tmp_path / "nginx") as url:
        result = first.run_build("build-linux", "--remote-cache", url)
        assert second.build_and_list_compiled_files("build-linux", "--remote-cache", url) == []
    assert hash_files(second.dist / "linux-x86_64" / "lib") == hash_files(first.dist / "linux-x86_64" / "lib")

    secrets = ["s3cret", base64.b64encode(f"team:{PASSWORD}".encode()).decode()]
    (first.cache.state / "unpacked").unlink()
    file_contents = [
        path.read_bytes()
        for path in list_files_recursively(first.directory).values()
        if not path.is_symlink()
    ]
    for secret in secrets:
        assert secret not in result.stdout + result.stderr
        assert not any(secret.encode() in content for content in file_contents)


@pytest.mark.real("caching")
def test_the_build_succeeds_if_the_server_fails_after_the_probe(sample):
    drop_all_but_probe = f'if ($uri !~ "/{"0" * 64}$") {{ return 444; }}'
    with start_nginx(sample.directory / "nginx", drop_all_but_probe) as url:
        assert "core" in sample.build_and_list_compiled_files("build-linux", "--remote-cache", url)


class WarningRecorder(list):
    warn = list.append


def test_a_wrong_password_or_an_unreachable_server_disables_the_cache_with_a_warning(tmp_path):
    warnings = WarningRecorder()
    with start_nginx(tmp_path / "nginx") as url:
        assert (
            RemoteCache.from_url(url.replace(ENCODED_PASSWORD, "wrong")).prepare_bazel_flags(
                tmp_path, warnings
            )
            == []
        )
    assert RemoteCache.from_url(url).prepare_bazel_flags(tmp_path, warnings) == []
    password_warning, connection_warning = warnings
    assert "HTTP 401" in password_warning
    assert "HTTP" not in connection_warning
    assert RemoteCache.from_url(url).url in connection_warning
    assert "s3cret" not in "".join(warnings)


@pytest.mark.parametrize("url", ["grpc://u:s3cret@a", "u:s3cret@a", "http://u:s3cret/x@a", "http://a:s3cret"])
def test_an_invalid_url_is_rejected_and_omitted_from_the_error(url):
    with pytest.raises(InputError) as error_info:
        RemoteCache.from_url(url)
    assert "s3cret" not in str(error_info.value)


def test_credentials_for_a_remote_host_require_https(monkeypatch):
    with pytest.raises(InputError, match=r"(?s)cache\.invalid.*https"):
        RemoteCache.from_url("http://team:s3cret@cache.invalid/a")
    assert RemoteCache.from_url("https://team:s3cret@cache.invalid/a").authorization
    assert not RemoteCache.from_url("http://cache.invalid/a").authorization
    monkeypatch.setenv(AUTHORIZATION_VARIABLE, "Bearer s3cret")
    with pytest.raises(InputError, match=r"(?s)cache\.invalid.*https"):
        RemoteCache.from_url("http://cache.invalid/a")


def test_rejected_uploads_cause_one_warning_and_an_echoed_header_is_redacted(sample):
    reject_uploads = 'if ($request_method = PUT) { return 403 "read only for $http_authorization"; }'
    with start_nginx(sample.directory / "nginx", reject_uploads) as url:
        result = sample.run_build("build-linux", "--remote-cache", url)
    log = (sample.cache.logs / "sample-linux-x86_64.log").read_text()
    (warning,) = [line for line in result.stderr.splitlines() if re.match(r"warning: .*cache", line)]
    assert "403" in warning
    assert "read only for Basic ***" in log
    assert base64.b64encode(f"team:{PASSWORD}".encode()).decode() not in log + result.stderr
