"""The release manifest, which lists the builds of a release and the assets that contain them."""

import re
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from tflite_forge.core.data_files import decode_stored_json, validate_format
from tflite_forge.core.errors import InputError
from tflite_forge.core.files import is_path_traversal
from tflite_forge.dist import manifest as manifests
from tflite_forge.dist.manifest import Manifest

FILENAME = "release-manifest.json"
FORMAT = 1
MAX_BYTES = 16 * 2**20
ASSET_NAME_PATTERN = re.compile(r"[A-Za-z0-9_]([A-Za-z0-9._-]*[A-Za-z0-9_])?")
"""The asset names that GitHub stores unchanged. No matching name is a path traversal."""

_CHECK_SOURCE_HINT = "Check that the `release` task of tflite-forge wrote the file, and download it again."

Role = Literal["archive", "bundle", "podspec", "swift-package", "swift-archive", "sbom", "licenses", "notes"]
"""The purpose of an asset.

- `archive`: a zip archive that a build wrote.
- `bundle`: a zip archive of an iOS target's directory without its archives and manifest, with the paths of
  `Manifest.files`. The release's podspec downloads it.
- `swift-archive`: a single framework repackaged as an xcframework, which SwiftPM requires.
"""


class Asset(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One file of a release. It has the same directory or base URL as the release manifest."""

    name: str
    sha256: Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{64}\Z")]
    size: Annotated[int, msgspec.Meta(ge=0)]
    role: Role
    target: str = ""
    """Empty for an asset that applies to every target."""
    copy_of: str = ""
    """For an archive, its name in the target's directory, as in `Library.archive`."""
    libraries: tuple[str, ...] = ()
    """The names of the libraries that the asset contains."""


class Index(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    tag: str
    repo: str
    runtime_version: str
    download_url: str
    """The base URL of the published assets, without a trailing slash."""
    targets: dict[str, Manifest]
    assets: tuple[Asset, ...]
    """Every asset except this manifest and SHA256SUMS."""

    def find_assets(self, role: Role, target: str = "") -> list[Asset]:
        return [asset for asset in self.assets if asset.role == role and asset.target == target]


def encode_index(index: Index) -> bytes:
    return msgspec.json.format(msgspec.json.encode(index)) + b"\n"


def read_index(path: Path, origin: str = "") -> Index:
    """Read and validate the release manifest at `path`.

    Errors refer to the file as `origin`, such as its download URL, which defaults to `path`.
    """
    origin = origin or str(path)
    if path.is_file() and path.stat().st_size > MAX_BYTES:
        raise InputError(f"{origin} exceeds the size limit of {MAX_BYTES // 2**20} MiB.", _CHECK_SOURCE_HINT)
    index = decode_stored_json(
        path,
        Index,
        origin=origin,
        description="release manifest",
        expected_format=FORMAT,
        fix=_CHECK_SOURCE_HINT,
    )
    for manifest in index.targets.values():
        validate_format(origin, manifest.format, manifests.FORMAT)
    if unsafe_paths := _find_unsafe_paths(index):
        raise InputError(
            f"{origin} lists {unsafe_paths[0]!r}, which is not a valid path inside the release.",
            _CHECK_SOURCE_HINT,
        )
    return index


def _find_unsafe_paths(index: Index) -> list[str]:
    """Return the invalid asset names in `index`, followed by its paths that are path traversals."""
    paths = [*index.targets, *(asset.copy_of for asset in index.assets)]
    for manifest in index.targets.values():
        paths += [manifest.target, *manifest.files]
        for library in manifest.libraries:
            paths += [library.path, library.archive]
    invalid_names = [asset.name for asset in index.assets if not ASSET_NAME_PATTERN.fullmatch(asset.name)]
    return invalid_names + [path for path in paths if is_path_traversal(path)]
