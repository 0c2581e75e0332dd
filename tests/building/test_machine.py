"""Runner selection, the `doctor` and `clean` tasks, and progress reporting."""

import os
import platform
import pty
import subprocess
import sys
import time

import pytest

from tests.install.projects import write_files
from tests.support.commands import run_forge
from tflite_forge import runners
from tflite_forge.cache.layout import Cache
from tflite_forge.cli import progress
from tflite_forge.core.errors import ForgeError
from tflite_forge.core.files import acquire_file_lock
from tflite_forge.runners.base import GIB, Resources
from tflite_forge.runners.doctor import run_checks
from tflite_forge.runners.engine import START_DOCKER_HINT
from tflite_forge.runners.inside import driver


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """An empty cache, on a machine without a Docker engine."""
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/no-engine")
    monkeypatch.setenv("TFLITE_FORGE_CACHE", str(tmp_path / "cache"))
    return Cache()


def test_without_an_engine_linux_builds_on_the_host(cache):
    assert runners.select_runner("auto", cache).name == "host"
    with pytest.raises(ForgeError, match="Docker") as error_info:
        runners.select_runner("container", cache)
    assert error_info.value.fix == START_DOCKER_HINT


@pytest.mark.parametrize("runner_name", runners.RUNNER_NAMES)
@pytest.mark.parametrize(("system", "machine"), [("Darwin", "arm64"), ("Linux", "aarch64")])
def test_an_unsupported_host_requires_docker(cache, monkeypatch, runner_name, system, machine):
    monkeypatch.setattr(platform, "system", lambda: system)
    monkeypatch.setattr(platform, "machine", lambda: machine)
    with pytest.raises(ForgeError, match=f"{system}.*{machine}") as error_info:
        runners.select_runner(runner_name, cache)
    assert error_info.value.fix == START_DOCKER_HINT


@pytest.mark.parametrize(
    ("core_count", "memory_gib", "expected_job_count"), [(2, 24, 2), (16, 4, 3), (16, 8, 7), (8, 1, 1)]
)
def test_jobs_are_limited_by_memory_and_cores(core_count, memory_gib, expected_job_count):
    assert Resources(core_count, memory_gib * GIB).max_job_count == expected_job_count


def test_doctor_reports_each_check(cache):
    result = run_forge("doctor")
    rows = [line.split() for line in result.stdout.splitlines() if not line.startswith(" ")]
    assert [row[1] for row in rows] == ["engine", "memory", "disk", "cache"]
    engine_row = rows[0]
    assert engine_row[0] == "ok"
    assert "host" in " ".join(engine_row)


def test_doctor_suggests_a_fix_for_an_unwritable_cache(cache):
    cache.root.write_text("a file")
    result = run_forge("doctor")
    assert result.returncode == 1
    *_, cache_check = run_checks(cache)
    assert cache_check.status == "error"
    assert str(cache.root) in cache_check.message
    assert "TFLITE_FORGE_CACHE" in cache_check.fix
    assert cache_check.message in result.stdout
    assert cache_check.fix in result.stdout


def simulate_ci_restore(cache):
    """Create only the downloads and the compiled files, which CI restores, and return their paths."""
    cached_paths = [cache.downloads / ("a" * 16) / "source.tar", cache.compiled / "cas" / "bb" / ("b" * 64)]
    for path in cached_paths:
        path.parent.mkdir(parents=True)
        path.write_bytes(bytes(2000))
    return cached_paths


def test_clean_frees_a_cache_that_ci_restored(cache):
    simulate_ci_restore(cache)
    assert f"{cache.compiled} (2.0 kB)" in run_forge("--dry", "clean").stdout
    assert cache.compiled.exists()
    run_forge("clean", "--keep-downloads")
    assert cache.downloads.exists()
    assert not cache.compiled.exists()
    run_forge("clean")
    assert not cache.downloads.exists()
    (message,) = run_forge("clean").stdout.splitlines()
    assert str(cache.root) not in message


def test_clean_keeps_the_users_files_in_a_shared_directory(cache):
    cached_paths = simulate_ci_restore(cache)
    user_files = [
        "file",
        "downloads/thesis.pdf",
        "logs/server.log",
        "jobs/cv/cv.pdf",
        "state/work/a",
        "state/emulator/shaders/mine.metal",
        "compiled/cas/a",
    ]
    write_files(cache.root, dict.fromkeys(user_files, "mine"))
    result = run_forge("clean")
    assert result.returncode == 0
    assert "thesis.pdf" in result.stdout
    assert all((cache.root / name).exists() for name in user_files)
    assert not any(path.exists() for path in cached_paths)


def test_clean_fails_while_a_build_runs(cache):
    cache.create_directories()
    lock_path = cache.locks / "sample-ios.lock"
    with acquire_file_lock(lock_path, pytest.fail):
        result = run_forge("clean")
    assert result.returncode == 1
    assert str(lock_path) in result.stderr
    assert cache.compiled.exists()


def test_old_bazel_timestamps_are_moved_to_the_future(tmp_path):
    jar = tmp_path / "share" / "bazel" / "install" / "0123" / "A-server.jar"
    jar.parent.mkdir(parents=True)
    jar.touch()
    driver.refresh_bazel_timestamps(tmp_path)
    assert jar.stat().st_mtime > time.time() + 9 * driver.SECONDS_PER_YEAR


def test_plain_progress_prints_the_count_and_the_remaining_time(monkeypatch, capsys):
    clock = iter([0, 0, 0, 0, 30, 30, 30])
    monkeypatch.setattr(progress, "monotonic", lambda: next(clock))
    with progress.open_progress_reporter() as reporter:
        reporter.start_step("Building")
        reporter.report_progress(0, 400)
        reporter.report_progress(100, 400)
    assert capsys.readouterr().err == "Building\nBuilding: 100/400, about 1:30 left\n"


def test_progress_on_a_terminal_is_a_live_bar():
    script = (
        f"from {progress.__name__} import {progress.open_progress_reporter.__name__} as open_reporter\n"
        "with open_reporter() as reporter:\n"
        "    reporter.start_step('Building'); reporter.report_progress(7, 90)"
    )
    master_fd, slave_fd = pty.openpty()
    subprocess.run(
        [sys.executable, "-c", script], stderr=slave_fd, env={**os.environ, "TERM": "xterm"}, check=True
    )
    terminal_output = os.read(master_fd, 2**16).decode()
    os.close(master_fd)
    os.close(slave_fd)
    assert "7/90" in terminal_output
    assert "\x1b[" in terminal_output
