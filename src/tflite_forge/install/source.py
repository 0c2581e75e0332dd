"""Where libraries come from: a release at a URL or in a directory, or the output directory of a build."""

import re
import shutil
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol
from urllib.parse import quote, urlsplit
from urllib.request import url2pathname

from msgspec.structs import replace

from tflite_forge.binary.unpack import unpack_archive
from tflite_forge.core.command import FORGE
from tflite_forge.core.errors import InputError, VerificationError
from tflite_forge.core.files import FileDigest, compute_file_digest, list_files_recursively
from tflite_forge.core.http import Client, HttpClientError, is_loopback, parse_origin, redact_url
from tflite_forge.core.progress import ProgressCallback, Reporter
from tflite_forge.core.templating import write_utf8_text
from tflite_forge.dist import manifest as manifests
from tflite_forge.dist.build_output import BuildOutput, copy_listed_files
from tflite_forge.dist.manifest import Manifest
from tflite_forge.package import podspec
from tflite_forge.release import index as indexes
from tflite_forge.release.index import Asset

_FETCH_AGAIN = "Fetch the release again. If that does not help, tell its publisher."


@dataclass(frozen=True)
class Download:
    url: str
    """The URL has no character that Ruby, Swift, CMake or a shell would interpret between quotes."""
    sha256: str

    @property
    def directory_name(self) -> str:
        """The directory that an app's build unpacks it into, so that the files of two releases never mix."""
        return self.sha256[:16]


@dataclass(frozen=True)
class FetchedBuild(BuildOutput):
    """A private copy of a build, in which every file has the hash that the manifest records."""

    downloads: dict[str, Download] = field(default_factory=dict)
    """For each archive, where an app's build can download it. It is empty if the files are to be copied."""


class ReleaseSource(Protocol):
    builds: list[BuildOutput]
    """The available builds. Only their manifests may be read."""
    location: str | Path
    """The base URL of the assets, or their directory."""
    tag: str

    def fetch_build(self, build: BuildOutput, parent_directory: Path) -> FetchedBuild: ...


def is_url(text: str) -> bool:
    return bool(re.match(r"https?://", text, re.IGNORECASE))


def open_source(location: str, scratch_directory: Path, reporter: Reporter) -> ReleaseSource:
    location = location.strip()
    if is_url(location):
        return _open_published_release(_parse_download_url(location), scratch_directory, reporter)
    is_file_url = location.startswith("file://")
    path = Path(url2pathname(urlsplit(location).path) if is_file_url else location).expanduser()
    directory = path.parent if path.name in (indexes.FILENAME, manifests.FILENAME) else path
    if (directory / indexes.FILENAME).is_file():
        index = indexes.read_index(directory / indexes.FILENAME)
        return _Release(index, directory, lambda asset, target: _copy_asset(directory, asset, target))
    is_build = (directory / manifests.FILENAME).is_file()
    build_directories = [directory] if is_build else manifests.find_build_directories(directory)
    if not build_directories:
        problem = f"has no {indexes.FILENAME}" if directory.is_dir() else "is neither a URL nor a directory"
        raise InputError(
            f"--release {location} {problem}.",
            "Pass the https:// URL of a release, a directory with its assets, or a dist directory. "
            f"For a framework that was built elsewhere, run `{FORGE} package --path` first.",
        )
    return _LocalBuilds(
        directory, [BuildOutput(path, manifests.read_manifest(path)) for path in build_directories]
    )


@dataclass
class _LocalBuilds:
    location: str | Path
    builds: list[BuildOutput]
    tag: str = ""

    def fetch_build(self, build: BuildOutput, parent_directory: Path) -> FetchedBuild:
        return FetchedBuild(copy_listed_files(build, parent_directory).directory, build.manifest)


class _Release:
    def __init__(
        self, index: indexes.Index, location: str | Path, fetch_asset: Callable[[Asset, Path], None]
    ) -> None:
        self.builds = [BuildOutput(Path(), manifest) for manifest in index.targets.values()]
        self.location = location
        self.tag = index.tag
        self._index = index
        self._fetch_asset = fetch_asset

    def fetch_build(self, build: BuildOutput, parent_directory: Path) -> FetchedBuild:
        directory = parent_directory / build.target
        directory.mkdir(parents=True)
        assets = {asset.copy_of: asset for asset in self._index.find_assets("archive", build.target)}
        archives = [*(library.archive for library in build.manifest.libraries), build.aar_filename]
        for archive in dict.fromkeys(filter(None, archives)):
            if archive not in assets:
                raise VerificationError(
                    f"The release has no asset for {build.target}'s {archive}.", _FETCH_AGAIN
                )
            download_path = parent_directory / f"{assets[archive].name}.download"
            self._fetch_asset(assets[archive], download_path)
            if archive != build.aar_filename:
                unpack_archive(download_path, directory, assets[archive].name)
            download_path.replace(directory / archive)
        manifest = _complete_build(build, directory)
        if isinstance(self.location, Path):
            return FetchedBuild(directory, manifest)
        downloads = {
            name: Download(f"{self.location}/{asset.name}", asset.sha256) for name, asset in assets.items()
        }
        return FetchedBuild(directory, manifest, downloads)


