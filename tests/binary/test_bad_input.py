"""Corrupt, mistyped and oversized inputs promptly raise an InputError that names the input."""

import gzip
import os
import random
import tarfile
import zipfile

import pytest

from tests.binary import samples
from tests.binary.factory import generate_c_source
from tests.binary.packing import Link, write_layout_directory, write_layout_tar, write_layout_zip
from tests.support import models
from tflite_forge.binary import archives, read_slices
from tflite_forge.binary.model import read_model
from tflite_forge.binary.scan import scan_for_binaries
from tflite_forge.core.errors import InputError

LFS_POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 47000000\n"
FAILED_DOWNLOADS = {  # A value is the file's content and a pattern that the error must match.
    "lfs pointer": (LFS_POINTER, "Git LFS"),
    "lfs pointer with crlf": (LFS_POINTER.replace("\n", "\r\n"), "Git LFS"),
    "404 as text": ("Not Found", '"Not Found"'),
    "404 as html": ("\n<!DOCTYPE html><html><title>Page not found</title></html>", '"Not Found"'),
    "login page": ("<html><body>Sign in</body></html>", "web page.*\n.*curl --fail"),
    "empty": ("", r"\b0 bytes"),
    "partial magic number": (b"\xcf\xfa", r"truncated.* 2 bytes"),
}
TAR_MAGIC_END_OFFSET = 262


def replace_file(path, data):
    """Unlink `path` before writing, because some file systems flush to disk when a file is overwritten."""
    path.unlink(missing_ok=True)
    path.write_bytes(data)


def create_layout_with_link(make):
    return {"lib": make.compile_object(generate_c_source(["A"])), "link": Link("lib")}


SAMPLE_BUILDERS = {
    "fat dylib": lambda make: samples.get_libsodium_directory() / "libsodium-apple/ios/lib/libsodium.dylib",
    "object": lambda make: make.link_macho(generate_c_source(["A", "B"], ["C"], ["Imported"]), "-r"),
    "program": lambda make: make.link_ios_executable(
        extra_source=generate_c_source(["Aa", "Ab", "B"], imported=["Imported"])
    ),
    "archive": lambda make: make.create_archive(
        make.compile_object(generate_c_source(["A"])), make.compile_object(generate_c_source(["B"]))
    ),
    "android": lambda make: samples.get_libsodium_directory() / "libsodium-android-armv7-a/lib/libsodium.so",
    "linux": lambda make: make.link_elf_library(
        generate_c_source(["A"], imported=["New"]), make.link_versioned_stub("libc.so.6", "GLIBC_2.34", "New")
    ),
    "dll": lambda make: samples.get_windows_dll(),
    "zip": lambda make: write_layout_zip(make.allocate_path("a.zip"), create_layout_with_link(make)),
    "tar": lambda make: write_layout_tar(make.allocate_path("a.tar"), create_layout_with_link(make)),
    "tar.gz": lambda make: write_layout_tar(
        make.allocate_path("a.tar.gz"), {"lib": make.compile_object(generate_c_source(["A"]))}
    ),
}


@pytest.mark.parametrize("failure", FAILED_DOWNLOADS)
@pytest.mark.parametrize("name", ["A.framework/A", "jni/x86/liba.so", "a.aar"])
def test_failed_download_is_reported_next_to_a_valid_binary(binary_factory, tmp_path, failure, name):
    content, expected_pattern = FAILED_DOWNLOADS[failure]
    layout = {name: content, "valid.o": binary_factory.compile_object(generate_c_source(["A"]))}
    directory = write_layout_directory(tmp_path / "in", layout)
    for path in (directory / name, directory, write_layout_zip(tmp_path / "in.zip", layout)):
        with pytest.raises(InputError, match=f"{name} .*{expected_pattern}"):
            scan_for_binaries([path])


