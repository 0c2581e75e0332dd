"""The output of one build: a directory and its manifest."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from tflite_forge import platforms
from tflite_forge.core.errors import VerificationError
from tflite_forge.dist import manifest as manifests
from tflite_forge.dist.manifest import Manifest
from tflite_forge.platforms.base import Platform, Slice


@dataclass(frozen=True)
class BuildOutput:
    """The output directory of one target, and the manifest that describes its files."""

    directory: Path
    manifest: Manifest

    @property
    def target(self) -> str:
        return self.manifest.target

    @property
    def slices(self) -> list[Slice]:
        """The distinct slices of all libraries, sorted."""
        return sorted({slice_ for library in self.manifest.libraries for slice_ in library.slices})

    @property
    def library_names(self) -> tuple[str, ...]:
        """The names of the libraries, with the core library first."""
        return tuple(library.name for library in self.manifest.libraries)

    @property
    def aar_filename(self) -> str:
        """The filename of the top-level AAR, or an empty string if there is none."""
        return next((name for name in self.manifest.files if "/" not in name and name.endswith(".aar")), "")

    @property
    def platform(self) -> Platform:
        return platforms.get_slice_platform(self.slices[0])

    @property
    def has_frameworks(self) -> bool:
        return bool(self.slices) and self.platform.has_frameworks

    @property
    def has_java(self) -> bool:
        return bool(self.slices) and self.platform.has_java


def copy_listed_files(build: BuildOutput, parent_directory: Path) -> BuildOutput:
    """Copy the files that the manifest of `build` lists to a new subdirectory of `parent_directory`.

    Return the copy, which unlisted files and later builds cannot affect. Raise VerificationError if a
    listed file is missing or does not match its hash.
    """
    copy_directory = parent_directory / build.target
    copy_directory.mkdir(parents=True)
    for name in build.manifest.files:
        source_path = build.directory / name
        if source_path.is_file():
            destination_path = copy_directory / name
            destination_path.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source_path, destination_path)
    if changed_names := manifests.find_changed_files(build.manifest, copy_directory):
        cause = f"{build.directory / changed_names[0]} is missing or has changed since it was built."
        if len(changed_names) > 1:
            cause += f" In total, {len(changed_names)} files do not match the manifest."
        raise VerificationError(cause, manifests.REBUILD_HINT)
    manifests.write_manifest(build.manifest, copy_directory)
    return BuildOutput(copy_directory, build.manifest)
