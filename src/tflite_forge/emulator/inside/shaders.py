"""Translating a Metal shader to C++, and compiling that into a shared library for the host."""

import re
import tempfile
from collections.abc import Callable
from pathlib import Path

from .tools import NATIVE_DIRECTORY, compute_cache_key, run_tool

COMPILER_FLAGS = (
    "--no-default-config -xc++ -std=c++20 -O1 -w -fPIC -shared -nostdlib -nostdinc -mavx -mf16c "
    "-fno-exceptions -fno-strict-aliasing -fwrapv -flax-vector-conversions=none -ferror-limit=1 "
    "-Xclang -cl-single-precision-constant"
)
VECTOR_CONSTRUCTOR_MACROS = "".join(
    f"#define {scalar}{lane_count}(...) construct<{scalar}{lane_count}, {scalar}>(__VA_ARGS__)\n"
    for scalar in ("float", "half", "int", "uint", "short", "ushort", "char", "uchar", "bool")
    for lane_count in (2, 3, 4)
)
SUBSTITUTIONS: dict[str, str | Callable[[re.Match[str]], str]] = {
    # A macro whose definition contains spaces is quoted.
    r'(?m)(?<=^#define )(.*".*)$': lambda match: match[1].replace('"', ""),
    r"\b(\d+\.\d*)h\b": r"half(\1)",
    r"static_cast<(\w+[234])>": r"\1",
    r"\b(?:threadgroup|__local)(?=\s+\w+\s+\w+\s*\[[^[])": "static",
    # This statement names a function without calling it, and relies on a GPU's lanes running in lockstep.
    r"\bSIMD_LOCAL_MEM_BARRIER;": "simdgroup_barrier(mem_flags::mem_none);",
}
PARAMETER_PATTERN = re.compile(r"([*&]?)\s*(?:const\s+)?\w+\s*\[\[\s*(\w+)(?:\((\d+)\))?\s*\]\]")


def has_barriers(metal_source: str) -> bool:
    _, _, shader_body = metal_source.partition("#line 1")
    return "barrier" in shader_body.lower()


def translate_shader(metal_source: str) -> str:
    """Return C++ source that exports the kernel of `metal_source` as the function `entry`."""
    source = metal_source
    for pattern, replacement in SUBSTITUTIONS.items():
        source = re.sub(pattern, replacement, source)
    arguments = ", ".join(_format_argument(*parameter) for parameter in PARAMETER_PATTERN.findall(source))
    body = re.sub(r"\[\[[^]]*\]\]", "", source)
    entry_function = f'extern "C" void entry(Bindings *bound) {{ ComputeFunction({arguments}); }}'
    return f"#include <metal_stdlib>\n{VECTOR_CONSTRUCTOR_MACROS}{body}\n{entry_function}\n"


def _format_argument(declarator: str, attribute: str, binding_index: str) -> str:
    """Return the C++ expression for a kernel parameter that is declared `[[attribute(binding_index)]]`."""
    match attribute:
        case "buffer":
            wrapper = "AsReference" if declarator == "&" else "AsPointer"
            return f"{wrapper}{{bound->buffers[{binding_index}]}}"
        case "texture":
            return f"{{bound->textures + {binding_index}}}"
        case _:
            return f"running_thread->{attribute}"


def compile_library(cpp_source: str, toolchain_prefix: Path, cache_directory: Path) -> Path:
    """Return the cached shared library for `cpp_source`, and compile it if necessary."""
    headers = [(NATIVE_DIRECTORY / name).read_bytes() for name in ("metal_stdlib", "gpu.h")]
    cache_key = compute_cache_key(
        cpp_source.encode(), COMPILER_FLAGS.encode(), toolchain_prefix.name.encode(), *headers
    )
    library = cache_directory / f"{cache_key}.so"
    if library.exists():
        return library
    cache_directory.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache_directory) as temporary_directory:
        source_path = Path(temporary_directory, "shader")
        output_path = Path(temporary_directory, "shader.so")
        source_path.write_text(cpp_source, encoding="utf-8")
        flags = [*COMPILER_FLAGS.split(), f"--ld-path={toolchain_prefix}/bin/ld.lld", f"-I{NATIVE_DIRECTORY}"]
        run_tool(toolchain_prefix / "bin" / "clang-21", *flags, source_path, "-o", output_path)
        output_path.replace(library)
    return library
