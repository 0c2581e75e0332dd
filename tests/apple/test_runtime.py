"""Executes the two functions that Xcode would link from compiler-rt.

They are compiled to LLVM IR for an Apple target with Darwin's headers, and only the code generation
targets the host. The system functions that they call are mocks.
"""

import ctypes
import itertools
import math
import random

import pytest

from tests.apple import macho
from tests.apple.cross import APPLE, TARGETS, CrossCompiler
from tests.support.commands import run_command

RUNTIME_SOURCES = sorted((APPLE / "runtime").glob("*.c"))
IOS = 2

MOCK_SYSTEM_SOURCE = """
#include "availability.c"
const char *kernel_version, *simulator_version;
SystemCheck system_function;
int lookup_count;
static bool is_equal(const char *a, const char *b) { while (*a && *a == *b) a++, b++; return *a == *b; }
#define MOCK __attribute__((visibility("protected")))
MOCK int pthread_once(pthread_once_t *once, void (*function)(void)) {
  if (once->__sig) once->__sig = 0, function();
  return 0;
}
MOCK void *dlsym(void *scope, const char *name) {
  lookup_count++;
  return scope == RTLD_DEFAULT && is_equal(name, "_availability_version_check") ? system_function : 0;
}
MOCK char *getenv(const char *name) {
  return is_equal(name, "SIMULATOR_RUNTIME_VERSION") ? (char *)simulator_version : 0;
}
MOCK int sysctlbyname(const char *name, void *out, size_t *size, void *in, size_t in_size) {
  if (!kernel_version || !is_equal(name, "kern.osproductversion")) return -1;
  for (size_t i = 0; i < *size; i++) if (!(((char *)out)[i] = kernel_version[i])) return 0;
  return -1;
}
int is_at_least(int platform, int major, int minor, int patch) {
  return __isPlatformVersionAtLeast(platform, major, minor, patch);
}
void reset_state(void) { once = (pthread_once_t)PTHREAD_ONCE_INIT, running_version = 0, lookup_count = 0; }
"""

MULTIPLY_SOURCE = """
#include "complex_multiply.c"
float _Complex multiply(float a, float b, float c, float d) { return __mulsc3(a, b, c, d); }
"""


def compile_and_load(toolchain, directory, target, source):
    compiler = CrossCompiler(toolchain, target, directory)
    options = ["-O2", "-ffreestanding", "-fno-stack-protector", "-I", APPLE / "runtime"]
    code = compiler.write_file(
        "code.ll",
        compiler.run_clang(*options, "-S", "-emit-llvm", "-o-", compiler.write_file("code.c", source)),
    )
    linux = ["--no-default-config", "--target=x86_64-linux-gnu", "-fPIC", "-w"]
    run_command(toolchain.get_tool("clang"), *linux, "-c", code, "-o", directory / "code.o")
    run_command(
        toolchain.get_tool("ld.lld"),
        "-shared",
        "-Bsymbolic",
        directory / "code.o",
        "-o",
        directory / "code.so",
    )
    return ctypes.CDLL(directory / "code.so")


@pytest.fixture(scope="module")
def mock_process(toolchain, tmp_path_factory):
    """A function that returns the library for `target`, reset to the state of a new process.

    Its keyword arguments set the values that the mocked system functions return.
    """
    targets = ["x86_64-macos", "x86_64-ios-simulator"]
    libraries = {
        target: compile_and_load(toolchain, tmp_path_factory.mktemp(target), target, MOCK_SYSTEM_SOURCE)
        for target in targets
    }

    def reset_process(target, kernel_version=None, simulator_version=None, system_function=None):
        library = libraries[target]
        library.reset_state()
        ctypes.c_char_p.in_dll(library, "kernel_version").value = kernel_version
        ctypes.c_char_p.in_dll(library, "simulator_version").value = simulator_version
        ctypes.c_void_p.in_dll(library, "system_function").value = ctypes.cast(
            system_function, ctypes.c_void_p
        ).value
        return library

    return reset_process


