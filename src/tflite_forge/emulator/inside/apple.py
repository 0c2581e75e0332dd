"""Preparing an app that links Apple frameworks, for the emulator's Mach-O loader."""

from pathlib import Path

from .darwin import LOADER_FILENAME, SHIM_FILENAME, ensure_system_shim, link_app
from .errors import LaunchError, ToolError
from .launch import PreparedApp
from .process import AddressSpace
from .protocol import LIBRARY_DIRECTORY_NAME, AppSpec
from .tools import Argument, Tools, run_tool

FAT_MAGIC_PREFIX = b"\xca\xfe\xba"
MH_MAGIC_64 = b"\xcf\xfa\xed\xfe"
MH_DYLIB = 6
FILE_TYPE_OFFSET = 12


def prepare_app(app: AppSpec, job_directory: Path, tools: Tools) -> PreparedApp:
    shim_directory = ensure_system_shim(tools)
    print("forge-step: Linking an app")
    libraries = [job_directory / LIBRARY_DIRECTORY_NAME / name for name in app.library_names]
    for library in libraries:
        _remove_other_architectures(library, tools)
    linker_flags: list[Argument] = []
    for symbol in app.kept_symbols:
        linker_flags += ["-u", f"_{symbol}"]
    try:
        executable = link_app(tools, [*linker_flags, *libraries], app.platform, app.min_os, job_directory)
        image_paths = [shim_directory / SHIM_FILENAME, *filter(_is_dylib, libraries), executable]
        address_space = AddressSpace(image_paths, tools, app.unavailable_imports)
    except ToolError as error:
        raise LaunchError(f"An app cannot be linked with it: {error}") from None
    plan_path = job_directory / "plan"
    memory_path = job_directory / "memory"
    address_space.write_loader_inputs(plan_path, memory_path)
    loader_command = tools.create_launch_command(shim_directory / LOADER_FILENAME, app.qemu_cpu, {})
    return PreparedApp([*loader_command, plan_path, memory_path], address_space)


def _remove_other_architectures(library: Path, tools: Tools) -> None:
    """If `library` is a universal binary, replace it with its slice for `tools.arch`."""
    if library.read_bytes().startswith(FAT_MAGIC_PREFIX):
        lipo = tools.get_program("arm64-apple-darwin20.0.0-lipo")
        run_tool(lipo, library, "-thin", tools.arch, "-output", library)


def _is_dylib(library: Path) -> bool:
    content = library.read_bytes()
    return content.startswith(MH_MAGIC_64) and content[FILE_TYPE_OFFSET] == MH_DYLIB
