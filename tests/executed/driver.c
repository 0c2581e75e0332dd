// driver THREADS STEP...: runs ./model.tflite as an app would. Each step prints one line. The exit status is 3 if
// the model cannot be loaded. If it is compiled with -DUSE_GPU, it applies the GPU delegate, in float32.
//
//   2,8,8,3    resizes the first input: "resized" or "refused". "2,8/2,1" resizes the first two, and "-" is a scalar
//   new:2,8    the same for a new interpreter, before its tensors are first allocated
//   run        runs the main graph: "refused", or the outputs' shapes. Step N reads the files inN.0, inN.1...
//              (zeros, where there is none) and writes outN.0, outN.1...
//   run:NAME   the same for a signature, with its tensors in the order of their names
//   left       how many operators of the main graph are not delegated
//   gpu        how many operators of the main graph are delegated to the GPU
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tensorflow/lite/builtin_ops.h"
#include "tensorflow/lite/c/c_api.h"
#include "tensorflow/lite/c/c_api_experimental.h"
#include "tensorflow/lite/c/common.h"
#ifdef USE_GPU
// The delegate's own header needs C++.
TfLiteDelegate *TfLiteGpuDelegateV2Create(const void *options);
void TfLiteGpuDelegateV2Delete(TfLiteDelegate *delegate);
#endif

enum { MAX_RANK = 10, STATUS_MODEL_REFUSED = 3 };

static int step, is_allocated = 1;
static TfLiteDelegate *gpu_delegate;

static void require_condition(int condition, const char *step_name) {
  if (condition) return;
  fprintf(stderr, "failed: %s\n", step_name);
  exit(1);
}

static void resize_inputs(TfLiteInterpreter *interpreter, char *shapes) {
  is_allocated = 1;
  for (int input = 0; *shapes; input++) {
    int dims[MAX_RANK], rank = 0;
    while (*shapes && *shapes != '/') {
      if (*shapes == ',' || *shapes == '-') shapes++;
      else dims[rank++] = strtol(shapes, &shapes, 10);
    }
    shapes += *shapes == '/';
    is_allocated &= TfLiteInterpreterResizeInputTensor(interpreter, input, dims, rank) == kTfLiteOk;
  }
  is_allocated = is_allocated && TfLiteInterpreterAllocateTensors(interpreter) == kTfLiteOk;
  puts(is_allocated ? "resized" : "refused");
}

static FILE *open_tensor_file(const char *prefix, int index, const char *mode) {
  char name[32];
  snprintf(name, sizeof name, "%s%d.%d", prefix, step, index);
  return fopen(name, mode);
}

static void read_input(TfLiteTensor *tensor, int index) {
  size_t size = TfLiteTensorByteSize(tensor);
  FILE *file = open_tensor_file("in", index, "rb");
  if (size && file) require_condition(fread(TfLiteTensorData(tensor), 1, size, file) == size, "input");
  if (size && !file) memset(TfLiteTensorData(tensor), 0, size);
  if (file) fclose(file);
}

static void write_output(const TfLiteTensor *tensor, int index) {
  size_t size = TfLiteTensorByteSize(tensor);
  FILE *file = open_tensor_file("out", index, "wb");
  require_condition(file && (!size || fwrite(TfLiteTensorData(tensor), 1, size, file) == size), "output");
  fclose(file);
  for (int axis = 0; axis < TfLiteTensorNumDims(tensor); axis++)
    printf(axis ? ",%d" : "%d", TfLiteTensorDim(tensor, axis));
  putchar(';');
}

static void run_main_graph(TfLiteInterpreter *interpreter) {
  for (int i = 0; is_allocated && i < TfLiteInterpreterGetInputTensorCount(interpreter); i++)
    read_input(TfLiteInterpreterGetInputTensor(interpreter, i), i);
  int has_succeeded = TfLiteInterpreterInvoke(interpreter) == kTfLiteOk;
  for (int i = 0; has_succeeded && i < TfLiteInterpreterGetOutputTensorCount(interpreter); i++)
    write_output(TfLiteInterpreterGetOutputTensor(interpreter, i), i);
  puts(has_succeeded ? "" : "refused");
}

