"""The detection and validation of inputs before Bazel starts."""

import codecs
import random
import re
import shutil

import pytest

from tests.upstream import mocks
from tests.upstream.mocks import CURRENT_LAYOUT, EXPERIMENTAL_LAYOUT, LITERT_LAYOUT
from tflite_forge import platforms
from tflite_forge.backends.upstream import hosts, ndk, snapshot
from tflite_forge.backends.upstream.checkout import LAYOUTS, read_checkout
from tflite_forge.backends.upstream.plan import make_upstream_plan
from tflite_forge.backends.upstream.request import UpstreamRequest
from tflite_forge.backends.upstream.script import render_script
from tflite_forge.backends.upstream.source import SourceTree
from tflite_forge.core.errors import InputError
from tflite_forge.core.files import compute_sha256, list_files_recursively

ANDROID_SLICES = platforms.android.create_target([], "21").slices
WRONG_DIGEST = "0" * 64


def open_checkout(root):
    return read_checkout(SourceTree(root, "mock-checkout"))


def make_ios_plan(root, *features):
    request = UpstreamRequest(platforms.ios.create_target(min_ios="12.0"), str(root), features=features)
    return make_upstream_plan(request, open_checkout(root))


@pytest.mark.parametrize("layout", [EXPERIMENTAL_LAYOUT, CURRENT_LAYOUT, LITERT_LAYOUT])
def test_layout_and_bazel_version_are_read_from_files(create_checkout, layout):
    plan = make_ios_plan(create_checkout(layout))
    assert plan.products[0].label == f"//{layout}:TensorFlowLiteC_framework"
    assert plan.checkout.bazel_version == mocks.BAZEL_VERSIONS[layout]


def test_bom_and_crlf_do_not_change_plan(create_checkout):
    root = create_checkout(EXPERIMENTAL_LAYOUT)
    expected_plan = make_ios_plan(root)
    expected_script = render_script(expected_plan)
    for path in list_files_recursively(root).values():
        path.write_bytes(codecs.BOM_UTF8 + path.read_bytes().replace(b"\n", b"\r\n"))
    actual_plan = make_ios_plan(root)
    assert render_script(actual_plan) == expected_script
    assert actual_plan.patches.patched_files == expected_plan.patches.patched_files
    assert actual_plan.patches.pins == expected_plan.patches.pins


@pytest.mark.parametrize("allowlist", ["_TFLGpuDelegateOptionsDefault\n", "_TFLGpuDelegate*\n"])
def test_allowlist_that_exports_metal_options_is_not_patched(create_checkout, allowlist):
    root = create_checkout()
    mocks.write_text_files(root, {f"{CURRENT_LAYOUT}/allowlist_TensorFlowLiteCMetal.txt": allowlist})
    assert not make_ios_plan(root).patches.pins


def test_minimum_ios_of_checkout_is_never_lowered(create_checkout):
    file_name = f"{CURRENT_LAYOUT}/ios.bzl"
    root = mocks.write_text_files(create_checkout(), {file_name: 'TFL_MINIMUM_OS_VERSION = "15.0"\n'})
    plan = make_ios_plan(root)
    assert file_name not in plan.patches.patched_files
    (warning,) = plan.warnings
    assert "mock-checkout" in warning
    assert "iOS 15.0" in warning


@pytest.mark.parametrize(
    ("file_name", "code", "error_pattern"),
    [
        (".bazelrc", "build:ios_arm64", r"\.bazelrc.*ios_arm64"),
        (
            f"{CURRENT_LAYOUT}/BUILD.apple",
            'framework(name = "TensorFlowLiteCCoreML',
            f"//{CURRENT_LAYOUT}:TensorFlowLiteCCoreML_framework",
        ),
        (".bazelversion", "6.1.0", r"(?s)\.bazelversion.*USE_BAZEL_VERSION"),
    ],
)
def test_commented_out_code_is_ignored(create_checkout, file_name, code, error_pattern):
    root = create_checkout()
    path = root / file_name
    path.write_text(path.read_text().replace(code, f"# {code}"))
    with pytest.raises(InputError, match=error_pattern):
        render_script(make_ios_plan(root, "coreml"))


