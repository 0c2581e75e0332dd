"""Locates conda-forge, and resolves the toolchain's specs into a lock file that contains no host names."""

import asyncio
import json
import os
from pathlib import Path

from tflite_forge.recipe.load import CONDA_LOCK_FILENAME, read_toml_file
from tflite_forge.recipe.model import ToolchainFile

CONDA_CHANNEL = "conda-forge"
MIN_HOST_GLIBC_VERSION = "2.28"
_VIRTUAL_PACKAGE_VERSIONS = {"__glibc": MIN_HOST_GLIBC_VERSION, "__linux": "4.18", "__unix": "0"}


def get_conda_channel_url() -> str:
    """Return the URL of conda-forge, under conda's CONDA_CHANNEL_ALIAS if that variable is set."""
    from rattler import Channel

    if alias := os.environ.get("CONDA_CHANNEL_ALIAS", "").rstrip("/"):
        return f"{alias}/{CONDA_CHANNEL}"
    return str(Channel(CONDA_CHANNEL).base_url).rstrip("/")


def write_lock_file(toolchain_directory: Path) -> None:
    """Resolve the specs of toolchain.toml in `toolchain_directory`, and write conda.lock next to it."""
    from rattler import BuildString, Gateway, GenericVirtualPackage, PackageName, SourceConfig, Version, solve

    virtual_packages = [
        GenericVirtualPackage(PackageName(name), Version(version), BuildString("0"))
        for name, version in _VIRTUAL_PACKAGE_VERSIONS.items()
    ]
    # Some mirrors do not serve sharded repodata.
    gateway = Gateway(default_config=SourceConfig(sharded_enabled=False))
    records = asyncio.run(
        solve(
            [get_conda_channel_url()],
            read_toml_file(toolchain_directory / "toolchain.toml", ToolchainFile).specs,
            gateway=gateway,
            platforms=["linux-64", "noarch"],
            virtual_packages=virtual_packages,
        )
    )
    lines = ["# Written by `./inv lock --toolchain`.", "tools = ["]
    for record in sorted(records, key=lambda record: record.name.normalized):
        tool_fields = _format_toml_fields(
            name=record.name.normalized, version=str(record.version), license=record.license or ""
        )
        archive_fields = _format_toml_fields(
            conda=record.subdir, file=record.file_name, sha256=(record.sha256 or b"").hex()
        )
        lines.append(f"  {{ {tool_fields}, archive = {{ {archive_fields} }} }},")
    lines.append("]\n")
    (toolchain_directory / CONDA_LOCK_FILENAME).write_text("\n".join(lines), encoding="utf-8")


def _format_toml_fields(**values: str) -> str:
    return ", ".join(f"{key} = {json.dumps(value)}" for key, value in values.items())
