"""Runs upstream's tests of the XNNPACK delegate on the Linux build's archives, under AddressSanitizer."""

import re

import pytest

from tests.executed.upstream import (
    SANITIZER_FLAG,
    UpstreamCompiler,
    capture_sanitized_compile_flags,
    create_pool,
)
from tests.support.commands import run_command

pytestmark = pytest.mark.full("delegate-suite")

DELEGATE = "tensorflow/lite/delegates/xnnpack"
FILE_COUNT = 92
SUPPORT = [
    "tensorflow/compiler/mlir/lite/schema/schema_conversion_utils.cc",
    "tensorflow/lite/core/kernels/register.cc",
    "tensorflow/lite/core/model_building.cc",
    "tensorflow/lite/experimental/genai/sdpa.cc",
    f"{DELEGATE}/test_util.cc",
]
ABSEIL_SOURCES = (
    "strings/str_cat",
    "strings/numbers",
    "container/internal/raw_hash_set",
    "container/internal/hashtablez_sampler_force_weak_definition",
    "container/internal/hashtablez_sampler",
    "hash/internal/hash",
    "hash/internal/city",
    "base/internal/raw_logging",
    "base/throw_delegate",
)
"""Abseil sources that some tests link. The library uses only their headers."""
FALLBACK_TEST_PATTERN = r"dynamically_quantized_(conv_2d|fully)|odml_sdpa|^reshape|slice|variable_ops"
"""Test files in which an operator falls back to a builtin kernel. They link the delegate as shipped."""
PRECOMPILED = ["gmock/gmock.h", "gtest/gtest.h", "random", "tensorflow/lite/interpreter.h"]


def test_upstreams_tests_of_the_xnnpack_delegate_pass(build, toolchain, tmp_path):
    compiler = UpstreamCompiler(
        toolchain, capture_sanitized_compile_flags(build, tmp_path), tmp_path, PRECOMPILED
    )
    root = compiler.tensorflow
    # In this mode, a delegate that leaves an operator to the builtin kernels fails.
    strict_delegate = compiler.compile_source(
        compiler.execution_root / f"external/tensorflow/{DELEGATE}/xnnpack_delegate.cc",
        "-DXNNPACK_DELEGATE_TEST_MODE=1",
        SANITIZER_FLAG,
    )
    main = compiler.compile_source(compiler.googletest / "googlemock/src/gmock_main.cc")

    def run_test_file(source):
        object_file = compiler.compile_source(source, *compiler.header_flags)
        delegate = [] if re.search(FALLBACK_TEST_PATTERN, source.stem) else [strict_delegate]
        program = compiler.link_program(source.stem, object_file, main, *delegate, support)
        try:
            return run_command(program, "--gtest_brief=1", cwd=root, env={"TEST_TMPDIR": str(tmp_path)})
        finally:
            program.unlink()

    with create_pool() as pool:
        libraries = [
            compiler.flatbuffers / "src/util.cpp",
            *(compiler.abseil / f"absl/{name}.cc" for name in ABSEIL_SOURCES),
        ]
        testers = [*root.glob(f"{DELEGATE}/*_tester.cc"), *(root / name for name in SUPPORT)]
        support = compiler.compile_archive(pool, libraries, testers)
        jobs = {
            source.name: pool.submit(run_test_file, source) for source in root.glob(f"{DELEGATE}/*_test.cc")
        }
    assert {name: str(job.exception())[-1500:] for name, job in jobs.items() if job.exception()} == {}
    assert sum("[  PASSED  ]" in job.result() for job in jobs.values()) == FILE_COUNT
