"""The search for TensorFlow Lite's C library and its delegates on each operating system."""

from __future__ import annotations

import os
import sys
from pathlib import Path

from tflite_forge_runtime import system
from tflite_forge_runtime.errors import LibraryError
from tflite_forge_runtime.native import (
    CURRENT_PROCESS,
    NativeLibrary,
    PathLike,
    load_first_library,
    to_loader_name,
)

LIBRARY_VARIABLE = "TFLITE_FORGE_LIBRARY"
BUNDLED_DIRECTORY = Path(__file__).parent / "lib"
DESKTOP_FILENAMES = {
    "linux": "libtensorflowlite_c.so",
    "macos": "libtensorflowlite_c.dylib",
    "windows": "tensorflowlite_c.dll",
}
ANDROID_FILENAMES = ("libtensorflowlite_c.so", "libtensorflowlite_jni.so")
ANDROID_GPU_FILENAMES = ("libtensorflowlite_gpu_jni.so", "libtensorflowlite_gpu_delegate.so")
MOBILE_FIXES = {
    "ios": "Add the TensorFlowLiteC pod to the app's Podfile. If it is linked statically, set STRIP_STYLE to "
    "non-global, or use the frameworks from `tflite-forge build-ios --linkage dynamic`.",
    "android": "In buildozer.spec, add the AAR from `tflite-forge build-android` to android.add_aars, "
    "or add com.google.ai.edge.litert:litert to android.gradle_dependencies.",
}
GPU_FIXES = {
    "linux": "Use the library from `tflite-forge build-linux --gpu`.",
    "android": "Use the AAR from `tflite-forge build-android --gpu`. "
    "If the app uses Google's library, add com.google.ai.edge.litert:litert-gpu.",
    "windows": "tflite-forge does not build the GPU delegate for Windows, so use the CPU.",
    **dict.fromkeys(("ios", "macos"), "On iOS and macOS, use the Metal delegate."),
}
DESKTOP_FIX = (
    "Install the wheel that `tflite-forge wheels` builds for this operating system and architecture, "
    f"or set {LIBRARY_VARIABLE} or `library=` to the library's path."
)


def list_core_candidates(library: PathLike | None = None) -> tuple[str, ...]:
    """Return the names to pass to the dynamic loader, in order.

    If `library` or `LIBRARY_VARIABLE` is set, that library is the only candidate.
    """
    os_name = system.detect_os()
    library = library or os.environ.get(LIBRARY_VARIABLE)
    if library:
        return (resolve_library(library, DESKTOP_FILENAMES.get(os_name, ANDROID_FILENAMES[0])),)
    if os_name == "ios":
        return _list_framework_candidates("TensorFlowLiteC")
    if os_name == "android":
        return ANDROID_FILENAMES
    bundled_path = BUNDLED_DIRECTORY / DESKTOP_FILENAMES[os_name]
    return (str(bundled_path) if bundled_path.exists() else bundled_path.name,)


def resolve_library(location: PathLike, filename: str) -> str:
    """Return the name to pass to the dynamic loader.

    `location` is a library, or a directory that contains `filename` either directly or in `lib/`.
    """
    directory = Path(location).expanduser()
    if not directory.is_dir():
        return to_loader_name(location)
    path = directory / filename
    if not path.exists():
        path = directory / "lib" / filename
    return str(path.resolve())


def load_core_library(candidates: tuple[str, ...]) -> NativeLibrary:
    fix = MOBILE_FIXES.get(system.detect_os(), DESKTOP_FIX)
    return load_first_library(candidates, "TfLiteModelCreate", "TensorFlow Lite's C library", fix)


def load_gpu_library(core: NativeLibrary) -> NativeLibrary:
    os_name = system.detect_os()
    fallbacks = ANDROID_GPU_FILENAMES if os_name == "android" else ()
    return _find_provider(
        core, "TfLiteGpuDelegateV2Create", fallbacks, "the GPU delegate", GPU_FIXES[os_name]
    )


def load_metal_library(core: NativeLibrary) -> NativeLibrary:
    fallbacks = _list_framework_candidates("TensorFlowLiteCMetal") if system.detect_os() == "ios" else ()
    fix = (
        "Metal requires iOS or macOS. Add the pod's Metal subspec from `tflite-forge build-ios --metal`, "
        "or use the library from `tflite-forge build-macos --metal`."
    )
    return _find_provider(core, "TFLGpuDelegateCreate", fallbacks, "the Metal delegate", fix)


def _find_provider(
    core: NativeLibrary, symbol: str, fallbacks: tuple[str, ...], description: str, fix: str
) -> NativeLibrary:
    """Return `core` if it exports `symbol`, or else the first of `fallbacks` that does."""
    if core.has_symbol(symbol):
        return core
    if not fallbacks:
        raise LibraryError(f"{core.name} was built without {description}: it has no {symbol}.", fix)
    return load_first_library(fallbacks, symbol, description, fix)


def _list_framework_candidates(name: str) -> tuple[str, ...]:
    """A dynamic framework is embedded in the app, and a static framework is part of the app's executable."""
    relative_path = f"Frameworks/{name}.framework/{name}"
    app_directory = Path(sys.executable or "").parent
    return (f"@executable_path/{relative_path}", str(app_directory / relative_path), CURRENT_PROCESS)
