/* Runs a float model on the CPU and with Metal, and fails unless they agree: App MODEL.tflite
 *
 * Like Dart, it finds every function with dlsym. The headers give it types only, so nothing but the pod's
 * own settings keeps TensorFlow Lite in the app.
 */
#import <TensorFlowLiteC/TensorFlowLiteC.h>
#import <TensorFlowLiteCMetal/TensorFlowLiteCMetal.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#define FIND(name) ((__typeof__(name) *)find_symbol(#name))

/* Relative to an output's largest magnitude. The CPU and Metal both compute in float32, but add in different orders. */
static const float kTolerance = 0.002f;

static TfLiteStatus (*prepare_metal)(TfLiteContext *, TfLiteDelegate *);
static int metal_node_count;

static void require_condition(int condition, const char *failure) {
  if (condition) return;
  fprintf(stderr, "FAILED: %s\n", failure);
  exit(1);
}

static void *find_symbol(const char *name) {
  void *function = dlsym(RTLD_DEFAULT, name);
  if (!function) fprintf(stderr, "dlsym cannot find %s\n", name);
  require_condition(function != NULL, "the app has lost a symbol");
  return function;
}

/* The interpreter accepts a delegate that replaces no nodes. Without this count, the CPU could be compared with
   itself. */
static TfLiteStatus prepare_and_count(TfLiteContext *context, TfLiteDelegate *delegate) {
  TfLiteIntArray *plan;
  TF_LITE_ENSURE_STATUS(prepare_metal(context, delegate));
  TF_LITE_ENSURE_STATUS(context->GetExecutionPlan(context, &plan));
  for (int i = 0; i < plan->size; i++) {
    TfLiteNode *node;
    TfLiteRegistration *registration;
    TF_LITE_ENSURE_STATUS(context->GetNodeAndRegistration(context, plan->data[i], &node, &registration));
    metal_node_count += node->delegate == delegate;
  }
  return kTfLiteOk;
}

static TfLiteDelegate *create_metal_delegate(void) {
  TFLGpuDelegateOptions options = FIND(TFLGpuDelegateOptionsDefault)();
  options.allow_precision_loss = false;
  TfLiteDelegate *delegate = FIND(TFLGpuDelegateCreate)(&options);
  require_condition(delegate != NULL, "the Metal delegate was not created");
  prepare_metal = delegate->Prepare;
  delegate->Prepare = prepare_and_count;
  return delegate;
}

static float *get_float_data(const TfLiteTensor *tensor, size_t *count) {
  require_condition(FIND(TfLiteTensorType)(tensor) == kTfLiteFloat32, "the model's inputs and outputs must be float32");
  *count = FIND(TfLiteTensorByteSize)(tensor) / sizeof(float);
  return FIND(TfLiteTensorData)(tensor);
}

static TfLiteInterpreter *run_model(const TfLiteModel *model, TfLiteDelegate *delegate) {
  TfLiteInterpreterOptions *options = FIND(TfLiteInterpreterOptionsCreate)();
  if (delegate) FIND(TfLiteInterpreterOptionsAddDelegate)(options, delegate);
  TfLiteInterpreter *interpreter = FIND(TfLiteInterpreterCreate)(model, options);
  FIND(TfLiteInterpreterOptionsDelete)(options);
  require_condition(interpreter != NULL || delegate, "the CPU refused the model");
  require_condition(interpreter != NULL, "Metal refused the model; has this machine a GPU?");
  require_condition(FIND(TfLiteInterpreterAllocateTensors)(interpreter) == kTfLiteOk, "tensors were not allocated");
  for (int input = 0; input < FIND(TfLiteInterpreterGetInputTensorCount)(interpreter); input++) {
    size_t count;
    float *values = get_float_data(FIND(TfLiteInterpreterGetInputTensor)(interpreter, input), &count);
    for (size_t i = 0; i < count; i++) values[i] = (float)(i * 37 % 256) / 255;
  }
  require_condition(FIND(TfLiteInterpreterInvoke)(interpreter) == kTfLiteOk, "the model did not run");
  return interpreter;
}

static void compare_outputs(const TfLiteInterpreter *cpu, const TfLiteInterpreter *gpu, int output) {
  size_t count, gpu_count;
  const float *expected = get_float_data(FIND(TfLiteInterpreterGetOutputTensor)(cpu, output), &count);
  const float *actual = get_float_data(FIND(TfLiteInterpreterGetOutputTensor)(gpu, output), &gpu_count);
  require_condition(count == gpu_count, "an output has another size with Metal");
  float max_magnitude = 0, max_error = 0;
  for (size_t i = 0; i < count; i++) {
    float size = __builtin_fabsf(expected[i]), error = __builtin_fabsf(actual[i] - expected[i]);
    require_condition(__builtin_isfinite(error), "an output is not finite");
    if (size > max_magnitude) max_magnitude = size;
    if (error > max_error) max_error = error;
  }
  printf("output %d: %zu values up to %g differ by at most %g\n", output, count, max_magnitude, max_error);
  require_condition(max_magnitude > 0, "an output is all zeros, which proves nothing");
  require_condition(max_error <= kTolerance * max_magnitude, "Metal disagrees with the CPU");
}

int main(int argc, char **argv) {
  require_condition(argc == 2, "usage: App MODEL.tflite");
  TfLiteModel *model = FIND(TfLiteModelCreateFromFile)(argv[1]);
  require_condition(model != NULL, "the model cannot be read");
  TfLiteDelegate *delegate = create_metal_delegate();
  TfLiteInterpreter *cpu = run_model(model, NULL), *gpu = run_model(model, delegate);
  require_condition(metal_node_count > 0, "Metal took no part of the model");
  for (int output = 0; output < FIND(TfLiteInterpreterGetOutputTensorCount)(cpu); output++) {
    compare_outputs(cpu, gpu, output);
  }
  FIND(TfLiteInterpreterDelete)(gpu);
  FIND(TfLiteInterpreterDelete)(cpu);
  FIND(TFLGpuDelegateDelete)(delegate);
  FIND(TfLiteModelDelete)(model);
  printf("PASSED with TensorFlow Lite %s\n", FIND(TfLiteVersion)());
  return 0;
}
