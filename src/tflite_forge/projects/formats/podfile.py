"""An app's Podfile, which is parsed and never run, and its Podfile.lock."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from tflite_forge.projects.formats.mappings import get_section, read_yaml
from tflite_forge.projects.formats.ruby import Program, flatten_value
from tflite_forge.projects.formats.text import append_paragraph, match_line_endings

FILENAME = "Podfile"
LOCK_FILENAME = "Podfile.lock"
RUNTIME_POD = re.compile(r"TensorFlowLite|LiteRT")
"""Matches the start of the name of each pod that contains the runtime."""


@dataclass(frozen=True)
class PodDeclaration:
    name: str
    version: str
    subspecs: tuple[str, ...]
    is_local: bool
    """A pod with a `:path` replaces any published pod of the same name."""


class Podfile:
    def __init__(self, path: Path, source: str) -> None:
        self.path = path
        self._source = source
        self._program = Program(source, str(path))

    @property
    def code(self) -> str:
        """The source without its comments."""
        return self._program.mask_comments()

    def list_pods(self) -> list[PodDeclaration]:
        pods = []
        for call in self._program.iter_function_calls("pod"):
            name, version, *_ = (*call.arguments, "", "")
            if name and isinstance(name, str):
                subspecs = flatten_value(call.keywords.get("subspecs", []))
                pods.append(
                    PodDeclaration(
                        name=name,
                        version=version if isinstance(version, str) else "",
                        subspecs=tuple(subspec for subspec in subspecs if isinstance(subspec, str)),
                        is_local="path" in call.keywords,
                    )
                )
        return pods

    def list_deployment_targets(self) -> list[str]:
        """Return the literal versions of the `platform :ios` statements."""
        versions = []
        for call in self._program.iter_function_calls("platform"):
            match call.arguments:
                case ["ios", str(version)] if re.fullmatch(r"[0-9.]+", version):
                    versions.append(version)
        return versions

    def insert_beside_call(self, function_name: str, lines: list[str]) -> str | None:
        """Return the source with `lines` first in the target that calls `function_name`, or None if none
        does.

        If the call is outside every target, as in a method, `lines` go last, where they apply to all targets.
        """
        call = next(self._program.iter_function_calls(function_name), None)
        if not call:
            return None
        data = self._program.data
        target_header = re.compile(rb"([ \t]*)(?:abstract_)?target\b.*\bdo[ \t]*(#.*)?\r?\n")
        for block_offset in call.block_offsets:
            if header := target_header.match(data, data.rfind(b"\n", 0, block_offset) + 1):
                addition = "".join(f"{header[1].decode()}  {line}\n" for line in lines)
                before = data[: header.end()].decode()
                return before + match_line_endings(self._source, addition) + data[header.end() :].decode()
        return append_paragraph(self._source, "".join(f"{line}\n" for line in lines))


@dataclass
class PodfileLock:
    path: Path
    versions: dict[str, str] = field(default_factory=dict)
    """The version of each pod and subspec."""
    dependencies: dict[str, set[str]] = field(default_factory=dict)
    """For each pod, the pods that it or its subspecs depend on."""
    external_pods: set[str] = field(default_factory=set)
    """The pods that come from a path or a Git repository."""

    def map_runtime_users(self) -> dict[str, str]:
        """Return each pod that depends on a runtime pod, with the name of that pod."""
        return {
            user: dependency
            for user, dependencies in self.dependencies.items()
            for dependency in sorted(dependencies)
            if RUNTIME_POD.match(dependency) and not RUNTIME_POD.match(user)
        }


def read_podfile_lock(directory: Path) -> PodfileLock:
    """Return an empty lock if `directory` has no Podfile.lock."""
    fields = read_yaml(directory / LOCK_FILENAME)
    lock = PodfileLock(directory / LOCK_FILENAME, external_pods=set(get_section(fields, "EXTERNAL SOURCES")))
    entries = fields.get("PODS")
    if not isinstance(entries, list):
        return lock
    for entry in entries:
        for pod, dependencies in (entry if isinstance(entry, dict) else {str(entry): None}).items():
            name, _, version = str(pod).partition(" (")
            lock.versions.setdefault(name, version.rstrip(")"))
            dependency_names = (re.split("[ /]", str(dependency))[0] for dependency in dependencies or ())
            lock.dependencies.setdefault(name.partition("/")[0], set()).update(dependency_names)
    return lock
