"""Runs Debian's Python 3.11 for arm64 under QEMU."""

import shutil
from pathlib import Path

from tests.support.commands import require_program, run_command
from tests.support.real_files import get_cached_directory

PYTHON_PACKAGES = ("python3.11-minimal", "libpython3.11-minimal", "libpython3.11-stdlib")
LIBRARY_PACKAGES = ("libc6", "libgcc-s1", "libstdc++6", "libffi8", "libexpat1", "libssl3", "zlib1g")


def get_python_command(cpu):
    """Return the command and the environment variables that start Python on the emulated `cpu`."""
    root = get_cached_directory("debian-arm64-python3.11", _unpack_packages) / "root"
    # LiteRT's cpuinfo crashes if Linux lists a cache of an unrecognized core.
    # QEMU resolves paths under `root` first, so these files override the host's.
    for cache in Path("/sys/devices/system/cpu").glob("cpu*/cache/index2"):
        (root / cache.relative_to("/")).mkdir(parents=True, exist_ok=True)
        (root / cache.relative_to("/") / "size").write_text("0K\n")
    command = [require_program("qemu-aarch64"), "-cpu", cpu, "-L", root, root / "usr/bin/python3.11"]
    return command, {"PYTHONHOME": str(root / "usr")}


def _unpack_packages(directory):
    """Unpack the packages from the host's apt sources. Private lists leave the host's apt state unchanged."""
    (directory / "lists/partial").mkdir(parents=True)
    settings = {"APT::Architecture": "arm64", "APT::Architectures::": "arm64", "Dir::Cache": directory}
    settings |= {"Dir::State::Lists": directory / "lists", "Dir::State::status": "/dev/null"}
    apt = [require_program("apt-get"), *(f"-o{name}={value}" for name, value in settings.items())]
    run_command(*apt, "update")
    run_command(*apt, "download", *PYTHON_PACKAGES, *LIBRARY_PACKAGES, cwd=directory)
    for package in directory.glob("*.deb"):
        run_command(require_program("dpkg-deb"), "--extract", package, directory / "root")
    shutil.rmtree(directory / "lists")
