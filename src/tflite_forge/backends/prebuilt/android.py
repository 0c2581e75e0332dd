"""Finds prebuilt Android libraries, and converts them to the input of `package_android`."""

import filecmp
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from tflite_forge.backends.prebuilt.inputs import (
    C_API_PREFIXES,
    CORE_SYMBOL,
    SINGLE_PATH_HINT,
    PrebuiltInputs,
    PrebuiltJob,
    create_prebuilt_job,
    detect_runtime_version,
    find_license_files,
)
from tflite_forge.binary import SliceFacts, read_slices
from tflite_forge.core.errors import InputError
from tflite_forge.package import layout, originals
from tflite_forge.package.library import BuiltLibrary
from tflite_forge.platforms import android
from tflite_forge.platforms.android import ABIS

C_API_HEADERS = ("tensorflow/lite/c/c_api.h", "tflite/c/c_api.h")
EMPTY_ZIP_BYTES = 22


@dataclass(frozen=True)
class _SharedObject:
    path: Path
    facts: SliceFacts

    @property
    def soname(self) -> str:
        """The soname takes precedence, because a downloaded file may be named after its architecture."""
        return self.facts.install_name or self.path.name

    @property
    def api_symbols(self) -> set[str]:
        return set(self.facts.exports.iter_with_prefix(*C_API_PREFIXES))


type _Library = dict[str, _SharedObject]
"""The shared objects that have the same soname, by architecture."""


def plan_jobs(inputs: PrebuiltInputs) -> list[PrebuiltJob]:
    """Return one job for all the Android libraries in `inputs`, or [] if there are none."""
    files = [path for root in inputs.roots for path in _list_files(root)]
    libraries = _select_libraries(_read_shared_objects(files, inputs), inputs)
    if not libraries:
        return []
    core_soname = _find_core_soname(libraries)
    _validate_core_covers_abis(core_soname, libraries)
    if any(path.name == "classes.jar" and path.stat().st_size > EMPTY_ZIP_BYTES for path in files):
        inputs.notes.append("Left out classes.jar: the AAR provides only the C API, without Java classes.")

    header_directory = inputs.create_directory()
    layout.copy_files(_find_headers(files, inputs), header_directory)
    license_directory = inputs.create_directory()
    root_directories = [root for root in inputs.roots if root.is_dir()]
    layout.copy_files(find_license_files(root_directories, inputs.request), license_directory)
    empty_directory = inputs.create_directory()

    built_libraries = []
    for soname in (core_soname, *sorted(libraries.keys() - {core_soname})):
        library = libraries[soname]
        headers = header_directory if _list_common_exports(library) else empty_directory
        built_libraries.append(_create_built_library(soname, library, headers, license_directory))
    core_object = next(iter(libraries[core_soname].values()))
    runtime_version = detect_runtime_version(core_object.path, inputs.request)
    return [create_prebuilt_job(android.create_target([]), runtime_version, built_libraries, inputs.request)]


def _list_files(root: Path) -> list[Path]:
    return list(originals.list_content_files(root).values()) if root.is_dir() else [root]


def _read_shared_objects(files: list[Path], inputs: PrebuiltInputs) -> list[_SharedObject]:
    """Read the `.so` files among `files`, and skip those that are not for a supported Android ABI."""
    shared_objects = []
    for path in files:
        if path.suffix != ".so":
            continue
        facts = read_slices(path)[0]
        if facts.platform == android.PLATFORM.name and facts.kind == "shared" and facts.arch in ABIS:
            shared_objects.append(_SharedObject(path, facts))
        else:
            inputs.notes.append(f"Left out {path.name}: it is built for {facts.platform} {facts.arch}.")
    return shared_objects