@pytest.mark.parametrize("sample", SAMPLE_BUILDERS)
def test_truncated_file_is_rejected(binary_factory, tmp_path, sample):
    original_path = SAMPLE_BUILDERS[sample](binary_factory)
    data = original_path.read_bytes()
    path = tmp_path / original_path.name
    content_size = len(data.rstrip(b"\0")) if sample == "tar" else len(data)
    rng = random.Random(sample)
    random_sizes = [rng.randrange(1, content_size) for _ in range(12)]
    for size in [1, 4, 7, 20, 40, 63, content_size // 2, content_size - 9, *random_sizes]:
        replace_file(path, data[:size])
        with pytest.raises(InputError) as error_info:
            scan_for_binaries([path])
        is_unrecognizable = sample == "tar" and size < TAR_MAGIC_END_OFFSET
        assert "truncated" in error_info.value.cause.replace(str(path), "") or is_unrecognizable, size


def mutate_headers(data, header_offsets, rng):
    """Return `data` with 1 to 6 four-byte fields near `header_offsets` overwritten."""
    mutated_data = bytearray(data)
    for _ in range(rng.randint(1, 6)):
        offset = rng.choice(header_offsets) + rng.randrange(rng.choice([64, 400, 1200]))
        offset = offset % (len(data) - 4) & ~1
        replacement = rng.choice([bytes(4), b"\xff" * 4, b"\xff\xff\xff\x7f", rng.randbytes(4)])
        mutated_data[offset : offset + 4] = replacement
    return mutated_data


@pytest.mark.parametrize("sample", SAMPLE_BUILDERS)
def test_mutated_headers_are_parsed_or_rejected(binary_factory, tmp_path, sample):
    original_path = SAMPLE_BUILDERS[sample](binary_factory)
    data = original_path.read_bytes()
    path = tmp_path / original_path.name
    rng = random.Random(sample)
    header_offsets = [0, len(data) - 1200, 0x4000 if sample == "fat dylib" else 0]
    rejected_count = 0
    for _ in range(int(os.environ.get("MUTATIONS", "60"))):
        replace_file(path, mutate_headers(data, header_offsets, rng))
        try:
            binaries = scan_for_binaries([path])
        except InputError as error:
            assert path.name in error.cause
            rejected_count += 1
        else:
            for binary in binaries:
                assert len(list(binary.facts.exports)) == len(binary.facts.exports)
    assert rejected_count


def test_mutated_models_are_parsed_or_rejected(toolchain, tmp_path):
    data = models.get_tensorflow_model(toolchain, "multi_add").read_bytes()
    path = tmp_path / "model"
    rng = random.Random(0)
    rejected_count = 0
    for _ in range(300):
        offset = rng.randrange(len(data) - 4) if rng.random() < 0.5 else rng.randrange(0, 64, 4)
        replace_file(path, data[:offset] + rng.randbytes(4) + data[offset + 4 :])
        try:
            read_model(path)
        except InputError:
            rejected_count += 1
    assert rejected_count


@pytest.mark.parametrize(
    ("layout", "name", "expected_pattern"),
    [
        ({"docs/a.txt": "content"}, "docs", "/docs .*\n.* diagnose`"),
        ({"A.dSYM/Contents/Info.plist": {}}, "A.dSYM", r"A\.dSYM .*dSYM.*debug"),
        ({"A.framework/A": b"\1\0\2" * 99}, "A.framework", r"A\.framework/A .*unknown format.*binary"),
        ({"in/a.so": b"\1\0\2" * 99}, "in", "/in .*/in/a.so .*unknown format.*\n.* diagnose`"),
        ({"a.txt": "content"}, "a.txt", r"a\.txt .*\btext\b.*binary"),
        ({"a.tflite": b"\x1c\0\0\0TFL3"}, "a.tflite", r"a\.tflite .*\n.* audit --model"),
        ({"a.gz": gzip.compress(b"content")}, "a.gz", r"a\.gz .*\bzip\b.*\btar\b"),
        ({"library.so": "content"}, "libary.so", r"libary\.so .*\n.* library\.so"),
        ({"link": Link("missing_target")}, "link", "/link .* missing_target"),
    ],
)
def test_path_without_a_binary_is_rejected(tmp_path, layout, name, expected_pattern):
    path = write_layout_directory(tmp_path, layout) / name
    with pytest.raises(InputError, match=expected_pattern) as error_info:
        scan_for_binaries([path])
    assert error_info.value.path == str(path)


def test_fifo_is_rejected_without_being_opened(tmp_path):
    path = tmp_path / "input"
    os.mkfifo(path)
    with pytest.raises(InputError, match=r"/input .*\bpipe\b"):
        scan_for_binaries([path])
    with pytest.raises(InputError, match=r"/input .*\bfile\b"):
        read_slices(path)


def test_encrypted_zip_is_reported(binary_factory, tmp_path):
    path = write_layout_zip(
        tmp_path / "a.zip", {"lib": binary_factory.compile_object(generate_c_source(["A"]))}
    )
    data = bytearray(path.read_bytes())
    flags_offset = data.rindex(b"PK\1\2") + 8
    data[flags_offset] |= 1
    path.write_bytes(data)
    with pytest.raises(InputError, match=r"a\.zip .*\bencrypted\b"):
        scan_for_binaries([path])


def test_size_limit_is_enforced_from_the_headers(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("lib.so", b"")
        archive.infolist()[0].file_size = 5 << 30
    header = tarfile.TarInfo("lib.so")
    header.size = 5 << 30
    (tmp_path / "a.tgz").write_bytes(gzip.compress(header.tobuf()))
    for name in ("a.zip", "a.tgz"):
        with pytest.raises(InputError, match=f"{name} .* 4 GiB"):
            scan_for_binaries([tmp_path / name])


@pytest.mark.parametrize(
    ("write_archive", "is_zip64"),
    [(write_layout_zip, False), (write_layout_zip, True), (write_layout_tar, False)],
)
def test_entry_count_limit_is_enforced(tmp_path, monkeypatch, write_archive, is_zip64):
    monkeypatch.setattr(archives, "MAX_ENTRY_COUNT", 10)
    if is_zip64:
        monkeypatch.setattr(zipfile, "ZIP_FILECOUNT_LIMIT", 5)
    path = write_archive(tmp_path / "a", {str(index): "" for index in range(11)})
    if is_zip64:
        monkeypatch.delattr(zipfile, "ZipFile")  # The check must precede parsing of the central directory.
    with pytest.raises(InputError, match=" 10 entries"):
        scan_for_binaries([path])


def test_nesting_limit_is_enforced(binary_factory, tmp_path):
    path = binary_factory.compile_object(generate_c_source(["A"]))
    for depth in range(archives.MAX_NESTING_DEPTH):
        path = write_layout_zip(tmp_path / f"{depth}.zip", {path.name: path})
    assert len(scan_for_binaries([path])) == 1
    with pytest.raises(InputError, match=r"outermost\.zip .* 4 nested"):
        scan_for_binaries([write_layout_zip(tmp_path / "outermost.zip", {path.name: path})])
