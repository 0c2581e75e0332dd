"""Upstream's code compiles against the toolchain's headers, and guards every use of a newer API."""

import pytest

from tests.apple.cross import TARGETS, CrossCompiler
from tests.apple.header_parser import IMPORTS
from tests.support.commands import run_command

GPU = "tensorflow/lite/delegates/gpu"
# In Objective-C, a message that no header declares causes only a warning, and is sent with guessed types.
STRICT_FLAGS = ["-fsyntax-only", "-Werror=objc-method-access", "-Werror=implicit-function-declaration"]


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("language", ["objective-c", "objective-c++"])
def test_the_headers_compile_with_no_warning(toolchain, tmp_path, target, language):
    compiler = CrossCompiler(toolchain, target, tmp_path)
    options = ["-Wall", "-Wextra", "-Werror", "-x", language]
    assert compiler.run_clang(*STRICT_FLAGS, *options, compiler.write_file("client.m", IMPORTS)) == ""


def test_a_newer_method_needs_an_availability_check(ios_compiler):
    call = "[descriptor setSupportIndirectCommandBuffers:YES];"
    source = "#import <Metal/Metal.h>\nvoid f(MTLComputePipelineDescriptor *descriptor) {{ {} }}"
    ios_compiler.run_clang(
        *STRICT_FLAGS,
        ios_compiler.write_file("checked.m", source.format(f"if (@available(iOS 13, *)) {call}")),
    )
    with pytest.raises(AssertionError, match=r"only available on iOS 13\.0"):
        ios_compiler.run_clang(*STRICT_FLAGS, ios_compiler.write_file("unchecked.m", source.format(call)))


@pytest.mark.full("ios")
@pytest.mark.parametrize("target", TARGETS)
def test_the_delegates_and_abseils_time_zones_compile(toolchain, tmp_path, target):
    tensorflow, abseil, protos = map(toolchain.get_source, ("tensorflow", "abseil", "coremltools"))
    run_options = {"env": {"LD_LIBRARY_PATH": toolchain.prefix / "lib"}}
    flatc = [toolchain.get_source("flatc") / "bin/flatc", "--cpp", "--scoped-enums", "-I", tensorflow]
    run_command(
        *flatc,
        "-o",
        tmp_path / GPU / "metal",
        tensorflow / GPU / "metal/inference_context.fbs",
        **run_options,
    )
    (tmp_path / "mlmodel/format").mkdir(parents=True)
    protoc = [toolchain.get_source("protoc") / "bin/protoc", f"--cpp_out={tmp_path}/mlmodel/format"]
    run_command(*protoc, f"-I{protos}/mlmodel/format", *protos.rglob("*.proto"), **run_options)
    include_directories = [
        tmp_path,
        tensorflow,
        tensorflow / GPU / "common",
        tensorflow / GPU / "common/task",
        abseil,
    ]
    include_directories += [toolchain.get_source(name) / "include" for name in ("flatbuffers", "fp16")]
    options = [
        *STRICT_FLAGS,
        "-std=c++17",
        *(f"-I{directory}" for directory in [*include_directories, toolchain.get_source("protobuf") / "src"]),
    ]
    compiler = CrossCompiler(toolchain, target, tmp_path)
    assert compiler.run_clang(*options, abseil / "absl/time/internal/cctz/src/time_zone_lookup.cc") == ""
    sources = [*(tensorflow / GPU).glob("metal/*.mm"), tensorflow / GPU / "metal_delegate.mm"]
    if "ios" in target:  # Of the Core ML delegate's files, only this file calls system APIs.
        sources.append(tensorflow / "tensorflow/lite/delegates/coreml/coreml_executor.mm")
    assert len(sources) > 8
    assert compiler.run_clang(*options, *sources) == ""
