"""Describes tools and sources to the driver, which unpacks each to a directory named by its hash."""

import tarfile
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from tflite_forge.core.files import compute_json_sha256, compute_sha256, replace_file_atomically
from tflite_forge.downloads.downloader import get_relative_download_path
from tflite_forge.recipe.load import Toolchain
from tflite_forge.recipe.model import Download, Source
from tflite_forge.runners.inside.protocol import ArchiveSpec, SourceSpec


def get_tools_directory_name(toolchain: Toolchain) -> str:
    """Return the name of the directory that `toolchain` is installed in.

    The name is also the content of @tools//:identity, which is an input of every Bazel action.
    """
    return _format_directory_name("tools", sorted(tool.archive.sha256 for tool in toolchain.tools))


def describe_source(name: str, source: Source, recipe_directory: Path) -> SourceSpec:
    """Return the driver's description of `source`, whose patches are relative to `recipe_directory`."""
    archive_specs = _describe_archives(source)
    patch_hashes = [compute_sha256(recipe_directory / patch) for patch in source.patches]
    directory_name = _format_directory_name(name, [archive_specs, patch_hashes])
    return SourceSpec(name=name, folder=directory_name, archives=archive_specs, patches=list(source.patches))


def list_downloads(toolchain: Toolchain, sources: Iterable[Source]) -> list[Download]:
    """Return the downloads of `sources` and then those of `toolchain`, without duplicates."""
    downloads: list[Download] = [download for source in sources for download in source.downloads]
    downloads.append(toolchain.file.installer)
    downloads.extend(tool.archive for tool in toolchain.tools)
    return list(dict.fromkeys(downloads))


def extract_installer(toolchain: Toolchain, downloads_directory: Path) -> str:
    """Extract micromamba from its archive, and return its path relative to `downloads_directory`.

    The host extracts it because the base image has no bzip2.
    """
    archive_path = downloads_directory / get_relative_download_path(toolchain.file.installer)
    program_path = archive_path.with_name("micromamba")
    if not program_path.exists():
        with tarfile.open(archive_path) as archive, replace_file_atomically(program_path) as temporary_path:
            stream = archive.extractfile("bin/micromamba")
            temporary_path.write_bytes(stream.read() if stream else b"")
    return program_path.relative_to(downloads_directory).as_posix()


def _describe_archives(source: Source) -> list[ArchiveSpec]:
    if source.excerpt and source.root:
        root = PurePosixPath(source.root)
        path = get_relative_download_path(source.excerpt)
        return [ArchiveSpec(path=path, root=f"{root}/", strip=len(root.parts), keep=[])]
    return [
        ArchiveSpec(
            path=get_relative_download_path(archive),
            strip=archive.strip,
            keep=[*archive.keep, *source.license_files] if archive.keep else [],
        )
        for archive in source.archives
    ]


def _format_directory_name(name: str, hashed_inputs: object) -> str:
    return f"{name}-{compute_json_sha256(hashed_inputs)[:16]}"
