"""End-to-end `--upstream` builds, with real Bazel on mock workspaces."""

import ctypes
import json
import os
import plistlib
import re
import shutil
import signal
import subprocess
import zipfile
from pathlib import Path

import pytest

from tests.support.commands import FORGE_COMMAND, run_command, run_forge, skip_or_fail
from tests.support.real_files import get_cached_directory
from tests.support.ruby import evaluate_podspec
from tests.upstream import mocks
from tests.upstream.mocks import CURRENT_LAYOUT, EXPERIMENTAL_LAYOUT, LITERT_LAYOUT, METAL_OPTIONS_SYMBOL
from tflite_forge.binary import read_slices
from tflite_forge.cache.layout import Cache
from tflite_forge.core.files import compute_sha256, list_files_recursively
from tflite_forge.dist import manifest as manifests
from tflite_forge.downloads import conda
from tflite_forge.recipe.load import load_toolchain
from tflite_forge.runners import engine, unpacking

BLOCKING_BUILD_FILE = (
    'genrule(name = "tensorflowlite_c", outs = ["never"], cmd = "echo >{fifo}; sleep 600")\n'
)

full_tier = pytest.mark.full("upstream")


def hash_directory(directory):
    return {name: compute_sha256(path) for name, path in list_files_recursively(directory).items()}


def read_load_alignments(toolchain, library_path):
    output = run_command(toolchain.get_tool("llvm-readelf"), "--program-headers", "--wide", library_path)
    return {int(line.split()[-1], 16) for line in output.splitlines() if line.strip().startswith("LOAD")}


def install_conda_bazel(version):
    """Install conda-forge's Bazel `version` with the toolchain's installer, and return the prefix."""

    def create_environment(directory):
        downloads = Cache().downloads
        installer_path = shutil.copy(
            downloads / unpacking.extract_installer(load_toolchain(), downloads), directory
        )
        Path(installer_path).chmod(0o755)
        options = [
            "--root-prefix",
            directory / "root",
            "--prefix",
            directory / "env",
            "-c",
            conda.get_conda_channel_url(),
        ]
        run_command(installer_path, "create", "--yes", "--no-rc", *options, f"bazel={version}")

    prefix = get_cached_directory(f"bazel-{version}", create_environment) / "env"
    # Bazel reports its installation as corrupt unless the modification times are nine years in the future.
    run_command("find", prefix / "share/bazel/install", "-exec", "touch", "-d", "+10 years", "{}", "+")
    return prefix


def test_ios_checkout_builds_and_stages_release(isolated_cli, create_checkout, mock_mac_env, toolchain):
    root = create_checkout(CURRENT_LAYOUT)
    original_hashes = hash_directory(root)
    isolated_cli.expect_success(
        "build-ios", "--upstream", root, "--coreml", "--min-ios", "13", env=mock_mac_env
    )

    assert hash_directory(root) == original_hashes
    log_text = (isolated_cli.cache / "logs/upstream-ios.log").read_text()
    assert "Preconfigured Bazel build configs" in log_text
    assert not re.search(r"\[[yY]/[nN]\]|Please (specify|input)", log_text)

    output_directory = isolated_cli.dist / "ios"
    xcframework = output_directory / "TensorFlowLiteCMetal.xcframework"
    simulator_framework = xcframework / "ios-arm64_x86_64-simulator/TensorFlowLiteCMetal.framework"
    simulator_archs = run_command(
        toolchain.get_tool("lipo"), "-archs", simulator_framework / "TensorFlowLiteCMetal"
    )
    assert sorted(simulator_archs.split()) == ["arm64", "x86_64"]
    device_framework = xcframework / "ios-arm64/TensorFlowLiteCMetal.framework"
    device_symbols = run_command(toolchain.get_tool("nm"), "-gU", device_framework / "TensorFlowLiteCMetal")
    assert f"_{METAL_OPTIONS_SYMBOL}" in device_symbols
    assert plistlib.loads((device_framework / "Info.plist").read_bytes())["MinimumOSVersion"] == "13.0"
    assert {"PrivacyInfo.xcprivacy", "Licenses/XNNPACK-LICENSE"} <= list_files_recursively(
        device_framework
    ).keys()

    spec = evaluate_podspec(output_directory / "TensorFlowLiteC.podspec")
    subspecs = {subspec["name"]: subspec for subspec in spec["subspecs"]}
    assert subspecs.keys() == {"Core", "Metal", "CoreML"}
    assert f"-u,_{METAL_OPTIONS_SYMBOL}" in subspecs["Metal"]["user_target_xcconfig"]["OTHER_LDFLAGS"]

    manifest = manifests.read_manifest(output_directory)
    assert [(pin.name, pin.version) for pin in manifest.tools] == [("bazel", "6.1.0"), ("xcode", "16.4")]
    assert [pin.name for pin in manifest.patches] == ["export-metal-options-default", "minimum-ios"]
    release_options = ("--dist", isolated_cli.dist, "--tag", "v1", "--repo", "a/b")
    result = run_forge("--dry", "release", *release_options, env=isolated_cli.env)
    assert result.returncode == 0, result.stderr
    assert (isolated_cli.dist / "release/TensorFlowLiteCCoreML_xcframework.zip").is_file()


