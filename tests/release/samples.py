"""Provenance fields for the manifests of sample builds, and a helper that edits a manifest."""

from msgspec.structs import replace

from tflite_forge.dist import manifest as manifests
from tflite_forge.dist.manifest import Pin

SOURCES = (
    Pin("tensorflow", "2.14.1", "1" * 64, "Apache-2.0"),
    Pin("eigen", "3.4.0", "2" * 64, "MPL-2.0 AND BSD-3-Clause"),
    Pin("fft2d", "1.0", "", "Ooura's own terms"),
)
PROVENANCE_FIELDS = {
    "sources": SOURCES,
    "patches": (Pin("undo-delegates.patch", "", "3" * 64),),
    "tools": (Pin("clang", "21.1.8", "4" * 64),),
    "flags": ("-O2",),
}


def edit_manifest(build_directory, **fields):
    manifests.write_manifest(replace(manifests.read_manifest(build_directory), **fields), build_directory)
