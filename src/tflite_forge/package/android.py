"""Packaging of Android shared libraries: `jniLibs/`, headers, a zip archive, and an AAR with Prefab."""

import io
import json
import re
import zipfile
from collections.abc import Sequence
from pathlib import Path

from tflite_forge.binary import read_slices
from tflite_forge.core.files import list_files_recursively
from tflite_forge.core.templating import render_template
from tflite_forge.core.versions import normalize_version
from tflite_forge.core.zips import write_zip
from tflite_forge.dist.manifest import Library, Manifest
from tflite_forge.package.layout import DESKTOP_LICENSES, SYMBOLS_ARCHIVE_SUFFIX, copy_files
from tflite_forge.package.library import BuiltLibrary
from tflite_forge.package.names import validate_library_name
from tflite_forge.platforms.android import ABIS, MIN_API_LEVEL
from tflite_forge.platforms.base import Slice, Target

JNI_LIBS_DIRECTORY = "jniLibs"
MIN_NDK_VERSION = 19
TENSORFLOW_HEADER_PREFIX = "tensorflow/lite/"
SHARED_STL = "libc++_shared.so"
OPENCL_LIBRARIES = ("libOpenCL.so", "libOpenCL-car.so", "libOpenCL-pixel.so", "libvndksupport.so")
"""The libraries that the GPU delegate loads OpenCL from. It uses the last to open a vendor library."""

ArchiveMembers = dict[str, Path | bytes]
_NDK_NOTE_PATTERN = re.compile(rb"Android\0.{4}r([0-9]{2})", re.DOTALL)


def package_android(
    libraries: Sequence[BuiltLibrary], draft_manifest: Manifest, target: Target, output_directory: Path
) -> list[Library]:
    """Write `libraries` and their archives to `output_directory`, and return their manifest entries.

    A library without exports, such as libc++_shared.so, is only a dependency and gets no entry.
    """
    archive_stem = f"{validate_library_name(libraries[0].name)}-{draft_manifest.target}"
    for library in libraries:
        binaries = {_get_jni_path(library, slice_): path for slice_, path in library.binaries.items()}
        copy_files(binaries, output_directory / JNI_LIBS_DIRECTORY)
        copy_files(list_files_recursively(library.headers), output_directory / "include")
        copy_files(list_files_recursively(library.licenses), output_directory / DESKTOP_LICENSES)
    write_zip(output_directory / f"{archive_stem}.zip", list_files_recursively(output_directory))
    aar_members = _collect_aar_members(libraries, draft_manifest, output_directory)
    write_zip(output_directory / f"{archive_stem}.aar", aar_members)
    # The Play Console and Crashlytics read debug symbols in this layout.
    debug_symbols = {
        f"{_get_jni_path(library, slice_)}.dbg": path
        for library in libraries
        for slice_, path in library.side_files.items()
    }
    if debug_symbols:
        write_zip(output_directory / f"{archive_stem}{SYMBOLS_ARCHIVE_SUFFIX}", debug_symbols)
    return [
        Library(
            name=library.name,
            path=JNI_LIBS_DIRECTORY,
            archive=f"{archive_stem}.zip",
            slices=tuple(sorted(library.binaries)),
            exports=library.exports,
        )
        for library in libraries
        if library.exports
    ]


def _get_jni_path(library: BuiltLibrary, slice_: Slice) -> str:
    return f"{ABIS[slice_.arch]}/lib{validate_library_name(library.name)}.so"


def _get_api_level(slice_: Slice) -> int:
    return int(slice_.min_os or MIN_API_LEVEL)


