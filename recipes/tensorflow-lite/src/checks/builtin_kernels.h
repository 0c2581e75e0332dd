// Wraps the builtin kernels that abort, leave a tensor or overflow on operands that they do not check.
#pragma once

#include "tensorflow/lite/core/c/common.h"
#include "tensorflow/lite/schema/schema_generated.h"

namespace tflite {

// The highest rank at which a kernel can broadcast. It is 0 for an operator that does not broadcast.
constexpr int GetMaxBroadcastRank(BuiltinOperator code) {
  switch (code) {
    case BuiltinOperator_ADD:
    case BuiltinOperator_MUL:
    case BuiltinOperator_SUB:
      return 6;
    case BuiltinOperator_DIV:
    case BuiltinOperator_MAXIMUM:
    case BuiltinOperator_MINIMUM:
    case BuiltinOperator_SELECT_V2:
      return 5;
    case BuiltinOperator_BITWISE_XOR:
    case BuiltinOperator_EQUAL:
    case BuiltinOperator_FLOOR_DIV:
    case BuiltinOperator_FLOOR_MOD:
    case BuiltinOperator_GREATER:
    case BuiltinOperator_GREATER_EQUAL:
    case BuiltinOperator_LESS:
    case BuiltinOperator_LESS_EQUAL:
    case BuiltinOperator_LOGICAL_AND:
    case BuiltinOperator_LOGICAL_OR:
    case BuiltinOperator_NOT_EQUAL:
    case BuiltinOperator_POW:
    case BuiltinOperator_PRELU:
    case BuiltinOperator_RIGHT_SHIFT:
    case BuiltinOperator_SQUARED_DIFFERENCE:
      return 4;
    default:
      return 0;
  }
}

constexpr bool HasShapeCheck(BuiltinOperator code) {
  return code == BuiltinOperator_DEPTHWISE_CONV_2D || code == BuiltinOperator_FULLY_CONNECTED ||
         code == BuiltinOperator_MIRROR_PAD || code == BuiltinOperator_SELECT || code == BuiltinOperator_UNPACK;
}

TfLiteStatus PrepareKernel(BuiltinOperator code, const TfLiteRegistration& kernel, TfLiteContext* context, TfLiteNode* node);
TfLiteStatus InvokeKernel(BuiltinOperator code, const TfLiteRegistration& kernel, TfLiteContext* context, TfLiteNode* node);

template <BuiltinOperator code, TfLiteRegistration* (*GetKernel)()>
const TfLiteRegistration* GetCheckedKernel() {
  if constexpr (GetMaxBroadcastRank(code) || HasShapeCheck(code)) {
    static const TfLiteRegistration wrapper = [] {
      TfLiteRegistration result = *GetKernel();
      result.prepare = [](TfLiteContext* context, TfLiteNode* node) { return PrepareKernel(code, *GetKernel(), context, node); };
      result.invoke = [](TfLiteContext* context, TfLiteNode* node) { return InvokeKernel(code, *GetKernel(), context, node); };
      return result;
    }();
    return &wrapper;
  } else {
    return GetKernel();
  }
}

}  // namespace tflite
