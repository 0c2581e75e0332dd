"""Reads an Android NDK, and the subset of its sysroot that a recipe is built against."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tflite_forge.core.errors import InputError
from tflite_forge.core.files import compute_json_sha256, compute_sha256, list_files_recursively
from tflite_forge.platforms.android import ABIS
from tflite_forge.platforms.base import Slice

TRIPLES = {
    "aarch64": "aarch64-linux-android",
    "armv7": "arm-linux-androideabi",
    "x86": "i686-linux-android",
    "x86_64": "x86_64-linux-android",
}
NDK_DOWNLOAD_HINT = (
    "Unpack the Linux NDK from https://developer.android.com/ndk/downloads, and pass its directory to --ndk."
)

_REVISION_PATTERN = re.compile(r"(?m)^[ \t]*Pkg\.Revision[ \t]*=[ \t]*([0-9]{1,3}(\.[0-9]{1,12})*)")


@dataclass(frozen=True)
class Ndk:
    directory: Path
    revision: str

    @property
    def major_version(self) -> int:
        return int(self.revision.partition(".")[0])


@dataclass(frozen=True)
class NdkSysroot:
    revision: str
    files: dict[str, Path]
    """The files, by path relative to the sysroot."""
    digest: str


def open_ndk(ndk_path: str) -> Ndk:
    """Read the revision of the NDK at `ndk_path`. Raise InputError if the directory is not an NDK."""
    directory = Path(ndk_path).expanduser()
    properties_path = directory / "source.properties"
    if not properties_path.is_file():
        reason = "it has no source.properties" if directory.is_dir() else "the directory does not exist"
        nested_ndks = sorted(path.parent for path in directory.glob("*/source.properties"))
        fix = NDK_DOWNLOAD_HINT
        if nested_ndks:
            fix = f"Set --ndk to one of the NDKs in that directory, such as {nested_ndks[-1]}."
        raise InputError(f"{directory} is not an Android NDK: {reason}.", fix)
    match = _REVISION_PATTERN.search(properties_path.read_text(encoding="utf-8-sig", errors="replace"))
    if not match:
        raise InputError(
            f"{properties_path} has no valid Pkg.Revision, so the NDK is incomplete.", NDK_DOWNLOAD_HINT
        )
    return Ndk(directory.resolve(), match[1])


def validate_api_levels(ndk: Ndk, sysroot: Path, slices: Sequence[Slice]) -> None:
    """Raise InputError unless `sysroot` has libraries for the minimum API level of every slice."""
    for slice_ in slices:
        library_directory = sysroot / "usr" / "lib" / TRIPLES[slice_.arch]
        api_levels = sorted(int(path.name) for path in library_directory.glob("*") if path.name.isdecimal())
        if int(slice_.min_os) in api_levels:
            continue
        fix = NDK_DOWNLOAD_HINT
        if api_levels:
            fix = f"Set --min-sdk to one of {', '.join(map(str, api_levels))}."
        raise InputError(
            f"NDK r{ndk.major_version} cannot build {ABIS[slice_.arch]} for API level {slice_.min_os}.", fix
        )


def read_sysroot(ndk_path: str, slices: Sequence[Slice]) -> NdkSysroot:
    """List the NDK's C headers and system libraries for `slices`. They are the same for every host OS."""
    ndk = open_ndk(ndk_path)
    sysroot = min(ndk.directory.glob("toolchains/llvm/prebuilt/*/sysroot"), default=None)
    if not sysroot:
        raise InputError(
            f"The NDK in {ndk.directory} has no sysroot.", "Set --ndk to NDK r19 or later, or omit --ndk."
        )
    validate_api_levels(ndk, sysroot, slices)
    library_directories = [f"usr/lib/{TRIPLES[slice_.arch]}/{slice_.min_os}" for slice_ in slices]
    files = {}
    for directory in ("usr/include", *library_directories):
        for relative_name, path in list_files_recursively(sysroot / directory).items():
            if not relative_name.startswith("c++/") and path.suffix != ".a":
                files[f"{directory}/{relative_name}"] = path
    digest = compute_json_sha256([(name, compute_sha256(path)) for name, path in files.items()])
    return NdkSysroot(ndk.revision, files, digest)
