"""How pub resolves a Flutter package: its workspace, its overrides, and the location of each dependency."""

import json
import os
import re
from pathlib import Path
from urllib.parse import urljoin, urlsplit
from urllib.request import url2pathname

from tflite_forge.core.errors import InputError
from tflite_forge.core.files import is_path_traversal
from tflite_forge.projects.formats import pubspec
from tflite_forge.projects.formats.mappings import Fields, get_section, read_yaml
from tflite_forge.projects.formats.text import read_text

DEFAULT_PLUGIN = "tflite_flutter"
COPIES_DIRECTORY = "third_party"
"""The directory of an app into which `install` copies the plugin."""
PACKAGE_CONFIG = ".dart_tool/package_config.json"
_PUB_CACHE_PATH = re.compile(r"(?i)/(\.pub-cache|pub/cache|hosted/pub\.(dev|dartlang\.org))/")


def read_pubspec(package: Path) -> Fields:
    return read_yaml(package / pubspec.FILENAME)


def validate_package_name(name: object, origin: str) -> str:
    """Return `name`. `origin` is the flag or the field that it came from."""
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise InputError(
            f"{origin} is {name!r}, which is not the name of a Dart package.",
            f"Use letters, digits and underscores, as in {DEFAULT_PLUGIN}.",
        )
    return name


def validate_outside_pub_cache(path: Path) -> None:
    """Reject a path in pub's cache, which an app's `ios/.symlinks` also links to."""
    if is_in_pub_cache(path):
        raise InputError(
            f"{path.resolve()} is in pub's shared cache. A change there would reach other apps, and not CI.",
            "Pass the app's directory to --into. The plugin is then copied into the app.",
        )


def is_in_pub_cache(path: Path) -> bool:
    resolved_path = path.resolve()
    configured_cache = os.environ.get("PUB_CACHE")
    if configured_cache and resolved_path.is_relative_to(Path(configured_cache).expanduser().resolve()):
        return True
    return bool(_PUB_CACHE_PATH.search(f"{resolved_path.as_posix()}/"))


def has_dependency(app: Path, name: str) -> bool:
    return name in _read_dependencies(app) or name in read_fetched_packages(app)


def find_dependency(app: Path, name: str) -> Path:
    """Return the directory from which the next `flutter pub get` in `app` takes the package `name`."""
    if (declared_path := _find_declared_path(app, name)) and (declared_path / pubspec.FILENAME).is_file():
        return declared_path
    fetched_path = read_fetched_packages(app).get(name)
    if fetched_path and (fetched_path / pubspec.FILENAME).is_file():
        return fetched_path
    if fetched_path or name in _read_dependencies(app):
        raise InputError(
            f"The app's dependency {name} has not been fetched on this machine.",
            f"Run `flutter pub get` in {app}, then run this again.",
        )
    raise InputError(
        f"The app in {app} does not depend on {name}.",
        f"Run `flutter pub add {name}` there, or pass the name of your fork to --plugin.",
    )


def find_workspace_root(package: Path) -> Path:
    """Return the directory in which pub resolves `package`: its workspace's root, or `package` itself."""
    for directory in (package, *package.parents):
        if (directory / pubspec.FILENAME).is_file() and read_pubspec(directory).get(
            "resolution"
        ) != "workspace":
            return directory
    return package


def list_workspace_members(root: Path) -> list[Path]:
    patterns = read_pubspec(root).get("workspace")
    if not isinstance(patterns, list):
        return []
    members = []
    for pattern in patterns:
        if (
            not isinstance(pattern, str)
            or not Path(pattern).parts
            or is_path_traversal(pattern)
            or "**" in pattern
        ):
            continue
        for member in sorted(root.glob(pattern)):
            if not member.is_symlink():
                members.extend([member, *list_workspace_members(member)])
    return members


def list_local_packages(app: Path, plugin_name: str) -> list[Path]:
    """Return `app` and its path dependencies, except the plugin."""
    dependencies = _read_dependencies(app)
    paths = (
        _resolve_path_source(app, source) for name, source in dependencies.items() if name != plugin_name
    )
    return [app, *filter(None, paths)]


def read_overrides(package: Path) -> Fields:
    """If pubspec_overrides.yaml has overrides, pub ignores all those in pubspec.yaml."""
    local_fields = read_yaml(package / pubspec.OVERRIDES_FILENAME)
    fields = local_fields if pubspec.OVERRIDES_KEY in local_fields else read_pubspec(package)
    return get_section(fields, pubspec.OVERRIDES_KEY)


def read_fetched_packages(app: Path) -> dict[str, Path]:
    """Return the directory of each package, as of the last `flutter pub get`."""
    config_path = find_workspace_root(app) / PACKAGE_CONFIG
    try:
        entries = json.loads(read_text(config_path))["packages"] if config_path.is_file() else []
        uris = {entry["name"]: urljoin(config_path.as_uri(), entry["rootUri"]) for entry in entries}
        return {name: Path(url2pathname(urlsplit(uri).path)).resolve() for name, uri in uris.items()}
    except ValueError, LookupError, TypeError, RecursionError:
        raise InputError(
            f"{config_path} cannot be read.", "Run `flutter pub get` to write it again."
        ) from None


def find_cached_package(name: str, version: str) -> Path | None:
    """Return the directory of a hosted package in pub's cache, if that has `version`."""
    default_cache = Path(os.environ["LOCALAPPDATA"], "Pub/Cache") if os.name == "nt" else Path("~/.pub-cache")
    hosts = (Path(os.environ.get("PUB_CACHE") or default_cache).expanduser() / "hosted").glob("*")
    return next(filter(Path.is_dir, (host / f"{name}-{version}" for host in sorted(hosts))), None)


def get_platform_settings(fields: Fields, platform: str) -> Fields:
    """Return what a plugin's pubspec declares for `platform`."""
    return get_section(fields, "flutter", "plugin", "platforms", platform)


def get_apple_directory_name(fields: Fields) -> str:
    """Return the directory in which Flutter looks for a plugin's iOS podspec and Swift package."""
    return "darwin" if get_platform_settings(fields, "ios").get("sharedDarwinSource") is True else "ios"


def list_assets(package: Path) -> list[Path]:
    """Return the files that `package` declares as assets. A directory stands for the files directly in it."""
    entries = get_section(read_pubspec(package), "flutter").get("assets")
    if not isinstance(entries, list):
        return []
    paths = []
    for entry in entries:
        name = entry.get("path") if isinstance(entry, dict) else entry
        if isinstance(name, str):
            path = package / name
            paths.extend(sorted(path.iterdir()) if path.is_dir() else [path])
    return list(filter(Path.is_file, paths))


def _read_dependencies(package: Path) -> Fields:
    return get_section(read_pubspec(package), "dependencies") | read_overrides(package)


def _find_declared_path(app: Path, name: str) -> Path | None:
    root = find_workspace_root(app)
    for member in (root, *list_workspace_members(root)):
        if path := _resolve_path_source(member, read_overrides(member).get(name)):
            return path
    return _resolve_path_source(app, _read_dependencies(app).get(name))


def _resolve_path_source(package: Path, source: object) -> Path | None:
    path = source.get("path") if isinstance(source, dict) else None
    return (package / path).resolve() if isinstance(path, str) else None
