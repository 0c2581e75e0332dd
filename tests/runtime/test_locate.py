"""The search for the library. iOS and Android are simulated with their file layouts and the host's loader."""

import re
import shutil

import pytest

from tests.runtime import libraries
from tests.support.real_files import fetch_react_native_fast_tflite
from tflite_forge.binary import read_slices
from tflite_forge_runtime import capi, system
from tflite_forge_runtime.native import CURRENT_PROCESS

APP_SCRIPT = """
import tflite_forge_runtime as runtime
model = runtime.TensorFlowModel()
model.load({model!r}, delegates=[{delegates}])
library_name = model._interpreter.config.api.library.name
print(model.pred([[[1] * 4]] * 2).sum(), model.placement.requested, library_name)
"""


@pytest.fixture
def run_app(add_model_path):
    def run_script(prelude="", delegates="", **variables):
        script = f"import ctypes, sys\n{prelude}\n" + APP_SCRIPT.format(
            model=str(add_model_path), delegates=delegates
        )
        result = libraries.run_python("-c", script, **variables)
        return result.stdout.strip() or result.stderr

    return run_script


def create_symlink(target, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)
    return path


def test_build_directory_resolves_to_the_library(run_app, tmp_path):
    create_symlink(
        libraries.fetch_third_party_library(), tmp_path / "linux-x86_64/lib/libtensorflowlite_c.so"
    )
    assert run_app(TFLITE_FORGE_LIBRARY=tmp_path / "linux-x86_64").startswith("8.0 0")


def test_bare_filename_resolves_in_the_working_directory(run_app, tmp_path, monkeypatch):
    monkeypatch.chdir(create_symlink(libraries.fetch_third_party_library(), tmp_path / "custom.so").parent)
    assert run_app(TFLITE_FORGE_LIBRARY="custom.so").startswith("8.0 0")


@pytest.mark.parametrize("name", ["libtensorflowlite_c.so", "libtensorflowlite_jni.so"])
def test_android_finds_the_library_by_either_filename(run_app, tmp_path, name):
    create_symlink(libraries.fetch_third_party_library(), tmp_path / name)
    assert run_app(ANDROID_ARGUMENT="app", LD_LIBRARY_PATH=tmp_path) == f"8.0 0 {name}"


def test_ios_finds_the_core_and_metal_in_embedded_frameworks(run_app, tmp_path, compile_plugin):
    frameworks = tmp_path / "My.app" / "Frameworks"
    core = create_symlink(
        libraries.fetch_third_party_library(), frameworks / "TensorFlowLiteC.framework/TensorFlowLiteC"
    )
    create_symlink(compile_plugin(), frameworks / "TensorFlowLiteCMetal.framework/TensorFlowLiteCMetal")
    prelude = f"sys.executable = {str(tmp_path / 'My.app' / 'My')!r}"
    assert run_app(prelude, "runtime.MetalDelegate()", KIVY_BUILD="ios") == f"8.0 1 {core}"


def test_ios_finds_static_frameworks_in_the_process(run_app, compile_plugin):
    paths = (libraries.fetch_third_party_library(), compile_plugin())
    prelude = "\n".join(f"ctypes.CDLL({str(path)!r}, ctypes.RTLD_GLOBAL)" for path in paths)
    assert run_app(prelude, "runtime.MetalDelegate()", KIVY_BUILD="ios") == f"8.0 1 {CURRENT_PROCESS}"


def test_runtime_works_without_ctypes_callbacks(library, add_model_path):
    """In kivy-ios, creating a ctypes callback raises MemoryError."""
    script = f"""if True:
        import ctypes, numpy
        def create_pointer_type(result, *arguments):
            class Pointer(ctypes._CFuncPtr):
                _restype_ = result
                _argtypes_ = arguments
                _flags_ = ctypes._FUNCFLAG_CDECL
                def __new__(cls, *callables):
                    if callables:
                        raise MemoryError
                    return super().__new__(cls)
            return Pointer
        ctypes.CFUNCTYPE = create_pointer_type
        import tflite_forge_runtime as runtime
        model = runtime.TensorFlowModel()
        model.load({str(add_model_path)!r})
        print(model.pred([[[1] * 4]] * 2).sum(), model.placement)
        for invalid_call in (lambda: model.load(b"no model"), lambda: model.resize_input([3])):
            try:
                invalid_call()
            except runtime.TFLiteError as error:
                print(type(error).__name__, "system log" in error.cause)
    """
    result = libraries.run_python("-c", script, TFLITE_FORGE_LIBRARY=library)
    assert result.stdout.splitlines() == ["8.0 None", "ModelError True", "ResizeError True"], result.stderr
    assert "XNNPACK delegate" in result.stderr
    assert "failed to prepare" in result.stderr


@pytest.mark.parametrize(
    ("variables", "expected_fix"),
    [({"KIVY_BUILD": "ios"}, "Podfile"), ({"ANDROID_ARGUMENT": "app"}, "buildozer.spec"), ({}, "wheels")],
)
def test_fix_for_a_missing_library_depends_on_the_os(run_app, variables, expected_fix):
    stderr = run_app(**variables)
    assert re.search("LibraryError: .*C library", stderr)
    assert expected_fix in stderr


def test_library_bundled_in_the_package_is_found(run_app, tmp_path):
    package = shutil.copytree(libraries.RUNTIME_SOURCE_DIRECTORY, tmp_path / "site") / "tflite_forge_runtime"
    bundled = create_symlink(
        libraries.fetch_third_party_library(), package / "lib" / "libtensorflowlite_c.so"
    )
    assert run_app(PYTHONPATH=package.parent) == f"8.0 0 {bundled}"


def test_google_android_library_exports_every_bound_function():
    path = next(fetch_react_native_fast_tflite().rglob("arm64-v8a/libtensorflowlite_jni.so"))
    (binary_slice,) = read_slices(path)
    assert {f"TfLite{name}" for name in capi.PROTOTYPES} - binary_slice.exports == set()


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"XDG_CACHE_HOME": "/xdg"}, "/xdg/tflite-forge"),
        ({"KIVY_BUILD": "ios", "HOME": "/app"}, "/app/Library/Caches/tflite-forge"),
        ({"ANDROID_ARGUMENT": "app", "ANDROID_PRIVATE": "/files"}, "/files/tflite-forge"),
        ({"TFLITE_FORGE_CACHE": "/override"}, "/override"),
    ],
)
def test_cache_directory_depends_on_the_os(monkeypatch, variables, expected):
    monkeypatch.delenv("TFLITE_FORGE_CACHE", raising=False)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert str(system.get_cache_directory()) == expected
