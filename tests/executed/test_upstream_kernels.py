"""Runs upstream's tests of the builtin kernels on the patched sources, with and without XNNPACK."""

import os
import re
import tomllib
from pathlib import Path

import pytest

from tests.executed.upstream import UpstreamCompiler, capture_sanitized_compile_flags, create_pool
from tests.support.commands import CHECKOUT, run_command

pytestmark = pytest.mark.full("kernel-suite")

KERNELS = "tensorflow/lite/kernels"
OPERATORS = "recipes/tensorflow-lite/operators.toml"
FILE_COUNT = 160
UNSHIPPED_OPERATORS = (
    "atan2_custom",
    "irfft2d",
    "multinomial",
    "pooling3d",
    "random_standard_normal_custom",
    "random_uniform_custom",
    "roll",
    "sign_custom",
    "table",
    "unidirectional_sequence_gru",
)
"""Custom operators that upstream's C library does not register either."""
NON_KERNEL_TESTS = (
    "acceleration_test_util_internal",
    "test_delegate_providers",
    "unsorted_segment",
    "eigen_support",
)
"""The first two test upstream's test harness. The third is linked into four other test programs.

The last tests Eigen's thread pool, which the recipe does not build.
"""
PRECOMPILED = ["gmock/gmock.h", "gtest/gtest.h", f"{KERNELS}/test_util.h"]
SUPPORT = (
    "compiler/mlir/lite/schema/schema_conversion_utils",
    "lite/kernels/acceleration_test_util",
    "lite/kernels/internal/test_util",
    "lite/kernels/subgraph_test_util",
    "lite/kernels/test_delegate_providers",
    "lite/kernels/test_util",
    "lite/profiling/memory_info",
    "lite/simple_planner",
    "lite/tools/command_line_flags",
    "lite/tools/delegates/delegate_provider",
    "lite/tools/optimize/quantization_utils",
    "lite/tools/tool_params",
)
SUBSTITUTE_HEADERS = {
    "benchmark/benchmark.h": "",
    "tensorflow/lite/tools/versioning/op_version.h": "namespace tflite { void UpdateOpVersion(uint8_t*); }",
    "tensorflow/lite/tools/serialization/writer_lib.h": "struct ModelWriter { ModelWriter(void*) {} "
    "TfLiteStatus GetBuffer(void*, void*) { return kTfLiteError; } };",
}
"""The original headers need files that the tarball omits, for timing, operator versions and serialization."""


def compile_support(compiler, pool):
    for name, text in SUBSTITUTE_HEADERS.items():
        (compiler.directory / name).parent.mkdir(parents=True, exist_ok=True)
        (compiler.directory / name).write_text(text)
    abseil = [
        source
        for source in compiler.abseil.glob("absl/**/*.cc")
        if not re.search(
            r"test|benchmark|mock|fuzz|_win|/flags|print_hash|gentables|matchers",
            str(source.relative_to(compiler.abseil)),
        )
    ]
    libraries = [*abseil, compiler.flatbuffers / "src/util.cpp"]
    archive = compiler.compile_archive(
        pool, [*libraries, *(compiler.tensorflow / f"tensorflow/{name}.cc" for name in SUPPORT)]
    )
    return [compiler.compile_source(Path(__file__).with_name("kernel_suite.cc")), archive]


def run_test_file(compiler, source, support):
    """Return the number of tests that passed in both runs together."""
    name = source.stem.removesuffix("_test")
    sources = [source]
    if name.startswith("unsorted_segment_"):
        sources.append(source.with_name("unsorted_segment_test.cc"))
    objects = [compiler.compile_source(path, *compiler.header_flags, name_prefix=name) for path in sources]
    program = compiler.link_program(name, *objects, *support)
    # Recording a stack for each allocation makes the tests of broadcasting many times slower.
    variables = os.environ | {"ASAN_OPTIONS": "malloc_context_size=0"}
    try:
        logs = [
            run_command(program, "--gtest_brief=1", cwd=compiler.tensorflow, env=variables | mode)
            for mode in ({}, {"USE_XNNPACK": "1"})
        ]
    finally:
        program.unlink()
    return sum(int(re.search(r"\[  PASSED  \] (\d+)", log)[1]) for log in logs)


def test_upstreams_tests_of_the_kernels_pass(build, toolchain, tmp_path):
    compiler = UpstreamCompiler(
        toolchain, capture_sanitized_compile_flags(build, tmp_path), tmp_path, PRECOMPILED
    )
    sources = {
        path.stem.removesuffix("_test"): path for path in (compiler.tensorflow / KERNELS).glob("*_test.cc")
    }
    assert len(sources) == FILE_COUNT
    shipped = {entry.get("kernel") for entry in tomllib.loads((CHECKOUT / OPERATORS).read_text()).values()}
    assert shipped.isdisjoint(UNSHIPPED_OPERATORS)
    with create_pool() as pool:
        support = compile_support(compiler, pool)
        jobs = {
            name: pool.submit(run_test_file, compiler, sources[name], support)
            for name in sorted(sources.keys() - {*UNSHIPPED_OPERATORS, *NON_KERNEL_TESTS})
        }
    assert {name: str(job.exception())[-1500:] for name, job in jobs.items() if job.exception()} == {}
    print(f"{sum(job.result() for job in jobs.values())} tests passed in {len(jobs)} files")
    assert all(job.result() for job in jobs.values())
