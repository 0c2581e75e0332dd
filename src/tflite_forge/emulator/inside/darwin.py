"""Compiling and linking Mach-O files: the app, and the shim of Apple's system libraries."""

import shutil
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .tools import CORE_COUNT, NATIVE_DIRECTORY, Argument, Tools, compute_cache_key, run_tool

LOADER_FILENAME = "loader"
SHIM_FILENAME = "system"
SHIM_PLATFORMS = {"arm64": "ios", "x86_64": "ios-simulator"}
SHIM_MIN_OS = "12.0"
SHIM_FLAGS = ("-O1", "-fno-builtin", "-fno-objc-convert-messages-to-runtime-calls")
SHIM_SOURCES = (
    "libc.c",
    "threads.c",
    "trampolines.S",
    "objects.m",
    "foundation.m",
    "metal_device.m",
    "metal_commands.m",
    "coreml.m",
)
LIBCXX_SOURCES = {
    "libcxx": "locale ios.instantiations string algorithm ios hash mutex mutex_destructor condition_variable "
    "condition_variable_destructor thread future memory chrono stdexcept system_error error_category "
    "exception new_helpers random call_once verbose_abort optional functional any variant",
    "libcxxabi": "abort_message cxa_aux_runtime cxa_default_handlers cxa_exception cxa_exception_storage "
    "cxa_guard cxa_handlers cxa_personality cxa_virtual fallback_malloc private_typeinfo stdlib_exception "
    "stdlib_new_delete stdlib_stdexcept stdlib_typeinfo",
}
LIBCXX_INCLUDES = ("libcxx/include", "libcxxabi/include", "libcxx/src", "libcxx/libc", "libunwind/include")
LIBCXX_LIBRARY_FLAGS = {"libcxx": [], "libcxxabi": ["-D_LIBCXXABI_BUILDING_LIBRARY"]}
# Zig's copy of libc++ has no __config_site header, so the command line defines its macros.
LIBCXX_FEATURES = {
    **dict.fromkeys(["THREADS", "MONOTONIC_CLOCK", "TERMINAL", "FILESYSTEM", "RANDOM_DEVICE"], 1),
    **dict.fromkeys(["LOCALIZATION", "UNICODE", "WIDE_CHARACTERS"], 1),
    **dict.fromkeys(["MUSL_LIBC", "VENDOR_AVAILABILITY_ANNOTATIONS"], 0),
}
LIBCXX_DEFINES = (
    "_LIBCPP_ABI_VERSION=1 _LIBCPP_ABI_NAMESPACE=__1 _LIBCPP_HARDENING_MODE=_LIBCPP_HARDENING_MODE_NONE "
    "_LIBCPP_ASSERTION_SEMANTIC_DEFAULT=_LIBCPP_ASSERTION_SEMANTIC_IGNORE _LIBCPP_PSTL_BACKEND_SERIAL NDEBUG "
    "_LIBCPP_BUILDING_LIBRARY LIBCXX_BUILDING_LIBCXXABI LIBCXXABI_NON_DEMANGLING_TERMINATE "
    "LIBC_NAMESPACE=__llvm_libc INFINITY=__builtin_inff()"
)
# The linker requires a libSystem. Every symbol that this stub omits is resolved when the app is loaded.
LIBSYSTEM_STUB = """--- !tapi-tbd
tbd-version: 4
targets: [ {target} ]
install-name: /usr/lib/libSystem.B.dylib
exports:
  - targets: [ {target} ]
    symbols: [ dyld_stub_binder ]
...
"""


def link_app(tools: Tools, inputs: Sequence[Argument], platform: str, min_os: str, directory: Path) -> Path:
    """Link the app with `inputs` as Xcode links a Release build, which strips unreferenced code."""
    object_file = directory / "app.o"
    executable = directory / "app"
    compiler = _create_compiler_command(tools, platform, min_os)
    run_tool(*compiler, "-O1", NATIVE_DIRECTORY / "app.m", "-o", object_file)
    _link_macho(tools, platform, min_os, executable, ["-dead_strip", object_file, *inputs])
    return executable