def test_configs_are_found_in_any_order_and_through_imports(create_checkout):
    root = create_checkout()
    rng = random.Random(8)
    for _ in range(50):
        config_names = {f"c{rng.randrange(30)}_x" for _ in range(8)}
        lines = [f"{rng.choice(['build', '  common'])}:{name}\t--config=other" for name in config_names]
        lines += ["# build:comment --x", "test:tests_only --x", "", "import %workspace%/.bazelrc"]
        rng.shuffle(lines)
        split_index = rng.randrange(len(lines))
        files = {
            ".bazelrc": "\n".join([*lines[:split_index], "try-import %workspace%/imported.rc"]),
            "imported.rc": "\n".join(lines[split_index:]),
        }
        mocks.write_text_files(root, files)
        assert open_checkout(root).config_names == config_names


def test_unrecognized_layout_is_rejected(isolated_cli, create_checkout):
    root = create_checkout()
    stderr = isolated_cli.expect_failure("build-linux", "--upstream", root / "tensorflow", exit_code=2)
    assert f"({root})" in stderr
    (root / CURRENT_LAYOUT).rename(root / "tensorflow/lite/apple")
    stderr = isolated_cli.expect_failure("build-linux", "--upstream", root, exit_code=2)
    assert ", ".join(LAYOUTS) in stderr


def test_snapshot_excludes_outputs_of_earlier_builds(create_checkout, tmp_path):
    root = create_checkout()
    expected_names = snapshot.take_snapshot(root, excluded_directories=()).files.keys()
    mocks.write_text_files(root, {".git/HEAD": "", ".tf_configure.bazelrc": "", "dist/ios/manifest.json": ""})
    (root / "bazel-bin").symlink_to(tmp_path)
    assert snapshot.take_snapshot(root, excluded_directories=[root / "dist"]).files.keys() == expected_names


@pytest.mark.parametrize(
    ("command", "error_pattern"),
    [
        ("build-ios --upstream 2.17.0", r"Xcode.*Mac.*\n.*--upstream.*recipe"),
        ("build-windows --upstream 2.17.0", r"build-windows.*--upstream|--upstream.*build-windows"),
        ("build-ios --upstream 2.17.0 --linkage dynamic", r"--upstream.*--linkage dynamic"),
        ("build-linux --recipe armnn --gpu", r"armnn.*gpu.*linux"),
        ("build-linux --upstream 2.17.0 --models a.tflite", r"(?i)upstream.*--models|--models.*upstream"),
        ("build-linux --upstream master", r"--upstream 'master'"),
        ("build-linux --upstream 2.17.0 --sha256 abc", r"--sha256.*64.*'abc'"),
        (f"build-linux --upstream . --sha256 {WRONG_DIGEST}", r"--sha256.*--upstream \. "),
        (f"build-linux --sha256 {WRONG_DIGEST}", r"--sha256.*--upstream"),
        ("build-android --upstream debian", r"--ndk.*ANDROID_NDK_HOME"),
        ("build-android --ndk nowhere", r"nowhere.*NDK.*does not exist"),
        ("build-android --abi arm64-v8", r"(?s)'arm64-v8'.*arm64-v8a\?"),
    ],
)
@pytest.mark.slow
def test_invalid_command_fails_before_any_download(isolated_cli, proxy, command, error_pattern):
    stderr = isolated_cli.expect_failure(*command.split(), exit_code=2)
    assert re.search(error_pattern, stderr), stderr
    assert not proxy.requested_hosts
    assert not isolated_cli.dist.exists()


def test_mac_without_xcode_is_rejected(isolated_cli, toolchain):
    env = mocks.create_mac_environment(isolated_cli.directory / "mac", toolchain, xcode_version_output="")
    stderr = isolated_cli.expect_failure("build-ios", "--upstream", "2.17.0", env=env, exit_code=1)
    assert "xcode-select" in stderr


@pytest.mark.parametrize(
    ("ndk_options", "error_pattern"),
    [
        ({"host_tag": "darwin-x86_64"}, r"darwin-x86_64.*Linux"),
        ({"api_levels": (24, 26)}, r"API level 21.*\n.*--min-sdk.* 24, 26\."),
        ({"revision": "unknown"}, r"source\.properties.*Pkg\.Revision"),
    ],
)
def test_unusable_ndk_is_rejected(tmp_path, ndk_options, error_pattern):
    with pytest.raises(InputError, match=error_pattern):
        ndk.read_ndk(str(mocks.write_ndk(tmp_path, **ndk_options)), ANDROID_SLICES)


