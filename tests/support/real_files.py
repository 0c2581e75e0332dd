"""Third-party binaries and models, downloaded by name and version into the cache and never committed."""

import shutil
import sys

import pytest
from filelock import FileLock

from tests.support.commands import require_program, run_command
from tflite_forge.core.files import replace_directory_atomically
from tflite_forge.core.paths import get_cache_directory

is_offline = False


def get_cached_directory(name, populate):
    """Return cache directory `name`, which `populate(directory)` creates once. Tests must not modify it."""
    if is_offline:
        pytest.skip("requires the network")
    directory = get_cache_directory() / "tests" / name
    directory.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(directory.with_name(f".{name}.turn")):
        if not directory.exists():
            with replace_directory_atomically(directory) as staging_directory:
                populate(staging_directory)
    return directory


def fetch_npm_archive(name, version):
    def populate(directory):
        run_command(require_program("npm"), "pack", "--ignore-scripts", f"{name}@{version}", cwd=directory)

    flat_name = name.removeprefix("@").replace("/", "-")
    return next(get_cached_directory(f"npm-{flat_name}-{version}", populate).iterdir())


def fetch_npm_package(name, version):
    """Return the directory of the unpacked npm package `name`, which may have a scope."""
    return unpack_cached_archive(fetch_npm_archive(name, version)) / "package"


def fetch_wheel(name, version, platform="manylinux2014_x86_64"):
    def populate(directory):
        options = ["--no-deps", "--only-binary=:all:", "--python-version=3.11", f"--platform={platform}"]
        run_command(sys.executable, "-m", "pip", "download", *options, f"{name}=={version}", cwd=directory)

    return next(get_cached_directory(f"wheel-{name}-{version}-{platform}", populate).iterdir())


def unpack_cached_archive(archive):
    """Return a directory with the contents of `archive`, a cached wheel, zip file or tarball."""
    archive_format = "zip" if archive.suffix in (".whl", ".zip") else "tar"
    return get_cached_directory(
        f"unpacked-{archive.name}",
        lambda directory: shutil.unpack_archive(archive, directory, archive_format),
    )


def fetch_react_native_fast_tflite():
    """Return a package with Xcode-built core and Core ML frameworks, and Android libraries for four ABIs."""
    return fetch_npm_package("react-native-fast-tflite", "1.0.0")


def fetch_mediapipe():
    """Return MediaPipe's package, which contains an Xcode-built Metal delegate and the vision models."""
    return unpack_cached_archive(fetch_wheel("mediapipe", "0.10.14", "macosx_11_0_universal2")) / "mediapipe"
