"""Finds prebuilt iOS frameworks, and converts their slices to the input of `package_ios`."""

import filecmp
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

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
from tflite_forge.dist.manifest import Pod
from tflite_forge.package import fat, layout, originals
from tflite_forge.package.library import BuiltLibrary
from tflite_forge.package.names import validate_module_name
from tflite_forge.platforms import ios
from tflite_forge.platforms.base import Linkage, Slice

SUPPORTED_SLICES: dict[tuple[str, str], Slice] = {
    (slice_.platform, slice_.arch): slice_ for slice_ in ios.SLICES
}
SYSTEM_FRAMEWORK_PREFIXES = {
    "Accelerate": r"cblas_|vDSP_",
    "CoreFoundation": r"k?CF[A-Z]",
    "CoreML": r"OBJC_CLASS_\$_ML[A-Z]",
    "Foundation": r"(OBJC_(META)?CLASS_\$_)?NS[A-Z]",
    "Metal": r"(OBJC_CLASS_\$_)?MTL[A-Z]",
    "UIKit": r"OBJC_CLASS_\$_UI[A-Z]",
}
"""The symbol prefixes of each framework. Google's module maps omit some frameworks, which breaks linking."""
WEAK_FRAMEWORKS = {"CoreML", "Metal"}
"""The frameworks that Google's podspec links weakly."""


@dataclass(frozen=True)
class _ThinBinary:
    """One single-architecture binary of a framework."""

    content_directory: Path
    """The directory that contains the framework's original binary and headers."""
    path: Path
    facts: SliceFacts

    @property
    def slice(self) -> Slice:
        return replace(SUPPORTED_SLICES[self.facts.platform, self.facts.arch], min_os=self.facts.min_os)


type _Framework = dict[str, _ThinBinary]
"""The binaries of one framework, by slice name."""


def plan_jobs(inputs: PrebuiltInputs) -> list[PrebuiltJob]:
    """Return one job for the static frameworks in `inputs` and one for the dynamic frameworks, if present."""
    frameworks_by_linkage: dict[Linkage, dict[str, _Framework]] = {}
    bundles = dict.fromkeys(bundle for root in inputs.roots for bundle in _find_bundles(root))
    for bundle in bundles:
        for binary in _extract_supported_slices(bundle, inputs):
            linkage: Linkage = "static" if binary.facts.is_static else "dynamic"
            framework = frameworks_by_linkage.setdefault(linkage, {}).setdefault(bundle.stem, {})
            selected_binary = framework.setdefault(binary.slice.name, binary)
            if not filecmp.cmp(selected_binary.path, binary.path, shallow=False):
                raise InputError(
                    f"{selected_binary.content_directory} and {binary.content_directory} contain "
                    f"different builds for {binary.slice.name}.",
                    SINGLE_PATH_HINT,
                )
    return [_create_job(linkage, frameworks, inputs) for linkage, frameworks in frameworks_by_linkage.items()]


def _find_bundles(root: Path) -> Iterator[Path]:
    """Yield the `.framework` directories at or below `root`, which may also be a framework's binary."""
    if root.is_file() and root.parent.name == f"{root.name}.framework":
        root = root.parent
    for directory, subdirectories, _ in os.walk(root):
        subdirectories[:] = sorted(name for name in subdirectories if not originals.is_ignored_metadata(name))
        if directory.endswith(".framework"):
            subdirectories.clear()
            yield Path(directory)


def _extract_supported_slices(bundle: Path, inputs: PrebuiltInputs) -> Iterator[_ThinBinary]:
    content_directory = next(bundle.glob("Versions/A"), bundle)
    binary_path = content_directory / bundle.stem
    if not binary_path.is_file():
        raise InputError(
            f"{bundle} has no binary called {bundle.stem}.",
            "A framework and its binary must have the same name. "
            "If the directory was renamed, restore its original name.",
        )
    if not any(_list_c_api_exports(facts) for facts in read_slices(binary_path)):
        inputs.notes.append(f"Left out {bundle.name}: it exports no TensorFlow Lite function.")
        return
    for thin_path in fat.split_fat_binary(binary_path, inputs.create_directory() / "thin"):
        facts, *extra_slices = read_slices(thin_path)
        if (facts.platform, facts.arch) in SUPPORTED_SLICES and not extra_slices:
            yield _ThinBinary(content_directory, thin_path, facts)
        else:
            inputs.notes.append(
                f"Left out the {facts.platform} {facts.arch} slice of {bundle.name}: "
                "only arm64 iOS devices and 64-bit simulators are supported."
            )