def test_experimental_layout_skips_arm64_simulator(isolated_cli, create_checkout, mock_mac_env):
    root = create_checkout(EXPERIMENTAL_LAYOUT)
    result = isolated_cli.expect_success("build-ios", "--upstream", root, env=mock_mac_env)
    assert re.search(rf"{re.escape(str(root))}.*ios-simulator-arm64", result.stderr)
    manifest = manifests.read_manifest(isolated_cli.dist / "ios")
    assert manifest.runtime_version == "2.4.1"
    core_library, metal_library = manifest.libraries
    assert [(slice_.name, slice_.min_os) for slice_ in core_library.slices] == [
        ("ios-arm64", "12.0"),
        ("ios-simulator-x86_64", "12.0"),
    ]
    assert METAL_OPTIONS_SYMBOL in metal_library.exports


def test_android_builds_from_litert_tag(isolated_cli, create_checkout, toolchain):
    tarball = mocks.publish_tarball(
        isolated_cli.mirror, create_checkout(LITERT_LAYOUT), "litert-2.1.0.tar.gz"
    )
    ndk_directory = mocks.write_ndk(isolated_cli.directory / "the ndk", "27.2.12479018", toolchain.prefix)
    options = ("--upstream", "litert-2.1.0", "--ndk", ndk_directory, "--gpu", "--min-sdk", "24")
    isolated_cli.expect_success("build-android", *options, "--", "--linkopt=-Wl,-z,max-page-size=4096")

    output_directory = isolated_cli.dist / "android"
    library_paths = list_files_recursively(output_directory / "jniLibs")
    assert library_paths.keys() == {
        f"{abi}/libtensorflowlite_{name}.so"
        for abi in ("arm64-v8a", "armeabi-v7a", "x86_64")
        for name in ("c", "gpu_delegate")
    }
    for library_path in library_paths.values():
        assert read_load_alignments(toolchain, library_path) == {16384}
    with zipfile.ZipFile(output_directory / "tensorflowlite_c-android.aar") as aar:
        module_path = "prefab/modules/tensorflowlite_gpu_delegate"
        abi_metadata = json.loads(aar.read(f"{module_path}/libs/android.armeabi-v7a/abi.json"))
        assert abi_metadata == {"abi": "armeabi-v7a", "api": 24, "ndk": 27, "stl": "none"}
        assert f"{module_path}/include/tflite/delegates/gpu/delegate.h" in aar.namelist()
    headers = list_files_recursively(output_directory / "include")
    assert "tensorflow/compiler/types.h" in headers
    assert "tflite/core/c/private.h" not in headers

    manifest = manifests.read_manifest(output_directory)
    assert manifest.runtime_version == "2.21.0"
    (source_pin,) = manifest.sources
    assert (source_pin.name, source_pin.version, source_pin.sha256) == (
        "litert",
        "2.1.0",
        compute_sha256(tarball),
    )
    assert run_forge("audit", "--path", output_directory, env=isolated_cli.env).returncode == 0