def _complete_build(build: BuildOutput, directory: Path) -> Manifest:
    """Verify the unpacked files, and add the podspec and the manifest, which the archives do not contain."""
    actual_files = list_files_recursively(directory)
    expected_files = {
        name: file for name, file in build.manifest.files.items() if "/" in name or name in actual_files
    }
    manifest = replace(build.manifest, files=expected_files)
    unexpected_names = sorted(actual_files.keys() - expected_files.keys())
    if mismatches := [*manifests.find_changed_files(manifest, directory), *unexpected_names]:
        raise VerificationError(
            f"The archives of {build.target} disagree with the release's manifest about {mismatches[0]}.",
            _FETCH_AGAIN,
        )
    if build.has_frameworks:
        spec = podspec.create_framework_podspec(manifest)
        write_utf8_text(directory / spec.path, spec.to_ruby())
        manifest = replace(
            manifest, files=expected_files | {spec.path: compute_file_digest(directory / spec.path)}
        )
    manifests.write_manifest(manifest, directory)
    return manifest


def _copy_asset(directory: Path, asset: Asset, target: Path) -> None:
    path = directory / asset.name
    if not path.is_file():
        raise InputError(f"{path} is missing.", f"Download it too, and put it beside {indexes.FILENAME}.")
    shutil.copyfile(path, target)
    if (actual := compute_file_digest(target)) != FileDigest(asset.sha256, asset.size):
        raise VerificationError(f"{path} has SHA-256 {actual.sha256}, not {asset.sha256}.", _FETCH_AGAIN)


def _open_published_release(base_url: str, scratch_directory: Path, reporter: Reporter) -> ReleaseSource:
    client = Client(on_retry=reporter.warn)

    def download_file(url: str, target: Path, expected: FileDigest | int, advance: ProgressCallback) -> None:
        try:
            client.download_file(url, target, expected, advance)
        except HttpClientError as error:
            raise InputError(
                error.cause,
                "Pass the page of a published release that tflite-forge made, ending in /releases/tag/TAG. "
                "For a draft or a private release, download its assets and pass their directory.",
            ) from None

    index_url = f"{base_url}/{indexes.FILENAME}"
    index_path = scratch_directory / indexes.FILENAME
    download_file(index_url, index_path, indexes.MAX_BYTES, lambda _: None)
    index = indexes.read_index(index_path, redact_url(index_url))
    pinned_url = re.sub(
        r"/releases/latest/download$", lambda _: f"/releases/download/{quote(index.tag)}", base_url
    )

    def download_asset(asset: Asset, target: Path) -> None:
        advance = reporter.start_transfer("Downloading", asset.name, asset.size)
        download_file(f"{pinned_url}/{asset.name}", target, FileDigest(asset.sha256, asset.size), advance)

    return _Release(index, pinned_url, download_asset)


def _parse_download_url(url: str) -> str:
    """Return the base URL of the assets, given the URL of the release's page or of one asset."""
    try:
        components = urlsplit(url)
        scheme = parse_origin(url)[0]
    except ValueError:
        raise InputError("--release is not a valid URL.", "Copy the URL of the release's page.") from None
    if components.username or components.password:
        raise InputError(
            f"--release {redact_url(url)} contains a user name or password, which is never sent.",
            "For a private release, download its assets and pass their directory.",
        )
    if scheme == "http" and not is_loopback(url):
        raise InputError(
            f"--release {redact_url(url)} is not encrypted, "
            "so both files and hashes could be changed in transit.",
            "Use https://, or download the assets yourself and pass their directory.",
        )
    path = re.sub(r"/(SHA256SUMS|[^/]+\.(json|zip|podspec))$", "", components.path.rstrip("/"))
    path = re.sub(r"/releases/tag/(?=.)", "/releases/download/", path, count=1)
    if path.endswith("/releases/latest"):
        path += "/download"
    return quote(f"{scheme}://{components.netloc}{path}", safe=":/%+@[]")
