"""Runs on Linux the app that the CI workflow runs in a simulator.

A mock replaces the Metal delegate, to show that the app distinguishes a working delegate from a broken
one.
"""

import os
import subprocess

import pytest

from tests.support import models
from tests.support.commands import CHECKOUT, require_program, run_command

APP = CHECKOUT / ".ci/ios-app/main.m"
METAL_HEADER = "tensorflow/lite/delegates/gpu/metal_delegate.h"

MOCK_DELEGATE_SOURCE = """
#import <TensorFlowLiteCMetal/TensorFlowLiteCMetal.h>
#include <stdlib.h>
#include <string.h>
#include "tensorflow/lite/delegates/xnnpack/xnnpack_delegate.h"

static TfLiteStatus delegate_nothing(TfLiteContext *context, TfLiteDelegate *self) { return kTfLiteOk; }
static TfLiteStatus reject_model(TfLiteContext *context, TfLiteDelegate *self) { return kTfLiteError; }
static TfLiteStatus write_zeros(TfLiteContext *context, TfLiteNode *node) {
  for (int i = 0; i < node->outputs->size; i++) {
    TfLiteTensor *output = &context->tensors[node->outputs->data[i]];
    memset(output->data.raw, 0, output->bytes);
  }
  return kTfLiteOk;
}
static TfLiteStatus delegate_to_zeros(TfLiteContext *context, TfLiteDelegate *self) {
  TfLiteIntArray *plan;
  context->GetExecutionPlan(context, &plan);
  return context->ReplaceNodeSubsetsWithDelegateKernels(
      context, (TfLiteRegistration){.invoke = write_zeros, .custom_name = "zeros"}, plan, self);
}

TFLGpuDelegateOptions TFLGpuDelegateOptionsDefault(void) { return (TFLGpuDelegateOptions){0}; }
void TFLGpuDelegateDelete(TfLiteDelegate *delegate) {}
TfLiteDelegate *TFLGpuDelegateCreate(const TFLGpuDelegateOptions *options) {
  static TfLiteDelegate broken;
  const char *kind = getenv("MOCK_BEHAVIOR");
  if (!strcmp(kind, "working")) return TfLiteXNNPackDelegateCreate(NULL);
  broken.Prepare = delegate_to_zeros;
  if (!strcmp(kind, "idle")) broken.Prepare = delegate_nothing;
  if (!strcmp(kind, "refusing")) broken.Prepare = reject_model;
  return &broken;
}
"""


@pytest.fixture(scope="module")
def app(toolchain, build, tmp_path_factory):
    directory = tmp_path_factory.mktemp("app")
    for name, text in {
        "TensorFlowLiteC/TensorFlowLiteC.h": '#include "tensorflow/lite/c/c_api.h"\n',
        "TensorFlowLiteCMetal/TensorFlowLiteCMetal.h": f'#include "{METAL_HEADER}"\n',
        "Metal/Metal.h": "@protocol MTLBuffer;\n",
        "metal.m": MOCK_DELEGATE_SOURCE,
    }.items():
        (directory / name).parent.mkdir(exist_ok=True)
        (directory / name).write_text(text)
    options = [
        "--no-default-config",
        "-D_GNU_SOURCE",
        "-fPIC",
        "-I",
        directory,
        "-I",
        toolchain.get_source("tensorflow"),
    ]
    run_command(toolchain.get_tool("clang"), *options, "-c", APP, "metal.m", cwd=directory)
    core = next(build("build-linux", "--arch", "x86_64").rglob("libtensorflowlite_c.so"))
    link_flags = ["-Wl,--no-as-needed", core, f"-Wl,-rpath,{core.parent}", "-ldl"]
    run_command(
        require_program("cc"), "main.o", "metal.o", "-rdynamic", *link_flags, "-o", "app", cwd=directory
    )
    run_command(require_program("cc"), "main.o", *link_flags, "-o", "stripped", cwd=directory)

    def launch_app(behavior, program="app"):
        command = [directory / program, models.get_mediapipe_model("face_detection_short_range")]
        return subprocess.run(
            command, capture_output=True, text=True, env={**os.environ, "MOCK_BEHAVIOR": behavior}
        )

    return launch_app


@pytest.mark.real("linux")
def test_the_app_passes_with_a_working_delegate(app):
    result = app("working")
    assert result.returncode == 0, result.stderr
    assert "output 1: 896 values" in result.stdout
    assert result.stdout.endswith("PASSED with TensorFlow Lite 2.22.0\n")


@pytest.mark.real("linux")
@pytest.mark.parametrize(
    ("behavior", "program", "message"),
    [
        ("idle", "app", "Metal took no part of the model"),
        ("refusing", "app", "Metal refused the model"),
        ("wrong", "app", "Metal disagrees with the CPU"),
        ("working", "stripped", "dlsym cannot find TFLGpuDelegateOptionsDefault"),
    ],
)
def test_the_app_fails_with_a_broken_or_stripped_delegate(app, behavior, program, message):
    result = app(behavior, program)
    assert (result.returncode, "PASSED" in result.stdout) == (1, False)
    assert message in result.stderr
