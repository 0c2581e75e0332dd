"""Downloads pinned files into the cache. A file is stored and used only if it has the pinned hash."""

import errno
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from threading import Event, Lock
from urllib.parse import quote, urlsplit

from filelock import FileLock, Timeout
from msgspec.structs import replace

from tflite_forge.core.errors import ForgeError
from tflite_forge.core.files import compute_sha256, remove_tree, replace_file_atomically
from tflite_forge.core.http import Client, RetryPolicy
from tflite_forge.core.progress import Reporter
from tflite_forge.downloads.conda import CONDA_CHANNEL, get_conda_channel_url
from tflite_forge.downloads.excerpts import hash_zip_contents, write_excerpt
from tflite_forge.recipe.model import Archive, Download, Excerpt

DEBIAN_SNAPSHOT_URL = "https://snapshot.debian.org/file"
RETRY_POLICY = RetryPolicy(max_attempts=3, max_delay=600, connect_timeout=15)
MAX_CONCURRENT_DOWNLOADS = 6
POLL_INTERVAL_SECONDS = 0.2
BYTES_PER_MEGABYTE = 10**6

type FetchFunction = Callable[[Path], None]
"""A function that writes or resumes the file at the given path, or raises SourceUnavailableError."""


class SourceUnavailableError(Exception):
    """A source did not provide the file. The downloader continues with the next source."""


class _DownloadCancelledError(Exception):
    """Another download has failed, or the user has interrupted the task."""


def get_relative_download_path(download: Download) -> str:
    """Return the path of `download` relative to the downloads directory."""
    return f"{download.sha256[:16]}/{download.file}"


def get_debian_pool_path(archive: Archive) -> str:
    """Return the path of `archive` relative to the root of a Debian mirror."""
    package = archive.debian or ""
    prefix_length = 4 if package.startswith("lib") else 1
    return f"pool/main/{package[:prefix_length]}/{package}/{archive.file}"


