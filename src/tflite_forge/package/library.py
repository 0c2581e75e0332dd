"""The input of the packagers."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from tflite_forge.dist.manifest import Pod
from tflite_forge.platforms.base import Slice


@dataclass(frozen=True)
class BuiltLibrary:
    """A linked library before packaging. In a sequence, the core is first and the others depend on it."""

    name: str
    binaries: Mapping[Slice, Path]
    """The thin binary of each slice."""
    headers: Path
    """The directory of public headers, in the layout of the package."""
    licenses: Path
    """The directory of licence texts."""
    exports: tuple[str, ...]
    pod: Pod | None = None
    side_files: Mapping[Slice, Path] = field(default_factory=dict)
    """For each slice, a DLL's import library, or the debug symbols of a framework or an Android library."""
    originals: Mapping[Slice, Path] = field(default_factory=dict)
    """For each slice of a prebuilt framework, its original directory, whose files are preserved."""
    classes: Path | None = None
    """The JAR file of the library's Java API."""
