"""The downloader: sources, hash verification, resumption, mirrors and proxies."""

import hashlib
import random
import re
import ssl
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import trustme

from tests.support.commands import require_program
from tests.support.file_server import serve_files
from tflite_forge.cache.layout import Cache
from tflite_forge.core.errors import ForgeError
from tflite_forge.core.files import compute_sha256, list_files_recursively
from tflite_forge.core.progress import Reporter
from tflite_forge.downloads.downloader import (
    RETRY_POLICY,
    Downloader,
    SourceUnavailableError,
    get_debian_pool_path,
    get_relative_download_path,
)
from tflite_forge.recipe.load import load_recipe
from tflite_forge.recipe.model import Archive
from tflite_forge.runners.host import HostRunner
from tflite_forge.runners.jobs import JobExecutor

CONTENT = random.Random(0).randbytes(2**20)
FILE_NAME = "thing_1.0+dfsg.orig.tar.xz"
SHA1 = hashlib.sha1(CONTENT).hexdigest()
APT_ERROR = "the file is not on the Debian mirror"


def create_archive(**origin):
    return Archive(file=FILE_NAME, sha256=hashlib.sha256(CONTENT).hexdigest(), **origin)


def fail_apt_download(archive, path):
    raise SourceUnavailableError(APT_ERROR)


def fetch_content(directory, archive, **options):
    Downloader(directory, fail_apt_download, **options).fetch_all([archive], Reporter())
    return (directory / get_relative_download_path(archive)).read_bytes()


def list_cached_files(directory):
    return [name for name in list_files_recursively(directory) if not name.endswith(".lock")]


def test_a_file_is_downloaded_once_and_again_if_corrupt(tmp_path):
    with serve_files({"/a": CONTENT}) as server:
        archive = create_archive(url=f"{server.url}/a")
        assert fetch_content(tmp_path, archive) == fetch_content(tmp_path, archive) == CONTENT
        assert len(server.requests) == 1
        (tmp_path / get_relative_download_path(archive)).write_bytes(CONTENT[:-1])
        assert fetch_content(tmp_path, archive) == CONTENT


def test_a_hash_mismatch_reports_both_hashes_and_caches_nothing(tmp_path):
    with serve_files({"/a": b"something else"}) as server, pytest.raises(ForgeError) as error_info:
        fetch_content(tmp_path, create_archive(url=f"{server.url}/a"))
    assert hashlib.sha256(b"something else").hexdigest() in error_info.value.cause
    assert hashlib.sha256(CONTENT).hexdigest() in error_info.value.cause
    assert list_cached_files(tmp_path) == []


@pytest.mark.slow
def test_a_truncated_download_is_retried(tmp_path):
    with serve_files({"/a": CONTENT}, truncated_response_count=1) as server:
        assert fetch_content(tmp_path, create_archive(url=f"{server.url}/a")) == CONTENT


@pytest.mark.slow
def test_a_download_resumes_as_long_as_each_attempt_makes_progress(tmp_path):
    with serve_files(
        {"/a": CONTENT}, truncated_response_count=3, supports_ranges=True, truncated_byte_count=2**18
    ) as server:
        assert fetch_content(tmp_path, create_archive(url=f"{server.url}/a")) == CONTENT
        assert server.sent_byte_count == len(CONTENT)


@pytest.mark.slow
def test_a_download_that_exhausts_its_retries_fails_and_the_next_run_resumes(tmp_path):
    with (
        serve_files({"/a": CONTENT}, truncated_response_count=99) as server,
        pytest.raises(ForgeError) as error_info,
    ):
        fetch_content(tmp_path, create_archive(url=f"{server.url}/a"))
    assert f"{server.url}/a" in error_info.value.cause
    assert "connection" in error_info.value.cause
    assert len(server.requests) >= RETRY_POLICY.max_attempts
    assert not (tmp_path / get_relative_download_path(create_archive(debian="thing"))).exists()
    with serve_files({"/a": CONTENT}, supports_ranges=True) as server:
        assert fetch_content(tmp_path, create_archive(url=f"{server.url}/a")) == CONTENT
        assert server.sent_byte_count == len(CONTENT) // 2
    assert list_cached_files(tmp_path) == [get_relative_download_path(create_archive(debian="thing"))]


@pytest.mark.parametrize("partial_content", [b"not its start", CONTENT + b"more"], ids=["wrong", "too long"])
def test_a_partial_file_that_is_not_a_prefix_is_discarded(tmp_path, partial_content):
    partial_path = tmp_path / ".partial" / get_relative_download_path(create_archive(debian="thing"))
    partial_path.parent.mkdir(parents=True)
    partial_path.write_bytes(partial_content)
    with serve_files({"/a": CONTENT}, supports_ranges=True) as server:
        assert fetch_content(tmp_path, create_archive(url=f"{server.url}/a")) == CONTENT


@pytest.mark.slow
def test_apt_resumes_a_truncated_download(tmp_path, monkeypatch):
    require_program("apt-get")
    archive = create_archive(debian="thing")
    cache = Cache(tmp_path)
    with serve_files(
        {f"/debian/{get_debian_pool_path(archive)}": CONTENT},
        truncated_response_count=1,
        supports_ranges=True,
    ) as server:
        (tmp_path / "sources.list").write_text(f"deb {server.url}/debian/ stable main\n")
        settings = (
            f'Dir::Etc::SourceList "{tmp_path}/sources.list"; Dir::Etc::SourceParts "-"; Dir::Etc::Parts "-";'
        )
        (tmp_path / "apt.conf").write_text(f'{settings}\nAcquire::http::Proxy "DIRECT";\n')
        monkeypatch.setenv("APT_CONFIG", str(tmp_path / "apt.conf"))
        Downloader(tmp_path, JobExecutor(cache, HostRunner(cache), Reporter()).fetch_with_apt).fetch_archive(
            archive
        )
        assert len(server.requests) == 2
        assert server.sent_byte_count == len(CONTENT)


