"""A source that a user's recipe declares is downloaded, unpacked, patched and built."""

import ctypes
import hashlib
import io
import re
import tarfile

import pytest

from tests.support.file_server import serve_files
from tflite_forge.dist import manifest

PATCH = "--- a/two.h\n+++ b/two.h\n@@ -1 +1 @@\n-#define TWO {old}\n+#define TWO 2\n"


def create_tarball(files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    return buffer.getvalue()


@pytest.fixture
def add_source(sample):
    files = {}
    with serve_files(files) as server:

        def add_to_recipe(members, patch):
            body = create_tarball(members)
            files["/two.tar"] = body
            sample.replace_text(
                "recipe.toml", 'framework = "Sample"', 'framework = "Sample"\nsources = ["two"]'
            )
            sample.append_text(
                "recipe.toml",
                '\n[sources.two]\nversion = "2"\nlicense = "MIT"\nlicense_files = ["COPYING"]\n'
                'patches = ["two.patch"]\n[[sources.two.archives]]\nfile = "two.tar"\nstrip = 1\n'
                f'url = "{server.url}/two.tar"\nsha256 = "{hashlib.sha256(body).hexdigest().upper()}"\n',
            )
            (sample.recipe / "two.patch").write_bytes(patch.encode())
            (sample.recipe / "sources").mkdir()
            (sample.recipe / "sources" / "two.BUILD").write_text(
                'cc_library(name = "two", hdrs = ["two.h"], visibility = ["//visibility:public"])'
            )
            sample.replace_text("BUILD.bazel", 'includes = ["."],', 'includes = ["."], deps = ["@two"],')
            sample.replace_text(
                "src/sum.cc", '#include "src/sum.h"', '#include "src/sum.h"\n#include "two.h"'
            )
            sample.replace_text("src/sum.cc", "a + b", "a + b + TWO - 2")
            return sample

        yield add_to_recipe


MEMBERS = {"two-2/two.h": "#define TWO 3\n", "two-2/COPYING": "MIT", "two-2/BUILD": "not starlark ("}


def test_a_recipe_saved_on_windows_builds_with_its_patch(add_source):
    sample = add_source(MEMBERS, PATCH.format(old=3))
    for name in ("recipe.toml", "BUILD.bazel", "sources/two.BUILD", "exports/core.txt", "two.patch"):
        path = sample.recipe / name
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    sample.run_build("build-linux")
    output_directory = sample.dist / "linux-x86_64"
    assert ctypes.CDLL(str(output_directory / "lib" / "libsample.so")).SampleAdd(1, 1) == 2
    assert (output_directory / "licenses" / "two-COPYING").read_text() == "MIT"
    build_manifest = manifest.read_manifest(output_directory)
    assert [pin.name for pin in (*build_manifest.sources, *build_manifest.patches)] == ["two", "two.patch"]


def test_a_patch_that_does_not_apply_stops_the_build(add_source):
    result = add_source(MEMBERS, PATCH.format(old=4)).try_build("build-linux")
    assert result.returncode == 1
    assert re.search(r"(?m)^error: .*two\.patch.* two\b", result.stderr)


def test_an_archive_member_with_path_traversal_is_rejected(add_source):
    sample = add_source({"two-2/../escaped": "x"}, PATCH.format(old=3))
    result = sample.try_build("build-linux")
    assert result.returncode == 1
    assert re.search(r"(?m)^error: .*two\.tar.*two-2/\.\./escaped", result.stderr)
    assert not (sample.cache.state / "unpacked" / "escaped").exists()
