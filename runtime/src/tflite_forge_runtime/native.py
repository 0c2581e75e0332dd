"""Loading of shared libraries, and binding of their functions to C types."""

from __future__ import annotations

import contextlib
import ctypes
import os
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Union

from tflite_forge_runtime.errors import LibraryError

PathLike = Union[str, "os.PathLike[str]"]
CURRENT_PROCESS = "the process itself"
"""The library name that selects the global symbols of the running process. Error messages show it."""


class _DlInfo(ctypes.Structure):
    _fields_ = (("file", ctypes.c_char_p), ("unused", ctypes.c_void_p * 3))


class NativeLibrary:
    """A shared library that stays loaded until the process exits."""

    def __init__(self, name: str, required_symbol: str, mode: int = ctypes.DEFAULT_MODE) -> None:
        """Raise `OSError` if `name` cannot be loaded or does not export `required_symbol`."""
        self.name = name
        self._dll = ctypes.CDLL(None if name == CURRENT_PROCESS else name, mode)
        if not self.has_symbol(required_symbol):
            raise OSError(f"the library does not export {required_symbol}")
        self.path = self._find_defining_file(required_symbol)
        self.fingerprint = compute_file_fingerprint(self.path)

    def has_symbol(self, symbol: str) -> bool:
        return hasattr(self._dll, symbol)

    def bind_function(self, symbol: str, result_type: Any, *argument_types: Any) -> Any:
        try:
            function = self._dll[symbol]
        except AttributeError as error:
            raise LibraryError(
                f"{self.name} does not export {symbol} ({error}).",
                "Use a library from tflite-forge, or another build of TensorFlow Lite 2.14 or newer. In an "
                "iOS app, embed the dynamic framework or set STRIP_STYLE to non-global.",
            ) from None
        function.restype = result_type
        function.argtypes = argument_types
        return function

    def _find_defining_file(self, symbol: str) -> Path:
        info = _DlInfo()
        if sys.platform != "win32":
            with contextlib.suppress(AttributeError):
                ctypes.CDLL(None).dladdr(ctypes.cast(self._dll[symbol], ctypes.c_void_p), ctypes.byref(info))
        return Path(os.fsdecode(info.file) if info.file else self.name)


def create_callback(pointer_type: Any, function: Callable[..., object]) -> Any:
    """Return a C pointer to `function`.

    Where ctypes cannot create callbacks, as in kivy-ios, return a null pointer, which is falsy.
    """
    try:
        return pointer_type(function)
    except MemoryError:
        return pointer_type()


def compute_file_fingerprint(path: Path) -> str:
    """Return a string that changes when the file at `path` changes.

    A library inside an APK has no file, but each installation has a new `path`, so that is sufficient.
    """
    try:
        status = path.stat()
    except OSError:
        return str(path)
    return f"{path.resolve()} {status.st_size} {status.st_mtime_ns}"


def to_loader_name(library: PathLike) -> str:
    """Return the absolute path of `library` if it is a file, or else `library` unchanged.

    Dynamic loaders do not search the working directory.
    """
    path = Path(library).expanduser()
    return str(path.resolve()) if path.is_file() else os.fspath(library)


def load_first_library(
    candidates: Iterable[str],
    required_symbol: str,
    description: str,
    fix: str,
    mode: int = ctypes.DEFAULT_MODE,
) -> NativeLibrary:
    """Return the first of `candidates` that loads and exports `required_symbol`, or raise `LibraryError`."""
    reasons = []
    for name in candidates:
        try:
            return NativeLibrary(name, required_symbol, mode)
        except (OSError, ValueError) as error:
            reasons.append(f"\n  {error}" if name in str(error) else f"\n  {name}: {error}")
    raise LibraryError(f"Cannot load {description}:{''.join(reasons)}", fix)
