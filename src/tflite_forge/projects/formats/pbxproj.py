"""Reading an Xcode project and its xcconfig files."""

import itertools
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import openstep_plist  # type: ignore[import-untyped]

from tflite_forge.core.errors import InputError
from tflite_forge.projects.formats.text import read_text

FILENAME = "project.pbxproj"
DEPLOYMENT_TARGET_SETTING = "IPHONEOS_DEPLOYMENT_TARGET"
MAX_NESTING_DEPTH = 200
_VERSION = re.compile(r"[0-9]+(\.[0-9]+)*")

type _Object = dict[str, Any]


class Declaration(NamedTuple):
    """A value, and the file that declares it."""

    path: Path
    value: str


def list_projects(directory: Path) -> list[Path]:
    return sorted(directory.glob(f"*.xcodeproj/{FILENAME}"))


def read_objects(path: Path, source: str | None = None) -> dict[str, _Object]:
    """Return the project's objects by identifier. `source` is the text of `path`, if that is edited."""
    with _translate_errors(path):
        objects = _parse_project(read_text(path) if source is None else source).get("objects", {})
        return {identifier: dict(fields) for identifier, fields in objects.items()}


def find_application_id(path: Path, source: str) -> str:
    """Return the identifier of the first application target, or an empty string."""
    objects = read_objects(path, source)
    return next((identifier for identifier, target in objects.items() if _is_application(target)), "")


def find_release_setting(path: Path, name: str) -> Declaration | None:
    """Find the value that the app gets in Release.

    The target overrides the project, and each its xcconfig.
    """
    with _translate_errors(path):
        objects, project, applications = _split_project(read_text(path))
        configurations = (
            configuration
            for owner in (*applications[:1], project)
            for configuration in _list_configurations(objects, owner)
            if configuration["name"] == "Release"
        )
        for configuration in configurations:
            if name in configuration["buildSettings"]:
                return Declaration(path, str(configuration["buildSettings"][name]))
            xcconfig = objects.get(configuration.get("baseConfigurationReference", ""), {}).get("path")
            if not xcconfig:
                continue
            for directory in (path.parents[1], path.parents[1] / "Flutter"):
                if declaration := _find_xcconfig_setting(directory / xcconfig, name, set()):
                    return declaration
    return None


def list_deployment_targets(path: Path) -> list[str]:
    """Return the literal iOS versions of the applications' configurations.

    A target's setting overrides the project's, and Xcode's General tab changes only the target's.
    """
    with _translate_errors(path):
        source = read_text(path)
        objects, project, applications = _split_project(source)
        versions = (
            [] if applications else re.findall(rf'{DEPLOYMENT_TARGET_SETTING}\s*=\s*"?([0-9.]+)', source)
        )
        for application in applications:
            inherited_versions = _map_deployment_targets(objects, project)
            versions.extend((inherited_versions | _map_deployment_targets(objects, application)).values())
    return [version for version in versions if _VERSION.fullmatch(version)]


def iter_swift_packages(directory: Path) -> Iterator[Declaration]:
    """Yield the URL or path of each Swift package that a project in `directory` references."""
    for path in list_projects(directory):
        for fields in read_objects(path).values():
            if str(fields.get("isa")).endswith("SwiftPackageReference"):
                yield Declaration(path, str(fields.get("repositoryURL") or fields.get("relativePath")))


def iter_resolved_packages(directory: Path) -> Iterator[Declaration]:
    """Yield the URL of each Swift package that Xcode last resolved, indirect dependencies included."""
    for workspace in ("*.xcworkspace", "*.xcodeproj/project.xcworkspace"):
        for path in sorted(directory.glob(f"{workspace}/xcshareddata/swiftpm/Package.resolved")):
            for url in re.findall(r'"(?:location|repositoryURL)"\s*:\s*"([^"]*)"', read_text(path)):
                yield Declaration(path, url)


def _is_application(target: _Object) -> bool:
    return str(target.get("productType")).endswith(".application")


def _find_xcconfig_setting(path: Path, name: str, visited_paths: set[Path]) -> Declaration | None:
    """The last line that sets `name` wins, and an included file counts at the line that includes it."""
    if not path.is_file() or path.resolve() in visited_paths:
        return None
    visited_paths.add(path.resolve())
    lines = re.findall(rf'(?m)^\s*(?:#include\??\s*"(.*?)"|{name}\s*=\s*([\w.-]+))', read_text(path))
    for included_name, value in reversed(lines):
        if value:
            return Declaration(path, value)
        if declaration := _find_xcconfig_setting(path.parent / included_name, name, visited_paths):
            return declaration
    return None


def _split_project(source: str) -> tuple[dict[str, _Object], _Object, list[_Object]]:
    """Return all objects, the project object, and the application targets."""
    document = _parse_project(source)
    objects = document.get("objects", {})
    applications = list(filter(_is_application, objects.values()))
    project = objects[document["rootObject"]] if applications else {}
    return objects, project, applications


@contextmanager
def _translate_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (openstep_plist.ParseError, ValueError, LookupError, AttributeError, TypeError) as error:
        raise InputError(
            f"{path} is not a readable Xcode project ({error}).",
            "Look for an unfinished merge in it, and check that Xcode opens it.",
        ) from None


def _list_configurations(objects: dict[str, _Object], owner: _Object) -> list[_Object]:
    if not owner:
        return []
    return [
        objects[identifier] for identifier in objects[owner["buildConfigurationList"]]["buildConfigurations"]
    ]


def _parse_project(source: str) -> Any:
    steps = (1 if bracket in "({" else -1 for bracket in re.findall(r"[(){}]", source))
    if (
        max(itertools.accumulate(steps), default=0) > MAX_NESTING_DEPTH
    ):  # The parser would overflow its stack.
        raise ValueError(f"it nests more than {MAX_NESTING_DEPTH} levels deep")
    return openstep_plist.loads(source)


def _map_deployment_targets(objects: dict[str, _Object], owner: _Object) -> dict[str, str]:
    """Return the deployment target of each configuration of `owner` that does not inherit it."""
    versions = {}
    for configuration in _list_configurations(objects, owner):
        version = str(configuration["buildSettings"].get(DEPLOYMENT_TARGET_SETTING, "$(inherited)"))
        if version != "$(inherited)":
            versions[configuration["name"]] = version
    return versions