def ensure_system_shim(tools: Tools) -> Path:
    """Return the cached directory that contains the loader and the shim, and build them if necessary."""
    pinned_directories = (tools.prefix, tools.sources["libcxx"], tools.sources["apple_sysroot"])
    libcxx_inputs = [
        " ".join(directory.name for directory in pinned_directories).encode(),
        tools.arch.encode(),
        Path(__file__).read_bytes(),
    ]
    shim_sources = [Path(__file__).with_name("tools.py"), *sorted(NATIVE_DIRECTORY.iterdir())]
    shim_inputs = [*libcxx_inputs, *map(Path.read_bytes, shim_sources)]
    libcxx_directory = tools.cache_directory / f"libcxx-{compute_cache_key(*libcxx_inputs)}"
    shim_directory = tools.cache_directory / f"system-{compute_cache_key(*shim_inputs)}"
    with tools.acquire_build_lock():
        if not all((shim_directory / name).exists() for name in (LOADER_FILENAME, SHIM_FILENAME)):
            print(f"forge-step: Building the emulator for {tools.arch}, which is done once")
            _build_system_shim(tools, shim_directory, libcxx_directory)
    return shim_directory


def _build_system_shim(tools: Tools, shim_directory: Path, libcxx_directory: Path) -> None:
    shutil.rmtree(shim_directory, ignore_errors=True)
    shim_directory.mkdir(exist_ok=True)
    libcxx_directory.mkdir(exist_ok=True)
    platform = SHIM_PLATFORMS[tools.arch]
    compiler = _create_compiler_command(tools, platform, SHIM_MIN_OS)
    shim_units: dict[Path, list[Argument]] = {
        shim_directory / f"{name}.o": [*SHIM_FLAGS, NATIVE_DIRECTORY / name] for name in SHIM_SOURCES
    }
    arguments_by_object = shim_units | _list_libcxx_units(tools, libcxx_directory)

    def compile_unit(object_file: Path) -> None:
        # Clang writes its output atomically, so an object file that exists is complete.
        if not object_file.exists():
            run_tool(*compiler, *arguments_by_object[object_file], "-o", object_file)

    with ThreadPoolExecutor(CORE_COUNT) as pool:
        list(pool.map(compile_unit, arguments_by_object))
    run_tool(
        *tools.create_linux_compiler_command(),
        "-fno-omit-frame-pointer",
        "-rdynamic",
        NATIVE_DIRECTORY / "loader.c",
        "-o",
        shim_directory / LOADER_FILENAME,
    )
    temporary_shim = shim_directory / "unfinished"
    dylib_flags = ["-dylib", "-install_name", f"/emulator/{SHIM_FILENAME}"]
    _link_macho(tools, platform, SHIM_MIN_OS, temporary_shim, [*dylib_flags, *arguments_by_object])
    temporary_shim.rename(shim_directory / SHIM_FILENAME)


def _list_libcxx_units(tools: Tools, output_directory: Path) -> dict[Path, list[Argument]]:
    """Return the compiler arguments for each object file of libc++ and libc++abi."""
    source_root = tools.sources["libcxx"]
    common_flags = [
        "-std=c++23",
        "-nostdinc++",
        "-faligned-allocation",
        *(f"-I{source_root / include}" for include in LIBCXX_INCLUDES),
        *(f"-D_LIBCPP_HAS_{name}={value}" for name, value in LIBCXX_FEATURES.items()),
        *(f"-D{definition}" for definition in LIBCXX_DEFINES.split()),
    ]
    units: dict[Path, list[Argument]] = {}
    for library, names in LIBCXX_SOURCES.items():
        for name in names.split():
            # The delegate spends its time in std::string. The other files compile much faster at -O0.
            optimization_flag = "-O1" if name == "string" else "-O0"
            units[output_directory / f"{name}.o"] = [
                *common_flags,
                *LIBCXX_LIBRARY_FLAGS[library],
                optimization_flag,
                source_root / library / f"src/{name}.cpp",
            ]
    return units


def _create_compiler_command(tools: Tools, platform: str, min_os: str) -> list[Argument]:
    os_name, separator, environment = platform.partition("-")
    header_directory = tools.sources["apple_sysroot"] / "include" / "any-darwin-any"
    return [
        tools.get_program("clang-21"),
        f"--target={tools.arch}-apple-{os_name}{min_os}{separator}{environment}",
        "--no-default-config",
        "-nostdlibinc",
        "-fno-stack-protector",
        "-w",
        "-c",
        f"-idirafter{header_directory}",
    ]


def _link_macho(tools: Tools, platform: str, min_os: str, output: Path, inputs: Sequence[Argument]) -> None:
    stub = output.with_name("libSystem.tbd")
    stub.write_text(LIBSYSTEM_STUB.format(target=f"{tools.arch}-{platform}"))
    target_flags = ["-arch", tools.arch, "-platform_version", platform, min_os, min_os]
    linker = tools.get_program("arm64-apple-darwin20.0.0-ld")
    run_tool(linker, *target_flags, "-undefined", "dynamic_lookup", *inputs, stub, "-o", output)
