import hashlib
import ssl
import tracemalloc

import pytest
import trustme

from tests.release.github import MockHttpServer, Response
from tests.release.uploading import RecordingUploader
from tflite_forge.core.errors import ForgeError
from tflite_forge.core.files import FileDigest
from tflite_forge.core.http import CHUNK_BYTES, Client
from tflite_forge.core.progress import ignore_event
from tflite_forge.release.api import Release

CONTENT = b"framework"
EXPECTED_FILE = FileDigest(hashlib.sha256(CONTENT).hexdigest(), len(CONTENT))


@pytest.mark.parametrize("api_path", ["/api/v3", "/api/v1"])
def test_large_file_is_streamed(tmp_path, api_path):
    file_size = 128 * CHUNK_BYTES
    path = tmp_path / "large.zip"
    with path.open("wb") as file:
        file.truncate(file_size)
    received_sizes = []

    def discard_body(request):
        remaining_bytes = int(request.headers["Content-Length"])
        while remaining_bytes and (chunk := request.stream.read(min(remaining_bytes, CHUNK_BYTES))):
            received_sizes.append(len(chunk))
            remaining_bytes -= len(chunk)
        return Response(201, {"id": 1, "name": path.name, "size": file_size})

    with MockHttpServer(discard_body) as server:
        api = RecordingUploader(f"{server.url}{api_path}", "acme/vision", "token").api
        tracemalloc.start()
        api.upload_asset(Release(1, "v1", True, upload_url=server.url), path, ignore_event)
        _, peak_bytes = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert sum(received_sizes) >= file_size
    assert peak_bytes < file_size / 10


def test_truncated_download_is_retried(tmp_path):
    responses = iter([Response(200, CONTENT, truncate_at=3), Response(200, CONTENT)])
    retry_delays = []
    with MockHttpServer(lambda request: next(responses)) as server:
        Client(sleep=retry_delays.append).download_file(server.url, tmp_path / "file", EXPECTED_FILE)
    assert (tmp_path / "file").read_bytes() == CONTENT
    assert retry_delays == [1]


@pytest.mark.parametrize(
    ("served_content", "expected_pattern"),
    [(b"FRAMEWORK", hashlib.sha256(b"FRAMEWORK").hexdigest()), (CONTENT * 2, rf"\b{len(CONTENT)}.bytes?")],
    ids=["hash", "size"],
)
def test_mismatched_download_preserves_the_existing_file(tmp_path, served_content, expected_pattern):
    (tmp_path / "file").write_bytes(b"old")
    with (
        MockHttpServer(lambda request: Response(200, served_content)) as server,
        pytest.raises(ForgeError, match=expected_pattern),
    ):
        Client().download_file(server.url, tmp_path / "file", EXPECTED_FILE)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_private_certificate_authority_requires_requests_ca_bundle(tmp_path, monkeypatch):
    authority = trustme.CA()
    tls_context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls_context)
    with MockHttpServer(lambda request: Response(200, CONTENT), tls_context) as server:
        with pytest.raises(ForgeError, match="REQUESTS_CA_BUNDLE"):
            Client().stream_url(server.url, 100)
        authority.cert_pem.write_to_path(tmp_path / "ca.pem")
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "ca.pem"))
        assert Client().stream_url(server.url, 100) == EXPECTED_FILE


def test_redirect_loop_raises_an_error():
    redirect = Response(302, headers={"Location": "/loop"})
    with (
        MockHttpServer(lambda request: redirect) as server,
        pytest.raises(ForgeError, match="TooManyRedirects"),
    ):
        Client().stream_url(server.url, 100)
