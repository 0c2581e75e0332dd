#include "checks/wide_arithmetic.h"

#include <cmath>

namespace tflite {
namespace {

// ADD, SUB and MUL have options that start with the activation. SQUARED_DIFFERENCE has none.
TfLiteFusedActivation GetActivation(const Operands& operands) { return operands.GetOptions<TfLiteMulParams>().activation; }

// The real value of the element of `input` that broadcasts to element `index` of `output`.
double ReadValue(const TfLiteTensor& input, const TfLiteTensor& output, int64_t index) {
  int64_t offset = 0, stride = 1;
  for (int axis = -1; axis >= -GetRank(input); axis--) {
    offset += index % GetSize(output, axis) % GetSize(input, axis) * stride;
    stride *= GetSize(input, axis);
    index /= GetSize(output, axis);
  }
  const int stored = input.type == kTfLiteInt16  ? input.data.i16[offset]
                     : input.type == kTfLiteInt8 ? input.data.int8[offset]
                                                 : input.data.uint8[offset];
  return double{input.params.scale} * (stored - input.params.zero_point);
}

void WriteValue(const TfLiteTensor& output, int64_t index, double value) {
  const double stored = std::round(value / output.params.scale) + output.params.zero_point;
  if (output.type == kTfLiteInt16) output.data.i16[index] = std::clamp(stored, -32768., 32767.);
  else if (output.type == kTfLiteInt8) output.data.int8[index] = std::clamp(stored, -128., 127.);
  else output.data.uint8[index] = std::clamp(stored, 0., 255.);
}

double ApplyActivation(TfLiteFusedActivation activation, double value) {
  switch (activation) {
    case kTfLiteActRelu: return std::max(value, 0.);
    case kTfLiteActRelu6: return std::clamp(value, 0., 6.);
    case kTfLiteActReluN1To1: return std::clamp(value, -1., 1.);
    default: return value;
  }
}

}  // namespace

bool NeedsWideArithmetic(BuiltinOperator code, const Operands& operands) {
  const TfLiteTensor &left = operands.GetInput(0), &right = operands.GetInput(1), &output = operands.GetOutput();
  if (!IsQuantized(output) || !IsQuantized(left) || left.type != right.type) return false;
  const bool is_16_bit = output.type == kTfLiteInt16;
  if (is_16_bit && !output.params.scale) return false;  // Plain integers.
  // The 8-bit kernels narrow a result to 16 bits before they clamp it. The others need a multiplier below 1.
  const double twice_max_scale = 2. * std::max(left.params.scale, right.params.scale);
  double min_output_scale = 0;
  switch (code) {
    case BuiltinOperator_ADD:
    case BuiltinOperator_SUB:
      min_output_scale = twice_max_scale / (is_16_bit ? 0x1p15 : 127);
      break;
    case BuiltinOperator_MUL:
      min_output_scale = double{left.params.scale} * right.params.scale / (is_16_bit ? 256 : 0.49);
      break;
    case BuiltinOperator_SQUARED_DIFFERENCE:
      min_output_scale = twice_max_scale * twice_max_scale / 0x1p14;
      break;
    default:
      return false;
  }
  // The kernels hold the activation's bounds, of which the largest is 6, as 32-bit multiples of the scale.
  if (GetActivation(operands) > kTfLiteActRelu) min_output_scale = std::max(min_output_scale, 6 / 0x1p30);
  return !(left.params.scale > 0 && right.params.scale > 0 && output.params.scale > min_output_scale);
}

TfLiteStatus PrepareWideArithmetic(TfLiteContext* context, const Operands& operands) {
  TF_LITE_ENSURE_MSG(context, operands.IsTrueOfAll([](const TfLiteTensor& tensor) { return tensor.params.scale > 0; }),
                     "Each quantized operand needs a positive scale.");
  TfLiteIntArray* shape = nullptr;
  TF_LITE_ENSURE_STATUS(CalculateShapeForBroadcast(context, &operands.GetInput(0), &operands.GetInput(1), &shape));
  return context->ResizeTensor(context, &context->tensors[operands.node.outputs->data[0]], shape);
}

TfLiteStatus InvokeWideArithmetic(BuiltinOperator code, const Operands& operands) {
  const TfLiteTensor& output = operands.GetOutput();
  for (int64_t index = 0, count = NumElements(&output); index < count; index++) {
    const double left = ReadValue(operands.GetInput(0), output, index), right = ReadValue(operands.GetInput(1), output, index);
    const double result = code == BuiltinOperator_ADD   ? left + right
                          : code == BuiltinOperator_SUB ? left - right
                          : code == BuiltinOperator_MUL ? left * right
                                                        : (left - right) * (left - right);
    WriteValue(output, index, ApplyActivation(GetActivation(operands), result));
  }
  return kTfLiteOk;
}

}  // namespace tflite
