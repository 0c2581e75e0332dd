"""External delegates, Arm NN's options and the kernel cache, through the delegate in plugin.c."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.runtime import graphs
from tflite_forge_runtime import (
    ArmNNDelegate,
    DelegateError,
    ExternalDelegate,
    GpuDelegate,
    KernelCache,
    LibraryError,
    MetalDelegate,
    armnn,
    load_delegate,
    locate,
    opencl,
    system,
)
from tflite_forge_runtime.errors import BackendUnavailableError
from tflite_forge_runtime.native import NativeLibrary

ONES = [np.ones((1, 4), np.float32)] * 2


@pytest.fixture
def mock_armnn_path(compile_plugin, tmp_path):
    return Path(shutil.copy(compile_plugin(), tmp_path / armnn.FILENAME))


@pytest.fixture
def cache(tmp_path):
    return KernelCache(tmp_path / "kernels")


@pytest.fixture
def load_with_armnn(load_model, mock_armnn_path, cache):
    def load_with_gpu_backend(model=None, options=None, cache=cache):
        delegate = ArmNNDelegate("GpuAcc", options or {}, mock_armnn_path)
        return load_model(model or graphs.build_add_model(), delegates=delegate, cache=cache)

    return load_with_gpu_backend


def test_external_delegate_receives_options_in_order_and_runs(load_model, compile_plugin, read_plugin_log):
    delegate = ExternalDelegate(compile_plugin("wrong"), {"z": "two words", "a": 2, "flag": False})
    with load_model(graphs.build_add_model(), delegates=[delegate]) as model:
        assert list(read_plugin_log().items()) == [("z", "two words"), ("a", "2"), ("flag", "0")]
        assert model.pred(ONES).tolist() == [[3, 3, 3, 3]]
        assert (model.placement.delegated, model.placement.requested) == ({"TestDelegate": 1}, 1)
    assert read_plugin_log() == {"destroyed": "1"}


def test_delegate_is_reapplied_after_a_resize(load_model, compile_plugin):
    model = load_model(graphs.build_add_model(), delegates=load_delegate(compile_plugin("wrong")))
    model.resize_inputs({"a": [3], "b": [3]})
    assert model.pred([[1, 2, 3], [0, 0, 0]]).tolist() == [2, 3, 4]


def test_delegate_error_includes_the_native_message(load_model, compile_plugin, read_plugin_log):
    with pytest.raises(DelegateError, match="Unknown option given: unknown"):
        load_model(graphs.build_add_model(), delegates=ExternalDelegate(compile_plugin(), {"unknown": 1}))
    with pytest.raises(DelegateError, match="The accelerator has 0 cores"):
        load_model(graphs.build_add_model(), delegates=ExternalDelegate(compile_plugin("reject")))
    assert "destroyed" in read_plugin_log()


def test_unavailable_armnn_backend_has_a_distinct_error_type(load_model, compile_plugin):
    with pytest.raises(BackendUnavailableError):
        load_model(graphs.build_add_model(), delegates=ExternalDelegate(compile_plugin("no_backend")))
    with pytest.raises(DelegateError) as raised:
        load_model(graphs.build_add_model(), delegates=ExternalDelegate(compile_plugin(), {"unknown": 1}))
    assert raised.type is DelegateError


def test_delegate_that_supports_no_operator_warns_and_xnnpack_runs(load_model, compile_plugin):
    with pytest.warns(RuntimeWarning, match="(?s)CPU.*No operator is supported"):
        model = load_model(
            graphs.build_add_model(), delegates=ExternalDelegate(compile_plugin("unsupported"))
        )
    assert model.placement.delegated == {"TfLiteXNNPackDelegate": 1}


def test_missing_delegate_error_names_the_build_command(load_model, library, tmp_path):
    # The path is absolute, because a bare filename would match a library that another test has loaded.
    missing_path = tmp_path / "libarmnnDelegate.so"
    for delegate, pattern in (
        (GpuDelegate(), "TfLiteGpuDelegateV2Create.*build-linux --gpu"),
        (MetalDelegate(), "TFLGpuDelegateCreate.*build-ios --metal"),
        (ArmNNDelegate(library=missing_path), "libarmnnDelegate.so: cannot open.*build-armnn"),
        (ExternalDelegate(library), "tflite_plugin_create_delegate"),
    ):
        with pytest.raises(LibraryError, match=f"(?s){pattern}"):
            load_model(graphs.build_add_model(), delegates=delegate)
    with pytest.raises(DelegateError, match=r"delegates.*'gpu'"):
        load_model(graphs.build_add_model(), delegates="gpu")


@pytest.mark.parametrize(
    ("os_name", "pattern"),
    [("android", "build-android --gpu"), ("ios", "Metal"), ("macos", "Metal"), ("windows", "Windows.*CPU")],
)
def test_fix_for_a_missing_gpu_delegate_depends_on_the_os(library, monkeypatch, os_name, pattern):
    monkeypatch.setattr(system, "detect_os", lambda: os_name)
    with pytest.raises(LibraryError, match=pattern) as raised:
        locate.load_gpu_library(NativeLibrary(str(library), "TfLiteModelCreate"))
    assert "build-linux" not in str(raised.value)


def test_metal_options_match_the_header_layout(load_model, compile_plugin, read_plugin_log, monkeypatch):
    monkeypatch.setattr(
        locate, "load_metal_library", lambda _: NativeLibrary(str(compile_plugin()), "TFLGpuDelegateCreate")
    )
    with load_model(graphs.build_add_model(), delegates=MetalDelegate()):
        assert read_plugin_log() == {"precision_loss": "0", "active": "0", "quantization": "1"}
    with load_model(graphs.build_add_model(), delegates=MetalDelegate(True, False, True)):
        assert read_plugin_log().items() >= {("precision_loss", "1"), ("active", "1"), ("quantization", "0")}


def test_armnn_receives_backends_first_and_booleans_as_digits(load_model, mock_armnn_path, read_plugin_log):
    options = {"gpu-enable-profiling": "False", "Enable_Fast_Math": True, "backends": " cpuacc, CPUREF"}
    with load_model(graphs.build_add_model(), 2, delegates=load_delegate(mock_armnn_path, options)):
        assert list(read_plugin_log().items()) == [
            ("backends", "CpuAcc,CpuRef"),
            ("gpu-enable-profiling", "0"),
            ("enable-fast-math", "1"),
            ("number-of-threads", "2"),
        ]
    with pytest.raises(DelegateError, match=r"debug-data.*'maybe'"):
        load_model(
            graphs.build_add_model(), delegates=load_delegate(mock_armnn_path, {"debug-data": "maybe"})
        )


def test_boolean_options_match_the_armnn_source(toolchain):
    source = (toolchain.get_source("armnn") / "delegate/common/src/DelegateOptions.cpp").read_text()
    branches = source.split('(options_keys[i]) == std::string("')[1:]
    expected_options = {
        branch.split('"')[0] for branch in branches if "StringToBool" in branch or "!= '0'" in branch
    }
    assert expected_options == armnn.BOOLEAN_OPTIONS


def test_cached_network_is_saved_once_and_then_loaded(load_with_armnn, read_plugin_log):
    first = load_with_armnn()
    first_options = read_plugin_log()
    second = load_with_armnn()
    second_options = read_plugin_log()
    assert (first.cache_status, first_options[armnn.SAVE_CACHE_OPTION]) == ("saved", "1")
    assert (second.cache_status, second_options[armnn.SAVE_CACHE_OPTION]) == ("loaded", "0")
    assert Path(second_options[armnn.CACHE_PATH_OPTION]).read_text() == "kernels"


def test_cache_is_enabled_by_default(load_with_armnn, tmp_path, monkeypatch):
    monkeypatch.setenv("TFLITE_FORGE_CACHE", str(tmp_path / "user"))
    assert [load_with_armnn(cache=is_enabled).cache_status for is_enabled in (False, True, True)] == [
        None,
        "saved",
        "loaded",
    ]
    assert len(list(tmp_path.glob("user/kernels/*"))) == 1


def test_changed_model_shape_options_library_or_device_is_a_cache_miss(
    load_with_armnn, mock_armnn_path, monkeypatch
):
    model = load_with_armnn()
    assert load_with_armnn(graphs.build_add_model((1, 5))).cache_status == "saved"
    assert load_with_armnn(options={"enable-fast-math": True}).cache_status == "saved"
    model.resize_inputs({0: [2, 4], 1: [2, 4]})
    assert model.cache_status == "saved"
    assert load_with_armnn().cache_status == "loaded"
    os.utime(mock_armnn_path, (1, 1))
    assert load_with_armnn().cache_status == "saved"
    mock_armnn_path.with_name("libarm_compute.so.32").touch()
    assert load_with_armnn().cache_status == "saved"
    monkeypatch.setattr(opencl, "list_gpus", lambda: ["Another GPU"])
    assert load_with_armnn().cache_status == "saved"


@pytest.mark.parametrize("content", [b"kernelz", b"", None])
@pytest.mark.parametrize("filename", ["network.bin", "seal"])
def test_corrupt_cache_entry_is_rebuilt(load_with_armnn, cache, filename, content):
    load_with_armnn()
    (file,) = cache.folder.glob(f"*/{filename}")
    if content is None:
        file.unlink()
    else:
        file.write_bytes(content)
    assert [load_with_armnn().cache_status, load_with_armnn().cache_status] == ["saved", "loaded"]


def test_model_loads_if_the_cache_is_not_writable(load_with_armnn, tmp_path):
    (tmp_path / "file").touch()
    model = load_with_armnn(cache=KernelCache(tmp_path / "file" / "kernels"))
    assert (model.cache_status, model.pred(ONES).sum()) == (None, 8)


def test_failed_load_leaves_no_cache_entry(load_with_armnn, cache):
    with pytest.raises(DelegateError):
        load_with_armnn(options={"unknown": 1})
    assert list(cache.folder.iterdir()) == []


def test_pruning_deletes_only_least_recently_used_and_expired_entries(load_with_armnn, tmp_path):
    cache = KernelCache(tmp_path, max_bytes=2 * len("kernels"))
    expired = tmp_path / f"kernels-{'0' * 32}-a"
    incomplete = tmp_path / f"kernels-{'0' * 32}-b"
    unrelated = tmp_path / "x"
    for directory in (expired, incomplete, unrelated):
        directory.mkdir()
    for directory in (expired, unrelated):
        os.utime(directory, (1, 1))

    def get_cache_status(width):
        return load_with_armnn(graphs.build_add_model((width,)), cache=cache).cache_status

    statuses = [get_cache_status(width) for width in (1, 2, 1, 3, 1, 2)]
    assert statuses == ["saved", "saved", "loaded", "saved", "loaded", "saved"]
    assert [directory.exists() for directory in (expired, incomplete, unrelated)] == [False, True, True]


def test_user_specified_cached_network_is_saved_and_then_loaded(load_with_armnn, tmp_path, read_plugin_log):
    options = {armnn.CACHE_PATH_OPTION: tmp_path / "new" / "custom.bin"}
    for expected_save_flag in ("1", "0"):
        assert load_with_armnn(options=options).cache_status is None
        assert read_plugin_log()[armnn.SAVE_CACHE_OPTION] == expected_save_flag
    assert (tmp_path / "new" / "custom.bin").read_text() == "kernels"
