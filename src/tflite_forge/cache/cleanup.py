"""Removes cached files. Only files that tflite-forge created are removed, and never during a build."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tflite_forge.cache.layout import RELOCATION_LINK_NAME, Cache
from tflite_forge.core.command import FORGE
from tflite_forge.core.errors import ForgeError
from tflite_forge.core.files import acquire_file_lock, compute_directory_size, remove_tree
from tflite_forge.dist.ownership import list_output_files

_HEX_DIGIT = "[0-9a-f]"
_SHORT_HASH = _HEX_DIGIT * 16


@dataclass(frozen=True)
class CleanedDirectory:
    path: Path
    freed_bytes: int
    remaining_names: tuple[str, ...] = ()
    """The entries of the directory that tflite-forge did not create."""


@contextmanager
def acquire_build_locks(cache: Cache) -> Iterator[None]:
    """Acquire every lock in `cache.locks`. Raise ForgeError if a running build has acquired any."""
    with ExitStack() as stack:
        for lock_path in cache.locks.glob("*.lock"):
            stack.enter_context(acquire_file_lock(lock_path, partial(_raise_cache_in_use, lock_path)))
        yield


def clean_directories(cache: Cache, *, keep_downloads: bool, is_dry_run: bool) -> Iterator[CleanedDirectory]:
    """Remove the generated files in each directory of `cache`. Call this within `acquire_build_locks`."""
    if relocated_state := cache.find_relocated_state():
        yield _clean_directory(relocated_state, ["*"], is_dry_run)
    for directory, patterns in _get_generated_file_patterns(cache).items():
        if keep_downloads and directory == cache.downloads:
            continue
        if directory.is_dir():
            yield _clean_directory(directory, patterns, is_dry_run)


def _raise_cache_in_use(lock_path: Path) -> None:
    raise ForgeError(
        f"A running build is using the cache: {lock_path} is locked.",
        f"Wait for the build to finish, or stop it, then run `{FORGE} clean` again.",
    )


def _get_generated_file_patterns(cache: Cache) -> dict[Path, list[str]]:
    """Return the glob patterns of the files that tflite-forge creates, keyed by cache directory.

    Files are identified by name, because the cache may share its directory with the user's files,
    and CI may restore only part of it.
    """
    job_names = [lock_path.stem for lock_path in cache.locks.glob("*.lock")]
    state_patterns = [
        f"{RELOCATION_LINK_NAME}*",
        f"emulator/*-{_SHORT_HASH}*",
        f"emulator/shaders/{_SHORT_HASH}*.so",
        "emulator/*64.lock",
        f"unpacked/*-{_SHORT_HASH}*",
        f"upstream-sources/*{_SHORT_HASH}*",
        f"upstream-digests/*{_SHORT_HASH}*",
    ]
    for job_name in job_names:
        state_patterns.append(f"work/{job_name}")
        state_patterns.append(f"work/{job_name}.lock")
        state_patterns.append(f"upstream/{job_name.removeprefix('upstream-')}")
    bazel_entry = f"{_HEX_DIGIT * 2}/{_HEX_DIGIT * 64}"
    return {
        cache.compiled: [f"ac/{bazel_entry}", f"cas/{bazel_entry}", f"tmp/{_HEX_DIGIT * 8}-*"],
        cache.state: state_patterns,
        cache.jobs: job_names,
        cache.logs: [f"{job_name}.log" for job_name in job_names],
        cache.downloads: [_SHORT_HASH, ".partial"],
    }


def _clean_directory(directory: Path, patterns: list[str], is_dry_run: bool) -> CleanedDirectory:
    generated_paths = {path for pattern in patterns for path in directory.glob(pattern)}
    freed_bytes = sum(map(_measure_size, generated_paths))
    if is_dry_run:
        return CleanedDirectory(directory, freed_bytes)
    for path in generated_paths:
        if path.is_dir():
            remove_tree(path)
        else:
            path.unlink()
    remaining_names = tuple(list_output_files(directory))
    if not remaining_names and not directory.is_symlink():
        remove_tree(directory)
    return CleanedDirectory(directory, freed_bytes, remaining_names)


def _measure_size(path: Path) -> int:
    """Return the size in bytes of the file or directory tree at `path`, without following a symlink."""
    return compute_directory_size(path) if path.is_dir(follow_symlinks=False) else path.lstat().st_size
