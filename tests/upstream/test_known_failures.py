"""Lines that users have reported from upstream's build, and the advice that each brings."""

import pytest

from tflite_forge.core.progress import Reporter
from tflite_forge.runners.log import Log

REPORTED = {
    "ERROR: Skipping '//tensorflow/lite/ios:TensorFlowLiteC_framework': "
    "no such package 'tensorflow/lite/ios': BUILD file not found": "BUILD.apple",
    "ERROR: no such package '@@build_bazel_apple_support//configs/platforms'": "another version",
    "external/XNNPACK/src/qs8-gemm/gen/1x8c4-minmax-neondot.c:62:18: error: assigning to 'int32x4_t' "
    "(vector of 4 'int32_t' values) from incompatible type 'int'": "ios_fat and armv7",
    "dyld[9495]: missing LC_UUID load command in wrapped_clang_pp": "USE_BAZEL_VERSION",
    "ERROR: external/local_config_cc/BUILD:45:1: in cc_toolchain_suite rule @local_config_cc//:toolchain: "
    "cc_toolchain_suite '@local_config_cc//:toolchain' "
    "does not contain a toolchain for cpu 'arm64-v8a'": "--ndk",
    "qemu: uncaught target signal 11 (Segmentation fault) - core dumped": "Rosetta",
    "gcc: fatal error: Killed signal terminated program cc1plus": "--jobs 1",
    "ERROR: no such package '@XNNPACK//': java.io.IOException: Error downloading "
    "[https://example.com/a.zip, https://example.org/a.zip] to /a.zip: Unknown host": "HTTPS_PROXY",
    "ERROR: Python Configuration Error: Problem getting numpy include path.": "with NumPy first on PATH",
}


def create_failure(tmp_path, *lines):
    with (tmp_path / "build.log").open("w") as file:
        log = Log(file, Reporter())
        for line in ("INFO: Analyzed 2 targets.", *lines, "FAILED: Build did NOT complete successfully"):
            log(line)
        return log.create_error(1)


@pytest.mark.parametrize("line", REPORTED, ids=REPORTED.values())
def test_a_known_failure_brings_its_fix(tmp_path, line):
    assert REPORTED[line] in create_failure(tmp_path, line).fix


def test_a_mirror_that_bazel_got_past_is_not_blamed(tmp_path):
    warning = "WARNING: Download from https://example.com/a.zip failed: class java.io.FileNotFoundException"
    assert create_failure(tmp_path, warning, "a.cc:3:1: error: expected ';'").cause.startswith(
        "a.cc:3 does not compile"
    )
