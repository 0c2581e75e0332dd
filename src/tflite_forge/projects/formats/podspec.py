"""The one model of a podspec. It is read from Ruby or JSON, or generated and written as either."""

import fnmatch
import json
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from tflite_forge.binary.tree import FileTree
from tflite_forge.core.errors import InputError
from tflite_forge.projects.formats import ruby
from tflite_forge.projects.formats.ruby import Computed, Statement, Value
from tflite_forge.projects.formats.ruby import flatten_value as flatten_value

PLATFORMS = ("ios", "osx", "macos", "tvos", "watchos", "visionos")
VENDORED_ATTRIBUTES = ("vendored_frameworks", "vendored_framework", "vendored_libraries", "vendored_library")
APP_SETTINGS = ("xcconfig", "user_target_xcconfig")
MAX_BRACE_EXPANSION_COUNT = 256
MAX_GLOB_DEPTH = 12
DOWNLOADS_DIRECTORY = "tflite-forge-downloads"
"""The name of every directory that an app's build downloads into. No other directory is ever cleared."""

Attributes = dict[str, Any]
"""A spec or a subspec, in the shape of CocoaPods' JSON form."""


@dataclass(frozen=True)
class Podspec:
    path: str
    statements: tuple[Statement, ...]
    attributes: Attributes = field(default_factory=dict)
    """All attributes. It is empty for a podspec that was read from Ruby."""

    @classmethod
    def from_attributes(cls, attributes: Attributes, path: str = "") -> Podspec:
        """Create a podspec from the attributes that are not empty."""
        if not isinstance(attributes, dict):
            raise ValueError("a spec is not an object")
        nonempty = {name: value for name, value in attributes.items() if value}
        return cls(path or f"{attributes['name']}.podspec", tuple(_convert_spec(nonempty)), nonempty)

    def to_ruby(self) -> str:
        from tflite_forge.core.templating import render_template

        return render_template("podspec/podspec.j2", spec=self.attributes)

    def to_json(self) -> str:
        return json.dumps(self.attributes, indent=2) + "\n"

    @property
    def directory(self) -> str:
        return posixpath.dirname(self.path) or "."

    @property
    def name(self) -> str:
        names = [name for name in self.list_values("name") if isinstance(name, str)]
        return names[0] if names else posixpath.basename(self.path).partition(".podspec")[0]

    def list_assignments(self, *attributes: str) -> list[Statement]:
        return [
            statement for statement in self.statements if statement.target.rpartition(".")[2] in attributes
        ]

    def list_values(self, *attributes: str) -> list[str | Computed]:
        """Return the strings of `attributes`. A conditional one may not apply, so it counts as computed."""
        return [
            Computed() if statement.conditional else value
            for statement in self.list_assignments(*attributes)
            for value in flatten_value(statement.value)
        ]

    def list_setting_values(self, name: str, *attributes: str) -> list[str | Computed]:
        """Return the values of the build setting `name`, with any `[sdk=...]` suffix, in `attributes`."""
        values: list[str | Computed] = []
        for statement in self.list_assignments(*attributes):
            if not isinstance(statement.value, dict) or statement.operator == "[]=":
                values.append(Computed())
                continue
            matches = [
                value for key, value in statement.value.items() if key.partition("[")[0].strip() == name
            ]
            values.extend(Computed() if statement.conditional else value for value in flatten_value(matches))
        return values

    def list_dependencies(self) -> list[str]:
        names = (next(flatten_value(call.value), None) for call in self.list_assignments("dependency"))
        return [name for name in names if isinstance(name, str)]

    def has_fetched_files(self) -> bool:
        """Return whether the pod's files appear only once CocoaPods has downloaded or prepared it."""
        sources = [statement.value for statement in self.list_assignments("source")]
        has_http_source = any(isinstance(source, dict) and "http" in source for source in sources)
        framework_paths = map(str, self.list_values("vendored_frameworks"))
        is_installed_from_url = any(path.startswith(f"{DOWNLOADS_DIRECTORY}/") for path in framework_paths)
        return has_http_source or is_installed_from_url or bool(self.list_assignments("prepare_command"))

    def find_matches(self, tree: FileTree, pattern: str) -> list[str]:
        """Return the paths that a file pattern names. As in CocoaPods, letter case does not matter."""
        paths = set[str]()
        for expansion in _expand_braces(pattern):
            paths.update(_match_glob(tree, self.directory, posixpath.normpath(expansion).split("/"), 0))
        return sorted(paths)


def parse_podspec(path: str, text: str) -> Podspec:
    if not path.endswith(".json"):
        return Podspec(path, tuple(ruby.parse_statements(text, path)))
    try:
        return Podspec.from_attributes(json.loads(text), path)
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{path} is not a podspec in JSON: {error}.", "Correct it, or generate it again."
        ) from error


def _convert_spec(spec: object) -> Iterator[Statement]:
    if not isinstance(spec, dict):
        raise ValueError("a spec is not an object")
    for key, value in spec.items():
        if key in PLATFORMS:
            yield from _convert_spec(value)
        elif key == "subspecs" and isinstance(value, list):
            for subspec in value:
                yield from _convert_spec(subspec)
        elif key == "dependencies" and isinstance(value, dict):
            for name in value:
                yield Statement("dependency", [name], conditional=False)
        else:
            yield Statement(key, _convert_value(value), conditional=False)


def _convert_value(value: object) -> Value:
    if isinstance(value, dict):
        return {key: _convert_value(element) for key, element in value.items()}
    if isinstance(value, list):
        return [_convert_value(element) for element in value]
    return value if isinstance(value, str) else json.dumps(value)


def _expand_braces(pattern: str) -> list[str]:
    """Expand `{a,b}.framework` into `a.framework` and `b.framework`."""
    expansions = []
    pending = [pattern]
    for _ in range(MAX_BRACE_EXPANSION_COUNT):
        if not pending:
            break
        current = pending.pop()
        if braces := re.search(r"(?<!\\)\{([^{}]*)\}", current):
            for choice in braces[1].split(","):
                pending.append(current[: braces.start()] + choice + current[braces.end() :])
        else:
            expansions.append(re.sub(r"\\(.)", lambda match: f"[{match[1]}]", current))
    return expansions


def _match_glob(tree: FileTree, directory: str, components: list[str], depth: int) -> Iterator[str]:
    if not components:
        yield directory
        return
    component, *remaining = components
    if component in (".", ".."):
        yield from _match_glob(tree, posixpath.normpath(f"{directory}/{component}"), remaining, depth)
    elif component == "**" and remaining:
        yield from _match_glob(tree, directory, remaining, depth)
        if depth >= MAX_GLOB_DEPTH:
            return
        for name in tree.list_children(directory):
            child = f"{directory}/{name}"
            is_link = tree.resolve(child) != f"{tree.resolve(directory)}/{name}"
            if not is_link and not name.startswith("."):
                yield from _match_glob(tree, child, components, depth + 1)
    else:
        for name in tree.list_children(directory):
            child = posixpath.normpath(f"{directory}/{name}")
            if fnmatch.fnmatchcase(name.lower(), component.lower()) and tree.exists(child):
                yield from _match_glob(tree, child, remaining, depth)
