"""Checks the plans that `--dry` prints against the real sources of TensorFlow 2.14.1. Nothing is built."""

import ast
import re
import shlex
import shutil

import pytest

from tests.support.commands import CHECKOUT, require_program, run_command
from tests.upstream import mocks
from tflite_forge import platforms
from tflite_forge.backends.upstream import patches
from tflite_forge.backends.upstream.checkout import read_checkout
from tflite_forge.backends.upstream.plan import make_upstream_plan
from tflite_forge.backends.upstream.request import UpstreamRequest
from tflite_forge.backends.upstream.source import SourceTree
from tflite_forge.cache.layout import Cache
from tflite_forge.core.errors import InputError

FRAMEWORK_LABELS = [
    f"//tensorflow/lite/ios:TensorFlowLiteC{suffix}_framework" for suffix in ("", "Metal", "CoreML")
]
CORE_LABEL = "//tensorflow/lite/c:tensorflowlite_c"
GPU_LABEL = "//tensorflow/lite/delegates/gpu:libtensorflowlite_gpu_delegate.so"
METAL_LABEL = "//tensorflow/lite/delegates/gpu:tensorflow_lite_gpu_dylib"
EXPECTED_LABELS_AND_CONFIGS = {
    "build-ios": (FRAMEWORK_LABELS[:2], ["ios_arm64", "ios_sim_arm64", "ios_x86_64"]),
    "build-ios --coreml --arch arm64": (FRAMEWORK_LABELS, ["ios_arm64"]),
    "build-macos --metal": ([CORE_LABEL, METAL_LABEL], ["macos_arm64"]),
    "build-linux": ([CORE_LABEL], []),
    "build-linux --arch aarch64 --gpu": ([CORE_LABEL, GPU_LABEL], ["elinux_aarch64"]),
    "build-android": ([CORE_LABEL], ["android_arm64", "android_arm", "android_x86_64"]),
    "build-android --abi x86 --gpu --min-sdk 26": ([CORE_LABEL, GPU_LABEL], ["android_x86"]),
}
SUBGRAPH_FILE = "tensorflow/lite/core/subgraph.cc"
RESOLVER_FILE = "tensorflow/lite/core/create_op_resolver_with_builtin_ops.cc"


def list_declared_targets(package_directory):
    """Parse the package's build file with `ast`, which works because Starlark has Python's syntax."""
    build_file = package_directory / "BUILD"
    if not build_file.exists():
        build_file = package_directory / "BUILD.apple"
    target_names = set()
    for statement in ast.parse(build_file.read_text()).body:
        if not (isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call)):
            continue
        for keyword in statement.value.keywords:
            if keyword.arg == "name" and isinstance(keyword.value, ast.Constant):
                target_names.add(keyword.value.value)
    return target_names


def parse_bazel_commands(script, subcommand):
    return [shlex.split(line) for line in script.splitlines() if line.startswith(f"bazel {subcommand} ")]


def open_checkout(root):
    return read_checkout(SourceTree(root, "tensorflow-tree"))


def plan_build(root, target, *features):
    return make_upstream_plan(UpstreamRequest(target, str(root), features=features), open_checkout(root))


def patch_edited_tree(root, file_name, old_code, new_code):
    """Simulate an upstream edit of `file_name`, then enable XNNPACK. Return the applied patches' names."""
    patch_set = patches.PatchSet(open_checkout(root))
    text = patch_set.read_text(file_name)
    assert old_code in text
    patch_set.patched_files[file_name] = text.replace(old_code, new_code)
    patches.enable_xnnpack(patch_set)
    return [pin.name for pin in patch_set.pins]


@pytest.mark.parametrize("command", EXPECTED_LABELS_AND_CONFIGS)
def test_every_planned_label_and_config_exists(isolated_cli, tensorflow_tree, proxy, command):
    expected_labels, expected_configs = EXPECTED_LABELS_AND_CONFIGS[command]
    stdout = isolated_cli.expect_success(
        *command.split(), "--upstream", tensorflow_tree, is_dry_run=True
    ).stdout
    build_commands = parse_bazel_commands(stdout, "build")
    actual_configs = []
    for build_command in build_commands:
        assert build_command[2:4] == ["-c", "opt"]
        assert build_command[-len(expected_labels) :] == expected_labels
        actual_configs += re.findall(r"--config=(\S+)", " ".join(build_command))
    assert actual_configs == expected_configs
    assert len(parse_bazel_commands(stdout, "cquery")) == len(build_commands) > 0
    assert "tensorflow 2.14.1" in stdout
    assert "bazel-6.1.0-" in stdout
    assert "ios_fat" not in stdout

    for package, target_name in set(re.findall(r"(?<!:)//([\w/]+):([\w.]+)", stdout)):
        assert target_name in list_declared_targets(tensorflow_tree / package)
    bazelrc_lines = (tensorflow_tree / ".bazelrc").read_text().splitlines()
    defined_configs = {line.split()[0] for line in bazelrc_lines if line.strip()}
    assert {f"build:{name}" for name in re.findall(r"--config=(\w+)", stdout)} <= defined_configs
    assert not isolated_cli.dist.exists()
    assert not proxy.requested_hosts