def test_kernel_version_is_compared_when_the_system_has_no_check_function(mock_process):
    rng = random.Random(1)
    for _ in range(300):
        os_version = (rng.randint(11, 13), rng.choice([0, 4, 10]), rng.choice([0, 0, 2]))
        required_version = (rng.randint(11, 13), rng.choice([0, 4, 10]), rng.choice([0, 1, 2]))
        text = ".".join(map(str, os_version)).removesuffix(".0").encode()
        assert mock_process("x86_64-macos", kernel_version=text).is_at_least(IOS, *required_version) == (
            os_version >= required_version
        )


@pytest.mark.parametrize("kernel_version", [None, b"", b"unknown", b".14", b"14" * 40])
def test_unparsable_version_fails_the_availability_check(mock_process, kernel_version):
    assert not mock_process("x86_64-macos", kernel_version=kernel_version).is_at_least(IOS, 13, 0, 0)


def test_simulator_uses_the_simulated_version_rather_than_the_hosts(mock_process):
    simulator = mock_process("x86_64-ios-simulator", kernel_version=b"15.1", simulator_version=b"12.4")
    assert [simulator.is_at_least(IOS, 12, 4, 0), simulator.is_at_least(IOS, 13, 0, 0)] == [1, 0]
    assert not mock_process("x86_64-ios-simulator", kernel_version=b"15.1").is_at_least(IOS, 13, 0, 0)


def test_system_check_function_is_preferred_and_resolved_once(mock_process):
    calls = []

    @ctypes.CFUNCTYPE(ctypes.c_bool, ctypes.c_uint32, ctypes.POINTER(ctypes.c_uint32))
    def check_version(count, words):
        calls.append((count, words[0], words[1]))
        return len(calls) == 1

    process = mock_process("x86_64-macos", kernel_version=b"1.0", system_function=check_version)
    assert [process.is_at_least(IOS, 13, 4, 1), process.is_at_least(IOS, 26, 0, 0)] == [1, 0]
    assert calls == [(1, IOS, 0x0D0401), (1, IOS, 0x1A0000)]
    assert ctypes.c_int.in_dll(process, "lookup_count").value == 1


def test_the_system_function_that_is_looked_up_exists(toolchain):
    assert "__availability_version_check," in toolchain.libsystem_stub.read_text()


class Complex(ctypes.Structure):
    _fields_ = (("real", ctypes.c_float), ("imaginary", ctypes.c_float))


def test_complex_products_match_libgcc(toolchain, tmp_path):
    multiply = compile_and_load(toolchain, tmp_path, "x86_64-macos", MULTIPLY_SOURCE).multiply
    gcc_multiply = ctypes.CDLL("libgcc_s.so.1")["__mulsc3"]
    for function in (multiply, gcc_multiply):
        function.argtypes = [ctypes.c_float] * 4
        function.restype = Complex
    special_values = [0.0, -0.0, 1.5, -2.0, 3e38, -3e38, 1e-45, math.inf, -math.inf, math.nan]
    rng = random.Random(2)
    random_operands = [[rng.uniform(-9, 9) for _ in range(4)] for _ in range(500)]
    for operands in [*itertools.product(special_values, repeat=4), *random_operands]:
        actual = multiply(*operands)
        expected = gcc_multiply(*operands)
        assert repr((actual.real, actual.imaginary)) == repr((expected.real, expected.imaginary)), operands


CLIENT_SOURCE = """
int main(int count, char **arguments) {
  volatile float _Complex z = count;
  if (@available(iOS 16, macOS 13, *)) z = z * z;
  return __real__ z;
}
"""


@pytest.mark.parametrize("target", TARGETS)
def test_runtime_defines_the_functions_that_clang_calls_and_exports_nothing(toolchain, tmp_path, target):
    compiler = CrossCompiler(toolchain, target, tmp_path)
    client = compiler.compile_source(compiler.write_file("client.m", CLIENT_SOURCE))
    assert {"___isPlatformVersionAtLeast", "___mulsc3"} <= macho.read_imports(toolchain, client).keys()
    runtime = [
        compiler.compile_source(source, "-O2", "-Wall", "-Wextra", "-Werror") for source in RUNTIME_SOURCES
    ]
    library = compiler.link_binary("-dylib", client, *runtime, "-framework", "CoreFoundation")
    assert macho.read_export_trie(toolchain, library) == {"_main"}
