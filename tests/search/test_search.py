"""Runs seeded graphs on each backend. Each must be correct or cleanly rejected, for any heap contents.

To reproduce a finding, pass only its seed to `search_backend`.
"""

import itertools
from pathlib import Path

import pytest

from tests.emulated.harness import EmulatorHarness
from tests.executed.driver import DRIVER_SOURCE, Driver, create_linux_driver
from tests.executed.upstream import SANITIZER_FLAG, UpstreamCompiler, capture_sanitized_compile_flags
from tests.search.backends import DriverBackend, EmulatorBackend
from tests.search.cases import generate_case
from tests.search.findings import OPENGL_LIMITS, search_backend
from tests.search.profiles import COREML, CPU, GPU, SPARSE
from tests.support.commands import require_program
from tests.support.fixtures import IOS_ARM64_BUILD, LINUX_BUILD, SANITIZED_BUILD

full = pytest.mark.full("search")
QUICK_SEED_COUNT = 30


@pytest.fixture
def check_backend(record_property):
    def run_search(backend, profile, seeds, min_delegated_fraction, max_refused_fraction=0.2, **options):
        """A backend that refused or declined everything would have no findings either."""
        report = search_backend(backend, profile, seeds, **options)
        record_property("counts", dict(report.counts))
        print(dict(report.counts))
        assert not report.findings, report.format_findings()
        assert report.counts["refused"] < max_refused_fraction * len(seeds)
        assert report.counts["delegated"] >= min_delegated_fraction * len(seeds)

    return run_search


@pytest.mark.real("linux")
def test_x86_64(build, tmp_path, check_backend):
    driver = create_linux_driver(build(*LINUX_BUILD) / "linux-x86_64", tmp_path)
    check_backend(DriverBackend(driver), CPU, range(1000), 0.6)


@full
def test_x86_64_under_address_sanitizer(build, toolchain, tmp_path, check_backend):
    flags = [*toolchain.get_linux_flags().link, SANITIZER_FLAG]
    driver = create_linux_driver(
        build(*SANITIZED_BUILD) / "linux-x86_64", tmp_path, toolchain.get_tool("clang"), flags=flags
    )
    check_backend(DriverBackend(driver), CPU, range(1000, 7000), 0.6)


@full
def test_the_builtin_kernels_alone_under_address_sanitizer(build, toolchain, tmp_path, check_backend):
    """The builtin kernels run every operator that is not delegated to XNNPACK."""
    compiler = UpstreamCompiler(toolchain, capture_sanitized_compile_flags(build, tmp_path), tmp_path)
    objects = [
        compiler.compile_source(DRIVER_SOURCE, "-xc", "-std=gnu17"),
        compiler.compile_source(Path(__file__).with_name("no_xnnpack.cc")),
    ]
    driver = Driver([compiler.link_program("driver", *objects)], {}, tmp_path)
    check_backend(DriverBackend(driver), CPU, range(7000, 10000), 0)


def create_arm64_backend(build, directory, cpu):
    emulator = [require_program("qemu-aarch64"), "-cpu", cpu, "-L", "/usr/aarch64-linux-gnu"]
    build_directory = build("build-linux", "--arch", "aarch64") / "linux-aarch64"
    return DriverBackend(create_linux_driver(build_directory, directory, "aarch64-linux-gnu-gcc", emulator))


@full
@pytest.mark.parametrize(("cpu", "first_seed"), [("cortex-a53", 0), ("max,sve=off", 1000)])
def test_arm64(build, tmp_path, check_backend, cpu, first_seed):
    check_backend(create_arm64_backend(build, tmp_path, cpu), CPU, range(first_seed, first_seed + 1000), 0.6)


@full
def test_sparse_networks_on_arm64(build, tmp_path, check_backend):
    def is_sparse_network(seed):
        return [op.name for op in generate_case(SPARSE, seed).ops[:3]] == ["PAD", "CONV_2D", "DENSIFY"]

    seeds = list(itertools.islice(filter(is_sparse_network, itertools.count()), 600))
    check_backend(create_arm64_backend(build, tmp_path, "cortex-a53"), SPARSE, seeds, 0.6)


@full
def test_opencl(opencl_driver, check_backend):
    check_backend(DriverBackend(opencl_driver, uses_gpu=True), GPU, range(1000, 1600), 0.6)


@full
def test_opengl(opengl_driver, check_backend):
    """OpenGL refuses any batch size but 1, so the other graphs would show nothing."""

    def has_batch_size_1(seed):
        tensors = (tensor for op in generate_case(GPU, seed).ops for tensor in (*op.inputs, *op.outputs))
        return all(tensor.shape[:1] == (1,) for tensor in tensors if tensor and tensor.value is None)

    seeds = list(itertools.islice(filter(has_batch_size_1, itertools.count(2600)), 600))
    check_backend(DriverBackend(opengl_driver, uses_gpu=True), GPU, seeds, 0.4, 0.45, limits=OPENGL_LIMITS)


@pytest.mark.parametrize(
    ("backend", "profile", "min_fraction"), [("metal", GPU, 0.6), ("coreml", COREML, 0.4)]
)
@pytest.mark.parametrize(
    ("chip", "seeds"),
    [
        pytest.param("a15", range(QUICK_SEED_COUNT), marks=pytest.mark.real("emulator")),
        pytest.param("a15", range(QUICK_SEED_COUNT, 400), marks=full),
        pytest.param("a9", range(400, 600), marks=full),  # The A9 has other shaders and Core ML 2.
    ],
)
def test_apple_delegates(build, check_backend, backend, profile, min_fraction, chip, seeds):
    check_backend(
        EmulatorBackend(EmulatorHarness(build(*IOS_ARM64_BUILD) / "ios", chip), backend),
        profile,
        seeds,
        min_fraction,
    )
