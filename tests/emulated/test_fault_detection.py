"""The emulator's detection of injected faults, with Google's Xcode-built frameworks as the control."""

import dataclasses
import re

import pytest

from tests.emulated.harness import EmulatorHarness, create_reference_step
from tests.executed.reference import assert_outputs_match
from tests.runtime import graphs
from tests.search.known_faults import list_coreml_cases
from tests.support import models
from tests.support.commands import CHECKOUT, run_command, run_forge
from tests.support.real_files import fetch_react_native_fast_tflite
from tflite_forge.emulator.comparison import RunStatus
from tflite_forge.emulator.inside.protocol import Termination
from tflite_forge.emulator.session import Run

pytestmark = pytest.mark.real("emulator")

FAULTY_DELEGATE_SOURCE = """
#import <Metal/Metal.h>
@protocol InjectedSelectors
- (id)newComandQueue;
- (BOOL)supportsFamily:(long)family;
@end
@interface AppClass : NSObject
@end
@implementation AppClass
@end
void objc_release(id), *aligned_alloc(unsigned long, unsigned long), IOSurfaceLock(void);
static int delegate_no_nodes(void) { return 0; }
static void *delegate[8] = {0, delegate_no_nodes};

static void run_shader(id<MTLDevice> gpu, NSString *source) {
  id<MTLLibrary> library = [gpu newLibraryWithSource:source options:0 error:0];
  id<MTLFunction> function = [library newFunctionWithName:@"ComputeFunction"];
  id<MTLCommandBuffer> commands = [[gpu newCommandQueue] commandBuffer];
  id<MTLComputeCommandEncoder> encoder = [commands computeCommandEncoder];
  [encoder setComputePipelineState:[gpu newComputePipelineStateWithFunction:function error:0]];
  [encoder setBuffer:[gpu newBufferWithLength:64 options:0] offset:0 atIndex:0];
  [encoder dispatchThreadgroups:MTLSizeMake(1, 1, 1) threadsPerThreadgroup:MTLSizeMake(1, 1, 1)];
  [encoder endEncoding];
  [commands commit];
  [commands waitUntilCompleted];
}
#define SIGNATURE "kernel void ComputeFunction(device int* out [[buffer(0)]])"
#define SHADER(body) run_shader(gpu, @"" SIGNATURE " {" body "}")

__attribute__((used)) void TFLGpuDelegateDelete(void *unused) {}
__attribute__((used)) void *TFLGpuDelegateCreate(void *options) {
  @autoreleasepool {
    id<MTLDevice> gpu = MTLCreateSystemDefaultDevice();
    INJECTED_CODE;
  }
  return delegate;
}
"""
COREML_REFERENCES_SOURCE = """.section __DATA,__references,regular,no_dead_strip
.p2align 3
.quad _TfLiteCoreMlDelegateCreate, _TfLiteCoreMlDelegateDelete
"""
COMPILER_FLAGS = ("--no-default-config", "--target=arm64-apple-ios12.0", "-c")
IOS_13_SELECTOR = "[(id)gpu supportsFamily:1001]"
SDOT_INSTRUCTION = 'asm(".inst 0x4e829420")'
INFINITE_LOOP = "for (;;) continue"
FAULTS = [
    ('SHADER("out[15] = 1;")', Termination.FINISHED, ""),
    ('SHADER("out[16] = 1;")', Termination.CRASHED, "Shader 0"),
    ('SHADER("out[-1] = 1;")', Termination.CRASHED, "Shader 0"),
    ('SHADER("out[0] = out[-1];")', Termination.CRASHED, "Shader 0"),
    ('SHADER("out[0] = simd_sum(1);")', Termination.LIMIT, "simd_sum"),
    ("[(id)gpu newComandQueue]", Termination.LIMIT, "newComandQueue.*MTLDevice"),
    ("[(id)[[AppClass alloc] init] newComandQueue]", Termination.CRASHED, "newComandQueue.*AppClass"),
    (IOS_13_SELECTOR, Termination.CRASHED, r"supportsFamily:.*MTLDevice.*12\.0"),
    ("objc_release(gpu)", Termination.CRASHED, "MTLDevice.*release"),
    ("[gpu newBufferWithLength:0 options:0]", Termination.CRASHED, "length > 0"),
    ("[[MTLCompileOptions alloc] init].languageVersion = 0x20003", Termination.CRASHED, "languageVersion <="),
    (SDOT_INSTRUCTION, Termination.CRASHED, "instruction"),
    ("aligned_alloc(8, 8)", Termination.CRASHED, "Symbol not found: _aligned_alloc"),
    ("IOSurfaceLock()", Termination.LIMIT, "_IOSurfaceLock"),
    (INFINITE_LOOP, Termination.HUNG, ""),
]
"""The injected code, the expected termination, and a pattern for the identifiers in the cause."""


