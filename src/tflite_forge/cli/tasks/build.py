"""The build-* tasks."""

from dataclasses import replace

from invoke.context import Context

from tflite_forge.cli.building import BuildFlags, build_task, run_build

METAL_HELP = "Add the Metal delegate."


@build_task(
    help={
        "metal": f"{METAL_HELP} With --upstream it is always built.",
        "coreml": "Add the Core ML delegate.",
        "arch": "all: xcframeworks for devices and both simulators. arm64: frameworks for devices. "
        "fat: frameworks for devices and the x86_64 simulator.",
        "min_ios": "The minimum iOS version. Default: 12.0 for the binaries and 15.0 for the podspec.",
        "linkage": "static, like Google's frameworks, or dynamic, whose symbols Xcode cannot strip. "
        "Default: both.",
        "pod_version": "The version in the podspec, for pods that pin a different version.",
    }
)
def build_ios(
    context: Context,
    flags: BuildFlags,
    metal: bool = False,
    coreml: bool = False,
    arch: str = "all",
    min_ios: str = "",
    linkage: str = "",
    pod_version: str = "",
) -> None:
    """Build the iOS frameworks and their podspec. Arguments after -- go to Bazel."""
    from tflite_forge import platforms
    from tflite_forge.package.names import validate_pod_version

    if pod_version:
        pod_version = validate_pod_version(pod_version)
    if linkage:
        linkages = [linkage]
    elif flags.upstream:
        linkages = ["static"]
    else:
        linkages = ["static", "dynamic"]
    ios_targets = [platforms.ios.create_target(arch, min_ios, linkage_name) for linkage_name in linkages]
    for ios_target in ios_targets:
        run_build(context, flags, ios_target, {"metal": metal, "coreml": coreml}, pod_version)


@build_task(
    help={
        "ndk": "An Android NDK that provides the system headers and libraries. It is optional, except "
        "with --upstream, which requires the Linux NDK and defaults to ANDROID_NDK_HOME.",
        "gpu": "Add the GPU delegate, with OpenCL and OpenGL.",
        "abi": "arm64-v8a, armeabi-v7a or x86_64. Default: all three. --upstream also supports x86.",
        "min_sdk": "The minimum Android API level.",
    },
    iterable=["abi"],
)
def build_android(
    context: Context,
    flags: BuildFlags,
    ndk: str = "",
    gpu: bool = False,
    abi: list[str] | None = None,
    min_sdk: str = "21",
) -> None:
    """Build jniLibs/ and an AAR. Arguments after -- go to Bazel."""
    from tflite_forge import platforms

    run_build(context, flags, platforms.android.create_target(abi or [], min_sdk), {"gpu": gpu}, ndk=ndk)


@build_task(help={"arch": "x86_64 or aarch64.", "gpu": "Add the OpenCL delegate."})
def build_linux(context: Context, flags: BuildFlags, arch: str = "x86_64", gpu: bool = False) -> None:
    """Build libtensorflowlite_c.so. Arguments after -- go to Bazel."""
    from tflite_forge import platforms

    run_build(context, flags, platforms.linux.create_target(arch), {"gpu": gpu})


@build_task(help={"metal": METAL_HELP})
def build_macos(context: Context, flags: BuildFlags, metal: bool = False) -> None:
    """Build a universal libtensorflowlite_c.dylib. Arguments after -- go to Bazel."""
    from tflite_forge import platforms

    run_build(context, flags, platforms.macos.create_target(), {"metal": metal})


@build_task(help={}, excluded_flags=["upstream", "sha256"])
def build_windows(context: Context, flags: BuildFlags) -> None:
    """Build tensorflowlite_c.dll for x86_64. Arguments after -- go to Bazel."""
    from tflite_forge import platforms

    run_build(context, flags, platforms.windows.create_target())


@build_task(
    help={"arch": "x86_64, with CpuRef, or aarch64, with CpuRef, CpuAcc and GpuAcc."},
    excluded_flags=["models", "upstream", "sha256"],
)
def build_armnn(context: Context, flags: BuildFlags, arch: str = "x86_64") -> None:
    """Build Arm NN's delegate, libarmnnDelegate.so. Arguments after -- go to Bazel."""
    from tflite_forge import platforms

    armnn_flags = replace(flags, recipe=flags.recipe or "armnn")
    run_build(context, armnn_flags, platforms.linux.create_target(arch, "armnn"))
