"""Checks the host requirements of upstream's build, and downloads the Bazel binary for the host."""

import platform
import re
import shutil
import subprocess
from dataclasses import replace

from tflite_forge import runners
from tflite_forge.backends.upstream.checkout import BAZEL_VERSION_VARIABLE
from tflite_forge.backends.upstream.source import ensure_downloaded
from tflite_forge.cache.layout import Cache
from tflite_forge.core.errors import ForgeError, InputError
from tflite_forge.core.progress import Reporter
from tflite_forge.core.versions import parse_version
from tflite_forge.downloads.downloader import Downloader, get_relative_download_path
from tflite_forge.platforms.base import Target
from tflite_forge.recipe.model import Archive
from tflite_forge.runners.base import Runner

BAZEL_RELEASES_URL = "https://releases.bazel.build"
MIN_APPLE_SILICON_BAZEL_VERSION = (4, 1, 0)
INHERITED_VARIABLES = (
    *("PATH", "HOME", "DEVELOPER_DIR", "TMPDIR", "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"),
    *("http_proxy", "https_proxy", "no_proxy", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"),
)


def needs_mac(target: Target) -> bool:
    return bool(target.platform.upstream and target.platform.upstream.required_sdk == "xcode")


def detect_xcode_version(target: Target, runner_name: str) -> str:
    """Return the Xcode version, or "" if `target` does not need Xcode. Raise an error if it is missing."""
    if not needs_mac(target):
        return ""
    title = target.platform.title
    recipe_hint = f"Omit --upstream to use the built-in recipe, which builds for {title} on any host."
    if runner_name == "container" or platform.system() != "Darwin":
        reason = f"this host runs {platform.system()}"
        if runner_name == "container":
            reason = "--runner container runs Linux"
        raise InputError(f"Upstream's build for {title} needs Xcode on a Mac, but {reason}.", recipe_hint)
    version_output = ""
    if shutil.which("xcodebuild"):
        version_output = subprocess.run(["xcodebuild", "-version"], capture_output=True, text=True).stdout
    match = re.match(r"Xcode (\S+)", version_output)
    if not match:
        raise ForgeError(
            f"Upstream's build for {title} needs Xcode, but `xcodebuild -version` reports no version.",
            f"Install Xcode, then run `sudo xcode-select -s /Applications/Xcode.app`. {recipe_hint}",
        )
    return match[1]


def select_upstream_runner(target: Target, runner_name: str, cache: Cache, memory: int | None) -> Runner:
    """Return the runner for `target`. Raise ForgeError if the host runner lacks a required program."""
    from tflite_forge.runners.host import HostRunner

    runner: Runner
    if needs_mac(target):
        runner = HostRunner(cache, memory)
        required_programs = ["python3"]
        fix = "Install the missing program."
    else:
        runner = runners.select_runner(runner_name, cache, memory)
        required_programs = ["python3", "gcc", "g++"]
        fix = "Install the missing programs, or start Docker: the container image includes them."
    if runner.name == "host":
        missing_programs = [program for program in required_programs if not shutil.which(program)]
        if missing_programs:
            raise ForgeError(
                f"Upstream's build needs {' and '.join(missing_programs)} on this host's PATH.", fix
            )
    return runner


def get_bazel_archive(version: str, target: Target) -> Archive:
    """Return the official Bazel binary for the host that builds `target`, with an empty `sha256`."""
    if not needs_mac(target):
        host_name = "linux-x86_64"
    elif platform.machine() == "arm64" and parse_version(version) >= MIN_APPLE_SILICON_BAZEL_VERSION:
        host_name = "darwin-arm64"
    else:
        host_name = "darwin-x86_64"
    release, _, candidate_number = version.partition("rc")
    channel = f"rc{candidate_number}" if candidate_number else "release"
    file_name = f"bazel-{version}-{host_name}"
    return Archive(file=file_name, sha256="", url=f"{BAZEL_RELEASES_URL}/{release}/{channel}/{file_name}")


def download_bazel(version: str, target: Target, downloader: Downloader, reporter: Reporter) -> Archive:
    """Download Bazel `version`, and verify it against the `.sha256` file that is published with it."""
    bazel_archive = get_bazel_archive(version, target)
    checksum_archive = Archive(
        file=f"{bazel_archive.file}.sha256", sha256="", url=f"{bazel_archive.url}.sha256"
    )
    downloader = replace(downloader, pinned_by="its .sha256 file gives")
    try:
        checksum_archive = ensure_downloaded(checksum_archive, downloader, reporter)
        checksum_path = downloader.directory / get_relative_download_path(checksum_archive)
        match = re.match(rb"[0-9a-fA-F]{64}\b", checksum_path.read_bytes())
        if not match:
            checksum_path.unlink()
            raise ForgeError(
                f"{checksum_archive.file} does not contain a SHA-256 hash.", "Check --mirror and any proxy."
            )
        pinned_archive = Archive(file=bazel_archive.file, sha256=match[0].decode(), url=bazel_archive.url)
        return ensure_downloaded(pinned_archive, downloader, reporter)
    except ForgeError as error:
        raise ForgeError(
            error.cause, f"{error.fix} To use another Bazel version, set {BAZEL_VERSION_VARIABLE}."
        ) from None
