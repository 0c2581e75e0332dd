"""Comparing a project's files with its lock file. `install` and `diagnose` assume nothing from the lock."""

from pathlib import Path

from tflite_forge.projects.contents import compute_digest, is_text, load_bytes, read_content
from tflite_forge.projects.formats import build_phase, pbxproj, pubspec
from tflite_forge.projects.formats.hunks import Hunk, contains_hunks
from tflite_forge.projects.formats.mappings import get_section, parse_yaml
from tflite_forge.projects.formats.podfile import read_podfile_lock
from tflite_forge.projects.formats.podspec import DOWNLOADS_DIRECTORY
from tflite_forge.projects.formats.text import read_optional_text
from tflite_forge.projects.lockfile import PLUGIN_COPY_KEY, InstalledComponent, Lock

SIGNATURE_DIRECTORY = "_CodeSignature"
MACOS_SCRIPT = "tflite_forge.sh"
MACOS_COMMAND = f'script=$(tr -d "\\r" < "$PROJECT_DIR/{MACOS_SCRIPT}") && /bin/sh -c "$script"\n'
"""Git's autocrlf gives the script CRLF line ends, which the shell does not accept."""


def list_damaged_files(root: Path, lock: Lock, allow_edits: bool = False) -> dict[str, list[str]]:
    """Return, by component, the files that do not have their recorded change or that are outdated.

    The user may edit the plugin's copy, and sign frameworks. With `allow_edits`, the user may also edit
    the text files that `install` created.
    """
    damaged_names = {}
    for key, component in lock.components.items():
        if key == PLUGIN_COPY_KEY:
            names = list_missing_plugin_files(root, lock)
        else:
            names = [
                name for name in component.paths if not _is_intact(root, lock, component, name, allow_edits)
            ]
        if names:
            damaged_names[key] = sorted(set(names))
    return damaged_names


def list_missing_plugin_files(root: Path, lock: Lock) -> list[str]:
    """Return the files of the plugin's copy that do not exist, although no component removed them."""
    removed_names = set[str]()
    for component in lock.components.values():
        removed_names.update(component.replaced.keys() - component.written.keys())
    expected_names = lock.components[PLUGIN_COPY_KEY].written.keys() - removed_names
    return [name for name in expected_names if read_content(root / name) is None]


def has_missing_pod_downloads(root: Path, component: InstalledComponent, ios_directory: Path) -> bool:
    """Return whether CocoaPods has installed the component's pod, without its downloaded frameworks."""
    pod_names = {Path(name).stem for name in component.paths if name.endswith(".podspec")}
    # An app that gets the plugin through Swift Package Manager does not have its pod.
    if not (ios_directory / "Pods").is_dir() or pod_names.isdisjoint(
        read_podfile_lock(ios_directory).dependencies
    ):
        return False
    return any(
        not any((root / name).glob("*/*framework/Info.plist")) for name in component.download_directories
    )


def find_framework(root: Path, path: Path) -> Path | None:
    """Return the outermost framework or xcframework below `root` that contains `path`."""
    bundles = (parent for parent in reversed(path.parents) if parent.suffix in (".framework", ".xcframework"))
    return next((bundle for bundle in bundles if bundle.parent.is_relative_to(root)), None)


def find_signed_framework(root: Path, path: Path) -> Path | None:
    """Return the outermost framework that contains `path`, if a code signature covers `path`."""
    framework = find_framework(root, path)
    parents = (parent for parent in path.parents if framework and parent.is_relative_to(framework))
    return framework if any((parent / SIGNATURE_DIRECTORY).is_dir() for parent in parents) else None


def _is_intact(root: Path, lock: Lock, component: InstalledComponent, name: str, allow_edits: bool) -> bool:
    path = root / name
    content = read_content(path)
    if _is_outdated(path):
        return False
    if name in component.edited:
        return content is not None and _has_edits(path, lock, component.edited[name])
    if compute_digest(content) == component.written.get(name, ""):
        return True
    if content is None or name not in component.written:
        return False
    if find_framework(root, path):
        return find_signed_framework(root, path) is not None
    return allow_edits and is_text(load_bytes(content))


def _has_edits(path: Path, lock: Lock, hunks: list[Hunk]) -> bool:
    """Pub and Xcode rearrange their files, so those are compared by meaning, and not by lines."""
    text = read_optional_text(path)
    if path.name == pbxproj.FILENAME:
        return build_phase.remove_phase(text) != text
    if path.name in pubspec.FILENAMES and lock.plugin:
        override = get_section(parse_yaml(text, path), pubspec.OVERRIDES_KEY, lock.plugin.name)
        return override.get("path") == lock.plugin.copy_directory
    return contains_hunks(text, hunks)


def _is_outdated(path: Path) -> bool:
    """Version 0.2 downloaded in `prepare_command`, and ran the macOS script with its line ends."""
    if path.suffix == ".podspec":
        data = load_bytes(read_content(path))
        return f"mkdir -p {DOWNLOADS_DIRECTORY}".encode() in data and b"system('/bin/sh'" not in data
    if path.name == MACOS_SCRIPT and b"\r" in load_bytes(read_content(path)):
        return "tr -d" not in read_optional_text(path.parent / "Runner.xcodeproj" / pbxproj.FILENAME)
    return False
