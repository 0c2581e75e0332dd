"""Stub libraries that are compiled and linked by the real toolchain and export TensorFlow Lite's symbols.

Their functions only return a version string. They replace real builds in tests of packaging.
"""

import dataclasses
import functools

from msgspec.structs import replace

from tests.apple.cross import CrossCompiler
from tests.support.commands import CHECKOUT, run_command
from tflite_forge import platforms
from tflite_forge.dist.manifest import Manifest, Pod
from tflite_forge.package.library import BuiltLibrary
from tflite_forge.pipeline import package_and_commit
from tflite_forge.platforms.base import Slice, Target

VERSION = "2.14.1"
CORE = "TensorFlowLiteC"
METAL = "TensorFlowLiteCMetal"
DESKTOP = "tensorflowlite_c"
DEVICE = Slice("ios", "arm64", "12.0")
ARM_SIMULATOR = Slice("ios-simulator", "arm64", "14.0")
INTEL_SIMULATOR = Slice("ios-simulator", "x86_64", "12.0")
ALL_IOS_SLICES = (DEVICE, ARM_SIMULATOR, INTEL_SIMULATOR)
DESKTOP_SLICES = {
    "linux-x86_64": (Slice("linux", "x86_64", "2.28"),),
    "linux-aarch64": (Slice("linux", "aarch64", "2.28"),),
    "macos-universal": (Slice("macos", "arm64", "11.0"), Slice("macos", "x86_64", "11.0")),
    "windows-x86_64": (Slice("windows", "x86_64"),),
}
PODS = {CORE: Pod("Core", ("c++",)), METAL: Pod("Metal", ("c++",), ("Foundation",), ("Metal",))}


def _read_exports(name):
    component = "metal" if name == METAL else "core"
    text = (CHECKOUT / f"recipes/tensorflow-lite/exports/{component}.txt").read_text()
    return tuple(line for line in text.splitlines() if line and not line.startswith("#"))


def create_draft_manifest(target, linkage="dynamic", **changes):
    manifest = Manifest(
        target=target, recipe="little", runtime_version=VERSION, linkage=linkage, fingerprint="0" * 64
    )
    return replace(manifest, **changes)


def create_desktop_target(name):
    return Target(name, platforms.get_slice_platform(DESKTOP_SLICES[name][0]), DESKTOP_SLICES[name])


def _generate_source(name, slice_):
    """Return C source for library `name`. The Apple core calls `fstat`, which a privacy manifest must
    declare.
    """
    attribute = "__declspec(dllexport)" if slice_.platform == "windows" else "__attribute__((used))"
    lines = [
        f'{attribute} const char *{symbol}(void) {{ return "{VERSION}"; }}' for symbol in _read_exports(name)
    ]
    if name == CORE:
        lines += ["#include <sys/stat.h>", "__attribute__((used)) static int age(struct stat *s)"]
        lines += ["{ return fstat(0, s); }"]
    return "\n".join(lines) + "\n"


class StubReleaseFactory:
    """Creates stub builds. Each binary is compiled once, under `directory`."""

    def __init__(self, toolchain, directory):
        self.toolchain = toolchain
        self.directory = directory
        self._binaries = {}

    def get_binary(self, name, slice_, linkage):
        """Return the path of library `name` for `slice_`, and build it on the first call."""
        key = (name, slice_, linkage)
        if key not in self._binaries:
            self._binaries[key] = self._build_binary(name, slice_, linkage)
        return self._binaries[key]

    def create_library(self, name, slices, linkage="dynamic"):
        """Return a BuiltLibrary with a header, a license and a binary for each of `slices`."""
        headers = self.directory / f"{name}-headers"
        licenses = self.directory / "licenses"
        header = "metal_delegate.h" if name == METAL else "c_api.h"
        declarations = f"const char *{_read_exports(name)[0]}(void);\n"
        if name != METAL:
            declarations += "const char *TfLiteVersion(void);\n"
        contents = {headers / header: declarations, licenses / "little" / "LICENSE": "Do as you like.\n"}
        for path, text in contents.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        binaries = {slice_: self.get_binary(name, slice_, linkage) for slice_ in slices}
        import_libraries = {
            slice_: path.with_suffix(".lib") for slice_, path in binaries.items() if path.suffix == ".dll"
        }
        return BuiltLibrary(
            name, binaries, headers, licenses, _read_exports(name), PODS.get(name), import_libraries
        )

    def create_ios_build(
        self, dist, linkage="static", slices=ALL_IOS_SLICES, names=(CORE, METAL), xcframework=True, **changes
    ):
        """Write to `dist` what `build-ios` would, and return the target's directory."""
        manifest = create_draft_manifest("ios" if linkage == "static" else "ios-dynamic", linkage, **changes)
        libraries = [self.create_library(name, slices, linkage) for name in names]
        target = dataclasses.replace(platforms.ios.create_target(linkage=linkage), xcframework=xcframework)
        return package_and_commit(dist, target, manifest, libraries).output_directory

    def create_desktop_build(self, dist, target):
        manifest = create_draft_manifest(target)
        libraries = [self.create_library(DESKTOP, DESKTOP_SLICES[target])]
        return package_and_commit(dist, create_desktop_target(target), manifest, libraries).output_directory

    def _build_binary(self, name, slice_, linkage):
        directory = self.directory / f"{name}-{slice_.name}-{linkage}"
        directory.mkdir()
        source = directory / "code.c"
        source.write_text(_generate_source(name, slice_))
        if slice_.platform in ("linux", "windows"):
            return self._link_with_lld(name, slice_, source)
        compiler = CrossCompiler(self.toolchain, f"{slice_.arch}-{slice_.platform}", directory)
        object_file = compiler.compile_source(source)
        if linkage == "static":
            return object_file
        path = f"lib{name}.dylib" if slice_.platform == "macos" else f"{name}.framework/{name}"
        signing_flags = ["-adhoc_codesign"] if slice_.platform == "macos" else []
        return compiler.link_binary(
            object_file, "-dylib", "-install_name", f"@rpath/{path}", *signing_flags, output=name
        )

    def _link_with_lld(self, name, slice_, source):
        object_file = source.with_suffix(".o")
        triple = (
            f"{slice_.arch}-linux-gnu" if slice_.platform == "linux" else f"{slice_.arch}-w64-windows-gnu"
        )
        run_command(
            self.toolchain.get_tool("clang"),
            "--no-default-config",
            f"--target={triple}",
            "-fPIC",
            "-c",
            source,
            "-o",
            object_file,
        )
        if slice_.platform == "linux":
            output = source.with_name(f"lib{name}.so")
            run_command(
                self.toolchain.get_tool("ld.lld"),
                "-shared",
                "-soname",
                output.name,
                object_file,
                "-o",
                output,
            )
        else:
            output = source.with_name(f"{name}.dll")
            run_command(
                self.toolchain.get_tool("lld-link"),
                "/dll",
                "/noentry",
                "/nodefaultlib",
                object_file,
                f"/out:{output}",
            )
        return output


@functools.cache
def get_shared_factory(toolchain, base_temp):
    """Return the factory that the test session shares, so that each binary is built once."""
    (base_temp / "stub-libraries").mkdir()
    return StubReleaseFactory(toolchain, base_temp / "stub-libraries")