def test_concurrent_builds_download_a_file_once(tmp_path):
    with serve_files({"/a": CONTENT}) as server, ThreadPoolExecutor() as pool:
        archive = create_archive(url=f"{server.url}/a")
        assert set(pool.map(lambda _: fetch_content(tmp_path, archive), range(4))) == {CONTENT}
        assert len(server.requests) == 1


@pytest.mark.slow
def test_snapshot_requests_are_serialized_and_respect_retry_after(tmp_path):
    second_archive = Archive(file="b.tar", sha256=hashlib.sha256(b"b").hexdigest(), sha1="b" * 40, debian="b")
    with serve_files(
        {f"/{SHA1}": CONTENT, f"/{second_archive.sha1}": b"b"}, throttled_response_count=1
    ) as server:
        start_time = time.monotonic()
        Downloader(tmp_path, fail_apt_download, snapshot_url=server.url).fetch_all(
            [create_archive(debian="a", sha1=SHA1), second_archive], Reporter()
        )
        assert time.monotonic() - start_time >= 2
        assert server.requests[0] == server.requests[1] != server.requests[2]


@pytest.mark.parametrize("path", [f"/m/{FILE_NAME}", f"/m/pool/main/t/thing/{FILE_NAME}"])
def test_a_mirror_is_flat_or_a_debian_pool(tmp_path, path):
    with serve_files({path: CONTENT}) as server:
        assert fetch_content(tmp_path, create_archive(debian="thing"), mirror=f"{server.url}/m/") == CONTENT


def test_a_mirror_may_be_a_directory(tmp_path):
    (tmp_path / FILE_NAME).write_bytes(CONTENT)
    assert (
        fetch_content(tmp_path / "downloads", create_archive(debian="thing"), mirror=str(tmp_path)) == CONTENT
    )


def test_the_snapshot_service_is_queried_by_sha1_when_apt_fails(tmp_path):
    with serve_files({f"/file/{SHA1}": CONTENT}) as server:
        assert (
            fetch_content(
                tmp_path, create_archive(debian="thing", sha1=SHA1), snapshot_url=f"{server.url}/file"
            )
            == CONTENT
        )


def test_the_error_lists_every_failed_source_without_credentials(tmp_path):
    with serve_files({}) as server, pytest.raises(ForgeError) as error_info:
        mirror = server.url.replace("//", "//user:hunter2@")
        fetch_content(
            tmp_path, create_archive(debian="thing", sha1=SHA1), mirror=mirror, snapshot_url=server.url
        )
    heading, flat_mirror, pool_mirror, apt, snapshot = error_info.value.cause.splitlines()
    assert FILE_NAME in heading
    assert re.search(r"--mirror: .*\b404\b", flat_mirror)
    assert re.search(r"--mirror: .*/pool/main/.*\b404\b", pool_mirror)
    assert f"apt: {APT_ERROR}" in apt
    assert re.search(rf"snapshot.*{SHA1}", snapshot)
    assert re.search(r"--mirror.*Debian", error_info.value.fix)
    assert "hunter2" not in str(error_info.value)


def test_a_proxy_is_used(tmp_path, monkeypatch):
    with serve_files({"http://sources.invalid/a": CONTENT}) as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        assert fetch_content(tmp_path, create_archive(url="http://sources.invalid/a")) == CONTENT


def test_a_private_ca_is_trusted_only_with_requests_ca_bundle(tmp_path, monkeypatch):
    authority = trustme.CA()
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    with serve_files({"/a": CONTENT}, tls=context) as server:
        archive = create_archive(url=f"{server.url}/a")
        with pytest.raises(ForgeError, match=r"(?s)certificate.*REQUESTS_CA_BUNDLE"):
            fetch_content(tmp_path, archive)
        authority.cert_pem.write_to_path(tmp_path / "ca.pem")
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "ca.pem"))
        assert fetch_content(tmp_path, archive) == CONTENT


def test_the_conda_channel_follows_its_alias(tmp_path, monkeypatch):
    with serve_files({f"/conda-forge/noarch/{FILE_NAME}": CONTENT}) as server:
        monkeypatch.setenv("CONDA_CHANNEL_ALIAS", server.url)
        assert fetch_content(tmp_path, create_archive(conda="noarch")) == CONTENT


def test_library_packages_have_a_four_letter_pool_prefix():
    assert get_debian_pool_path(create_archive(debian="libglvnd")) == f"pool/main/libg/libglvnd/{FILE_NAME}"


@pytest.mark.slow
def test_apt_fetches_a_real_source(tmp_path):
    require_program("apt-get")
    (archive,) = load_recipe("tensorflow-lite").file.sources["opencl"].archives
    cache = Cache(tmp_path)
    JobExecutor(cache, HostRunner(cache), Reporter()).fetch_with_apt(archive, tmp_path / "a file")
    assert compute_sha256(tmp_path / "a file") == archive.sha256
