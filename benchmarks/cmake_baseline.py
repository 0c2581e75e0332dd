"""Upstream's CMake build of libtensorflowlite_c.so, with the recipe's sources and compiler."""

import shutil

from tests.support.commands import require_program, run_command

# Maps each FetchContent name to the name of the source in the recipe.
FETCH_CONTENT_SOURCES = {
    "abseil-cpp": "abseil",
    "cpuinfo": "cpuinfo",
    "eigen": "eigen",
    "farmhash": "farmhash",
    "flatbuffers": "flatbuffers",
    "fp16_headers": "fp16",
    "gemmlowp": "gemmlowp",
    "ml_dtypes": "ml_dtypes",
    "neon2sse": "neon2sse",
    "ruy": "ruy",
    "xnnpack": "xnnpack",
}


def prepare_sources(toolchain, directory):
    """Copy the sources to `directory`, because CMake writes into them. Return the configure command."""
    source_names = (*FETCH_CONTENT_SOURCES.values(), "fxdiv", "pthreadpool")
    source_trees = {name: toolchain.get_complete_source(name) for name in source_names}
    # CMake requires fft2d files that Chromium's copy omits, and configures protobuf. It compiles neither.
    source_trees["fft2d"] = toolchain.get_released_source("fft2d")
    source_trees["protobuf"] = toolchain.get_source("protobuf")
    for name, source_tree in source_trees.items():
        shutil.copytree(source_tree, directory / name, symlinks=True)
        (directory / name / "LICENSE").touch()  # CMake would download the file if it were missing.

    tensorflow_tree = toolchain.get_complete_source("tensorflow")
    variables = {
        "TENSORFLOW_SOURCE_DIR": tensorflow_tree,
        "CMAKE_BUILD_TYPE": "Release",
        "FETCHCONTENT_FULLY_DISCONNECTED": "ON",
        "XNNPACK_BUILD_ALL_MICROKERNELS": "OFF",
        **_get_compiler_variables(toolchain),
    }
    for content_name, name in (FETCH_CONTENT_SOURCES | {"fft2d": "fft2d", "protobuf": "protobuf"}).items():
        variables[f"FETCHCONTENT_SOURCE_DIR_{content_name.upper()}"] = directory / name
    for name in ("cpuinfo", "fp16", "fxdiv", "pthreadpool"):
        variables[f"{name.upper()}_SOURCE_DIR"] = directory / name
    project_directory = tensorflow_tree / "tensorflow" / "lite" / "c"
    definitions = [f"-D{name}={value}" for name, value in variables.items()]
    return [
        require_program("cmake"),
        "-G",
        "Ninja",
        "-S",
        project_directory,
        "-B",
        directory / "build",
        *definitions,
    ]


def build_library(configure_command, directory, job_count):
    """Configure and build in `directory`, and return the path of the library."""
    run_command(*configure_command)
    run_command(
        require_program("cmake"),
        "--build",
        directory / "build",
        "--target",
        "tensorflowlite_c",
        "--parallel",
        job_count,
    )
    return directory / "build" / "libtensorflowlite_c.so"


def _get_compiler_variables(toolchain):
    flags = toolchain.get_linux_flags()
    c_flags = " ".join(flags.c)
    link_flags = " ".join(flags.link)
    return {
        "CMAKE_C_COMPILER": toolchain.get_tool("clang"),
        "CMAKE_CXX_COMPILER": toolchain.get_tool("clang++"),
        "CMAKE_ASM_FLAGS": c_flags,
        "CMAKE_C_FLAGS": c_flags,
        "CMAKE_CXX_FLAGS": " ".join(flags.cxx),
        "CMAKE_EXE_LINKER_FLAGS": link_flags,
        "CMAKE_SHARED_LINKER_FLAGS": f"{link_flags} -Wl,--undefined-version",
    }