@pytest.fixture
def run_injected_code(ios_directory, toolchain, write_model, tmp_path):
    """A function that runs Objective-C code in a mock Metal delegate, and returns the outcome."""

    def run_code(code, chip_key="a9"):
        (tmp_path / "faulty.m").write_text(FAULTY_DELEGATE_SOURCE.replace("INJECTED_CODE", code))
        flags = [
            *COMPILER_FLAGS,
            "-fobjc-arc",
            "-nostdlibinc",
            "-w",
            f"-I{CHECKOUT}/recipes/toolchain/apple/include",
            f"-idirafter{toolchain.darwin_headers}",
        ]
        run_command(toolchain.get_tool("clang"), *flags, "faulty.m", cwd=tmp_path)
        emulator = EmulatorHarness(ios_directory, chip_key)
        binaries = {"cpu": emulator.libraries.binaries["cpu"], "metal": tmp_path / "faulty.o"}
        emulator.libraries = dataclasses.replace(emulator.libraries, binaries=binaries)
        model = write_model(graphs.build_add_model())
        step, _ = create_reference_step(model)
        timeout = 3 if code == INFINITE_LOOP else 60
        ((outcome, _),) = emulator.execute_runs(Run(model, "metal", [step], timeout=timeout))
        return outcome

    return run_code


def link_coreml_references(emulator, toolchain, directory):
    """Reference Google's delegate from the app, as React Native does, so that -dead_strip keeps it."""
    (directory / "references.s").write_text(COREML_REFERENCES_SOURCE)
    run_command(toolchain.get_tool("clang"), *COMPILER_FLAGS, "references.s", cwd=directory)
    emulator.libraries.binaries["references"] = directory / "references.o"


@pytest.mark.parametrize(("code", "termination", "cause_pattern"), FAULTS)
def test_injected_fault_is_detected_and_identified(run_injected_code, code, termination, cause_pattern):
    outcome = run_injected_code(code)
    assert outcome.termination is termination, outcome
    assert outcome.leaks == {}, outcome
    assert re.search(cause_pattern, outcome.cause), outcome


def test_backtrace_starts_at_the_crashing_function(run_injected_code):
    backtrace = run_injected_code(SDOT_INSTRUCTION).backtrace
    function_names = [frame.split()[1] for frame in backtrace if "Create" in frame]
    assert function_names[:1] == ["TFLGpuDelegateCreate"]


def test_instruction_runs_on_a_chip_that_supports_the_extension(run_injected_code):
    assert run_injected_code(SDOT_INSTRUCTION, "a13").termination is Termination.FINISHED


def test_selector_that_the_os_version_has_is_a_limit(run_injected_code):
    assert run_injected_code(IOS_13_SELECTOR, "a13").termination is Termination.LIMIT


def test_leaked_objects_are_counted_by_class(run_injected_code):
    outcome = run_injected_code("(void)(__bridge_retained void *)[gpu newCommandQueue]")
    assert outcome.leaks == {"MTLCommandQueue": 1, "MTLDevice": 1}


def test_google_frameworks_match_litert(toolchain, tmp_path):
    model = models.get_mediapipe_model("face_detection_short_range")
    step, expected_outputs = create_reference_step(model)
    emulator = EmulatorHarness(fetch_react_native_fast_tflite() / "ios")
    cpu_run = Run(model, "cpu", [step], thread_count=2)
    coreml_run = Run(model, "coreml", [step], thread_count=2)
    (_, cpu_outputs), (stripped_outcome, _) = emulator.execute_runs(cpu_run, coreml_run)
    assert_outputs_match(cpu_outputs[0], expected_outputs)
    assert "dlsym(RTLD_DEFAULT, TfLiteCoreMlDelegateCreate)" in stripped_outcome.cause
    link_coreml_references(emulator, toolchain, tmp_path)
    ((outcome, coreml_outputs),) = emulator.execute_runs(coreml_run)
    assert outcome.delegated_count > 50, outcome
    assert_outputs_match(coreml_outputs[0], expected_outputs)


def test_validator_rejects_the_mean_layer_of_the_google_delegate(toolchain, tmp_path, write_model):
    emulator = EmulatorHarness(fetch_react_native_fast_tflite() / "ios")
    link_coreml_references(emulator, toolchain, tmp_path)
    model = write_model(list_coreml_cases()["mean"][0].model)
    _, coreml_result = emulator.run_model(model, "coreml")
    assert coreml_result.status is RunStatus.REFUSED
    assert re.search(r"padding type.*PoolingLayerBuilder \(MEAN\)_3", coreml_result.cause)


def test_packaged_framework_is_linked_with_the_podspec_flags(tmp_path, write_model):
    path_flags = []
    for framework in sorted((fetch_react_native_fast_tflite() / "ios").glob("*.framework")):
        path_flags += ["--path", framework]
    process = run_forge("package", *path_flags, "--runtime-version", "2.14.0", "--out", tmp_path / "dist")
    assert process.returncode == 0, process.stderr
    model = write_model(list_coreml_cases()["multiply by one"][0].model)
    emulator = EmulatorHarness(next((tmp_path / "dist").glob("ios*")))
    cpu_result, coreml_result = emulator.run_model(model, "coreml")
    assert cpu_result.status is RunStatus.OK
    assert coreml_result.delegated_ops == 3, coreml_result
