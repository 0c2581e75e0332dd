"""Every build failure produces a specific error message, and leaves the previous output intact."""

import os
import re
import shutil
import signal
import subprocess

import pytest

from tests.support.commands import skip_or_fail
from tests.support.sample import (
    ENDLESS_CONSTEXPR_SOURCE,
    UNBOUNDED_CONSTEXPR_FLAG,
    SampleProject,
    hash_files,
    list_processes_in,
    wait_until,
)
from tflite_forge.cli.common import DISK_FULL_CAUSE, INTERRUPTED_EXIT_CODE
from tflite_forge.core.paths import CACHE_VARIABLE

IOS_BUILD = ("build-ios", "--arch", "arm64", "--linkage", "static")


@pytest.fixture(scope="module")
def baseline(tmp_path_factory, toolchain):
    sample = SampleProject(tmp_path_factory.mktemp("baseline"))
    sample.run_build(*IOS_BUILD)
    return sample


@pytest.fixture
def sample(sample, baseline):
    """A sample with the output of a successful build, which must be unchanged when the test ends."""
    shutil.copytree(baseline.dist, sample.dist)
    shutil.copytree(baseline.cache.compiled, sample.cache.compiled, dirs_exist_ok=True)
    yield sample
    assert hash_files(sample.dist / "ios") == hash_files(baseline.dist / "ios")


def run_failing_build(sample, *arguments):
    result = sample.try_build(*arguments)
    assert result.returncode == 1, result.stderr
    return result.stderr


def get_cause(stderr):
    """Return the first line of the error, which precedes any lines that are quoted from the log."""
    return next(line for line in stderr.splitlines() if line.startswith("error: "))


def wait_for_compiler(sample):
    """Wait until clang compiles core.cc, and return its process ID."""

    def find_compiler_pids():
        processes = list_processes_in(sample.directory).items()
        return [pid for pid, argv in processes if "clang" in argv[0] and "recipe/src/core.cc" in argv]

    return wait_until(find_compiler_pids)[0]


def test_a_compile_error_names_its_line(sample):
    sample.append_text("src/sum.cc", "int broken = undeclared;\n")
    stderr = run_failing_build(sample, *IOS_BUILD)
    assert "recipe/src/sum.cc:4" in get_cause(stderr)
    assert "undeclared identifier" in stderr
    assert str(sample.cache.logs / "sample-ios.log") in stderr


def test_an_unlisted_system_symbol_fails_the_build(sample):
    sample.replace_text(
        "src/sum.cc", "std::unique_ptr<int> s", 'extern "C" int forkpty();\nstd::unique_ptr<int> s'
    )
    sample.replace_text("src/sum.cc", "a + b", "a + b + forkpty()")
    stderr = run_failing_build(sample, *IOS_BUILD)
    assert "_forkpty" in get_cause(stderr)
    assert "system-symbols.toml" in stderr


def test_an_undefined_export_is_reported(sample):
    sample.append_text("exports/core.txt", "SampleAbsent\n")
    stderr = run_failing_build(sample, *IOS_BUILD)
    assert "SampleAbsent" in get_cause(stderr)
    assert "system-symbols.toml" not in stderr


def test_a_library_that_fails_the_smoke_test_is_not_written_to_dist(sample):
    sample.replace_text("src/sum.cc", "a + b", "a - b")
    stderr = run_failing_build(sample, "build-linux")
    smoke_test_source = (sample.recipe / "src/smoke_test.c").read_text()
    (expected_message,) = re.findall(r'"error: ([^"%\\]+)', smoke_test_source)
    assert expected_message in stderr
    assert not (sample.dist / "linux-x86_64").exists()


def test_an_unknown_bazel_flag_is_reported(sample):
    assert "--no-such-flag" in get_cause(run_failing_build(sample, *IOS_BUILD, "--", "--no-such-flag"))


def test_a_killed_compiler_is_reported_as_out_of_memory(sample):
    sample.append_text("src/core.cc", ENDLESS_CONSTEXPR_SOURCE)
    with sample.start_build(*IOS_BUILD, "--", UNBOUNDED_CONSTEXPR_FLAG) as build:
        os.kill(wait_for_compiler(sample), signal.SIGKILL)
        output, _ = build.communicate(timeout=60)
    assert build.returncode == 1
    assert "memory" in get_cause(output)
    assert "--jobs 1" in output


def test_sigint_stops_every_process_and_the_next_run_resumes(sample):
    sample.append_text("src/core.cc", ENDLESS_CONSTEXPR_SOURCE)
    with sample.start_build(*IOS_BUILD, "--", UNBOUNDED_CONSTEXPR_FLAG) as build:
        wait_for_compiler(sample)
        build.send_signal(signal.SIGINT)
        output, _ = build.communicate(timeout=60)
    assert build.returncode == INTERRUPTED_EXIT_CODE
    assert "Interrupted" in output
    assert "Traceback" not in output
    assert list_processes_in(sample.directory) == {}
    assert list(sample.cache.jobs.iterdir()) == []

    sample.replace_text("src/core.cc", ENDLESS_CONSTEXPR_SOURCE, "")
    shutil.rmtree(sample.dist / "ios")
    sample.run_build(*IOS_BUILD)


def test_concurrent_builds_are_serialized(sample):
    shutil.rmtree(sample.dist / "ios")
    builds = [sample.start_build(*IOS_BUILD), sample.start_build(*IOS_BUILD)]
    outputs = [build.communicate(timeout=300)[0] for build in builds]
    assert [build.returncode for build in builds] == [0, 0], outputs
    assert sum("Waiting for another sample-ios" in output for output in outputs) == 1


@pytest.fixture
def mount_tmpfs():
    mount_points = []

    def mount_directory(directory, size):
        directory.mkdir(parents=True, exist_ok=True)
        if subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={size}", "tmpfs", directory]).returncode:
            skip_or_fail("permission to mount a file system")
        mount_points.append(directory)

    yield mount_directory
    for directory in mount_points:
        subprocess.run(["umount", directory], check=True)


def test_a_full_disk_under_bazel_suggests_moving_the_cache(sample, mount_tmpfs):
    mount_tmpfs(sample.cache.state / "work", "2m")
    sample.append_text("src/sum.h", "\n")
    assert CACHE_VARIABLE in run_failing_build(sample, *IOS_BUILD)


def test_a_full_disk_under_dist_keeps_the_previous_output(sample, baseline, mount_tmpfs):
    original_dist = sample.dist
    sample.dist = sample.directory / "small"
    mount_tmpfs(sample.dist, "256k")
    shutil.copytree(baseline.dist, sample.dist, dirs_exist_ok=True)
    (sample.dist / "filler").write_bytes(bytes(shutil.disk_usage(sample.dist).free - 8192))
    assert DISK_FULL_CAUSE in run_failing_build(sample, *IOS_BUILD, "--pod-version", "9")
    assert hash_files(sample.dist / "ios") == hash_files(baseline.dist / "ios")
    sample.dist = original_dist


@pytest.mark.parametrize("name", ["notes.json", "manifest.json"])
def test_a_directory_that_no_build_created_is_not_replaced(sample, name):
    (sample.dist / "linux-x86_64").mkdir()
    (sample.dist / "linux-x86_64" / name).write_text('{"name": "mine"}')
    result = sample.try_build("build-linux")
    assert result.returncode == 2
    assert str(sample.dist / "linux-x86_64") in result.stderr
    assert name in result.stderr
    assert (sample.dist / "linux-x86_64" / name).read_text() == '{"name": "mine"}'
