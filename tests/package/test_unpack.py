import random
import stat
import zipfile
from contextlib import suppress

import pytest

from tflite_forge.binary.unpack import unpack_archive
from tflite_forge.core.errors import InputError
from tflite_forge.core.files import list_files_recursively


def create_zip(path, files, symlinks=()):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
        for name, target in dict(symlinks).items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = stat.S_IFLNK << 16
            archive.writestr(entry, target)
    return path


def test_files_are_extracted_and_symlinks_are_skipped(tmp_path):
    archive = create_zip(tmp_path / "a.zip", {"a/b": "1", "a\\c": "2"}, {"a/link": "../a/b"})
    unpack_archive(archive, tmp_path / "out")
    extracted_files = {
        name: path.read_text() for name, path in list_files_recursively(tmp_path / "out").items()
    }
    assert extracted_files == {"a/b": "1", "a/c": "2"}


@pytest.mark.parametrize(
    ("files", "symlinks", "expected_pattern"),
    [
        ({"../escaped.txt": ""}, {}, r"\.\./escaped\.txt"),
        ({"a\\..\\..\\escaped.txt": ""}, {}, r"escaped\.txt"),
        ({"{tmp_path}/escaped.txt": ""}, {}, r"/escaped\.txt"),
        ({}, {"a/relative.link": "../.."}, r"a/relative\.link"),
        ({}, {"absolute.link": "{tmp_path}"}, r"absolute\.link"),
        ({"file": "", "file/child": ""}, {}, "file/child"),
        ({"a/" * 1500 + "b": ""}, {}, r" 64\b"),
    ],
    ids=["parent", "backslash", "absolute", "relative symlink", "absolute symlink", "conflict", "depth"],
)
def test_zip_with_path_traversal_or_invalid_structure_is_rejected(
    tmp_path, files, symlinks, expected_pattern
):
    files = {name.format(tmp_path=tmp_path): content for name, content in files.items()}
    symlinks = {name: target.format(tmp_path=tmp_path) for name, target in symlinks.items()}
    (tmp_path / "out").mkdir()
    with pytest.raises(InputError, match=expected_pattern):
        unpack_archive(create_zip(tmp_path / "a.zip", files, symlinks), tmp_path / "out")
    assert {path.name for path in tmp_path.iterdir()} == {"a.zip", "out"}


def test_corrupt_zip_is_rejected_or_extracted_inside_the_output_directory(tmp_path):
    rng = random.Random(1)
    archive = create_zip(tmp_path / "a.zip", {"a/b": "text " * 50, "c": "more"})
    valid_content = archive.read_bytes()
    for iteration in range(300):
        content = bytearray(valid_content)
        content[rng.randrange(len(content))] = rng.randrange(256)
        length = rng.choice([len(content), rng.randrange(len(content))])
        archive.write_bytes(content[:length])
        with suppress(InputError):
            unpack_archive(archive, tmp_path / "out" / str(iteration))
    assert {path.name for path in tmp_path.iterdir()} == {"a.zip", "out"}
    assert all(path.name.isdigit() for path in (tmp_path / "out").iterdir())
