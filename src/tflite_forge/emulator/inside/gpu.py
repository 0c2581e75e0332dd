"""The emulated GPU. Arguments: SOCKET_DESCRIPTOR MEMORY_DESCRIPTOR TOOLCHAIN_PREFIX CACHE_DIRECTORY.

It is a separate process, because a shader that accesses memory outside its buffers terminates it.
"""

import ctypes
import mmap
import os
import re
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from . import shaders
from .errors import InvalidModelError, ToolError, UnsupportedFeatureError
from .events import Event, emit_event
from .tools import CORE_COUNT, NATIVE_DIRECTORY, PAGE_SIZE

if TYPE_CHECKING:
    from .coreml import CoreMlModel

MAX_BINDING_COUNT = 31
PROT_NONE = 0


class Texture(ctypes.Structure):
    """The layout of `Texture` in native/gpu.h."""

    _fields_ = (
        ("address", ctypes.c_long),
        ("bytes_per_row", ctypes.c_long),
        ("width", ctypes.c_long),
        ("height", ctypes.c_long),
        ("pixel_format", ctypes.c_long),
        ("usage", ctypes.c_long),
    )


class Bindings(ctypes.Structure):
    """The layout of `Bindings` in native/gpu.h."""

    _fields_ = (("buffers", ctypes.c_void_p * MAX_BINDING_COUNT), ("textures", Texture * MAX_BINDING_COUNT))


@dataclass(frozen=True)
class Shader:
    library: Future[Path]
    has_barriers: bool


