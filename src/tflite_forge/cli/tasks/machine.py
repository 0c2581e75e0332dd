"""The tasks that check and clean the build machine."""

from typing import TYPE_CHECKING

from invoke.context import Context
from invoke.exceptions import Exit

from tflite_forge.cli.common import forge_task, is_dry
from tflite_forge.core.errors import format_truncated_list

if TYPE_CHECKING:
    from tflite_forge.cache.cleanup import CleanedDirectory


@forge_task("Machine")
def doctor(context: Context) -> None:
    """Check the Docker engine, memory, disk and cache, and suggest fixes."""
    from tflite_forge.cache.layout import Cache
    from tflite_forge.runners.doctor import run_checks

    results = list(run_checks(Cache()))
    for result in results:
        print(f"{result.status:<8}{result.name:<8}{result.message}")
        if result.fix:
            print(f"{'':<16}{result.fix}")
    if any(result.status == "error" for result in results):
        raise Exit(code=1)


@forge_task(
    "Machine", help={"keep_downloads": "Keep the downloaded files, so that the next build needs no network."}
)
def clean(context: Context, keep_downloads: bool = False) -> None:
    """Delete the cache and the container's volume. dist/ is not modified."""
    from tflite_forge.cache.cleanup import acquire_build_locks, clean_directories
    from tflite_forge.cache.layout import Cache
    from tflite_forge.runners.engine import remove_docker_objects

    cache = Cache()
    is_dry_run = is_dry(context)
    action = "Would remove" if is_dry_run else "Removed"
    removed_count = 0
    with acquire_build_locks(cache):
        for directory in clean_directories(cache, keep_downloads=keep_downloads, is_dry_run=is_dry_run):
            _print_cleaned_directory(action, directory)
            removed_count += 1
        for description in remove_docker_objects(cache, is_dry_run=is_dry_run):
            print(f"{action} {description}")
            removed_count += 1
    if removed_count == 0:
        print("There is nothing to remove.")


def _print_cleaned_directory(action: str, directory: CleanedDirectory) -> None:
    from rich.filesize import decimal

    size = decimal(directory.freed_bytes)
    if directory.remaining_names:
        print(f"{action} the cached files in {directory.path} ({size})")
        print(
            f"  Kept {format_truncated_list(directory.remaining_names)}, which tflite-forge did not create."
        )
    else:
        print(f"{action} {directory.path} ({size})")
