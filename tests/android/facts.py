"""Evaluates the constants and struct layouts of the toolchain's Android headers with a compiler.

`python -m tests.android.facts NDK` compares them with the headers of that NDK, and compares
system-symbols.toml with its libraries.
"""

import re
import sys
import tomllib
from pathlib import Path

from tests.support.commands import CHECKOUT, run_command
from tflite_forge.backends.ndk import TRIPLES
from tflite_forge.binary import read_slices
from tflite_forge.platforms import android

INCLUDE = CHECKOUT / "recipes/toolchain/android/include"
TABLE = tomllib.loads((INCLUDE.parent / "system-symbols.toml").read_text())
KERNEL_ARCHITECTURES = {"aarch64": "aarch64", "armv7": "arm", "x86_64": "x86"}
UNCHECKED_NAMES = re.compile(
    r"__\w+|PRI\w+|FP_\w+|HUGE_VAL\w*|INFINITY|NAN|M_\w+|_POSIX_TIMERS|MB_CUR_MAX|errno|std(in|out|err)"
    r"|static_assert|\w+_INITIALIZER|PTHREAD_ONCE_INIT|WEOF"
    r"|(Elf32_auxv|l*div|double|float|mbstate|pthread_once|sig_atomic|wctype|wint)_t"
)
"""Names that are not numeric, that the compiler defines, or that are never passed to a system library.

mbstate_t is declared larger than necessary.
"""
ARCHITECTURE_BY_MACRO = {"SYS_arch_prctl": "x86_64"}


def _read_headers():
    return {path.relative_to(INCLUDE).as_posix(): path.read_text() for path in sorted(INCLUDE.rglob("*.h"))}


def _find_checked_names(pattern, text):
    return {name for name in re.findall(pattern, text) if not UNCHECKED_NAMES.fullmatch(name)}


def list_expressions(arch):
    """Return C expressions for the value of every macro, the size of every type and every field offset."""
    text = re.sub(r"//.*", "", "\n".join(_read_headers().values()))
    macros = _find_checked_names(r"#define (\w+) ", text)
    types = _find_checked_names(r"(?m)^typedef .*[ *](\w+_t);", text)
    expressions = {name for name in macros if ARCHITECTURE_BY_MACRO.get(name, arch) == arch}
    expressions |= {f"sizeof({name})" for name in types}
    for name, body in re.findall(r"(?ms)^struct (\w+) \{(.*?)\};", text):
        fields = [field for field in re.findall(r"(\w+)[,;]", body) if not field.startswith("__")]
        expressions |= {f"sizeof(struct {name})", *(f"offsetof(struct {name}, {field})" for field in fields)}
    return sorted(expressions)


def list_include_directories(toolchain, arch):
    kernel = toolchain.get_source("android_sysroot") / "libc/include"
    return [INCLUDE, kernel / f"{KERNEL_ARCHITECTURES[arch]}-linux-any", kernel / "any-linux-any"]


def evaluate_expressions(toolchain, arch, include_directories):
    """Return the value of each expression for `arch`, with the headers in `include_directories`."""
    triples = android.PLATFORM.toolchain.triples
    expressions = list_expressions(arch)
    triple = triples.get(f"android-{arch}", triples["android"]).format(arch=arch)
    includes = "".join(f"#include <{name}>\n" for name in _read_headers() if not name.startswith("bits/"))
    initializers = ", ".join(f"(long long)(long)({expression})" for expression in expressions)
    source = f"{includes}long long facts[] = {{{initializers}}};"
    options = [
        "--no-default-config",
        f"--target={triple}",
        "-nostdlibinc",
        "-w",
        "-S",
        "-emit-llvm",
        "-xc",
        "-",
        "-o-",
    ]
    llvm_ir = run_command(
        toolchain.get_tool("clang"),
        *options,
        *(f"-idirafter{directory}" for directory in include_directories),
        input=source,
    )
    values = re.findall(r"i64 (-?\d+)", re.search(r"@facts = .*", llvm_ir)[0])
    return dict(zip(expressions, map(int, values), strict=True))


def main(ndk):
    from tests.support.toolchain import Toolchain

    toolchain = Toolchain()
    ndk_include = next(Path(ndk).glob("toolchains/llvm/prebuilt/*/sysroot/usr/include"))
    for arch in KERNEL_ARCHITECTURES:
        actual = evaluate_expressions(toolchain, arch, list_include_directories(toolchain, arch))
        expected = evaluate_expressions(toolchain, arch, [ndk_include / TRIPLES[arch], ndk_include])
        mismatches = [
            f"{name} is {expected[name]} in the NDK, but {actual[name]} in the toolchain's headers"
            for name in actual
            if actual[name] != expected[name]
        ]
        for group in TABLE["imports"]:
            (stub,) = read_slices(
                ndk_include.parent / f"lib/{TRIPLES[arch]}/{android.MIN_API_LEVEL}/{group['library']}.so"
            )
            mismatches += [
                f"{group['library']} does not export {name}"
                for name in group["symbols"]
                if name not in stub.exports
            ]
        if mismatches:
            sys.exit(f"On {arch}: {'; '.join(mismatches)}")
        print(f"{arch}: all {len(actual)} values match the NDK")


if __name__ == "__main__":
    main(sys.argv[1])
