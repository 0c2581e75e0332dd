"""The work of dyld: binding symbols between images, and writing the commands that loader.c executes."""

import bisect
import math
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from .errors import LaunchError
from .image import (
    POINTER,
    S_THREAD_LOCAL_REGULAR,
    S_THREAD_LOCAL_VARIABLES,
    S_THREAD_LOCAL_ZEROFILL,
    WEAK_LOOKUP,
    Binding,
    Image,
)
from .tools import CORE_COUNT, NATIVE_DIRECTORY, PAGE_SIZE, Tools

FIRST_IMAGE_ADDRESS = 0x20_0000_0000
IMAGE_STRIDE = 0x1_0000_0000
FIRST_TRAP_ADDRESS = 0x1F_0000_0000
"""The start of an unmapped range. Each unimplemented import is bound to a different address in it."""
TRAP_STRIDE = 0x1000
HOST_SYMBOL_PREFIX = "_host_"
"""The prefix with which the shim imports a function of glibc."""
MAX_EXPORT_NAME_LENGTH = 999
THREAD_VARIABLE_DESCRIPTOR_SIZE = 3 * POINTER.size
"""A descriptor consists of a thunk, a key and an offset."""


@dataclass(frozen=True)
class LoaderCommand:
    """One line of the plan that loader.c reads."""

    operation: str
    address: int
    size: int = 0
    value: int = 0
    symbol: str = "-"

    def format_line(self) -> str:
        return f"{self.operation} {self.address:x} {self.size:x} {self.value:x} {self.symbol}\n"


class AddressSpace:
    """The images of the app's process. It implements `Symbolizer`."""

    def __init__(self, paths: Sequence[Path], tools: Tools, unavailable_imports: Sequence[str]) -> None:
        """Load `paths`, which are in initialization order: the shim is first and the app is last."""
        base_addresses = [FIRST_IMAGE_ADDRESS + index * IMAGE_STRIDE for index in range(len(paths))]
        with ThreadPoolExecutor(CORE_COUNT) as pool:
            self._images = list(pool.map(Image, paths, base_addresses, [tools] * len(paths)))
        self._shim = self._images[0]
        self._app = self._images[-1]
        self._unavailable_imports = set(unavailable_imports)
        glibc_names = (NATIVE_DIRECTORY / "same-as-glibc.txt").read_text().split()
        self._glibc_symbols = {f"_{name}" for name in glibc_names}
        self._trap_addresses: dict[str, int] = {}
        self._host_commands: list[LoaderCommand] = []
        for image in self._images:
            for binding in image.bindings:
                self._bind_symbol(image, binding)

    def write_loader_inputs(self, plan_path: Path, memory_path: Path) -> None:
        commands = []
        with memory_path.open("wb") as memory_file:
            for image_index, image in enumerate(self._images):
                _set_thread_variable_keys(image, image_index)
                if template_command := _create_thread_template_command(image, image_index):
                    commands.append(template_command)
                mapped_size = math.ceil(len(image.memory) / PAGE_SIZE) * PAGE_SIZE
                commands.append(LoaderCommand("map", image.base_address, mapped_size, memory_file.tell()))
                memory_file.write(image.memory.ljust(mapped_size, b"\0"))
        commands += self._iter_startup_commands()
        plan_path.write_text("".join(command.format_line() for command in commands))

    def find_unimplemented_import(self, address: int) -> str | None:
        for symbol, trap_address in self._trap_addresses.items():
            if 0 <= address - trap_address < TRAP_STRIDE:
                return symbol
        return None

    def is_in_shim(self, address: int) -> bool:
        return address in self._shim

    def format_backtrace(self, addresses: Sequence[int]) -> list[str]:
        functions_by_image = {
            image: image.list_functions()
            for image in self._images
            if any(address in image for address in addresses)
        }
        frames = []
        for address in dict.fromkeys(addresses):
            for image, functions in functions_by_image.items():
                next_index = bisect.bisect_right(functions, address, key=lambda function: function[0])
                if address in image and next_index > 0:
                    start_address, name = functions[next_index - 1]
                    frames.append(f"{image.path.name}  {name.removeprefix('_')} + {address - start_address}")
        return frames

    def _bind_symbol(self, image: Image, binding: Binding) -> None:
        named_libraries = [library for library in self._images[1:] if library.path.stem == binding.library]
        search_order = named_libraries or self._images[::-1]
        exporter = next((library for library in search_order if binding.symbol in library.exports), None)
        is_missing_from_os = (
            binding.symbol in self._unavailable_imports
            and exporter in (None, self._shim)
            and image is not self._shim
        )
        is_missing_from_library = bool(named_libraries) and exporter is None
        if is_missing_from_os or is_missing_from_library:
            if not binding.is_optional:
                raise LaunchError(
                    f"Symbol not found: {binding.symbol}, which {image.path.name} needs at launch."
                )
            image.write_pointer(binding.address, 0)
        elif exporter:
            image.write_pointer(binding.address, exporter.exports[binding.symbol] + binding.addend)
        elif binding.library != WEAK_LOOKUP or not image.read_pointer(binding.address):
            self._bind_to_host(image, binding)

    def _bind_to_host(self, image: Image, binding: Binding) -> None:
        """Bind to a trap address, which the loader replaces if the symbol is forwarded to glibc."""
        next_trap_address = FIRST_TRAP_ADDRESS + TRAP_STRIDE * len(self._trap_addresses)
        trap_address = self._trap_addresses.setdefault(binding.symbol, next_trap_address)
        image.write_pointer(binding.address, trap_address)
        symbol = binding.symbol.removesuffix("$DARWIN_EXTSN")
        if symbol in self._glibc_symbols:
            host_symbol = symbol.removeprefix("_")
        elif image is self._shim and symbol.startswith(HOST_SYMBOL_PREFIX):
            host_symbol = symbol.removeprefix(HOST_SYMBOL_PREFIX)
        else:
            return
        command = LoaderCommand("host", binding.address, value=trap_address, symbol=host_symbol)
        self._host_commands.append(command)

    def _iter_startup_commands(self) -> Iterator[LoaderCommand]:
        """Yield the commands that run after every image is mapped."""
        yield from self._host_commands
        for image in self._images:
            for segment in image.segments:
                yield LoaderCommand("protect", segment.address, segment.size, segment.protection)
        for image in self._images[1:]:
            for symbol, address in image.exports.items():
                if len(symbol) <= MAX_EXPORT_NAME_LENGTH:
                    yield LoaderCommand("export", address, symbol=symbol[1:])
        for image in self._images:
            for address in image.iter_initializers():
                yield LoaderCommand("call", address)
        yield LoaderCommand("main", self._app.entry_address)


def _set_thread_variable_keys(image: Image, key: int) -> None:
    for section in image.sections:
        if section.type == S_THREAD_LOCAL_VARIABLES:
            end_address = section.address + section.size
            for descriptor_address in range(section.address, end_address, THREAD_VARIABLE_DESCRIPTOR_SIZE):
                image.write_pointer(descriptor_address + POINTER.size, key)


def _create_thread_template_command(image: Image, key: int) -> LoaderCommand | None:
    """Return the command that registers the initial thread-local data of `image`, if it has any."""
    template_types = (S_THREAD_LOCAL_REGULAR, S_THREAD_LOCAL_ZEROFILL)
    sections = [section for section in image.sections if section.type in template_types]
    if not sections:
        return None
    start_address = sections[0].address
    end_address = sections[-1].address + sections[-1].size
    return LoaderCommand("thread", start_address, end_address - start_address, key)