def test_error_for_parent_directory_of_ndks_suggests_nested_ndk(tmp_path):
    nested_ndk = mocks.write_ndk(tmp_path / "25.2.9519653")
    with pytest.raises(InputError) as error_info:
        ndk.read_ndk(str(tmp_path), ANDROID_SLICES)
    assert str(nested_ndk) in error_info.value.fix


def test_abi_names_and_api_level_are_normalized():
    target = platforms.android.create_target(["X86_64, ARM64", "arm64-v8a"], " android-24")
    assert [(slice_.arch, slice_.min_os) for slice_ in target.slices] == [("aarch64", "24"), ("x86_64", "24")]


def test_tag_is_downloaded_once_and_hash_is_printed(isolated_cli, create_checkout, proxy):
    tarball = mocks.publish_tarball(isolated_cli.mirror, create_checkout())
    digest = compute_sha256(tarball)
    first_result = isolated_cli.expect_success("build-linux", "--upstream", "2.14.1", is_dry_run=True)
    assert re.search(rf"SHA-256: +{digest}", first_result.stdout)
    tarball.unlink()
    arguments = ("build-linux", "--upstream", "V2.14.1", "--sha256", digest.upper())
    assert digest in isolated_cli.expect_success(*arguments, is_dry_run=True).stdout
    assert not proxy.requested_hosts


def test_tarball_with_wrong_hash_is_rejected(isolated_cli, create_checkout, proxy):
    tarball = mocks.publish_tarball(isolated_cli.mirror, create_checkout())
    mismatch_pattern = f"{compute_sha256(tarball)}.*--sha256.*{WRONG_DIGEST}"
    arguments = ("build-linux", "--sha256", WRONG_DIGEST, "--upstream")
    assert re.search(mismatch_pattern, isolated_cli.expect_failure(*arguments, "2.14.1", exit_code=1))
    assert set(proxy.requested_hosts) == {"github.com:443"}
    assert all(name.endswith(".lock") for name in list_files_recursively(isolated_cli.cache / "downloads"))
    assert re.search(mismatch_pattern, isolated_cli.expect_failure(*arguments, tarball, exit_code=2))


def test_download_that_is_not_a_tarball_is_not_cached(isolated_cli, create_checkout):
    file_name = "tensorflow-2.14.1.tar.gz"
    (isolated_cli.mirror / file_name).write_text("<html>Sign in to the proxy</html>")
    arguments = ("build-linux", "--upstream", "2.14.1")
    assert file_name in isolated_cli.expect_failure(*arguments, is_dry_run=True, exit_code=2)
    mocks.publish_tarball(isolated_cli.mirror, create_checkout(), file_name)
    isolated_cli.expect_success(*arguments, is_dry_run=True)


def test_bazel_with_wrong_hash_is_not_run(isolated_cli, create_checkout, proxy):
    root = create_checkout()
    bazel_path = isolated_cli.mirror / "bazel-6.1.0-linux-x86_64"
    published_digest = compute_sha256(bazel_path)
    shutil.copy(root / "LICENSE", bazel_path)
    stderr = isolated_cli.expect_failure("build-linux", "--upstream", root, exit_code=1)
    assert re.search(rf"{compute_sha256(bazel_path)}.*\.sha256.*{published_digest}", stderr)
    assert set(proxy.requested_hosts) == {"releases.bazel.build:443"}


@pytest.mark.parametrize(
    ("version", "machine", "expected_suffix"),
    [
        ("7.7.0rc1", "arm64", "/7.7.0/rc1/bazel-7.7.0rc1-darwin-arm64"),
        ("6.5.0", "x86_64", "/6.5.0/release/bazel-6.5.0-darwin-x86_64"),
        ("3.7.2", "arm64", "/3.7.2/release/bazel-3.7.2-darwin-x86_64"),
    ],
)
def test_bazel_url_on_mac_depends_on_version_and_machine(monkeypatch, version, machine, expected_suffix):
    monkeypatch.setattr("platform.machine", lambda: machine)
    assert hosts.get_bazel_archive(version, platforms.ios.create_target()).url.endswith(expected_suffix)
