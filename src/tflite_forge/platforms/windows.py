"""The Windows platform on x86_64. It has no upstream build, which would require Visual Studio."""

from tflite_forge.platforms.base import Platform, Slice, Target, ToolchainConfig

PLATFORM = Platform(
    name="windows",
    title="Windows",
    packager="desktop",
    library_file="{}.dll",
    toolchain=ToolchainConfig(
        family="gnu",
        triples={"windows": "{arch}-w64-windows-gnu"},
        sysroot="windows_sysroot",
        side_files={"dynamic": "{name}.lib"},
    ),
)


def create_target() -> Target:
    return Target("windows-x86_64", PLATFORM, (Slice("windows", "x86_64", "10"),))