@full_tier
def test_linux_library_loads_and_is_rebuilt_only_after_content_change(isolated_cli, create_checkout):
    root = create_checkout(CURRENT_LAYOUT)
    isolated_cli.dist = root / "dist"
    arguments = ("build-linux", "--upstream", root)
    isolated_cli.expect_success(*arguments)
    output_directory = isolated_cli.dist / "linux-x86_64"
    library = ctypes.CDLL(str(output_directory / "lib/libtensorflowlite_c.so"))
    library.TfLiteVersion.restype = ctypes.c_char_p
    assert library.TfLiteVersion() == b"2.14.1"
    expected_hashes = hash_directory(output_directory)

    source_path = root / "tensorflow/lite/c/core.c"
    source_path.touch()
    log_path = isolated_cli.cache / "logs/upstream-linux-x86_64.log"
    log_path.unlink()
    isolated_cli.expect_success(*arguments)
    assert not log_path.exists()

    source_path.write_text(source_path.read_text().replace("TfLiteModelCreate(", "Renamed("))
    assert "TfLiteModelCreate (absent)" in isolated_cli.expect_failure(*arguments, exit_code=1)
    assert hash_directory(output_directory) == expected_hashes


@full_tier
@pytest.mark.parametrize(("arch", "expected_archs"), [("arm64", ["arm64"]), ("fat", ["arm64", "x86_64"])])
def test_ios_frameworks_build_in_litert_layout(
    isolated_cli, create_checkout, mock_mac_env, toolchain, arch, expected_archs
):
    options = ("--upstream", create_checkout(LITERT_LAYOUT), "--arch", arch, "--pod-version", "2.12.0")
    isolated_cli.expect_success("build-ios", *options, env=mock_mac_env)
    binary_path = isolated_cli.dist / "ios/TensorFlowLiteC.framework/TensorFlowLiteC"
    assert sorted(run_command(toolchain.get_tool("lipo"), "-archs", binary_path).split()) == expected_archs
    assert evaluate_podspec(isolated_cli.dist / "ios/TensorFlowLiteC.podspec")["version"] == "2.12.0"


@full_tier
def test_macos_libraries_are_universal_with_matching_install_names(
    isolated_cli, create_checkout, mock_mac_env
):
    root = create_checkout(CURRENT_LAYOUT)
    isolated_cli.expect_success("build-macos", "--upstream", root, "--metal", env=mock_mac_env)
    for file_name in ("libtensorflowlite_c.dylib", "libtensorflowlite_metal_delegate.dylib"):
        slices = read_slices(isolated_cli.dist / "macos-universal/lib" / file_name)
        expected_pairs = {(arch, f"@rpath/{file_name}") for arch in ("arm64", "x86_64")}
        assert {(facts.arch, facts.install_name) for facts in slices} == expected_pairs


@full_tier
def test_linux_aarch64_builds_gpu_delegate(isolated_cli, create_checkout):
    root = create_checkout(EXPERIMENTAL_LAYOUT)
    isolated_cli.expect_success("build-linux", "--upstream", root, "--arch", "aarch64", "--gpu")
    (facts,) = read_slices(isolated_cli.dist / "linux-aarch64/lib/libtensorflowlite_gpu_delegate.so")
    assert facts.arch == "aarch64"
    assert "TfLiteGpuDelegateV2Create" in facts.exports


@full_tier
def test_host_library_is_rejected_as_android_output(isolated_cli, create_checkout, toolchain):
    ndk_directory = mocks.write_ndk(isolated_cli.directory / "ndk", tools_prefix=toolchain.prefix)
    options = ("--upstream", create_checkout(CURRENT_LAYOUT), "--ndk", ndk_directory, "--abi", "x86_64")
    stderr = isolated_cli.expect_failure("build-android", *options, "--", "--cpu=k8", exit_code=1)
    assert re.search(r"c:tensorflowlite_c.*linux-x86_64.*android-x86_64", stderr)
    assert not (isolated_cli.dist / "android").exists()


@full_tier
def test_bazel_error_for_missing_ios_package_is_explained(isolated_cli, create_checkout, mock_mac_env):
    root = mocks.write_text_files(create_checkout(CURRENT_LAYOUT), {".bazelignore": f"{CURRENT_LAYOUT}\n"})
    stderr = isolated_cli.expect_failure("build-ios", "--upstream", root, env=mock_mac_env, exit_code=1)
    assert re.search(rf"(?s){CURRENT_LAYOUT}.*BUILD\.apple", stderr)


