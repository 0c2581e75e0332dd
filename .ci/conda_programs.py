"""Install the conda-forge packages SPEC into PREFIX, without a conda client.

Usage: conda_programs.py PREFIX SPEC...
"""

import asyncio
import sys

from rattler import Gateway, SourceConfig, VirtualPackage, install, solve

from tflite_forge.downloads.conda import get_conda_channel_url


async def main(prefix: str, *specs: str) -> None:
    gateway = Gateway(default_config=SourceConfig(sharded_enabled=False))
    records = await solve(
        [get_conda_channel_url()], specs, gateway=gateway, virtual_packages=VirtualPackage.detect()
    )
    await install(records, prefix, show_progress=False)


asyncio.run(main(*sys.argv[1:]))
