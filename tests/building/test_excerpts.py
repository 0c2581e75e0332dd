"""Excerpts: the small zip archives that are extracted from a large tarball and replace it in the cache."""

import hashlib
import io
import random
import shutil
import tarfile
import zipfile

import pytest
from msgspec.structs import replace

from tests.building.test_downloads import fail_apt_download, list_cached_files
from tests.support.commands import run_command
from tests.support.file_server import serve_files
from tflite_forge.core.errors import ForgeError, InputError
from tflite_forge.core.progress import Reporter
from tflite_forge.downloads.downloader import Downloader, get_relative_download_path
from tflite_forge.downloads.excerpts import hash_zip_contents
from tflite_forge.recipe.load import load_recipe
from tflite_forge.recipe.model import Archive, Excerpt, FileLists

SELECTED_FILES = {
    "a/LICENSE": b"Free.",
    "a/gen/fast.bzl": b'PROD_X = ["src/fast.c"]\nNON_PROD_X = ["src/slow.c"]\nALL = PROD_X + NON_PROD_X\n',
    "a/include/deep/a.h": b"int a;",
    "a/src/fast.c": b"int fast;",
}
OMITTED_FILES = {"a/include/a_test.h": b"", "a/included": b"", "a/src/slow.c": b"", "b/all.c": b"0" * 10**5}
SHA256SUM_OUTPUT = "".join(
    f"{hashlib.sha256(SELECTED_FILES[name]).hexdigest()}  {name}\n" for name in sorted(SELECTED_FILES)
)


def create_tarball():
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w:xz") as archive:
        for name, data in sorted((SELECTED_FILES | OMITTED_FILES).items()):
            entry = tarfile.TarInfo(f"large-1.0/{name}")
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return stream.getvalue()


def create_excerpt(body, url):
    return Excerpt(
        file="small.zip",
        sha256=hashlib.sha256(SHA256SUM_OUTPUT.encode()).hexdigest(),
        tarball=Archive(file="large.tar.xz", sha256=hashlib.sha256(body).hexdigest(), url=url, strip=1),
        keep=("a/LICENSE", "a/gen/*.bzl", "a/include"),
        omit=("*_test.h",),
        lists=FileLists(files="a/gen/*.bzl", variables="PROD_*", root="a"),
    )


@pytest.fixture
def server():
    with serve_files({"/large": create_tarball()}) as file_server:
        yield file_server


@pytest.fixture
def excerpt(server):
    return create_excerpt(server.files["/large"], f"{server.url}/large")


def fetch_excerpt_files(directory, excerpt, **options):
    Downloader(directory, fail_apt_download, **options).fetch_all([excerpt], Reporter())
    with zipfile.ZipFile(directory / get_relative_download_path(excerpt)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def test_only_the_selected_files_are_cached_and_the_tarball_is_fetched_once(tmp_path, server, excerpt):
    assert fetch_excerpt_files(tmp_path, excerpt) == fetch_excerpt_files(tmp_path, excerpt) == SELECTED_FILES
    assert list_cached_files(tmp_path) == [get_relative_download_path(excerpt)]
    assert server.requests == ["/large"]


def test_a_mirror_may_serve_any_zip_of_the_selected_files(tmp_path, server, excerpt):
    for name, data in SELECTED_FILES.items():
        (tmp_path / "files" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "files" / name).write_bytes(data)
    shutil.make_archive(tmp_path / "small", "zip", tmp_path / "files")
    server.files["/m/small.zip"] = (tmp_path / "small.zip").read_bytes()
    for index, mirror in enumerate([str(tmp_path), f"{server.url}/m"]):
        assert (
            fetch_excerpt_files(tmp_path / str(index), excerpt, mirror=mirror).items()
            >= SELECTED_FILES.items()
        )
    assert server.requests == ["/m/small.zip"]


def test_a_mirror_with_different_contents_is_skipped(tmp_path, excerpt):
    with zipfile.ZipFile(tmp_path / "small.zip", "w") as archive:
        for name, data in (SELECTED_FILES | {"a/src/fast.c": b"int evil;"}).items():
            archive.writestr(name, data)
    assert fetch_excerpt_files(tmp_path / "cache", excerpt, mirror=str(tmp_path)) == SELECTED_FILES


def test_a_hash_mismatch_reports_both_hashes_and_keeps_the_tarball(tmp_path, server, excerpt):
    with pytest.raises(ForgeError, match=rf"small\.zip.*{excerpt.sha256}.*0{{64}}"):
        fetch_excerpt_files(tmp_path, replace(excerpt, sha256="0" * 64))
    assert fetch_excerpt_files(tmp_path, excerpt) == SELECTED_FILES
    assert server.requests == ["/large"]


def test_an_invalid_tarball_is_an_input_error(tmp_path):
    with (
        serve_files({"/a": b"text"}) as server,
        pytest.raises(InputError, match=r"large\.tar\.xz") as error_info,
    ):
        fetch_excerpt_files(tmp_path, create_excerpt(b"text", f"{server.url}/a"))
    assert isinstance(error_info.value.__cause__, tarfile.TarError)


def test_a_corrupt_zip_has_the_pinned_hash_only_if_its_files_are_intact(tmp_path, server, excerpt):
    fetch_excerpt_files(tmp_path, excerpt)
    path = tmp_path / get_relative_download_path(excerpt)
    rng = random.Random(0)
    intact_zip = path.read_bytes()
    for _ in range(300):
        corrupt_zip = bytearray(intact_zip)
        corrupt_zip[rng.randrange(len(intact_zip))] ^= 1 << rng.randrange(8)
        path.write_bytes(corrupt_zip[: rng.choice([None, None, rng.randrange(len(intact_zip))])])
        if hash_zip_contents(path) == excerpt.sha256:
            assert fetch_excerpt_files(tmp_path, excerpt) == SELECTED_FILES
    assert server.requests == ["/large"]


def test_the_real_excerpt_is_small_and_its_hash_matches_sha256sum(toolchain, tmp_path):
    excerpt = load_recipe("tensorflow-lite").file.excerpts["chromium"]
    assert toolchain.download_archive(excerpt).stat().st_size < 15 * 10**6
    shutil.unpack_archive(toolchain.download_archive(excerpt), tmp_path)
    script = "find * -type f | LC_ALL=C sort | xargs sha256sum | sha256sum"
    assert run_command("sh", "-c", script, cwd=tmp_path).split()[0] == excerpt.sha256


@pytest.mark.full("sources")
def test_the_recipe_pins_the_same_commits_as_chromium(toolchain):
    """Abseil and coremltools are vendored in Chromium's repository, so DEPS does not list them."""
    sources = load_recipe("tensorflow-lite").file.sources
    tarball = toolchain.download_archive(sources["tensorflow"].excerpt.tarball)
    deps = run_command(
        "tar", "-xOf", tarball, "--occurrence=1", "--wildcards", "--no-wildcards-match-slash", "*/DEPS"
    )
    pinned_sources = {name: source for name, source in sources.items() if source.excerpt and source.commit}
    assert {name for name, source in pinned_sources.items() if source.commit not in deps} == {
        "abseil",
        "coremltools",
    }
