// Linked before the library's archives, this leaves every operator to the builtin kernels.
#include "tensorflow/lite/tflite_with_xnnpack_optional.h"

std::unique_ptr<TfLiteDelegate, void (*)(TfLiteDelegate*)> tflite::MaybeCreateXNNPACKDelegate(TfLiteContext*, XNNPackQS8Options) {
  return {nullptr, [](TfLiteDelegate*) {}};
}
