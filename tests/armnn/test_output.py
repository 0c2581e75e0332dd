"""The output directory of `build-armnn`."""

import pytest

from tests.support.commands import run_forge
from tflite_forge.binary import read_slices
from tflite_forge.core.versions import parse_version
from tflite_forge.dist import manifest

pytestmark = [pytest.mark.full("armnn"), pytest.mark.parametrize("arch", ["x86_64", "aarch64"])]

GLIBC_LIBRARY_PREFIXES = ("ld-linux", "libc.so", "libdl.so", "libm.so", "libpthread.so")


def test_delegate_exports_two_entry_points_and_depends_only_on_glibc(build_armnn, arch):
    output_directory = build_armnn(arch)
    (facts,) = read_slices(output_directory / "lib/libarmnnDelegate.so")
    assert facts.arch == arch
    assert set(facts.exports) == {"tflite_plugin_create_delegate", "tflite_plugin_destroy_delegate"}
    assert [name for name in facts.needed if not name.startswith(GLIBC_LIBRARY_PREFIXES)] == []
    assert facts.run_paths == ("$ORIGIN",)
    (library,) = manifest.read_manifest(output_directory).libraries
    (declared_slice,) = library.slices
    assert parse_version(facts.min_os) <= parse_version(declared_slice.min_os) == parse_version("2.28")


def test_verify_symbols_accepts_delegate(build_armnn, arch):
    result = run_forge("verify-symbols", "--path", build_armnn(arch), "--profile", "armnn-delegate")
    assert result.returncode == 0, result.stdout + result.stderr


def test_output_includes_licenses_of_all_linked_code(build_armnn, arch):
    license_directory = build_armnn(arch) / "licenses"
    license_text = " ".join(path.read_text() for path in license_directory.iterdir())
    for notice in ("ARM Limited", "Victor Zverovich", "Steffen Sch", "Christian Rau", "Apache License"):
        assert notice in license_text
    assert (license_directory / "compute_library-copyright").exists() == (arch == "aarch64")
