"""Preserving the original files of a prebuilt framework, so that packaging adds only the missing ones."""

import plistlib
import re
from pathlib import Path
from typing import Any
from xml.parsers.expat import ExpatError

from tflite_forge.audit.privacy import get_declared_categories
from tflite_forge.core.errors import InputError
from tflite_forge.core.files import list_files_recursively
from tflite_forge.core.versions import max_version
from tflite_forge.package import layout, plists

INFO_PLIST = "Info.plist"
_BINARY_DERIVED_KEYS = ("CFBundleExecutable", "CFBundlePackageType", "CFBundleSupportedPlatforms")
_VERSION_KEYS = ("CFBundleShortVersionString", "CFBundleVersion", "MinimumOSVersion")
_ACCESSED_APIS_KEY = "NSPrivacyAccessedAPITypes"


def is_ignored_metadata(name: str) -> bool:
    """Return whether `name` is Finder or version control metadata, or a code signature.

    A signature is ignored because adding a file to the bundle invalidates it.
    """
    return name.startswith(".") or name in ("__MACOSX", "_CodeSignature")


def list_content_files(directory: Path) -> dict[str, Path]:
    """Return the files under `directory` by relative path, without ignored metadata.

    A symbolic link whose target is outside `directory` is excluded, so that the target is not released.
    """
    resolved_directory = directory.resolve()
    return {
        name: path
        for name, path in list_files_recursively(directory).items()
        if not any(map(is_ignored_metadata, name.split("/")))
        and path.resolve().is_relative_to(resolved_directory)
    }


def read_declared_version(framework_directory: Path) -> str:
    """Return the framework's `CFBundleShortVersionString`, or an empty string if it declares none."""
    return str(_read_plist(framework_directory / INFO_PLIST).get("CFBundleShortVersionString", ""))


def read_linked_frameworks(framework_directory: Path) -> set[str]:
    """Return the names of the system frameworks that the framework's module map links."""
    module_map_path = framework_directory / layout.MODULE_MAP
    if not module_map_path.is_file():
        return set()
    module_map = module_map_path.read_text(encoding="utf-8", errors="replace")
    names = re.findall(r'^\s*link\s+framework\s+"(\w+)"', module_map, re.MULTILINE)
    return {name for name in names if name != framework_directory.stem and not name.startswith("TensorFlow")}


def restore_original_files(original_directory: Path, packaged_directory: Path) -> None:
    """Overwrite the generated files in `packaged_directory` with those in `original_directory`.

    The binary is not overwritten, and the property lists are merged.
    """
    original_files = list_content_files(original_directory)
    binary_name = packaged_directory.stem
    umbrella_header = f"Headers/{binary_name}.h"
    if layout.MODULE_MAP in original_files and umbrella_header not in original_files:
        (packaged_directory / umbrella_header).unlink()
    merge_functions = {INFO_PLIST: _merge_info_plists, layout.PRIVACY_MANIFEST: _merge_privacy_manifests}
    excluded_names = {binary_name, *merge_functions}
    copied_files = {name: path for name, path in original_files.items() if name not in excluded_names}
    layout.copy_files(copied_files, packaged_directory)
    for name, merge_plists in merge_functions.items():
        original = _read_plist(original_directory / name)
        generated = _read_plist(packaged_directory / name)
        plists.write_plist(packaged_directory / name, merge_plists(original, generated))


def _should_preserve_entry(key: str, value: object) -> bool:
    if key in _VERSION_KEYS:
        return isinstance(value, str) and bool(re.fullmatch(r"[0-9]+(\.[0-9]+){0,2}", value))
    return key not in _BINARY_DERIVED_KEYS and value != ""


def _merge_info_plists(original: dict[str, Any], generated: dict[str, Any]) -> dict[str, Any]:
    merged = generated | {key: value for key, value in original.items() if _should_preserve_entry(key, value)}
    merged["MinimumOSVersion"] = max_version([merged["MinimumOSVersion"], generated["MinimumOSVersion"]])
    return merged


def _merge_privacy_manifests(original: dict[str, Any], generated: dict[str, Any]) -> dict[str, Any]:
    original_categories = get_declared_categories(original)
    entries = []
    if original_categories:
        for entry in original[_ACCESSED_APIS_KEY]:
            if get_declared_categories({_ACCESSED_APIS_KEY: [entry]}):
                entries.append(entry)
    for entry in generated[_ACCESSED_APIS_KEY]:
        if entry["NSPrivacyAccessedAPIType"] not in original_categories:
            entries.append(entry)
    return generated | original | {_ACCESSED_APIS_KEY: entries}


def _read_plist(path: Path) -> dict[str, Any]:
    """Return the dictionary in the property list at `path`, or an empty one if the file does not exist."""
    if not path.is_file():
        return {}
    try:
        content = plistlib.loads(path.read_bytes())
        # The output format is XML, which cannot represent every value of the binary format.
        plistlib.dumps(content)
        if isinstance(content, dict):
            return content
    except ValueError, ExpatError, TypeError, LookupError, AttributeError, OverflowError, RecursionError:
        pass
    raise InputError(
        f"{path} is not a readable property list.", "Repair the file, or delete it to generate a new one."
    )
