"""The CycloneDX software bill of materials, which lists each target with its files and sources."""

import re
import uuid
from collections.abc import Sequence
from typing import Literal

from cyclonedx.contrib.license.factories import LicenseFactory
from cyclonedx.model import ExternalReference, ExternalReferenceType, HashAlgorithm, HashType, Property, XsUri
from cyclonedx.model.bom import Bom
from cyclonedx.model.component import Component, ComponentType
from cyclonedx.output.json import JsonV1Dot6

from tflite_forge.dist.build_output import BuildOutput
from tflite_forge.dist.manifest import Pin
from tflite_forge.release.index import Asset
from tflite_forge.release.staging_area import StagingArea

FILENAME = "sbom.cdx.json"


def render_sbom(staging_area: StagingArea, builds: Sequence[BuildOutput]) -> str:
    """Return the SBOM of `builds` as JSON.

    The output is reproducible: it has no timestamp, and its serial number is derived from the release.
    """
    destination = staging_area.destination
    release_identity = " ".join([destination.page_url, *(asset.sha256 for asset in staging_area.assets)])
    bom = Bom(serial_number=uuid.uuid5(uuid.NAMESPACE_URL, release_identity))
    bom.metadata.timestamp = None  # type: ignore[assignment]
    release = Component(
        type=ComponentType.LIBRARY, name=destination.repo, version=destination.tag, bom_ref="release"
    )
    bom.metadata.component = release
    sources = _create_pin_components("source", [pin for build in builds for pin in build.manifest.sources])
    tools = _create_pin_components("tool", [pin for build in builds for pin in build.manifest.tools])
    targets = [_create_target_component(staging_area, build) for build in builds]
    bom.metadata.tools.components.update(tools.values())
    bom.components.update([*targets, *sources.values()])
    bom.register_dependency(release, targets)
    for target, build in zip(targets, builds, strict=True):
        bom.register_dependency(target, [sources[pin] for pin in build.manifest.sources])
    return JsonV1Dot6(bom).output_as_string(indent=2) + "\n"


def _create_target_component(staging_area: StagingArea, build: BuildOutput) -> Component:
    manifest = build.manifest
    properties = [
        ("linkage", manifest.linkage),
        ("fingerprint", manifest.fingerprint),
        *(("slice", slice_.name) for slice_ in build.slices),
        *(("patch", f"{pin.name} sha256:{pin.sha256}") for pin in manifest.patches),
    ]
    assets = [asset for asset in staging_area.assets if asset.target == build.target]
    return Component(
        type=ComponentType.LIBRARY,
        bom_ref=f"target:{build.target}",
        name=f"{build.library_names[0]}-{build.target}",
        version=manifest.runtime_version,
        properties=[Property(name=f"tflite-forge:{name}", value=value) for name, value in properties],
        components=[_create_asset_component(staging_area, asset) for asset in assets],
    )


def _create_asset_component(staging_area: StagingArea, asset: Asset) -> Component:
    url = XsUri(staging_area.get_download_url(asset))
    return Component(
        type=ComponentType.FILE,
        bom_ref=f"asset:{asset.name}",
        name=asset.name,
        hashes=_create_hashes(asset.sha256),
        external_references=[ExternalReference(type=ExternalReferenceType.DISTRIBUTION, url=url)],
    )


def _create_pin_components(kind: Literal["source", "tool"], pins: Sequence[Pin]) -> dict[Pin, Component]:
    """Return one component for each distinct pin in `pins`, even if several targets use it."""
    return {
        pin: Component(
            type=ComponentType.APPLICATION if kind == "tool" else ComponentType.LIBRARY,
            bom_ref=f"{kind}:{index}:{pin.name}",
            name=pin.name,
            version=pin.version or None,
            hashes=_create_hashes(pin.sha256),
            properties=[Property(name="tflite-forge:commit", value=pin.commit)] if pin.commit else [],
            licenses=[LicenseFactory().make_from_string(pin.license)] if pin.license else [],
        )
        for index, pin in enumerate(dict.fromkeys(pins))
    }


def _create_hashes(digest: str) -> list[HashType]:
    """Return the hash list for `digest`. It is empty for a checkout or a host tool, which have no SHA-256."""
    if not re.fullmatch(r"[0-9a-f]{64}", digest):
        return []
    return [HashType(alg=HashAlgorithm.SHA_256, content=digest)]