def test_tree_reads_planned_variables_and_define(isolated_cli, tensorflow_tree):
    stdout = isolated_cli.expect_success(
        "build-android", "--upstream", tensorflow_tree, is_dry_run=True
    ).stdout
    configure_script = (tensorflow_tree / "configure.py").read_text()
    assigned_variables = set(re.findall(r"(?m)^(?:    )?([A-Z_]+)=\S.* \\$", stdout))
    unread_variables = {name for name in assigned_variables if f"'{name}'" not in configure_script}
    assert unread_variables <= {"TF_NEED_OPENCL_SYCL"}
    assert {"TF_NEED_CUDA", "TF_CONFIGURE_IOS", "PYTHON_BIN_PATH"} <= assigned_variables
    android_rules = (tensorflow_tree / "third_party/android/android_configure.bzl").read_text()
    for name in ("ANDROID_NDK_HOME", "ANDROID_NDK_API_LEVEL"):
        assert name in stdout
        assert f'"{name}"' in android_rules
    assert "--define=tflite_with_xnnpack=true" in stdout
    assert '{"tflite_with_xnnpack": "true"}' in (tensorflow_tree / "tensorflow/lite/BUILD").read_text()


def test_hidden_metal_symbol_is_added_to_allowlist(tensorflow_tree):
    allowlist_file = "tensorflow/lite/ios/allowlist_TensorFlowLiteCMetal.txt"
    original_symbols = (tensorflow_tree / allowlist_file).read_text().split()
    assert "_TFLGpuDelegateOptionsDefault" not in original_symbols
    patched_files = plan_build(tensorflow_tree, platforms.ios.create_target()).patches.patched_files
    assert patched_files[allowlist_file].split() == [*original_symbols, "_TFLGpuDelegateOptionsDefault"]


def test_xnnpack_is_enabled_with_both_resize_patches(tensorflow_tree, toolchain, tmp_path):
    patched_files = plan_build(tensorflow_tree, platforms.linux.create_target()).patches.patched_files
    assert patched_files.keys() == {RESOLVER_FILE, SUBGRAPH_FILE}
    assert "new tflite::ops::builtin::BuiltinOpResolver());" in patched_files[RESOLVER_FILE]
    expected_path = tmp_path / "subgraph.cc"
    shutil.copy(tensorflow_tree / SUBGRAPH_FILE, expected_path)
    for patch_path in (patches.RESIZE_AFTER_REFUSAL_PATCH, patches.RESIZE_SPARSE_FP16_PATCH):
        run_command(toolchain.get_tool("patch"), "--fuzz=0", expected_path, CHECKOUT / "recipes" / patch_path)
    assert patched_files[SUBGRAPH_FILE] == expected_path.read_text()


def test_shipped_headers_compile_without_source_tree(tensorflow_tree, tmp_path):
    plan = plan_build(tensorflow_tree, platforms.linux.create_target(), "gpu")
    headers = {header for product in plan.products for header in product.headers}
    mocks.write_text_files(tmp_path, {header: (tensorflow_tree / header).read_text() for header in headers})
    program = "".join(f'#include "{header}"\n' for header in sorted(headers))
    program += "int main(void) { return !TfLiteVersion() || !TfLiteGpuDelegateV2Create(0); }\n"
    run_command(
        require_program("gcc"), "-fsyntax-only", "-Werror=implicit", "-I", tmp_path, "-xc", "-", input=program
    )
    assert "return []" in plan.patches.patched_files["tensorflow/lite/delegates/gpu/build_defs.bzl"]


def test_gpu_delegate_is_rejected_below_api_level_26(isolated_cli, tensorflow_tree):
    arguments = ("build-android", "--upstream", tensorflow_tree, "--gpu")
    stderr = isolated_cli.expect_failure(*arguments, is_dry_run=True, exit_code=2)
    assert "libnativewindow" in stderr
    assert "--min-sdk 26" in stderr


def test_unsupported_ndk_version_is_rejected(isolated_cli, tensorflow_tree, proxy):
    ndk_directory = mocks.write_ndk(isolated_cli.directory / "ndk", "26.1.10909125")
    arguments = ("build-android", "--upstream", tensorflow_tree, "--ndk", ndk_directory)
    stderr = isolated_cli.expect_failure(*arguments, exit_code=2)
    assert "NDK r26" in stderr
    assert "r19, r20, r21" in stderr
    assert not proxy.requested_hosts


@pytest.mark.full("upstream")
def test_upstream_debian_selects_debian_tarball(isolated_cli, tensorflow_tree):
    (tarball,) = Cache().downloads.glob("*/tensorflow_2.14.1*")
    shutil.copy(tarball, isolated_cli.mirror)
    result = isolated_cli.expect_success("build-android", "--upstream", "debian", is_dry_run=True)
    assert f"tensorflow 2.14.1, from {tarball.name}" in result.stdout


def test_patch_applies_regardless_of_line_wrapping(tensorflow_tree):
    old_code = "ModifyGraphWithDelegateImpl(delegate));"
    new_code = "ModifyGraphWithDelegateImpl(\r\n delegate));"
    patch_names = patch_edited_tree(tensorflow_tree, SUBGRAPH_FILE, old_code, new_code)
    assert patch_names == ["xnnpack-by-default", "resize-after-refusal", "resize-sparse-fp16"]


@pytest.mark.parametrize(
    ("patch_name", "file_name", "old_code", "new_code"),
    [
        ("xnnpack-by-default", RESOLVER_FILE, "DefaultDelegates()", "DefaultDelegates{}"),
        (
            "resize-after-refusal",
            SUBGRAPH_FILE,
            "ModifyGraphWithDelegateImpl(delegate));",
            "ModifyGraphWithDelegateImpl(renamed));",
        ),
        ("resize-sparse-fp16", SUBGRAPH_FILE, "original_input_idx", "index"),
    ],
)
def test_patch_fails_if_target_code_changed(tensorflow_tree, patch_name, file_name, old_code, new_code):
    with pytest.raises(InputError, match=f"{patch_name}.*{file_name}"):
        patch_edited_tree(tensorflow_tree, file_name, old_code, new_code)
