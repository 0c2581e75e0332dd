"""Checks every assumption that a build makes about Android's system libraries against external evidence."""

import os
import re

import pytest

from tests.android import evidence, facts
from tests.support.commands import run_command

pytestmark = pytest.mark.full("android")


def translate_to_rust(expression):
    """Return the Rust equivalent of a C `expression` from `facts.list_expressions`."""
    expression = expression.replace("struct ", "")
    if match := re.fullmatch(r"sizeof\((\w+)\)", expression):
        return f"size_of::<libc::{match[1]}>()"
    if "(" in expression:
        return expression.replace("offsetof(", "core::mem::offset_of!(libc::")
    return f"libc::{expression}"


@pytest.mark.parametrize("arch", facts.KERNEL_ARCHITECTURES)
def test_constants_and_layouts_match_rusts_libc_crate(toolchain, tmp_path, arch):
    header_values = facts.evaluate_expressions(
        toolchain, arch, facts.list_include_directories(toolchain, arch)
    )
    rust = evidence.unpack_rust(toolchain)
    source = "#![feature(rustc_private)] extern crate libc;\n"
    source += '#[no_mangle] pub extern "C" fn facts(see: extern "C" fn(i64)) {\n'
    source += (
        "".join(f"see({translate_to_rust(expression)} as isize as i64);\n" for expression in header_values)
        + "}"
    )
    options = [
        "--crate-type=lib",
        "--emit=llvm-ir",
        "-O",
        f"--target={evidence.RUST_TARGETS[arch][0]}",
        "-o-",
    ]
    variables = {**os.environ, "RUSTC_BOOTSTRAP": "1", "LD_LIBRARY_PATH": str(toolchain.prefix / "lib")}
    llvm_ir = run_command(rust / "bin/rustc", *options, "-", input=source, env=variables, cwd=tmp_path)
    rust_values = map(int, re.findall(r"call void %see\(i64 (?:noundef )?(-?\d+)", llvm_ir))
    assert dict(zip(header_values, rust_values, strict=True)) == header_values


@pytest.mark.parametrize(
    "group",
    facts.TABLE["imports"],
    ids=lambda group: f"{group['library']}-{group['witness']}",
)
def test_listed_imports_exist_in_the_minimum_api_level(toolchain, group):
    attested_symbols = evidence.EVIDENCE_SOURCES[group["witness"]](toolchain)
    assert {(group["library"], name) for name in group["symbols"]} - attested_symbols == set()


@pytest.mark.parametrize("source_name", evidence.EVIDENCE_SOURCES)
def test_no_evidence_source_includes_symbols_of_later_api_levels(toolchain, source_name):
    newer_symbols = {"strtod_l", "pthread_barrier_init", "aligned_alloc", "getgrgid_r", "sethostname"}
    assert newer_symbols.isdisjoint(name for _, name in evidence.EVIDENCE_SOURCES[source_name](toolchain))
