"""Wheels of the runtime package: a pure wheel, and a platform wheel for each desktop build."""

import glob
import hashlib
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, override

import msgspec
from hatchling.builders.wheel import WheelBuilder

from tflite_forge import platforms
from tflite_forge.core.data_files import load_toml
from tflite_forge.core.errors import InputError, VerificationError
from tflite_forge.core.paths import get_data_directory
from tflite_forge.core.versions import max_version, parse_version
from tflite_forge.dist import manifest as manifests
from tflite_forge.dist.manifest import Manifest
from tflite_forge.dist.ownership import replace_output_atomically
from tflite_forge.package.layout import DESKTOP_LICENSES
from tflite_forge.platforms.base import Slice

WHEELS_DIRECTORY = "wheels"
PACKAGE_NAME = "tflite_forge_runtime"
CORE_LIBRARY_NAME = "tensorflowlite_c"
MARKER_FILENAME = "made-by-tflite-forge"
WINDOWS_TAGS = {"x86_64": "win_amd64", "aarch64": "win_arm64"}
MIN_ARM_MACOS_VERSION = (11, 0, 0)
_EXCLUDED_SOURCE_PATTERNS = (".*", "__pycache__", "lib")


class _Pyproject(msgspec.Struct):
    project: dict[str, Any]


@dataclass(frozen=True)
class Wheel:
    platform: str
    """The platform tag."""
    libraries: Mapping[str, bytes] = field(default_factory=dict)
    licenses: Mapping[str, bytes] = field(default_factory=dict)

    @property
    def tag(self) -> str:
        return f"py3-none-{self.platform}"

    @property
    def filename(self) -> str:
        return f"{PACKAGE_NAME}-{_read_project_metadata()['version']}-{self.tag}.whl"


def plan_wheels(dist_directory: Path, allow_selective: bool = False) -> list[Wheel]:
    """Return the pure wheel, and a wheel for each desktop build of TensorFlow Lite in `dist_directory`."""
    wheels = [Wheel("any")]
    for build_directory in manifests.find_build_directories(dist_directory):
        manifest = manifests.read_manifest(build_directory)
        core = next((library for library in manifest.libraries if library.name == CORE_LIBRARY_NAME), None)
        if core and core.slices and platforms.get_slice_platform(core.slices[0]).packager == "desktop":
            _validate_build(manifest, build_directory, allow_selective)
            wheels.append(_plan_desktop_wheel(manifest, build_directory, core.slices))
    return wheels


def write_wheels(wheels: Sequence[Wheel], dist_directory: Path) -> list[Path]:
    """Replace the `wheels` subdirectory of `dist_directory` with `wheels`, and return their paths."""
    output_directory = dist_directory / WHEELS_DIRECTORY
    with replace_output_atomically(output_directory, _list_generated_wheels) as staging_directory:
        for wheel in wheels:
            _build_wheel(wheel, staging_directory)
    return [output_directory / wheel.filename for wheel in wheels]


def _list_generated_wheels(directory: Path) -> dict[str, str]:
    """List the replaceable wheels in `directory`. Each is its own ownership record, so its hash is empty."""
    return {path.name: "" for path in directory.glob(f"{PACKAGE_NAME}-*.whl") if _is_generated_wheel(path)}


def _is_generated_wheel(path: Path) -> bool:
    """Return whether the marker file in the wheel at `path` matches the tag in its filename.

    A tool that repairs or retags a wheel changes the filename, so its output does not match.
    """
    name, version, *tag_parts = path.stem.split("-")
    try:
        with zipfile.ZipFile(path) as archive:
            dist_info = zipfile.Path(archive, f"{name}-{version}.dist-info/")
            # Version 0.1.0 wrote this field instead of the marker file.
            if "Generator: tflite-forge\n" in (dist_info / "WHEEL").read_text():
                return True
            return (dist_info / "extra_metadata" / MARKER_FILENAME).read_text() == "-".join(tag_parts)
    except OSError, KeyError, ValueError, zipfile.BadZipFile, zlib.error:
        return False