def _create_job(linkage: Linkage, frameworks: dict[str, _Framework], inputs: PrebuiltInputs) -> PrebuiltJob:
    core_name = _find_core_name(linkage, frameworks)
    libraries = [
        _create_built_library(name, core_name, list(frameworks[name].values()), inputs)
        for name in (core_name, *sorted(frameworks.keys() - {core_name}))
    ]
    core_binary = next(iter(frameworks[core_name].values()))
    declared_version = originals.read_declared_version(core_binary.content_directory)
    runtime_version = detect_runtime_version(core_binary.path, inputs.request, declared_version)
    return create_prebuilt_job(ios.create_target(linkage=linkage), runtime_version, libraries, inputs.request)


def _find_core_name(linkage: Linkage, frameworks: dict[str, _Framework]) -> str:
    """Return the name of the only framework that exports `CORE_SYMBOL`."""
    core_names = [
        name
        for name, framework in frameworks.items()
        if any(CORE_SYMBOL in binary.facts.exports for binary in framework.values())
    ]
    if not core_names:
        raise InputError(
            f"{', '.join(frameworks)} needs the core framework, "
            f"but no {linkage} framework exports {CORE_SYMBOL}.",
            "Add --path with the TensorFlowLiteC framework of the same build.",
        )
    if len(core_names) > 1:
        raise InputError(
            f"{' and '.join(core_names)} each export {CORE_SYMBOL}, "
            "but an app can link only one TensorFlow Lite runtime.",
            SINGLE_PATH_HINT,
        )
    return core_names[0]


def _create_built_library(
    name: str, core_name: str, binaries: Sequence[_ThinBinary], inputs: PrebuiltInputs
) -> BuiltLibrary:
    content_directory = binaries[0].content_directory
    license_directory = _collect_licenses(name, content_directory, inputs)
    header_directory = inputs.create_directory()
    layout.copy_files(originals.list_content_files(content_directory / "Headers"), header_directory)
    exports = {symbol for binary in binaries for symbol in _list_c_api_exports(binary.facts)}
    subspec = "Core" if name == core_name else validate_module_name(name).removeprefix(core_name)
    return BuiltLibrary(
        name,
        {binary.slice: binary.path for binary in binaries},
        header_directory,
        license_directory,
        tuple(sorted(exports)),
        _create_pod(subspec, binaries),
        originals={binary.slice: binary.content_directory for binary in binaries},
    )


def _collect_licenses(name: str, content_directory: Path, inputs: PrebuiltInputs) -> Path:
    """Copy the licence files in and next to the framework `name` to a new directory, and return its path."""
    xcframeworks = (path for path in content_directory.parents if path.suffix == ".xcframework")
    bundle = next(xcframeworks, content_directory)
    search_directories = [content_directory, bundle]
    if any(bundle.parent.is_relative_to(root) for root in inputs.roots):
        search_directories.append(bundle.parent)
    license_files = find_license_files(search_directories, inputs.request)
    if not license_files and not (content_directory / layout.FRAMEWORK_LICENSES).is_dir():
        inputs.notes.append(f"{name} has no licence text. Add a licence file with --license.")
    license_directory = inputs.create_directory()
    layout.copy_files(license_files, license_directory)
    return license_directory


def _create_pod(subspec: str, binaries: Sequence[_ThinBinary]) -> Pod:
    imported_symbols = {symbol for binary in binaries for symbol in binary.facts.undefined}
    system_frameworks = {
        name
        for name, prefix_pattern in SYSTEM_FRAMEWORK_PREFIXES.items()
        if any(re.match(prefix_pattern, symbol) for symbol in imported_symbols)
    }
    system_frameworks |= originals.read_linked_frameworks(binaries[0].content_directory)
    strong_frameworks = tuple(sorted(system_frameworks - WEAK_FRAMEWORKS))
    weak_frameworks = tuple(sorted(system_frameworks & WEAK_FRAMEWORKS))
    return Pod(subspec, ("c++",), strong_frameworks, weak_frameworks)


def _list_c_api_exports(facts: SliceFacts) -> list[str]:
    return list(facts.exports.iter_with_prefix(*C_API_PREFIXES))
