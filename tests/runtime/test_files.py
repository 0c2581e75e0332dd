"""A loaded model does not depend on its file."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.runtime import graphs
from tests.runtime.graphs import Tensor

SMALL_SIZE = 10
LARGE_SIZE = 1500
INPUT_ARRAY = np.float32([2])


def write_model(path, size, addend):
    """XNNPACK does not pack the constant of an ADD, so every inference reads it from the model's bytes."""
    weights = graphs.create_constant_tensor(np.full((size, size), addend), "float32")
    path.write_bytes(graphs.build_single_op_model("ADD", [Tensor((1,)), weights], [Tensor((size, size))]))
    return path


def read_mappings():
    return Path("/proc/self/maps").read_text()


@pytest.mark.parametrize("size", [SMALL_SIZE, LARGE_SIZE])
@pytest.mark.parametrize("has_temporary_directory", [True, False])
def test_overwriting_or_truncating_the_file_does_not_change_results(
    load_model, tmp_path, monkeypatch, size, has_temporary_directory
):
    if not has_temporary_directory:
        monkeypatch.setenv("TMPDIR", "")
        monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "missing"))
    path = write_model(tmp_path / "old.tflite", size, 1)
    model = load_model(path)
    status = path.stat()
    shutil.copyfile(write_model(tmp_path / "new.tflite", size, 5), path)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert np.unique(model.pred(INPUT_ARRAY)).tolist() == [3]
    os.truncate(path, 10)
    model.resize_input([1, 1, 1])
    assert np.unique(model.pred(INPUT_ARRAY.reshape(1, 1, 1))).tolist() == [3]


def test_large_model_is_copied_to_an_unlinked_file_until_close(load_model, tmp_path, monkeypatch):
    directory = tmp_path / "temporary"
    directory.mkdir()
    monkeypatch.setenv("TMPDIR", str(directory))
    monkeypatch.setattr("tempfile.tempdir", None)
    model = load_model(write_model(tmp_path / "large.tflite", LARGE_SIZE, 1))
    assert str(directory) in read_mappings()
    assert not list(directory.iterdir())
    model.close()
    assert str(directory) not in read_mappings()


def test_memory_map_maps_the_original_file_and_allows_replacement(load_model, tmp_path):
    path = write_model(tmp_path / "large.tflite", LARGE_SIZE, 1)
    model = load_model(path, memory_map=True)
    assert str(path) in read_mappings()
    write_model(tmp_path / "new.tflite", LARGE_SIZE, 5).replace(path)
    assert np.unique(model.pred(INPUT_ARRAY)).tolist() == [3]
