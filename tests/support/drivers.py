"""Fixtures that compile driver.c against each shipped library and run it on the host."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.executed.driver import DRIVER_SOURCE, Driver, create_linux_driver
from tests.support.commands import require_program, run_command, skip_or_fail
from tests.support.fixtures import ANDROID_BUILD, LINUX_BUILD
from tflite_forge.emulator import chips, devices, session
from tflite_forge.emulator.inside import android
from tflite_forge.emulator.inside.tools import Tools
from tflite_forge.recipe.load import load_toolchain

MESA_DIRECTORY = Path("/usr/lib/x86_64-linux-gnu")


def _create_windows_driver(build, directory, request):
    dist = build("build-windows") / "windows-x86_64"
    compiler = require_program("x86_64-w64-mingw32-gcc")
    import_library = dist / "lib/tensorflowlite_c.lib"
    run_command(compiler, DRIVER_SOURCE, f"-I{dist}/include", import_library, "-o", directory / "driver.exe")
    shutil.copy(dist / "lib/tensorflowlite_c.dll", directory)
    variables = {
        "WINEPREFIX": str(directory / "wine"),
        "WINEDEBUG": "-all,err+all",
        "WINEDLLOVERRIDES": "mscoree,mshtml=",
    }
    environment = {**os.environ, **variables}
    wineserver = require_program("wineserver")
    # WINEPREFIX limits `--kill` to the server that this function starts.
    request.addfinalizer(lambda: subprocess.run([wineserver, "--kill"], env=environment, check=False))
    (directory / "wine").mkdir()
    discarded_output = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    subprocess.run([wineserver, "--persistent"], env=environment, check=True, **discarded_output)
    return Driver([require_program("wine"), directory / "driver.exe"], variables, directory)


@pytest.fixture(
    scope="session",
    params=[
        pytest.param("x86_64", marks=pytest.mark.real("linux")),
        # XNNPACK and Ruy select other kernels on a CPU with dot-product and 8-bit matrix instructions.
        pytest.param("cortex-a53", marks=pytest.mark.full("linux-aarch64")),
        pytest.param("max,sve=off", marks=pytest.mark.full("linux-aarch64")),
        pytest.param("windows", marks=pytest.mark.full("windows")),
    ],
)
def driver(request, build, tmp_path_factory):
    directory = tmp_path_factory.mktemp("driver")
    if request.param == "x86_64":
        return create_linux_driver(build("build-linux", "--arch", "x86_64") / "linux-x86_64", directory)
    if request.param == "windows":
        return _create_windows_driver(build, directory, request)
    emulator = [require_program("qemu-aarch64"), "-cpu", request.param, "-L", "/usr/aarch64-linux-gnu"]
    dist = build("build-linux", "--arch", "aarch64") / "linux-aarch64"
    return create_linux_driver(dist, directory, "aarch64-linux-gnu-gcc", emulator, request.param)


@pytest.fixture(scope="session")
def opencl_driver(build, pocl, tmp_path_factory):
    directory = build(*LINUX_BUILD, "--gpu") / "linux-x86_64"
    driver = create_linux_driver(directory, tmp_path_factory.mktemp("driver"), flags=["-DUSE_GPU"])
    driver.variables = {name: str(value) for name, value in pocl.items()}
    return driver


@pytest.fixture(scope="session")
def bionic_shim(toolchain, tmp_path_factory):
    """A directory that, in LD_LIBRARY_PATH, lets a host program load an Android x86_64 library."""
    pins = load_toolchain()
    device = devices.create_device(chips.load_chip_table().chips["android-x86_64"], "21")
    sources = {name: toolchain.get_source(name) for name in session.select_sources(pins, device)}
    tools = Tools(toolchain.prefix, sources, tmp_path_factory.mktemp("bionic-shim"), "x86_64")
    return android.ensure_bionic_shim(tools, devices.list_graphics_functions(pins))


@pytest.fixture(scope="session")
def mesa(tmp_path_factory):
    """The environment variables with which an Android library loads Mesa's OpenGL ES and no OpenCL."""
    if not (MESA_DIRECTORY / "libEGL_mesa.so.0").exists():
        skip_or_fail("libegl1, libegl-mesa0, libgles2 and libgl1-mesa-dri")
    directory = tmp_path_factory.mktemp("mesa")
    (directory / "libEGL.so").symlink_to(MESA_DIRECTORY / "libEGL.so.1")
    (directory / "libGLESv3.so").symlink_to(MESA_DIRECTORY / "libGLESv2.so.2")
    return {"LD_LIBRARY_PATH": directory, "EGL_PLATFORM": "surfaceless", "OCL_ICD_VENDORS": directory}


@pytest.fixture(scope="session")
def opengl_driver(build, toolchain, bionic_shim, mesa, tmp_path_factory):
    return create_opengl_driver(
        build(*ANDROID_BUILD) / "android", bionic_shim, mesa, tmp_path_factory.mktemp("driver")
    )


def create_opengl_driver(android_build, bionic_shim, mesa, directory):
    libraries = android_build / "jniLibs/x86_64"
    link_flags = [libraries / "libtensorflowlite_c.so", "-Wl,--allow-shlib-undefined"]
    run_command(
        require_program("cc"),
        "-DUSE_GPU",
        DRIVER_SOURCE,
        f"-I{android_build}/include",
        *link_flags,
        "-o",
        directory / "driver",
    )
    variables = {name: str(value) for name, value in mesa.items()}
    variables["LD_LIBRARY_PATH"] += f":{bionic_shim}:{libraries}"
    return Driver([directory / "driver"], variables, directory)
