"""A Unity project's packages and settings."""

import re
from pathlib import Path
from typing import NamedTuple

from tflite_forge.core.errors import InputError
from tflite_forge.projects.formats.mappings import get_section, read_json

DEFAULT_PACKAGE = "com.github.asus4.tflite"
PACKAGES_DIRECTORY = "Packages"
CACHE_DIRECTORY = "Library/PackageCache"
SETTINGS_PATH = "ProjectSettings/ProjectSettings.asset"


def find_package(root: Path, name: str) -> Path:
    """Return the package's directory: an embedded one first, then a `file:` dependency, then the cache."""
    packages = root / PACKAGES_DIRECTORY
    source = str(get_section(read_json(packages / "manifest.json"), "dependencies").get(name, ""))
    candidates = [packages / name]
    if source.startswith("file:"):
        candidates.append(packages / source.removeprefix("file:"))
    candidates.extend(
        sorted((root / CACHE_DIRECTORY).glob(f"{name}@*"), key=lambda path: -path.stat().st_mtime)
    )
    for directory in candidates:
        if (directory / "package.json").is_file():
            return directory.resolve()
    if source:
        raise InputError(f"The package {name} has not been fetched.", "Open the project in Unity once.")
    raise InputError(
        f"The Unity project in {root} does not use the package {name}.",
        "Add that package. To get only the libraries, pass a directory under Assets to --into.",
    )


def read_min_ios_version(root: Path) -> str:
    """Return an empty string if the project does not declare one."""
    path = root / SETTINGS_PATH
    match = re.search(rb"iOSTargetOSVersionString: *([0-9.]+)", path.read_bytes()) if path.is_file() else None
    return match[1].decode() if match else ""


class PluginSlot(NamedTuple):
    directory: str
    """The directory below the package's `Plugins`."""
    condition: str
    """The preprocessor condition under which C# is compiled for the target."""


_PLUGIN_SLOTS = {
    "ios": PluginSlot("iOS", "(UNITY_IOS && !UNITY_EDITOR)"),
    "linux-aarch64": PluginSlot("Linux/arm64", "(UNITY_EMBEDDED_LINUX && !UNITY_EDITOR)"),
    "linux": PluginSlot("Linux/x86_64", "UNITY_EDITOR_LINUX || (UNITY_STANDALONE_LINUX && !UNITY_EDITOR)"),
    "macos": PluginSlot("macOS", "UNITY_EDITOR_OSX || (UNITY_STANDALONE_OSX && !UNITY_EDITOR)"),
    "windows": PluginSlot("Windows", "UNITY_EDITOR_WIN || (UNITY_STANDALONE_WIN && !UNITY_EDITOR)"),
}
"""The keys are prefixes of target names."""


def get_plugin_slot(target: str) -> PluginSlot:
    for prefix, slot in _PLUGIN_SLOTS.items():
        if target.startswith(prefix):
            return slot
    raise InputError(
        f"Unity's package has no directory for {target}.", "Select other targets with --platform."
    )
