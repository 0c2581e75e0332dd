"""Prepares the directory and the downloads of a job, and runs the job with a log."""

import json
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tflite_forge.cache.layout import Cache
from tflite_forge.core.files import acquire_file_lock, remove_tree
from tflite_forge.core.progress import Reporter
from tflite_forge.downloads.downloader import (
    Downloader,
    SourceUnavailableError,
    get_debian_pool_path,
    get_relative_download_path,
    run_package_manager,
)
from tflite_forge.recipe.load import Toolchain
from tflite_forge.recipe.model import Archive, Source
from tflite_forge.runners import unpacking
from tflite_forge.runners.base import Job, Runner
from tflite_forge.runners.inside.protocol import JobHeader, JobSpec
from tflite_forge.runners.log import Log

INSIDE_DIRECTORY = Path(__file__).with_name("inside")
APT_FETCH_SCRIPT = "inside/apt_fetch.sh"
BOOTSTRAP_SCRIPT = "inside/bootstrap.sh"


@dataclass(frozen=True)
class JobExecutor:
    cache: Cache
    runner: Runner
    reporter: Reporter
    mirror: str = ""

    @contextmanager
    def open_job_directory(self, job_name: str) -> Iterator[Path]:
        """Acquire the lock for `job_name`, and yield a temporary job directory that contains inside/."""
        lock_path = self.cache.locks / f"{job_name}.lock"
        with acquire_file_lock(
            lock_path, lambda: self.reporter.start_step(f"Waiting for another {job_name}")
        ):
            self.cache.create_directories()
            parent_directory = self.cache.jobs / job_name
            remove_tree(parent_directory)
            parent_directory.mkdir(parents=True)
            try:
                # The name is unique, because the job of a killed process may still write to its directory.
                job_directory = Path(tempfile.mkdtemp(dir=parent_directory))
                shutil.copytree(
                    INSIDE_DIRECTORY, job_directory / "inside", ignore=shutil.ignore_patterns("__*")
                )
                yield job_directory
            finally:
                remove_tree(parent_directory)

    def download_inputs(self, toolchain: Toolchain, sources: Iterable[Source]) -> None:
        """Download the archives of `toolchain` and `sources` into the cache."""
        downloader = Downloader(self.cache.downloads, self.fetch_with_apt, self.mirror)
        downloader.fetch_all(unpacking.list_downloads(toolchain, sources), self.reporter)

    def run_driver(
        self,
        job_name: str,
        job_directory: Path,
        toolchain: Toolchain,
        job_spec: JobSpec,
        network: bool,
        secrets: Sequence[str] = (),
    ) -> None:
        """Write `job_spec` to job.json in `job_directory`, and run inside/driver.py on it."""
        header = JobHeader(name=job_name, tools=unpacking.get_tools_directory_name(toolchain))
        (job_directory / "job.json").write_text(json.dumps({**header, **job_spec}), encoding="utf-8")
        tool_list = "".join(f"{get_relative_download_path(tool.archive)}\n" for tool in toolchain.tools)
        (job_directory / "tools.txt").write_bytes(tool_list.encode())
        arguments = (header["tools"], unpacking.extract_installer(toolchain, self.cache.downloads))
        self.run_job(Job(job_name, job_directory, BOOTSTRAP_SCRIPT, arguments, network), secrets)

    def run_job(self, job: Job, secrets: Sequence[str] = ()) -> None:
        """Run `job`, and log its output with `secrets` redacted. Raise ForgeError if it fails."""
        with self.get_log_path(job.name).open("w", encoding="utf-8") as log_file:
            log = Log(log_file, self.reporter, secrets)
            if exit_code := self.runner.run(job, log):
                raise log.create_error(exit_code)

    def get_log_path(self, job_name: str) -> Path:
        return self.cache.logs / f"{job_name}.log"

    def fetch_with_apt(self, archive: Archive, path: Path) -> None:
        """Download `archive` to `path` with the host's apt.

        If the host has no apt or no Debian mirror, the container runner falls back to its image's apt.
        """
        try:
            _fetch_with_host_apt(archive, path)
        except SourceUnavailableError:
            if self.runner.name != "container":
                raise
            self._fetch_with_container_apt(archive, path)

    def _fetch_with_container_apt(self, archive: Archive, path: Path) -> None:
        job_name = f"apt-{archive.sha256[:16]}"
        arguments = (get_debian_pool_path(archive), "/job/download", archive.sha256)
        output_lines: list[str] = []
        with self.open_job_directory(job_name) as job_directory:
            job = Job(job_name, job_directory, APT_FETCH_SCRIPT, arguments, network=True)
            _move_if_present(path, job_directory / "download")
            try:
                if self.runner.run(job, output_lines.append):
                    raise SourceUnavailableError(output_lines[-1] if output_lines else "the download failed")
            finally:
                # An incomplete file is moved too, so that apt can resume it.
                _move_if_present(job_directory / "download", path)


def _fetch_with_host_apt(archive: Archive, path: Path) -> None:
    if not shutil.which("apt-get"):
        raise SourceUnavailableError("apt-get is not installed on this machine")
    script_path = INSIDE_DIRECTORY.parent / APT_FETCH_SCRIPT
    run_package_manager(["sh", str(script_path), get_debian_pool_path(archive), str(path), archive.sha256])


def _move_if_present(source_path: Path, destination_path: Path) -> None:
    if source_path.exists():
        shutil.move(source_path, destination_path)
