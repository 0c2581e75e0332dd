// patches/xnnpack-support.patch includes this in the XNNPACK delegate.
#pragma once

// A flag of XNNPACK's slice node. STRIDED_SLICE clamps its bounds to the input, and SLICE must fail instead.
#define SLICE_MUST_BE_IN_BOUNDS 0x00400000

#ifdef __cplusplus
#include "tensorflow/lite/core/c/common.h"

namespace tflite::xnnpack {
// False for an operator that passes the delegate's own checks, but that XNNPACK rejects or computes wrongly.
bool CanComputeNode(const TfLiteContext& context, const TfLiteNode& node, const TfLiteRegistration& registration);
}
#endif
