#include "checks/coreml_support.h"

#include "checks/operands.h"
#include "tensorflow/lite/builtin_ops.h"

namespace tflite::delegates::coreml {
namespace {

// Apple's validator refuses a layer that mixes float16 and float32.
bool HasOnePrecision(const TfLiteTensor& weights, const TfLiteTensor& bias) {
  return bias.type == kTfLiteNoType || bias.type == weights.type;
}

// The layer is a global pooling.
bool ReducesHeightAndWidth(const TfLiteTensor& axes) {
  unsigned mask = 0;
  for (int index = 0; index < CountKnownIntegers(axes); index++) mask |= 1 << (GetInteger(axes, index) & 3);
  return mask == 0b0110;
}

}  // namespace

bool CanComputeNode(const TfLiteContext& context, const TfLiteNode& node, const TfLiteRegistration& registration) {
  const Operands operands = {context, node};
  const TfLiteTensor &first = operands.GetInput(0), &second = operands.GetInput(1), &third = operands.GetInput(2);
  switch (registration.builtin_code) {
    case kTfLiteBuiltinConv2d:  // The layer always has one group.
      return GetSize(first, -1) == GetSize(second, -1) && HasOnePrecision(second, third);
    case kTfLiteBuiltinDepthwiseConv2d:
      return GetSize(first, -1) * operands.GetOptions<TfLiteDepthwiseConvParams>().depth_multiplier == GetSize(second, -1) &&
             HasOnePrecision(second, third);
    case kTfLiteBuiltinFullyConnected:
      return GetSize(first, -1) == GetSize(second, -1) && HasOnePrecision(second, third);
    case kTfLiteBuiltinMean:
      return ReducesHeightAndWidth(second);
    case kTfLiteBuiltinPadv2:
      return IsConstantTensor(&third) && third.type == kTfLiteFloat32;
    case kTfLiteBuiltinResizeBilinear:
      return !operands.GetOptions<TfLiteResizeBilinearParams>().half_pixel_centers;
    case kTfLiteBuiltinTransposeConv:
      return node.inputs->size == 3 && operands.GetOptions<TfLiteTransposeConvParams>().activation == kTfLiteActNone;
    default:
      return true;
  }
}

}  // namespace tflite::delegates::coreml