static void run_signature(TfLiteInterpreter *interpreter, const char *name) {
  TfLiteSignatureRunner *runner = TfLiteInterpreterGetSignatureRunner(interpreter, name);
  require_condition(runner && TfLiteSignatureRunnerAllocateTensors(runner) == kTfLiteOk, name);
  for (size_t i = 0; i < TfLiteSignatureRunnerGetInputCount(runner); i++)
    read_input(TfLiteSignatureRunnerGetInputTensor(runner, TfLiteSignatureRunnerGetInputName(runner, i)), i);
  require_condition(TfLiteSignatureRunnerInvoke(runner) == kTfLiteOk, name);
  for (size_t i = 0; i < TfLiteSignatureRunnerGetOutputCount(runner); i++)
    write_output(TfLiteSignatureRunnerGetOutputTensor(runner, TfLiteSignatureRunnerGetOutputName(runner, i)), i);
  putchar('\n');
  TfLiteSignatureRunnerDelete(runner);
}

// Only a delegate can read the execution plan. This delegate replaces no nodes, and is prepared on the main graph
// first.
static int undelegated_count, gpu_count;

static TfLiteStatus count_operators(TfLiteContext *context, TfLiteDelegate *self) {
  TfLiteIntArray *plan;
  if (self->data_) return kTfLiteOk;
  self->data_ = self;
  context->GetExecutionPlan(context, &plan);
  for (int i = 0; i < plan->size; i++) {
    TfLiteNode *node;
    TfLiteRegistration *registration;
    context->GetNodeAndRegistration(context, plan->data[i], &node, &registration);
    if (registration->builtin_code != kTfLiteBuiltinDelegate) undelegated_count++;
    else if (node->delegate == gpu_delegate)
      gpu_count += ((TfLiteDelegateParams *)node->builtin_data)->nodes_to_replace->size;
  }
  return kTfLiteOk;
}

static void print_count(TfLiteInterpreter *interpreter, const int *count) {
  static TfLiteDelegate counter = {.Prepare = count_operators, .flags = kTfLiteDelegateFlagsAllowDynamicTensors};
  TfLiteInterpreterModifyGraphWithDelegate(interpreter, &counter);
  printf("%d\n", *count);
}

int main(int count, char **arguments) {
  TfLiteModel *model = TfLiteModelCreateFromFile("model.tflite");
  require_condition(model != NULL, "model");
  TfLiteInterpreterOptions *options = TfLiteInterpreterOptionsCreate();
  TfLiteInterpreterOptionsSetNumThreads(options, atoi(arguments[1]));
#ifdef USE_GPU
  TfLiteInterpreterOptionsAddDelegate(options, gpu_delegate = TfLiteGpuDelegateV2Create(NULL));
#endif
  TfLiteInterpreter *interpreter = TfLiteInterpreterCreate(model, options);
  const int is_loaded = interpreter && TfLiteInterpreterAllocateTensors(interpreter) == kTfLiteOk;
  for (step = 0; is_loaded && step + 2 < count; step++) {
    char *step_text = arguments[step + 2];
    if (strcmp(step_text, "run") == 0) run_main_graph(interpreter);
    else if (strncmp(step_text, "run:", 4) == 0) run_signature(interpreter, step_text + 4);
    else if (strcmp(step_text, "left") == 0) print_count(interpreter, &undelegated_count);
    else if (strcmp(step_text, "gpu") == 0) print_count(interpreter, &gpu_count);
    else if (strncmp(step_text, "new:", 4) != 0) resize_inputs(interpreter, step_text);
    else {
      TfLiteInterpreterDelete(interpreter);
      resize_inputs(interpreter = TfLiteInterpreterCreate(model, options), step_text + 4);
    }
    fflush(stdout);
  }
  TfLiteInterpreterDelete(interpreter);
#ifdef USE_GPU
  TfLiteGpuDelegateV2Delete(gpu_delegate);
#endif
  TfLiteInterpreterOptionsDelete(options);
  TfLiteModelDelete(model);
  return is_loaded ? 0 : STATUS_MODEL_REFUSED;
}
