"""The interface between the pipeline and a backend."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import msgspec

from tflite_forge import runners
from tflite_forge.cache.layout import Cache
from tflite_forge.cache.remote import RemoteCache
from tflite_forge.core.errors import InputError
from tflite_forge.core.files import compute_json_sha256, compute_sha256
from tflite_forge.core.paths import PACKAGE_DIRECTORY, get_data_directory
from tflite_forge.core.progress import Reporter
from tflite_forge.dist.manifest import FILENAME, Manifest
from tflite_forge.package.library import BuiltLibrary
from tflite_forge.platforms.base import Target
from tflite_forge.runners.jobs import JobExecutor

MAX_RECIPE_FILE_COUNT = 10_000

type BuiltBinaries = tuple[Manifest, Sequence[BuiltLibrary]]
"""The draft manifest, updated with the values that only the build determines, and the libraries."""


@dataclass(frozen=True)
class ExecutionOptions:
    """Options that control how a build runs. None of them changes the output of a recipe."""

    runner: str = "auto"
    mirror: str = ""
    jobs: int = 0
    memory: int | None = None
    remote_cache: RemoteCache | None = None

    def create_jobs(self, reporter: Reporter) -> JobExecutor:
        """Select the runner, and return a job executor that uses it."""
        cache = Cache()
        runner = runners.select_runner(self.runner, cache, self.memory)
        return JobExecutor(cache, runner, reporter, self.mirror)


@dataclass(frozen=True)
class SmokeTestSpec:
    """The inputs of the pipeline's smoke test step."""

    supports_emulator: bool
    """Whether the emulator's test app can load the binaries."""
    models: tuple[Path, ...]
    """The user's models, which the emulator runs in addition to its built-in model."""
    recipe_tested_slices: tuple[str, ...]
    """The names of the slices on which the build itself runs the recipe's smoke test."""
    options: ExecutionOptions


class BuildJob(Protocol):
    """The planned work for one output directory in `dist/`."""

    @property
    def target(self) -> Target: ...

    @property
    def draft(self) -> Manifest:
        """The manifest, without the fields that packaging adds."""

    @property
    def smoke_test_spec(self) -> SmokeTestSpec | None:
        """The inputs of the smoke test, or None to skip it. Only recipe builds have a smoke test."""

    def describe_plan(self) -> dict[str, str]:
        """Return the rows that `--dry` prints, by heading. The text with an empty heading is printed last."""

    def produce_binaries(self, reporter: Reporter) -> AbstractContextManager[BuiltBinaries]:
        """Build the binaries. Their files exist until the context exits."""


def add_fingerprint(draft: Manifest, directories: Iterable[Path], *inputs: object) -> Manifest:
    """Return `draft` with a hash of its fields, `inputs`, the files in `directories`, and this tool."""
    file_digests = []
    for directory in (*directories, PACKAGE_DIRECTORY, get_data_directory("templates")):
        for name, path in list_input_files(directory).items():
            file_digests.append((ascii(name), compute_sha256(path)))
    return msgspec.structs.replace(draft, fingerprint=compute_json_sha256((draft, inputs, file_digests)))


def list_input_files(directory: Path) -> dict[str, Path]:
    """Return the files in `directory` by relative path, except hidden files, bytecode and build outputs."""
    files: dict[str, Path] = {}
    pending_directories = [directory]
    while pending_directories:
        for path in pending_directories.pop().iterdir():
            if path.name.startswith(".") or path.name == "__pycache__":
                continue
            if path.is_file():
                files[path.relative_to(directory).as_posix()] = path
            elif path.is_dir() and not path.is_symlink() and not (path / FILENAME).exists():
                pending_directories.append(path)
        if len(files) > MAX_RECIPE_FILE_COUNT:
            raise InputError(
                f"{directory} contains more than {MAX_RECIPE_FILE_COUNT:,} files.",
                "Move the recipe to a separate directory, and declare large sources as archives in it.",
            )
    return dict(sorted(files.items()))
