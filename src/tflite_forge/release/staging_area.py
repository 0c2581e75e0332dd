"""The staging directory of a release, and the list of assets that were added to it."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from tflite_forge.core.errors import InputError
from tflite_forge.core.files import compute_sha256
from tflite_forge.core.zips import write_zip
from tflite_forge.release.destination import Destination
from tflite_forge.release.index import ASSET_NAME_PATTERN, Asset, Role

MAX_ASSET_BYTES = 2**31 - 1
"""GitHub's size limit for an asset."""

AssetContent = str | Path | Mapping[str, Path]
"""Text to write, a file to move, or the members of a zip archive to create."""


class StagingArea:
    def __init__(self, directory: Path, destination: Destination) -> None:
        self.directory = directory
        self.destination = destination
        self.assets: list[Asset] = []

    def get_download_url(self, asset: Asset) -> str:
        return f"{self.destination.download_url}/{asset.name}"

    def find_assets(self, role: Role, target: str = "") -> list[Asset]:
        return [asset for asset in self.assets if asset.role == role and asset.target == target]

    def add_asset(
        self,
        name: str,
        role: Role,
        content: AssetContent,
        target: str = "",
        libraries: Iterable[str] = (),
        copy_of: str = "",
    ) -> Asset:
        """Store `content` as the asset `name`. If `content` is a path, the file is moved, not copied."""
        self._validate_asset_name(name)
        path = self.directory / name
        if isinstance(content, str):
            path.write_bytes(content.encode())
        elif isinstance(content, Path):
            content.rename(path)
        else:
            write_zip(path, content)
        size = path.stat().st_size
        if size > MAX_ASSET_BYTES:
            raise InputError(
                f"{name} has {size:,} bytes, but GitHub accepts only assets smaller than 2 GiB.",
                "Rebuild it with fewer slices.",
            )
        asset = Asset(
            name=name,
            sha256=compute_sha256(path),
            size=size,
            role=role,
            target=target,
            copy_of=copy_of,
            libraries=tuple(libraries),
        )
        self.assets.append(asset)
        return asset

    def _validate_asset_name(self, name: str) -> None:
        if not ASSET_NAME_PATTERN.fullmatch(name):
            raise InputError(
                f"{name!r} is not a valid asset name: the server would rename it, which changes its URL.",
                "Use only letters, digits, dots, hyphens and underscores in library and target names.",
            )
        if any(asset.name.lower() == name.lower() for asset in self.assets):
            raise InputError(
                f"Two assets of the release would have the name {name}.",
                "Release the conflicting builds separately, with --target.",
            )
