/* Runs models through a library that has just been linked: smoke_test REPORT MODEL... */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tensorflow/lite/core/c/c_api.h"

static void require_condition(int condition, const char *failure_message) {
  if (!condition) {
    fprintf(stderr, "error: the new library fails its smoke test: %s\n", failure_message);
    exit(1);
  }
}

#ifdef USERS_MODELS

/* A model may need a resize or reject zero inputs, so this checks only that its operators resolve and nothing crashes. */
static void run_model(TfLiteInterpreter *interpreter) {
  if (TfLiteInterpreterAllocateTensors(interpreter) != kTfLiteOk) return;
  for (int i = 0; i < TfLiteInterpreterGetInputTensorCount(interpreter); i++) {
    TfLiteTensor *input = TfLiteInterpreterGetInputTensor(interpreter, i);
    if (TfLiteTensorType(input) == kTfLiteString || !TfLiteTensorData(input)) return;
    memset(TfLiteTensorData(input), 0, TfLiteTensorByteSize(input));
  }
  TfLiteInterpreterInvoke(interpreter);
}

#else

/* smoke_test.json triples its input. */
static void run_model(TfLiteInterpreter *interpreter) {
  require_condition(TfLiteInterpreterAllocateTensors(interpreter) == kTfLiteOk, "tensors are not allocated");
  TfLiteTensor *input = TfLiteInterpreterGetInputTensor(interpreter, 0);
  size_t count = TfLiteTensorByteSize(input) / sizeof(float);
  float *values = TfLiteTensorData(input);
  for (size_t i = 0; i < count; i++) values[i] = (float)i;
  require_condition(TfLiteInterpreterInvoke(interpreter) == kTfLiteOk, "the model does not run");
  const float *sums = TfLiteTensorData(TfLiteInterpreterGetOutputTensor(interpreter, 0));
  for (size_t i = 0; i < count; i++) require_condition(sums[i] == 3.0f * (float)i, "the output is wrong");
}

#endif

int main(int argc, char **argv) {
  require_condition(argc > 2, "it is given no model");
  for (int i = 2; i < argc; i++) {
    TfLiteModel *model = TfLiteModelCreateFromFile(argv[i]);
    require_condition(model != NULL, "a model does not load");
    TfLiteInterpreter *interpreter = TfLiteInterpreterCreate(model, NULL);
    require_condition(interpreter != NULL, "no interpreter is made");
    run_model(interpreter);
    TfLiteInterpreterDelete(interpreter);
    TfLiteModelDelete(model);
  }
  FILE *report = fopen(argv[1], "w");
  return !report || fclose(report);
}