def _collect_aar_members(
    libraries: Sequence[BuiltLibrary], draft_manifest: Manifest, output_directory: Path
) -> ArchiveMembers:
    core_library = libraries[0]
    android_manifest = render_template(
        "android/AndroidManifest.xml.j2",
        # Gradle rejects two libraries with the same namespace, so this is not Google's org.tensorflow.lite.
        namespace="tflite_forge.lib" + re.sub(r"\W", "_", core_library.name),
        min_sdk=max(_get_api_level(slice_) for library in libraries for slice_ in library.binaries),
        optional_libraries=OPENCL_LIBRARIES,
    )
    members: ArchiveMembers = {
        "AndroidManifest.xml": android_manifest.encode(),
        "classes.jar": core_library.classes or _create_empty_jar(),
        "R.txt": b"",
    }
    if core_library.classes:
        members["proguard.txt"] = _format_keep_rules(core_library.classes)
    members |= _collect_aar_headers(output_directory / "include")
    for directory_name, prefix in ((JNI_LIBS_DIRECTORY, "jni"), (DESKTOP_LICENSES, "META-INF/licenses")):
        for name, path in list_files_recursively(output_directory / directory_name).items():
            members[f"{prefix}/{name}"] = path
    if any(list_files_recursively(library.headers) for library in libraries):
        members |= _collect_prefab_package(libraries, draft_manifest.runtime_version)
    return members


def _create_empty_jar() -> bytes:
    buffer = io.BytesIO()
    zipfile.ZipFile(buffer, "w").close()
    return buffer.getvalue()


def _format_keep_rules(jar_path: Path) -> bytes:
    """Return ProGuard rules that keep the classes of `jar_path`, which JNI and reflection look up by name."""
    with zipfile.ZipFile(jar_path) as archive:
        packages = sorted({name.rpartition("/")[0].replace("/", ".") for name in archive.namelist()})
    return "".join(f"-keep class {package}.* {{ *; }}\n" for package in packages).encode()


def _collect_aar_headers(include_directory: Path) -> ArchiveMembers:
    """Return the AAR's `headers/` members, with a forwarding header under `tflite/` for each TensorFlow one.

    Plugins extract these paths from Google's AAR, in which LiteRT renamed `tensorflow/lite` to `tflite`.
    """
    headers = list_files_recursively(include_directory)
    forwarding_headers: ArchiveMembers = {
        f"headers/tflite/{name.removeprefix(TENSORFLOW_HEADER_PREFIX)}": f'#include "{name}"\n'.encode()
        for name in headers
        if name.startswith(TENSORFLOW_HEADER_PREFIX)
    }
    return forwarding_headers | {f"headers/{name}": path for name, path in headers.items()}


def _collect_prefab_package(libraries: Sequence[BuiltLibrary], runtime_version: str) -> ArchiveMembers:
    metadata = {
        "schema_version": 1,
        "name": libraries[0].name,
        "version": normalize_version(runtime_version),
        "dependencies": [],
    }
    members: ArchiveMembers = {"prefab/prefab.json": _encode_json(metadata)}
    for library in libraries:
        if library.exports:
            for name, content in _collect_prefab_module(library).items():
                members[f"prefab/modules/{library.name}/{name}"] = content
    return members


def _collect_prefab_module(library: BuiltLibrary) -> ArchiveMembers:
    metadata = {"export_libraries": [], "library_name": f"lib{library.name}"}
    members: ArchiveMembers = {"module.json": _encode_json(metadata)}
    members |= {f"include/{name}": path for name, path in list_files_recursively(library.headers).items()}
    for slice_, binary_path in library.binaries.items():
        abi_directory = f"libs/android.{ABIS[slice_.arch]}"
        members[f"{abi_directory}/lib{library.name}.so"] = binary_path
        members[f"{abi_directory}/abi.json"] = _encode_json(_read_abi_metadata(slice_, binary_path))
    return members


def _read_abi_metadata(slice_: Slice, binary_path: Path) -> dict[str, object]:
    """Return the content of Prefab's `abi.json` for `binary_path`.

    Prefab rejects a shared library whose `stl` is `c++_static`. A static STL behind a C API is `none`.
    """
    ndk_note = _NDK_NOTE_PATTERN.search(binary_path.read_bytes())
    return {
        "abi": ABIS[slice_.arch],
        "api": _get_api_level(slice_),
        "ndk": int(ndk_note[1]) if ndk_note else MIN_NDK_VERSION,
        "stl": "c++_shared" if SHARED_STL in read_slices(binary_path)[0].needed else "none",
    }


def _encode_json(value: object) -> bytes:
    return f"{json.dumps(value, indent=2)}\n".encode()