class Gpu:
    """Executes the commands that the Metal and Core ML shims send. Offsets refer to the shared memory."""

    def __init__(
        self, socket_descriptor: int, memory_descriptor: int, toolchain_prefix: Path, cache_directory: Path
    ) -> None:
        self._socket_descriptor = socket_descriptor
        self._toolchain_prefix = toolchain_prefix
        self._cache_directory = cache_directory
        # Shaders resolve their math functions in this library, which also links to libc.
        self._libm = ctypes.CDLL("libm.so.6", ctypes.RTLD_GLOBAL)
        self._shared_memory = mmap.mmap(memory_descriptor, 0)
        self._base_address = _get_address(self._shared_memory)
        self._set_protection(self._base_address, len(self._shared_memory), PROT_NONE)
        dispatcher = self._compile_library((NATIVE_DIRECTORY / "dispatch.cc").read_text())
        self._run_kernel = ctypes.CDLL(str(dispatcher), ctypes.RTLD_GLOBAL).dispatch
        self._compiler_pool = ThreadPoolExecutor(CORE_COUNT)
        self._shaders: dict[int, Shader] = {}
        self._models: dict[int, CoreMlModel] = {}
        self._bindings = Bindings()
        self._buffer_sizes: dict[int, int] = {}
        self._shader_id = 0
        self._underflow_checked_dispatches: set[tuple[int, ...]] = set()

    def serve_commands(self) -> None:
        """Execute each line from the socket, which is a command name followed by integer arguments."""
        handlers: dict[str, Callable[..., None]] = {
            "compile": self._compile_shader,
            "begin": self._reset_bindings,
            "use": self._select_shader,
            "buffer": self._bind_buffer,
            "texture": self._bind_texture,
            "copy": self._copy_rows,
            "dispatch": self._dispatch_shader,
            "load_model": self._load_model,
            "predict": self._run_model,
            "answer": self._send_acknowledgement,
        }
        for line in os.fdopen(self._socket_descriptor, closefd=False):
            command, *arguments = line.split()
            handlers[command](*map(int, arguments))

    def _compile_shader(self, shader_id: int) -> None:
        metal_source = Path(f"{shader_id}.metal").read_text(encoding="utf-8")
        library = self._compiler_pool.submit(self._compile_library, shaders.translate_shader(metal_source))
        self._shaders[shader_id] = Shader(library, shaders.has_barriers(metal_source))

    def _reset_bindings(self) -> None:
        self._bindings = Bindings()
        self._buffer_sizes = {}

    def _select_shader(self, shader_id: int) -> None:
        self._shader_id = shader_id

    def _bind_buffer(self, index: int, offset: int, size: int) -> None:
        self._bindings.buffers[index] = self._allow_access(offset, size)
        self._buffer_sizes[index] = size

    def _bind_texture(
        self, index: int, offset: int, bytes_per_row: int, width: int, height: int, *format_and_usage: int
    ) -> None:
        address = self._allow_access(offset, bytes_per_row * height)
        self._bindings.textures[index] = Texture(address, bytes_per_row, width, height, *format_and_usage)

    def _copy_rows(
        self, target_offset: int, target_stride: int, source_offset: int, source_stride: int, row_count: int
    ) -> None:
        target_address = self._allow_access(target_offset, target_stride * row_count)
        source_address = self._allow_access(source_offset, source_stride * row_count)
        for row in range(row_count):
            ctypes.memmove(
                target_address + row * target_stride, source_address + row * source_stride, source_stride
            )

    def _dispatch_shader(self, *dimensions: int) -> None:
        """Run the selected shader. `dimensions` are the threadgroup counts, then the threadgroup size."""
        shader = self._shaders[self._shader_id]
        kernel = ctypes.CDLL(str(shader.library.result())).entry
        emit_event(Event.SHADER_DISPATCH, self._shader_id)
        grid = (ctypes.c_uint * 6)(*dimensions)
        dispatch_key = (self._shader_id, *dimensions)
        if dispatch_key not in self._underflow_checked_dispatches:
            self._underflow_checked_dispatches.add(dispatch_key)
            with self._copy_bindings_after_guard_pages() as guarded_bindings:
                self._run_kernel(kernel, ctypes.byref(guarded_bindings), grid, shader.has_barriers)
        self._run_kernel(kernel, ctypes.byref(self._bindings), grid, shader.has_barriers)

    def _load_model(self, model_id: int) -> None:
        from .coreml import CoreMlModel  # NumPy is installed only for a job that uses Core ML.

        max_version = int(os.environ["NEWEST_COREML"])
        self._models[model_id] = CoreMlModel(Path(f"{model_id}.mlmodelc"), max_version)

    def _run_model(self, model_id: int) -> None:
        self._models[model_id].run_prediction()

    def _send_acknowledgement(self) -> None:
        os.write(self._socket_descriptor, b".")

    def _compile_library(self, cpp_source: str) -> Path:
        return shaders.compile_library(cpp_source, self._toolchain_prefix, self._cache_directory)

    def _set_protection(self, address: int, size: int, protection: int) -> None:
        self._libm.mprotect(ctypes.c_void_p(address), ctypes.c_size_t(size), protection)

    def _allow_access(self, offset: int, size: int) -> int:
        """Make `size` bytes at `offset` readable and writable, and return their address."""
        page_offset = offset // PAGE_SIZE * PAGE_SIZE
        protection = mmap.PROT_READ | mmap.PROT_WRITE
        self._set_protection(self._base_address + page_offset, offset + size - page_offset, protection)
        return self._base_address + offset

    @contextmanager
    def _copy_bindings_after_guard_pages(self) -> Iterator[Bindings]:
        """Yield copies of the bound resources that start at a guard page, to detect buffer underflows.

        A resource in the shared memory ends at a guard page, so it cannot also start at one.
        """
        bindings = Bindings.from_buffer_copy(self._bindings)
        with ExitStack() as stack:

            def copy_resource(address: int, size: int) -> int:
                mapping = stack.enter_context(mmap.mmap(-1, PAGE_SIZE + size + PAGE_SIZE))
                guard_address = _get_address(mapping)
                self._set_protection(guard_address, PAGE_SIZE, PROT_NONE)
                ctypes.memmove(guard_address + PAGE_SIZE, address, size)
                return guard_address + PAGE_SIZE

            for index, size in self._buffer_sizes.items():
                bindings.buffers[index] = copy_resource(bindings.buffers[index], size)
            for texture in bindings.textures:
                if texture.address:
                    texture.address = copy_resource(texture.address, texture.bytes_per_row * texture.height)
            yield bindings


def _get_address(mapping: mmap.mmap) -> int:
    return ctypes.addressof(ctypes.c_char.from_buffer(mapping))


def main(socket_descriptor: str, memory_descriptor: str, toolchain_prefix: str, cache_directory: str) -> None:
    gpu = Gpu(int(socket_descriptor), int(memory_descriptor), Path(toolchain_prefix), Path(cache_directory))
    try:
        gpu.serve_commands()
    except ToolError as error:
        compiler_output = str(error)
        match = re.search(r"error: (.*)", compiler_output)
        diagnostic = match[1] if match else compiler_output
        print(compiler_output)
        emit_event(Event.UNSUPPORTED_FEATURE, f"a feature of a shader ({diagnostic})")
    except InvalidModelError as error:
        cause = f"Core ML would refuse the model that the delegate wrote: {error}."
        print(cause)
        emit_event(Event.INVALID_MODEL, cause)
    except UnsupportedFeatureError as error:
        emit_event(Event.UNSUPPORTED_FEATURE, error)
    except ConnectionError:
        pass  # The app has crashed, and has logged the cause.
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
