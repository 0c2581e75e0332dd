// driver DELEGATE [KEY VALUE]...: runs ./model.tflite on the file "in", and writes its first output to "out".
// The delegate is loaded as an app would load it. If DELEGATE is "-", the model runs without one.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tensorflow/lite/c/c_api.h"
#include "tensorflow/lite/delegates/external/external_delegate.h"

static TfLiteInterpreter *interpreter;

static void require_condition(int condition, const char *step_name) {
  if (condition) return;
  fprintf(stderr, "failed: %s\n", step_name);
  exit(1);
}

static void transfer_tensor(const TfLiteTensor *tensor, const char *name, int is_output) {
  FILE *file = fopen(name, is_output ? "wb" : "rb");
  require_condition(file != NULL, name);
  void *data = TfLiteTensorData(tensor);
  size_t size = TfLiteTensorByteSize(tensor);
  require_condition((is_output ? fwrite(data, 1, size, file) : fread(data, 1, size, file)) == size, name);
  fclose(file);
}

static void delete_interpreter(void) { TfLiteInterpreterDelete(interpreter); }

int main(int count, char **arguments) {
  // Like an interpreter in a global variable of C++, this one is deleted after Arm NN's own globals.
  atexit(delete_interpreter);
  TfLiteInterpreterOptions *options = TfLiteInterpreterOptionsCreate();
  if (strcmp(arguments[1], "-") != 0) {
    TfLiteExternalDelegateOptions delegate_options = TfLiteExternalDelegateOptionsDefault(arguments[1]);
    for (int i = 2; i + 1 < count; i += 2) TfLiteExternalDelegateOptionsInsert(&delegate_options, arguments[i], arguments[i + 1]);
    TfLiteDelegate *delegate = TfLiteExternalDelegateCreate(&delegate_options);
    require_condition(delegate != NULL, "delegate");
    TfLiteInterpreterOptionsAddDelegate(options, delegate);
  }
  interpreter = TfLiteInterpreterCreate(TfLiteModelCreateFromFile("model.tflite"), options);
  require_condition(interpreter && TfLiteInterpreterAllocateTensors(interpreter) == kTfLiteOk, "interpreter");
  transfer_tensor(TfLiteInterpreterGetInputTensor(interpreter, 0), "in", 0);
  require_condition(TfLiteInterpreterInvoke(interpreter) == kTfLiteOk, "invoke");
  transfer_tensor(TfLiteInterpreterGetOutputTensor(interpreter, 0), "out", 1);
  return 0;
}