def get_platform_tag(slices: Sequence[Slice]) -> str:
    """Return the wheel platform tag of a library that contains `slices`."""
    first_slice = slices[0]
    if first_slice.platform == "windows":
        return WINDOWS_TAGS[first_slice.arch]
    if first_slice.platform == "linux":
        major, minor, _ = parse_version(first_slice.min_os)
        return f"manylinux_{major}_{minor}_{first_slice.arch}"
    # Every Arm Mac runs macOS 11 or later, so a universal wheel can declare its Intel slice's lower minimum.
    min_os_versions = [
        slice_.min_os
        for slice_ in slices
        if slice_.arch != "arm64" or parse_version(slice_.min_os) > MIN_ARM_MACOS_VERSION
    ]
    major, minor, _ = (
        parse_version(max_version(min_os_versions)) if min_os_versions else MIN_ARM_MACOS_VERSION
    )
    if major >= MIN_ARM_MACOS_VERSION[0] and minor:
        # For macOS 11 and later, installers recognize only major versions.
        major += 1
        minor = 0
    arch = first_slice.arch if len(slices) == 1 else "universal2"
    return f"macosx_{major}_{minor}_{arch}"


def _validate_build(manifest: Manifest, build_directory: Path, allow_selective: bool) -> None:
    if manifest.target != build_directory.name:
        raise InputError(
            f"{build_directory} contains a copy of the build {manifest.target!r}, under another name.",
            f"Move it out of {build_directory.parent}.",
        )
    if manifest.selective and not allow_selective:
        raise InputError(
            f"{build_directory} is a selective build: "
            "its wheel would run only the models that it was built for.",
            "Rebuild it with all operators, or pass --allow-selective.",
        )


def _plan_desktop_wheel(manifest: Manifest, build_directory: Path, slices: Sequence[Slice]) -> Wheel:
    if slices[0].platform != "windows" and not all(slice_.min_os for slice_ in slices):
        raise InputError(
            f"{build_directory / manifests.FILENAME} has a slice without `min_os`, "
            "which the wheel's platform tag requires.",
            manifests.REBUILD_HINT,
        )
    tag = get_platform_tag(slices)
    libraries = {
        Path(library.path).name: _read_verified_file(manifest, build_directory, library.path)
        for library in manifest.libraries
    }
    licenses_prefix = f"{DESKTOP_LICENSES}/"
    licenses = {
        name.removeprefix(licenses_prefix): _read_verified_file(manifest, build_directory, name)
        for name in manifest.files
        if name.startswith(licenses_prefix)
    }
    return Wheel(tag, libraries, licenses)


def _read_verified_file(manifest: Manifest, build_directory: Path, name: str) -> bytes:
    """Return the content of the file `name`. Raise VerificationError unless `manifest` lists its hash."""
    path = build_directory / name
    if path.is_file() and name in manifest.files:
        content = path.read_bytes()
        if hashlib.sha256(content).hexdigest() == manifest.files[name].sha256:
            return content
    raise VerificationError(f"{path} is missing or has changed since it was built.", manifests.REBUILD_HINT)


def _read_project_metadata() -> dict[str, Any]:
    return load_toml(get_data_directory("runtime") / "pyproject.toml", _Pyproject).project


def _build_wheel(wheel: Wheel, output_directory: Path) -> None:
    """Build `wheel` from a temporary copy of the runtime project, with the libraries and licences added."""
    with tempfile.TemporaryDirectory() as temporary_directory:
        project_directory = Path(temporary_directory, "runtime")
        excluded_sources = shutil.ignore_patterns(*_EXCLUDED_SOURCE_PATTERNS)
        shutil.copytree(get_data_directory("runtime"), project_directory, ignore=excluded_sources)
        added_files = {f"src/{PACKAGE_NAME}/lib/{name}": content for name, content in wheel.libraries.items()}
        added_files |= wheel.licenses
        added_files[MARKER_FILENAME] = wheel.tag.encode()
        for name, content in added_files.items():
            path = project_directory / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)

        class TaggedWheelBuilder(WheelBuilder):
            @override
            def get_default_build_data(self) -> dict[str, Any]:
                return super().get_default_build_data() | {
                    "tag": wheel.tag,
                    "pure_python": not wheel.libraries,
                    "extra_metadata": {str(project_directory / MARKER_FILENAME): MARKER_FILENAME},
                }

        license_patterns = [glob.escape(name) for name in wheel.licenses]
        config = {
            "project": _read_project_metadata() | {"license-files": license_patterns},
            "tool": {"hatch": {"build": {"ignore-vcs": True}}},
        }
        builder = TaggedWheelBuilder(str(project_directory), config=config)
        # `build` is a generator, which writes the wheel only when it is consumed.
        list(builder.build(directory=str(output_directory), versions=["standard"]))