@dataclass(frozen=True)
class Downloader:
    directory: Path
    fetch_with_apt: Callable[[Archive, Path], None]
    mirror: str = ""
    snapshot_url: str = DEBIAN_SNAPSHOT_URL
    pinned_by: str = "the recipe pins"
    """The phrase that precedes the expected hash in an error message, and names its origin."""
    _cancelled: Event = field(default_factory=Event)
    _snapshot_lock: Lock = field(default_factory=Lock)

    def fetch_all(self, downloads: Iterable[Download], reporter: Reporter) -> None:
        """Fetch each of `downloads` that is not in the cache with its pinned hash."""
        missing_downloads = self._find_missing_downloads(downloads)
        archives = [download for download in missing_downloads if isinstance(download, Archive)]
        if archives:
            reporter.start_step("Downloading")
            self._fetch_concurrently(archives, lambda count: reporter.report_progress(count, len(archives)))
        for download in missing_downloads:
            if isinstance(download, Excerpt):
                self._fetch_excerpt(download, reporter)

    def fetch_archive(self, archive: Archive) -> None:
        """Fetch `archive`. If its `sha256` is empty, accept any content and store it under its own hash."""
        with self._acquire_download_lock(archive):
            if self._is_cached(archive):
                return
            error_messages = self._fetch_from_sources(archive)
        if error_messages:
            cause = "\n  ".join([f"Could not download {archive.file}:", *error_messages])
            debian_hint = " Any Debian mirror works." if archive.debian else ""
            raise ForgeError(
                cause,
                "Check the network and the pinned hash, or pass a server or directory that has the file to "
                f"--mirror.{debian_hint} Behind a proxy, set HTTPS_PROXY, and set REQUESTS_CA_BUNDLE to "
                "its CA file.",
            )

    def _find_missing_downloads(self, downloads: Iterable[Download]) -> list[Download]:
        unique_downloads = list(
            {get_relative_download_path(download): download for download in downloads}.values()
        )
        with ThreadPoolExecutor(MAX_CONCURRENT_DOWNLOADS) as pool:
            results = zip(unique_downloads, pool.map(self._is_cached, unique_downloads), strict=True)
            return [download for download, is_cached in results if not is_cached]

    def _fetch_concurrently(self, archives: list[Archive], report_count: Callable[[int], None]) -> None:
        """Fetch `archives`, and call `report_count` periodically with the number that are complete."""
        with ThreadPoolExecutor(MAX_CONCURRENT_DOWNLOADS) as pool:
            try:
                pending = {pool.submit(self.fetch_archive, archive) for archive in archives}
                while pending:
                    completed, pending = wait(pending, POLL_INTERVAL_SECONDS, FIRST_EXCEPTION)
                    for future in completed:
                        future.result()
                    report_count(len(archives) - len(pending))
            except BaseException:
                self._cancelled.set()
                pool.shutdown(cancel_futures=True)
                raise

    def _fetch_excerpt(self, excerpt: Excerpt, reporter: Reporter) -> None:
        """Fetch `excerpt` from the mirror, or else download its tarball and extract it from that."""
        reporter.start_step(f"Fetching {excerpt.file}")
        with self._acquire_download_lock(excerpt):
            if self._is_cached(excerpt):
                return
            if self.mirror:
                error_messages = self._fetch_from_sources(excerpt)
                if not error_messages:
                    return
                reporter.warn(
                    f"{excerpt.file} will be extracted from {excerpt.tarball.file}; {error_messages[0]}"
                )
            self._fetch_tarball(excerpt.tarball, reporter)
            self._extract_excerpt(excerpt, reporter)

    def _fetch_tarball(self, tarball: Archive, reporter: Reporter) -> None:
        partial_path = self._get_partial_path(tarball)
        total_megabytes = tarball.size // BYTES_PER_MEGABYTE

        def report_megabytes(_completed_count: int) -> None:
            with suppress(FileNotFoundError):
                reporter.report_progress(partial_path.stat().st_size // BYTES_PER_MEGABYTE, total_megabytes)

        size_note = f" ({total_megabytes} MB, once)" if tarball.size else ""
        reporter.start_step(f"Downloading {tarball.file}{size_note}")
        self._fetch_concurrently([tarball], report_megabytes)

    def _extract_excerpt(self, excerpt: Excerpt, reporter: Reporter) -> None:
        """Write `excerpt` from its cached tarball. Delete the tarball only if the excerpt's hash matches."""

        def report_megabytes(read_bytes: int, total_bytes: int) -> None:
            reporter.report_progress(read_bytes // BYTES_PER_MEGABYTE, total_bytes // BYTES_PER_MEGABYTE)

        reporter.start_step(f"Extracting the sources from {excerpt.tarball.file}")
        tarball_path = self.directory / get_relative_download_path(excerpt.tarball)
        with replace_file_atomically(self.directory / get_relative_download_path(excerpt)) as temporary_path:
            write_excerpt(excerpt, tarball_path, temporary_path, report_megabytes)
            actual_hash = hash_zip_contents(temporary_path)
            if actual_hash != excerpt.sha256:
                raise ForgeError(
                    f"The files of {excerpt.file} have the hash {actual_hash}, "
                    f"but the recipe pins {excerpt.sha256}.",
                    "If you changed which files the excerpt keeps, pin the new hash. "
                    "The tarball is still in the cache.",
                )
        remove_tree(tarball_path.parent)

    def _is_cached(self, download: Download) -> bool:
        path = self.directory / get_relative_download_path(download)
        return bool(download.sha256) and path.is_file() and _compute_hash(download, path) == download.sha256

    def _get_partial_path(self, download: Download) -> Path:
        """Return the path of the incomplete file. It persists so that another process can resume it."""
        return self.directory / ".partial" / (download.sha256[:16] or download.file) / download.file

    @contextmanager
    def _acquire_download_lock(self, download: Download) -> Iterator[None]:
        """Lock `download` across processes, so that concurrent builds download it only once."""
        partial_directory = self._get_partial_path(download).parent
        partial_directory.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(f"{partial_directory}.lock", timeout=POLL_INTERVAL_SECONDS)
        while not lock.is_locked:
            self._wait_or_cancel()
            with suppress(Timeout):
                lock.acquire()
        try:
            yield
        finally:
            lock.release()

    def _fetch_from_sources(self, download: Download) -> list[str]:
        """Try each source of `download` in order. Return [] on success, or one error message per source."""
        partial_path = self._get_partial_path(download)
        error_messages = []
        for source_name, fetch_file in self._iter_sources(download):
            try:
                actual_hash = self._fetch_and_verify(fetch_file, download, partial_path)
            except SourceUnavailableError as error:
                error_messages.append(f"{source_name}: {error}")
                continue
            path = self.directory / get_relative_download_path(replace(download, sha256=actual_hash))
            path.parent.mkdir(exist_ok=True)
            partial_path.replace(path)
            remove_tree(partial_path.parent)
            return []
        return error_messages

    def _fetch_and_verify(self, fetch_file: FetchFunction, download: Download, partial_path: Path) -> str:
        """Fetch `download` into `partial_path`, and return its hash.

        Only a file with a pinned hash is resumed, because only the hash detects parts that do not
        belong together. If a resumed file has the wrong hash, it is fetched again from the start.
        """
        self._wait_or_cancel()
        if not download.sha256:
            partial_path.unlink(missing_ok=True)
        is_resumed = partial_path.exists()
        partial_path.parent.mkdir(exist_ok=True)
        fetch_file(partial_path)
        actual_hash = _compute_hash(download, partial_path)
        if not download.sha256 or actual_hash == download.sha256:
            return actual_hash
        partial_path.unlink()
        if is_resumed:
            return self._fetch_and_verify(fetch_file, download, partial_path)
        raise SourceUnavailableError(
            f"its SHA-256 is {actual_hash or 'unreadable'}, and {self.pinned_by} {download.sha256}"
        )

    def _iter_sources(self, download: Download) -> Iterator[tuple[str, FetchFunction]]:
        """Yield the name and the fetch function of each source of `download`, in order of preference."""
        if self.mirror:
            for fetch_file in self._iter_mirror_sources(download):
                yield "--mirror", fetch_file
        if isinstance(download, Excerpt):
            return
        if download.debian:
            yield "apt", partial(self.fetch_with_apt, download)
            if download.sha1:  # Debian's mirrors delete a file when no suite contains it.
                yield "Debian's snapshot service", partial(self._fetch_from_snapshot, download.sha1)
        elif download.conda:
            url = f"{get_conda_channel_url()}/{download.conda}/{download.file}"
            yield CONDA_CHANNEL, partial(self._fetch_url, url)
        elif download.pypi:
            yield "pip", partial(_fetch_with_pip, download.pypi)
        elif download.url:
            yield urlsplit(download.url).hostname or "", partial(self._fetch_url, download.url)

    def _iter_mirror_sources(self, download: Download) -> Iterator[FetchFunction]:
        """Yield a fetch function for each path at which `mirror`, a directory or URL, may have the file."""
        if not urlsplit(self.mirror).netloc:
            yield partial(_copy_file, Path(self.mirror, download.file))
            return
        url_paths = [download.file]
        if isinstance(download, Archive) and download.debian:
            url_paths.append(get_debian_pool_path(download))
        for url_path in url_paths:
            yield partial(self._fetch_url, f"{self.mirror.rstrip('/')}/{quote(url_path, safe='/+')}")

    def _fetch_from_snapshot(self, sha1: str, path: Path) -> None:
        with self._snapshot_lock:  # The service throttles a client that sends concurrent requests.
            self._fetch_url(f"{self.snapshot_url}/{sha1}", path)

    def _fetch_url(self, url: str, path: Path) -> None:
        self._wait_or_cancel()
        client = Client(retry_policy=RETRY_POLICY, sleep=self._wait_or_cancel, use_passwords=True)
        try:
            client.resume_download(url, path, lambda _: self._wait_or_cancel())
        except ForgeError as error:
            raise SourceUnavailableError(error.cause) from None

    def _wait_or_cancel(self, seconds: float = 0) -> None:
        """Sleep for `seconds`. Raise _DownloadCancelledError as soon as the downloads are cancelled."""
        if self._cancelled.wait(seconds):
            raise _DownloadCancelledError


def _compute_hash(download: Download, path: Path) -> str:
    return hash_zip_contents(path) if isinstance(download, Excerpt) else compute_sha256(path)


def _copy_file(source_path: Path, destination_path: Path) -> None:
    if not source_path.is_file():
        raise SourceUnavailableError(f"{source_path} is not a file")
    shutil.copyfile(source_path, destination_path)


def _fetch_with_pip(requirement: str, path: Path) -> None:
    platform_tag = path.stem.rpartition("-")[2].partition(".")[0]
    options = ["--no-deps", "--only-binary=:all:", f"--platform={platform_tag}", f"--dest={path.parent}"]
    # The wheel may be for another Python version than the one that runs pip.
    if python_tag := re.search(r"-cp(3\d+)-", path.name):
        options.append(f"--python-version={python_tag[1]}")
    run_package_manager([sys.executable, "-m", "pip", "download", "--quiet", *options, requirement])
    if not path.is_file():
        raise SourceUnavailableError(f"the package index does not have {path.name}")


def run_package_manager(command: list[str]) -> None:
    """Run `command`. If it fails, raise SourceUnavailableError with the last line of its stderr."""
    result = subprocess.run(
        command, capture_output=True, text=True, errors="replace", stdin=subprocess.DEVNULL
    )
    if "No space left on device" in result.stderr:
        raise OSError(errno.ENOSPC, "No space left on device")
    if result.returncode:
        last_line = result.stderr.strip().rpartition("\n")[2]
        raise SourceUnavailableError(last_line or f"exit status {result.returncode}")
