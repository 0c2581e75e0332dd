"""Fixtures for the pinned toolchain, real builds, Docker and PoCL."""

import functools
from pathlib import Path

import pytest

from tests.support.commands import CHECKOUT, require_program, run_command, run_forge, skip_or_fail
from tflite_forge.runners import engine

POCL = Path("/etc/OpenCL/vendors/pocl.icd")
LINUX_BUILD = ("build-linux", "--arch", "x86_64")
ANDROID_BUILD = ("build-android", "--gpu")
SANITIZED_BUILD = (
    "build-linux",
    "--runner",
    "host",
    "--",
    "--define=sanitize=address",
    "--define=symbols=keep",
)
IOS_ARM64_BUILD = ("build-ios", "--metal", "--coreml", "--arch", "arm64", "--linkage", "static")


@pytest.fixture(scope="session")
def toolchain(heavy_dependency):
    from tests.support.toolchain import Toolchain

    return Toolchain()


@pytest.fixture(scope="session")
def build(heavy_dependency, tmp_path_factory):
    """A function that runs a build task once per test session and returns its output directory.

    For example, `build("build-ios", "--metal")`. Tests share the directory and must not modify it.
    """

    @functools.cache
    def run_build(*arguments):
        output_directory = tmp_path_factory.mktemp("dist")
        return output_directory, run_forge(arguments[0], "--out", output_directory, *arguments[1:])

    def get_output_directory(*arguments):
        output_directory, result = run_build(*map(str, arguments))
        assert result.returncode == 0, result.stdout + result.stderr
        return output_directory

    return get_output_directory


@pytest.fixture(scope="session")
def docker_client(heavy_dependency):
    try:
        return engine.connect_to_engine()
    except engine.EngineUnavailableError:
        skip_or_fail("a Docker engine")


@pytest.fixture(scope="session")
def pocl(tmp_path_factory):
    """The environment variables that make PoCL the only OpenCL device, and report it as a GPU."""
    if not POCL.exists() or not Path("/usr/include/CL/cl.h").exists():
        skip_or_fail("pocl-opencl-icd and opencl-c-headers")
    shim_directory = tmp_path_factory.mktemp("shim")
    source = CHECKOUT / "tests/executed/opencl_shim.c"
    link_flags = ["-Wl,--no-as-needed", "-l:libOpenCL.so.1"]
    run_command(
        require_program("cc"), "-shared", "-fPIC", source, *link_flags, "-o", shim_directory / "libOpenCL.so"
    )
    return {
        "LD_LIBRARY_PATH": shim_directory,
        "OCL_ICD_VENDORS": POCL,
        "POCL_CACHE_DIR": shim_directory / "pocl",
    }
