"""Common conditions on users' machines: non-ASCII paths, closed terminals and pipes, and full disks."""

import errno
import os
import shutil
import signal
import subprocess

import pytest
from invoke.exceptions import Exit

from tests.support.commands import CHECKOUT, FORGE_COMMAND, run_forge
from tests.support.sample import (
    ENDLESS_CONSTEXPR_SOURCE,
    UNBOUNDED_CONSTEXPR_FLAG,
    SampleProject,
    list_processes_in,
    wait_until,
)
from tflite_forge.cli.common import DISK_FULL_CAUSE, INTERRUPTED_EXIT_CODE, forge_task


def test_a_non_ascii_cache_path_builds_and_an_incomplete_toolchain_is_reinstalled(tmp_path, toolchain):
    sample = SampleProject(tmp_path / "zoë")
    (sample.cache.state / "unpacked").unlink()
    try:
        sample.run_build("build-linux")
        state_directory = sample.cache.find_relocated_state()
        (compiler,) = state_directory.glob("unpacked/tools-*/bin/clang-21")
        (header,) = state_directory.glob("unpacked/linux_x86_64_sysroot-*/**/usr/include/stdio.h")
        compiler.unlink()
        header.write_text("")
        sample.append_text("src/sum.cc", "int more;\n")
        assert "toolchain" in sample.run_build("build-linux").stderr.split()
        assert compiler.exists()
        assert header.read_text()
    finally:
        run_forge("clean", "--keep-downloads", env=sample.env)
    assert not any(path.exists() for path in (state_directory, sample.cache.state, sample.cache.compiled))


def test_closing_the_terminal_stops_bazel(sample):
    sample.append_text("src/core.cc", ENDLESS_CONSTEXPR_SOURCE)
    with sample.start_build("build-linux", "--", UNBOUNDED_CONSTEXPR_FLAG) as build:
        wait_until(lambda: any("clang" in argv[0] for argv in list_processes_in(sample.directory).values()))
        build.send_signal(signal.SIGHUP)
        build.communicate(timeout=60)
    assert build.returncode == INTERRUPTED_EXIT_CODE
    wait_until(lambda: not list_processes_in(sample.directory), timeout_seconds=10)


def test_redirected_output_is_utf_8_under_a_windows_code_page(tmp_path):
    command = [*FORGE_COMMAND, "podspec", "--flutter-plugin", "mine", "--dist", tmp_path / "日本"]
    result = subprocess.run(command, env={**os.environ, "PYTHONIOENCODING": "cp1252"}, capture_output=True)
    assert result.returncode == 0
    assert "日本" in result.stdout.decode()


@pytest.mark.parametrize(
    "command",
    [
        [*FORGE_COMMAND, "--list"],
        [CHECKOUT / "inv", "--list"],
        [*FORGE_COMMAND, "--dry", "podspec", "--flutter-plugin", "a"],
    ],
)
def test_a_closed_stdout_pipe_causes_no_traceback(command):
    read_fd, write_fd = os.pipe()
    os.close(read_fd)
    result = subprocess.run(command, stdout=write_fd, stderr=subprocess.PIPE, text=True)
    os.close(write_fd)
    assert result.stderr == ""


def test_a_full_disk_during_copytree_is_reported_with_the_path(tmp_path):
    (tmp_path / "from").mkdir()
    (tmp_path / "from/file").touch()

    def raise_disk_full(source, target):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    task = forge_task("Check")(
        lambda context: shutil.copytree(tmp_path / "from", tmp_path / "to", copy_function=raise_disk_full)
    )
    with pytest.raises(Exit) as exit_info:
        task.body(None)
    assert exit_info.value.message.startswith(f"error: {DISK_FULL_CAUSE} ({tmp_path / 'to/file'})")
