"""The libraries contain XNNPACK's SIMD kernels, which are linked only if a macro enables them."""

import re

import pytest

from tests.support.commands import run_command
from tests.support.fixtures import ANDROID_BUILD, IOS_ARM64_BUILD

KEEP_SYMBOLS_FLAGS = ("--", "--define=symbols=keep")
X86_ISAS = (
    "sse sse2 ssse3 sse41 avx f16c fma3 avx2 avxvnni avxvnniint8 avx256skx avx256vnni avx512f avx512skx "
    "avx512bf16 avx512vnni avx512vnnigfni avx512fp16 avx512amx"
)
ARM_ISAS = "neon neonfma neonv8 neonfp16 neonfp16arith neondot neondotfp16arith neoni8mm asm"
LINUX_LIBRARY = "lib/libtensorflowlite_c.so"


@pytest.mark.parametrize(
    ("command", "binary", "expected_isas"),
    [
        pytest.param(
            ("build-linux", *KEEP_SYMBOLS_FLAGS),
            f"linux-x86_64/{LINUX_LIBRARY}",
            f"{X86_ISAS} asm",
            marks=pytest.mark.real("linux"),
        ),
        pytest.param(
            IOS_ARM64_BUILD,
            "ios/TensorFlowLiteC.framework/TensorFlowLiteC",
            ARM_ISAS,
            marks=pytest.mark.real("ios"),
        ),
        pytest.param(
            ("build-linux", "--arch", "aarch64", *KEEP_SYMBOLS_FLAGS),
            f"linux-aarch64/{LINUX_LIBRARY}",
            ARM_ISAS,
            marks=pytest.mark.full("linux-aarch64"),
        ),
        pytest.param(
            ("build-windows", *KEEP_SYMBOLS_FLAGS),
            "windows-x86_64/lib/tensorflowlite_c.dll",
            X86_ISAS,
            marks=pytest.mark.full("windows"),
        ),
        *(
            pytest.param(
                (*ANDROID_BUILD, *KEEP_SYMBOLS_FLAGS),
                f"android/jniLibs/{abi}/libtensorflowlite_c.so",
                isas,
                marks=pytest.mark.full("android"),
            )
            for abi, isas in [
                ("arm64-v8a", ARM_ISAS),
                ("armeabi-v7a", ARM_ISAS.replace("neoni8mm", "")),
                ("x86_64", f"{X86_ISAS} asm"),
            ]
        ),
    ],
    ids=["linux", "ios", "linux-aarch64", "windows", "arm64-v8a", "armeabi-v7a", "android-x86_64"],
)
def test_library_has_kernels_for_all_instruction_sets(build, toolchain, command, binary, expected_isas):
    nm_output = run_command(toolchain.get_tool("llvm-nm"), "--defined-only", build(*command) / binary)
    actual_isas = set(re.findall(r"ukernel\w*?__([a-z0-9]+)", nm_output))
    assert set(expected_isas.split()) - actual_isas == set()
