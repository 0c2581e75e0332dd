"""Bindings for the used part of TensorFlow Lite's C API, and capture of the library's error messages."""

from __future__ import annotations

import ctypes
import functools
import os
import sys
from collections import deque
from ctypes import POINTER, c_char_p, c_int, c_int32, c_size_t, c_void_p
from typing import Any

from tflite_forge_runtime import locate, system
from tflite_forge_runtime.native import NativeLibrary, PathLike, create_callback

STATUS_OK = 0
MAX_MESSAGE_BYTES = 4096
MAX_MESSAGE_COUNT = 12

# Every supported ABI passes a va_list in one pointer-sized argument, which can be forwarded unchanged.
ErrorReporter = ctypes.CFUNCTYPE(None, c_void_p, c_void_p, c_void_p)

PROTOTYPES: dict[str, tuple[Any, ...]] = {
    "Version": (c_char_p,),
    "ModelCreate": (c_void_p, c_void_p, c_size_t),
    "ModelCreateWithErrorReporter": (c_void_p, c_void_p, c_size_t, ErrorReporter, c_void_p),
    "ModelDelete": (None, c_void_p),
    "InterpreterOptionsCreate": (c_void_p,),
    "InterpreterOptionsDelete": (None, c_void_p),
    "InterpreterOptionsSetNumThreads": (None, c_void_p, c_int32),
    "InterpreterOptionsSetErrorReporter": (None, c_void_p, ErrorReporter, c_void_p),
    "InterpreterCreate": (c_void_p, c_void_p, c_void_p),
    "InterpreterDelete": (None, c_void_p),
    "InterpreterModifyGraphWithDelegate": (c_int, c_void_p, c_void_p),
    "InterpreterResizeInputTensor": (c_int, c_void_p, c_int32, POINTER(c_int), c_int32),
    "InterpreterAllocateTensors": (c_int, c_void_p),
    "InterpreterInvoke": (c_int, c_void_p),
    "InterpreterGetInputTensorCount": (c_int32, c_void_p),
    "InterpreterGetInputTensor": (c_void_p, c_void_p, c_int32),
    "InterpreterGetOutputTensorCount": (c_int32, c_void_p),
    "InterpreterGetOutputTensor": (c_void_p, c_void_p, c_int32),
    "InterpreterGetSignatureCount": (c_int32, c_void_p),
    "InterpreterGetSignatureKey": (c_char_p, c_void_p, c_int32),
    "InterpreterGetSignatureRunner": (c_void_p, c_void_p, c_char_p),
    "SignatureRunnerDelete": (None, c_void_p),
    "SignatureRunnerGetInputCount": (c_size_t, c_void_p),
    "SignatureRunnerGetInputName": (c_char_p, c_void_p, c_int32),
    "SignatureRunnerGetInputTensor": (c_void_p, c_void_p, c_char_p),
    "SignatureRunnerGetOutputCount": (c_size_t, c_void_p),
    "SignatureRunnerGetOutputName": (c_char_p, c_void_p, c_int32),
    "SignatureRunnerGetOutputTensor": (c_void_p, c_void_p, c_char_p),
    "SignatureRunnerResizeInputTensor": (c_int, c_void_p, c_char_p, POINTER(c_int), c_int32),
    "SignatureRunnerAllocateTensors": (c_int, c_void_p),
    "SignatureRunnerInvoke": (c_int, c_void_p),
    "TensorRealloc": (None, c_size_t, c_void_p),
}
"""The result type and argument types of each function, by its name without the `TfLite` prefix."""


class Api:
    """The C API of one library. `api.ModelDelete` is `TfLiteModelDelete`, and is bound on first access."""

    def __init__(self, library: NativeLibrary) -> None:
        self.library = library

    def __getattr__(self, name: str) -> Any:
        if name not in PROTOTYPES:
            raise AttributeError(name)
        function = self.library.bind_function(f"TfLite{name}", *PROTOTYPES[name])
        setattr(self, name, function)
        return function

    @functools.cache  # noqa: B019  Each library has one instance, which exists until the process exits.
    def bind_unchecked(self, name: str) -> Any:
        """Bind the function `name`, which returns an int, without argument conversion.

        The call is faster, but every argument must be a ctypes instance.
        """
        function = self.library.bind_function(f"TfLite{name}", c_int)
        function.argtypes = None
        return function

    @property
    def version(self) -> str:
        return decode_string(self.Version())


def load_api(library: PathLike | None = None) -> Api:
    """Return the API of `library`. Each name is resolved only once, because the library stays loaded."""
    location = os.fspath(library or os.environ.get(locate.LIBRARY_VARIABLE, ""))
    is_relative = location and not os.path.isabs(location)  # noqa: PTH117
    working_directory = os.getcwd() if is_relative else ""  # noqa: PTH109
    return _resolve_api(location, working_directory, system.detect_os())


@functools.cache
def _resolve_api(location: str, *_cache_key: str) -> Api:
    """`_cache_key` has the other values that the resolution of `location` depends on."""
    return _create_api(locate.list_core_candidates(location))


@functools.cache
def _create_api(candidates: tuple[str, ...]) -> Api:
    return Api(locate.load_core_library(candidates))


def decode_string(value: bytes | None) -> str:
    return (value or b"").decode(errors="replace")


@functools.cache
def _bind_vsnprintf() -> Any:
    function = ctypes.pythonapi["PyOS_vsnprintf"] if sys.platform == "win32" else ctypes.CDLL(None).vsnprintf
    function.argtypes = (c_char_p, c_size_t, c_void_p, c_void_p)
    return function


class MessageBuffer:
    """Captures TensorFlow Lite's error messages for exceptions, so that they do not go to standard error."""

    def __init__(self) -> None:
        messages: deque[str] = deque(maxlen=MAX_MESSAGE_COUNT)

        def append_message(_user_data: int, format_string: int, arguments: int) -> None:
            buffer = ctypes.create_string_buffer(MAX_MESSAGE_BYTES)
            _bind_vsnprintf()(buffer, MAX_MESSAGE_BYTES, format_string, arguments)
            messages.append(decode_string(buffer.value).strip())

        self.messages = messages
        self.reporter = create_callback(ErrorReporter, append_message)

    def pop_messages(self) -> str:
        """Empty the buffer and return its distinct messages, as indented lines to append to a sentence."""
        if not self.reporter:
            return "\n  TensorFlow Lite's message is in the system log."
        text = "\n".join(dict.fromkeys(self.messages))
        self.messages.clear()
        return "".join(f"\n  {line}" for line in text.splitlines() if line)