@full_tier
def test_interrupted_build_stops_bazel_server(isolated_cli, create_checkout):
    root = create_checkout(CURRENT_LAYOUT)
    started_fifo = isolated_cli.directory / "started"
    os.mkfifo(started_fifo)
    mocks.write_text_files(root, {"tensorflow/lite/c/BUILD": BLOCKING_BUILD_FILE.format(fifo=started_fifo)})
    with subprocess.Popen(
        [*FORGE_COMMAND, *isolated_cli.create_arguments("build-linux", "--upstream", root)],
        env=os.environ | {name: str(value) for name, value in isolated_cli.env.items()},
        stderr=subprocess.PIPE,
        text=True,
        # A shell's background job ignores SIGINT, and a child process would inherit that disposition.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        started_fifo.read_text()
        pid_path = isolated_cli.cache / "state/upstream/linux-x86_64/output/server/server.pid.txt"
        server_pid = pid_path.read_text().strip()
        process.send_signal(signal.SIGINT)
        _, stderr = process.communicate()
    assert process.returncode == 130, stderr
    status_path = Path("/proc", server_pid, "status")
    assert not status_path.exists() or "zombie" in status_path.read_text()


@full_tier
@pytest.mark.parametrize("version", ["4.2.2", "6.5.0"])
def test_older_bazel_versions_accept_same_commands(isolated_cli, create_checkout, mock_mac_env, version):
    root = create_checkout(CURRENT_LAYOUT, disable_bzlmod=False)
    mocks.publish_bazel(isolated_cli.mirror, version, install_conda_bazel(version))
    env = mock_mac_env | {"USE_BAZEL_VERSION": version}
    isolated_cli.expect_success("build-ios", "--upstream", root, "--arch", "fat", env=env)
    assert manifests.read_manifest(isolated_cli.dist / "ios").tools[0].version == version


@full_tier
@pytest.mark.parametrize("task", ["build-ios", "build-android"])
def test_real_tree_runs_until_first_download(isolated_cli, tensorflow_tree, mock_mac_env, proxy, task):
    """At that point, `configure` has run, and Bazel has accepted the flags along with the tree's .bazelrc."""
    mocks.publish_bazel(isolated_cli.mirror, "6.1.0", install_conda_bazel("6.5.0"))
    arguments = [task, "--upstream", tensorflow_tree]
    env = mock_mac_env
    if task == "build-android":
        arguments += ["--ndk", mocks.write_ndk(isolated_cli.directory / "ndk")]
        env = None
    stderr = isolated_cli.expect_failure(*arguments, env=env, exit_code=1)
    assert re.search(r"(?s)https://\S+\.tar\.gz\b.*403.*HTTPS_PROXY", stderr)
    assert proxy.requested_hosts
    shutil.rmtree(isolated_cli.cache / "state/upstream" / task.removeprefix("build-") / "source")


@full_tier
@pytest.mark.container
def test_linux_and_android_build_in_container(isolated_cli, create_checkout, toolchain):
    try:
        docker_client = engine.connect_to_engine()
    except engine.EngineUnavailableError:
        skip_or_fail("a Docker engine")
    # This Bazel writes to its prefix. The compile cache is the only host directory writable in the container.
    shutil.copytree(toolchain.prefix, isolated_cli.cache / "compiled/tools", symlinks=True)
    root = create_checkout(CURRENT_LAYOUT, tools_prefix="/compiled/tools")
    ndk_directory = mocks.write_ndk(isolated_cli.directory / "the ndk", tools_prefix="/compiled/tools")
    try:
        isolated_cli.expect_success("build-linux", "--upstream", root, runner="container")
        android_options = ("--upstream", root, "--ndk", ndk_directory, "--abi", "arm64")
        isolated_cli.expect_success("build-android", *android_options, runner="container")
    finally:
        shutil.rmtree(isolated_cli.cache / "compiled")
        for volume in docker_client.volumes.list(
            filters={"name": engine.get_volume_name(Cache(isolated_cli.cache))}
        ):
            volume.remove()
    assert manifests.read_manifest(isolated_cli.dist / "linux-x86_64").options["runner"] == "container"
    android_library = isolated_cli.dist / "android/jniLibs/arm64-v8a/libtensorflowlite_c.so"
    assert read_load_alignments(toolchain, android_library) == {16384}