def _select_libraries(candidates: list[_SharedObject], inputs: PrebuiltInputs) -> dict[str, _Library]:
    """Return the TensorFlow Lite libraries and their dependencies, such as libc++_shared.so, by soname."""
    libraries: dict[str, _Library] = {}
    queue = [candidate for candidate in candidates if candidate.api_symbols]
    while queue:
        shared_object = queue.pop(0)
        arch = shared_object.facts.arch
        library = libraries.setdefault(shared_object.soname, {})
        selected_object = library.setdefault(arch, shared_object)
        if not filecmp.cmp(selected_object.path, shared_object.path, shallow=False):
            raise InputError(
                f"{selected_object.path} and {shared_object.path} are different builds of "
                f"{shared_object.soname} for {ABIS[arch]}.",
                SINGLE_PATH_HINT,
            )
        for candidate in candidates:
            is_dependency = candidate.soname in shared_object.facts.needed and candidate.facts.arch == arch
            if is_dependency and arch not in libraries.get(candidate.soname, {}):
                queue.append(candidate)
    for candidate in candidates:
        if candidate.soname not in libraries:
            inputs.notes.append(f"Left out {candidate.soname}: it exports no TensorFlow Lite function.")
    return libraries


def _find_core_soname(libraries: Mapping[str, _Library]) -> str:
    """Return the soname of the only library that exports `CORE_SYMBOL` and is not an alias of another."""
    exporters = [name for name, library in libraries.items() if CORE_SYMBOL in _list_common_exports(library)]
    core_sonames = [
        soname
        for soname in exporters
        if not any(
            shared_object.facts.is_alias_of(*exporters) for shared_object in libraries[soname].values()
        )
    ]
    if not core_sonames:
        raise InputError(
            f"{', '.join(libraries)} needs the core library, but no Android library exports {CORE_SYMBOL}.",
            "Add --path with the libtensorflowlite_c.so or libtensorflowlite_jni.so of the same build.",
        )
    if len(core_sonames) > 1:
        raise InputError(
            f"{' and '.join(core_sonames)} each export {CORE_SYMBOL}, "
            "but an app should load only one TensorFlow Lite runtime.",
            SINGLE_PATH_HINT,
        )
    return core_sonames[0]


def _validate_core_covers_abis(core_soname: str, libraries: Mapping[str, _Library]) -> None:
    for soname, library in libraries.items():
        missing_abis = sorted(ABIS[arch] for arch in library.keys() - libraries[core_soname].keys())
        if missing_abis:
            abi = missing_abis[0]
            raise InputError(
                f"{soname} is present for {abi}, but {core_soname} is not. "
                "Android would select that ABI and fail to load the library.",
                f"Add --path with the {core_soname} for {abi}, or remove the libraries for {abi}.",
            )


def _list_common_exports(library: _Library) -> tuple[str, ...]:
    """Return the C API symbols that every architecture of `library` exports."""
    symbol_sets = [shared_object.api_symbols for shared_object in library.values()]
    return tuple(sorted(set.intersection(*symbol_sets)))


def _create_built_library(
    soname: str, library: _Library, header_directory: Path, license_directory: Path
) -> BuiltLibrary:
    if not (soname.startswith("lib") and soname.endswith(".so")):
        raise InputError(
            f"The soname {soname} does not match lib<name>.so, so Android would not install the library.",
            "Link the library again with a soname of that form.",
        )
    binaries = {
        android.create_slice(arch, shared_object.facts.min_os): shared_object.path
        for arch, shared_object in sorted(library.items())
    }
    name = soname.removeprefix("lib").removesuffix(".so")
    return BuiltLibrary(name, binaries, header_directory, license_directory, _list_common_exports(library))


def _find_headers(files: list[Path], inputs: PrebuiltInputs) -> dict[str, Path]:
    """Return the headers below tensorflow/ and tflite/ in the first include root with upstream's layout."""
    include_roots = [
        path.parents[header.count("/")]
        for path in files
        for header in C_API_HEADERS
        if path.match(f"*/{header}")
    ]
    if not include_roots:
        inputs.notes.append(
            "The AAR has no Prefab package, because no headers were found. "
            f"Add --path with a directory that contains {' or '.join(C_API_HEADERS)}."
        )
        return {}
    # Prefer a Prefab module, because an AAR's headers/ directory may repeat headers under other names.
    include_root = max(include_roots, key=lambda root: root.match("prefab/modules/*/include"))
    headers = {}
    for path in files:
        if not path.is_relative_to(include_root):
            continue
        name = path.relative_to(include_root).as_posix()
        if name.endswith(".h") and name.startswith(("tensorflow/", "tflite/")):
            headers[name] = path
    return headers
