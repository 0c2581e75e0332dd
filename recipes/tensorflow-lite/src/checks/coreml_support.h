// patches/coreml-support.patch includes this in the Core ML delegate.
#pragma once

#include "tensorflow/lite/core/c/common.h"

namespace tflite::delegates::coreml {
// False for an operator that passes the delegate's own checks, but that its layer does not express.
bool CanComputeNode(const TfLiteContext& context, const TfLiteNode& node, const TfLiteRegistration& registration);
}
