"""Scanning directories and archives reports every binary exactly once."""

import os
import tempfile
import zipfile

import pytest

from tests.binary import samples
from tests.binary.factory import MAC, generate_c_source
from tests.binary.packing import (
    Link,
    prefix_layout,
    write_layout_directory,
    write_layout_tar,
    write_layout_zip,
)
from tflite_forge.binary.scan import scan_for_binaries, scan_paths

LAYOUT_WRITERS = {
    "directory": write_layout_directory,
    "a.zip": write_layout_zip,
    "a.tar.gz": write_layout_tar,
    "a.tar": write_layout_tar,
}


def list_binary_paths(*paths):
    """Scan `paths`, assert that no file is skipped, and return the binaries' relative paths."""
    tree = scan_paths(paths)
    assert tree.skipped_files == {}
    return [binary.path.removeprefix(f"{paths[0]}/") for binary in tree.binaries]


@pytest.fixture
def dylib(binary_factory):
    return binary_factory.link_macho(generate_c_source(["A"]), "-dylib", target=MAC)


@pytest.mark.parametrize("name", LAYOUT_WRITERS)
def test_versioned_framework_is_reported_once_and_metadata_is_ignored(dylib, tmp_path, name):
    layout = {
        "A.framework/Versions/A/A": dylib,
        "A.framework/Versions/Current": Link("A"),
        "A.framework/A": Link("Versions/Current/A"),
        "A.framework.dSYM/Contents/Resources/DWARF/A": dylib,
        "__MACOSX/A.framework/A": b"\0\5\x16\7",
        "._libA.dylib": b"\0\5\x16\7",
        "Main.class": b"\xca\xfe\xba\xbe\0\0\0\x34" + bytes(99),
        "notes.txt": "MZ is how this text starts",
        "loop": Link("."),
        "up": Link(".."),
    }
    assert list_binary_paths(LAYOUT_WRITERS[name](tmp_path / name, layout)) == ["A.framework/Versions/A/A"]


@pytest.mark.parametrize("link_form", ["copy", "text"])
def test_symlinks_converted_to_copies_or_text_are_ignored(dylib, tmp_path, link_form):
    layout = {"Versions/A/A": dylib, "A": "Versions/Current/A"}
    if link_form == "copy":
        layout |= {"A": dylib, "Versions/Current/A": dylib}
    else:
        layout["Versions/Current"] = "A"
    assert list_binary_paths(write_layout_zip(tmp_path / "a.zip", prefix_layout("A.framework", layout))) == [
        "A.framework/Versions/A/A"
    ]


def test_symlink_to_an_external_directory_is_followed(dylib, tmp_path):
    write_layout_directory(
        tmp_path, {"cache/plugin/lib.dylib": dylib, "ios/.symlinks/plugin": Link("../../cache/plugin")}
    )
    assert list_binary_paths(tmp_path / "ios") == [".symlinks/plugin/lib.dylib"]
    assert len(scan_for_binaries([tmp_path / "cache", tmp_path / "ios"])) == 1


def test_overlapping_paths_are_scanned_once(dylib, tmp_path):
    write_layout_directory(tmp_path, {"a b/lib.dylib": dylib})
    assert len(scan_for_binaries([tmp_path, tmp_path / "a b", tmp_path / "a b/../a b/lib.dylib"])) == 1


@pytest.mark.parametrize("name", ["a.ipa", "a.aar", "a.apk", "a.aab", "a.whl", "A.ZIP"])
def test_nested_archive_is_scanned(dylib, tmp_path, name):
    inner_archive = write_layout_zip(tmp_path / name, {"x\\lib.dylib": dylib})
    outer_archive = write_layout_tar(tmp_path / "outer.tgz", {f"./{name}": inner_archive})
    assert list_binary_paths(outer_archive) == [f"{name}/x/lib.dylib"]


def test_archive_without_an_extension_is_detected_by_magic_number(dylib, tmp_path):
    assert list_binary_paths(write_layout_zip(tmp_path / "download", {"lib": dylib}, zipfile.ZIP_STORED)) == [
        "lib"
    ]


def test_entries_with_path_traversal_write_no_file(dylib, tmp_path, monkeypatch):
    temporary_directory = write_layout_directory(tmp_path / "deep/scratch", {})
    monkeypatch.setattr(tempfile, "tempdir", str(temporary_directory))
    layout = {
        "../../out.dylib": dylib,
        f"{tmp_path}/absolute": dylib,
        "link": Link(tmp_path),
        "link/in": dylib,
    }
    archives = [write_layout_zip(tmp_path / "a.zip", layout), write_layout_tar(tmp_path / "a.tgz", layout)]
    initial_paths = sorted(tmp_path.rglob("*"))
    assert [len(list_binary_paths(archive)) for archive in archives] == [3, 3]
    assert sorted(tmp_path.rglob("*")) == initial_paths


def test_skipped_files_are_listed_with_a_reason(dylib, tmp_path):
    bundle = write_layout_tar(tmp_path / "bundle.tgz", {"main.py": "pass"})
    directory = write_layout_directory(
        tmp_path / "app", {"libpybundle.so": bundle, "dangling.so": Link("nowhere"), "ok": dylib}
    )
    os.mkfifo(directory / "pipe.so")
    reasons = scan_paths([directory]).skipped_files
    assert reasons.keys() == {f"{directory}/libpybundle.so", f"{directory}/dangling.so"}
    assert "archive" in reasons[f"{directory}/libpybundle.so"]
    assert "link" in reasons[f"{directory}/dangling.so"]


def test_tarball_with_apple_double_files_is_scanned():
    tree = scan_paths([samples.get_libsodium_tarball()])
    expected_paths = {
        path
        for path in samples.get_libsodium_directory().rglob("libsodium.*")
        if path.suffix in (".a", ".so", ".dylib")
    }
    actual_paths = {
        samples.get_libsodium_directory() / binary.path.rpartition("/build/")[2] for binary in tree.binaries
    }
    assert actual_paths == expected_paths
    assert {binary.facts.platform for binary in tree.binaries if "-android-" in binary.path} == {"android"}
    assert tree.skipped_files == {}
