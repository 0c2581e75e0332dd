"""Helpers that build and run a C program against a packaged Linux library, with pkg-config or CMake."""

import os
import shlex

from tests.support.commands import require_program, run_command

CMAKE_LISTS = """\
cmake_minimum_required(VERSION 3.16)
project(client C)
find_package(tensorflowlite_c {version} CONFIG REQUIRED)
add_executable(client client.c)
target_link_libraries(client PRIVATE tensorflowlite_c::tensorflowlite_c)
"""


def write_client(source_directory, header, version="2.14"):
    program = (
        f'#include <stdio.h>\n#include "{header}"\nint main(void) {{ return puts(TfLiteVersion()) < 0; }}\n'
    )
    (source_directory / "client.c").write_text(program)
    (source_directory / "CMakeLists.txt").write_text(CMAKE_LISTS.format(version=version))


def run_with_pkg_config(prefix, source_directory):
    env = {
        **os.environ,
        "PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig"),
        "LD_LIBRARY_PATH": str(prefix / "lib"),
    }
    flags = run_command(
        require_program("pkg-config"), "--cflags", "--libs", "tensorflowlite_c >= 2.14", env=env
    )
    run_command(require_program("cc"), "client.c", *shlex.split(flags), "-o", "client", cwd=source_directory)
    return run_command(source_directory / "client", env=env).strip()


def run_with_cmake(prefix, source_directory):
    build_directory = source_directory / "build"
    run_command(
        require_program("cmake"),
        "-S",
        source_directory,
        "-B",
        build_directory,
        f"-DCMAKE_PREFIX_PATH={prefix}",
    )
    run_command(require_program("cmake"), "--build", build_directory)
    return run_command(build_directory / "client").strip()
