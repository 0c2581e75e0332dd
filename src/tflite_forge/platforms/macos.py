"""The macOS platform, as a universal library for arm64 and x86_64."""

from tflite_forge.platforms.base import Platform, Slice, Target, ToolchainConfig, UpstreamConfig

SLICES = (Slice("macos", "arm64", "11.0"), Slice("macos", "x86_64", "11.0"))


def _get_upstream_flags(slice_: Slice) -> list[str]:
    return [
        f"--cpu=darwin_{slice_.arch}",
        f"--macos_cpus={slice_.arch}",
        f"--macos_minimum_os={slice_.min_os}",
    ]


PLATFORM = Platform(
    name="macos",
    title="macOS",
    packager="desktop",
    library_file="lib{}.dylib",
    is_universal=True,
    toolchain=ToolchainConfig(
        family="apple",
        triples={"macos": "{arch}-apple-macos{oldest}"},
        sysroot="apple_sysroot",
        compile_min_os={slice_.name: slice_.min_os for slice_ in SLICES},
    ),
    upstream=UpstreamConfig(
        configs={"macos-arm64": "macos_arm64"}, flags=_get_upstream_flags, required_sdk="xcode"
    ),
)


def create_target() -> Target:
    return Target("macos-universal", PLATFORM, SLICES)
