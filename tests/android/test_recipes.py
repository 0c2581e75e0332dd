"""Tests of Android builds of the sample recipe."""

import pytest

from tests.android import facts
from tests.support.commands import run_command, run_forge
from tests.support.sample import SAMPLE, SampleProject, hash_files
from tflite_forge.binary import read_slices

X86_64 = ("build-android", "--abi", "x86_64")
LIBRARY = "android/jniLibs/x86_64/libsample.so"
THREAD_LOCAL_SOURCE = """
#include <thread>
extern "C" int SampleThreads() {
  alignas(64) thread_local int counter = 5;
  int from_thread = 0;
  counter++;
  std::thread([&from_thread] { from_thread = counter += 10; }).join();
  return reinterpret_cast<long>(&counter) % 64 ? -1 : 100 * counter + from_thread;
}
"""


@pytest.fixture
def sample(tmp_path, toolchain):
    sample = SampleProject(tmp_path)
    sample.replace_text("recipe.toml", "[components.core]", '[components.core]\nplatforms = ["android"]')
    return sample


@pytest.mark.parametrize(
    ("flags", "expected_values"),
    [
        (("--recipe", SAMPLE), ("sample", "core", "android")),
        (("--abi", "x86"), ("--upstream debian",)),
        (("--min-sdk", "19"), ("19", "21")),
        (("--ndk", SAMPLE), (str(SAMPLE), "NDK", "source.properties")),
    ],
)
def test_unsupported_request_is_rejected_before_the_build(flags, expected_values):
    result = run_forge("build-android", "--dry", *flags)
    assert result.returncode != 0
    assert [value for value in expected_values if value not in result.stderr] == []


@pytest.mark.full("android")
def test_thread_locals_work_and_two_cold_builds_give_the_same_bytes(sample, bionic_shim, tmp_path):
    sample.append_text("src/core.cc", THREAD_LOCAL_SOURCE)
    sample.append_text("exports/core.txt", "SampleThreads\n")
    sample.run_build(*X86_64, "--min-sdk", "24")
    assert read_slices(sample.dist / LIBRARY)[0].min_os == "24"
    call = f"import ctypes; print(ctypes.CDLL({str(sample.dist / LIBRARY)!r}).SampleThreads())"
    assert (
        run_command("python3", "-c", call, env={"LD_LIBRARY_PATH": str(bionic_shim), "PATH": "/usr/bin"})
        == "615\n"
    )
    (tmp_path / "again").mkdir()
    second_sample = SampleProject(tmp_path / "again", recipe=sample.recipe)
    second_sample.run_build(*X86_64, "--min-sdk", "24")
    assert hash_files(second_sample.dist) == hash_files(sample.dist)


@pytest.mark.full("android")
def test_unlisted_import_fails_the_link_unless_a_mock_macos_ndk_exports_the_symbol(
    sample, toolchain, tmp_path
):
    sample.append_text("src/core.cc", 'extern "C" int getppid();\nint parent = getppid();\n')
    failed_build = sample.try_build(*X86_64)
    assert failed_build.returncode != 0
    assert "getppid" in failed_build.stderr
    assert "system-symbols.toml" in failed_build.stderr

    usr = tmp_path / "my ndk/toolchains/llvm/prebuilt/darwin-x86_64/sysroot/usr"
    libraries = usr / "lib/x86_64-linux-android/21"
    libraries.mkdir(parents=True)
    (tmp_path / "my ndk/source.properties").write_text("Pkg.Revision = 27.2.12479018\n")
    for directory in facts.list_include_directories(toolchain, "x86_64")[::-1]:
        run_command("cp", "-rT", directory, usr / "include")
    table = (
        (facts.INCLUDE.parent / "system-symbols.toml")
        .read_text()
        .replace('"malloc",', '"malloc", "getppid",')
    )
    (tmp_path / "table").write_text(table)
    clang = [
        toolchain.get_tool("clang"),
        "--no-default-config",
        "--target=x86_64-linux-android21",
        "-nostdlib",
    ]
    linker = f"--ld-path={toolchain.get_tool('ld.lld')}"
    run_command(
        toolchain.get_tool("python3"),
        facts.INCLUDE.parent / "stub_libraries.py",
        tmp_path / "table",
        21,
        libraries,
        *clang,
        linker,
    )
    options = ["-nostdlibinc", f"-idirafter{usr}/include", "-fPIC", "-fvisibility=hidden", "-c"]
    run_command(*clang, *options, facts.INCLUDE.parent / "runtime/start.c", "-o", libraries / "crtbegin_so.o")
    (libraries / "note.o").rename(libraries / "crtend_so.o")
    sample.run_build(*X86_64, "--ndk", tmp_path / "my ndk")
    assert "getppid" in read_slices(sample.dist / LIBRARY)[0].undefined
