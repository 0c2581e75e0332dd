"""Resolves `--upstream`, which is a checkout, a tarball or a tag to download, to a local directory."""

import dataclasses
import re
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from tflite_forge.binary.unpack import unpack_archive
from tflite_forge.cache.layout import Cache
from tflite_forge.core.errors import ForgeError, InputError
from tflite_forge.core.files import acquire_file_lock, compute_sha256, replace_directory_atomically
from tflite_forge.core.progress import Reporter
from tflite_forge.dist.manifest import DEFAULT_RECIPE_NAME
from tflite_forge.downloads.downloader import Downloader, get_relative_download_path
from tflite_forge.recipe.load import load_shipped_sources
from tflite_forge.recipe.model import Archive

DEBIAN_VERSION = "2.14.1"
"""The version of `--upstream debian`. The current recipe has only an excerpt, which upstream cannot build."""
TAG_URL_FORMAT = "https://github.com/{repository}/archive/refs/tags/v{version}.tar.gz"
REPOSITORIES = {"tensorflow": "tensorflow/tensorflow", "litert": "google-ai-edge/LiteRT"}

_TAG_PATTERN = re.compile(
    r"(?:(?P<project>tensorflow|litert)[-@ ]?)?"
    r"v?(?P<version>[0-9]{1,3}\.[0-9]{1,3}\.[0-9]{1,3}(?:-?[a-z]+[0-9]*)?)"
)


@dataclass(frozen=True)
class SourceTree:
    root: Path
    """The root directory, which must not be modified."""
    display_name: str
    """The name of the tree in messages."""
    sha256: str = ""
    """The hash of the tarball, or "" for a checkout."""
    tag: str = ""


def resolve_source_tree(
    upstream: str, sha256_option: str, downloader: Downloader, reporter: Reporter
) -> SourceTree:
    """Return the source tree for `--upstream` and `--sha256`. The value `debian` selects Debian's tarball."""
    path = Path(upstream).expanduser()
    expected_digest = _parse_sha256(sha256_option)
    normalized_name = upstream.strip().lower()
    if normalized_name == "debian" and not path.exists():
        (archive,) = load_shipped_sources(DEFAULT_RECIPE_NAME, DEBIAN_VERSION)["tensorflow"].archives
        return _download_source_tree(archive, downloader, reporter)
    if path.is_dir():
        if expected_digest:
            raise InputError(
                f"--sha256 applies only to a tarball, but --upstream {path} is a directory.", "Omit --sha256."
            )
        return SourceTree(path.resolve(), str(path))
    if path.is_file():
        actual_digest = compute_sha256(path)
        if expected_digest and actual_digest != expected_digest:
            raise InputError(
                f"The SHA-256 of {path} is {actual_digest}, but --sha256 is {expected_digest}.",
                "Download the tarball again, or correct --sha256.",
            )
        return SourceTree(_unpack_tarball(path, actual_digest, reporter), str(path), actual_digest)
    match = _TAG_PATTERN.fullmatch(normalized_name)
    if not match:
        raise InputError(
            f"--upstream {upstream!r} is neither an existing path nor a version.",
            "Specify a checkout, a tarball, or a version such as 2.14.1.",
        )
    project_name = match["project"] or "tensorflow"
    version = match["version"]
    url = TAG_URL_FORMAT.format(repository=REPOSITORIES[project_name], version=version)
    archive = Archive(file=f"{project_name}-{version}.tar.gz", sha256=expected_digest, url=url)
    downloader = dataclasses.replace(downloader, pinned_by="--sha256 is")
    return _download_source_tree(archive, downloader, reporter, version)


def ensure_downloaded(archive: Archive, downloader: Downloader, reporter: Reporter) -> Archive:
    """Download `archive` unless it is cached, and return it with its hash.

    If `archive.sha256` is empty, the oldest cached copy is used.
    """
    if archive.sha256:
        downloader.fetch_all([archive], reporter)
        return archive
    cached_archives = _find_cached_archives(archive, downloader.directory)
    if not cached_archives:
        reporter.start_step(f"Downloading {archive.file}")
        downloader.fetch_archive(archive)
        cached_archives = _find_cached_archives(archive, downloader.directory)
    return cached_archives[0]


def _find_cached_archives(archive: Archive, download_directory: Path) -> list[Archive]:
    """Return the intact cached copies, oldest first. A copy's directory name is a prefix of its hash."""
    paths = download_directory.glob(f"[!.]*/{archive.file}")
    intact_archives = []
    for path in sorted(paths, key=lambda path: path.stat().st_mtime_ns):
        cached_archive = replace(archive, sha256=compute_sha256(path))
        if download_directory / get_relative_download_path(cached_archive) == path:
            intact_archives.append(cached_archive)
    return intact_archives


def _parse_sha256(text: str) -> str:
    digest = text.strip().lower().removeprefix("sha256:")
    if text and not re.fullmatch(r"[0-9a-f]{64}", digest):
        raise InputError(
            f"--sha256 must be 64 hexadecimal digits, got {text!r}.", "Specify the tarball's complete hash."
        )
    return digest


def _download_source_tree(
    archive: Archive, downloader: Downloader, reporter: Reporter, tag: str = ""
) -> SourceTree:
    try:
        archive = ensure_downloaded(archive, downloader, reporter)
    except ForgeError as error:
        if not tag:
            raise
        raise ForgeError(error.cause, f"Check that the tag v{tag} exists. {error.fix}") from None
    tarball = downloader.directory / get_relative_download_path(archive)
    try:
        root = _unpack_tarball(tarball, archive.sha256, reporter)
    except InputError:
        # The file may be a proxy's error page, which later runs would otherwise reuse from the cache.
        tarball.unlink()
        raise
    return SourceTree(root, archive.file, archive.sha256, tag)


def _unpack_tarball(tarball: Path, digest: str, reporter: Reporter) -> Path:
    """Unpack `tarball` into the cache once, and return the root of its source tree."""
    cache = Cache()
    directory = cache.state / "upstream-sources" / digest[:16]
    lock_path = cache.locks / f"source-{directory.name}.lock"
    with acquire_file_lock(lock_path, lambda: reporter.start_step("Waiting for another build")):
        if not directory.exists():
            reporter.start_step(f"Unpacking {tarball.name}")
            with replace_directory_atomically(directory) as staging_directory:
                unpack_archive(tarball, staging_directory, preserve_links_and_modes=True)
    entries = list(directory.iterdir())
    if len(entries) == 1 and entries[0].is_dir():
        return entries[0]
    return directory
