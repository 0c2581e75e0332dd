#include "checks/builtin_kernels.h"

#include <vector>

#include "checks/operands.h"
#include "checks/wide_arithmetic.h"
#include "tensorflow/lite/array.h"

namespace tflite {
namespace {

TfLiteStatus CheckMirrorPadding(TfLiteContext* context, const Operands& operands, bool is_invoking) {
  const TfLiteTensor &input = operands.GetInput(0), &paddings = operands.GetInput(1);
  const bool reflects = operands.GetOptions<TfLiteMirrorPaddingParams>().mode == kTfLiteMirrorPaddingReflect;
  const int count = is_invoking ? NumElements(&paddings) : CountKnownIntegers(paddings);
  for (int index = 0; index < count; index++) {
    const int64_t padding = GetInteger(paddings, index);
    TF_LITE_ENSURE_MSG(context, !padding || (padding > 0 && padding + reflects <= GetSize(input, index / 2)),
                       "MIRROR_PAD has more padding than axis %d of its input has elements.", index / 2);
  }
  return kTfLiteOk;
}

TfLiteStatus CheckShapes(BuiltinOperator code, TfLiteContext* context, const Operands& operands) {
  const TfLiteTensor &input = operands.GetInput(0), &weights = operands.GetInput(1);
  switch (code) {
    case BuiltinOperator_DEPTHWISE_CONV_2D:
      TF_LITE_ENSURE_MSG(context, GetSize(input, -1) && GetSize(weights, -1) % GetSize(input, -1) == 0,
                         "DEPTHWISE_CONV_2D has %d filter channels, which is not a multiple of its %d input channels.",
                         GetSize(weights, -1), GetSize(input, -1));
      return kTfLiteOk;
    case BuiltinOperator_FULLY_CONNECTED:
      TF_LITE_ENSURE_MSG(context, !input.dims || !GetSize(weights, -1) || NumElements(&input) % GetSize(weights, -1) == 0,
                         "The input of FULLY_CONNECTED does not divide into rows of %d elements.", GetSize(weights, -1));
      return kTfLiteOk;
    case BuiltinOperator_MIRROR_PAD:
      return CheckMirrorPadding(context, operands, /*is_invoking=*/false);
    // The kernels of these two check the same, but then leak memory.
    case BuiltinOperator_SELECT: {
      const TfLiteTensor &if_true = operands.GetInput(1), &if_false = operands.GetInput(2);
      TF_LITE_ENSURE(context, !if_false.dims || HaveSameShapes(&if_true, &if_false) || NumElements(&if_true) * NumElements(&if_false) == 1);
      return kTfLiteOk;
    }
    case BuiltinOperator_UNPACK:
      TF_LITE_ENSURE_EQ(context, GetSize(input, operands.GetOptions<TfLiteUnpackParams>().axis), operands.node.outputs->size);
      return kTfLiteOk;
    default:
      return kTfLiteOk;
  }
}

// Drops each axis of size 1, and merges adjacent axes along which the same operands are broadcast.
// `tensors` ends with the output. No element moves.
std::vector<std::vector<int>> MergeAxes(const std::vector<TfLiteTensor*>& tensors) {
  std::vector<std::vector<int>> shapes(tensors.size());
  unsigned previous_mask = 0;
  for (int axis = -GetRank(*tensors.back()); axis < 0; axis++) {
    unsigned mask = 0;
    for (size_t index = 0; index < tensors.size(); index++) mask |= (GetSize(*tensors[index], axis) != 1) << index;
    if (!mask) continue;
    for (size_t index = 0; index < tensors.size(); index++) {
      if (mask != previous_mask) shapes[index].push_back(1);
      shapes[index].back() *= GetSize(*tensors[index], axis);
    }
    previous_mask = mask;
  }
  return shapes;
}

TfLiteStatus InvokeWithMergedAxes(const TfLiteRegistration& kernel, int max_rank, TfLiteContext* context, TfLiteNode* node) {
  std::vector<TfLiteTensor*> tensors;
  for (int index : TfLiteIntArrayView(node->inputs)) tensors.push_back(&context->tensors[index]);
  tensors.push_back(&context->tensors[node->outputs->data[0]]);
  const auto shapes = MergeAxes(tensors);
  TF_LITE_ENSURE_MSG(context, shapes.back().size() <= max_rank, "This operator can broadcast over at most %d axes.", max_rank);

  // One tensor may be two operands, so the original shapes are restored in reverse order.
  std::vector<TfLiteIntArray*> originals;
  for (size_t index = 0; index < tensors.size(); index++) {
    originals.push_back(std::exchange(tensors[index]->dims, BuildTfLiteArray(shapes[index]).release()));
  }
  const TfLiteStatus status = kernel.invoke(context, node);
  for (size_t index = tensors.size(); index--;) TfLiteIntArrayFree(std::exchange(tensors[index]->dims, originals[index]));
  return status;
}

}  // namespace

TfLiteStatus PrepareKernel(BuiltinOperator code, const TfLiteRegistration& kernel, TfLiteContext* context, TfLiteNode* node) {
  const Operands operands = {*context, *node};
  TF_LITE_ENSURE_STATUS(CheckShapes(code, context, operands));
  return NeedsWideArithmetic(code, operands) ? PrepareWideArithmetic(context, operands) : kernel.prepare(context, node);
}

TfLiteStatus InvokeKernel(BuiltinOperator code, const TfLiteRegistration& kernel, TfLiteContext* context, TfLiteNode* node) {
  const Operands operands = {*context, *node};
  if (code == BuiltinOperator_MIRROR_PAD) TF_LITE_ENSURE_STATUS(CheckMirrorPadding(context, operands, /*is_invoking=*/true));
  if (code == BuiltinOperator_DEPTHWISE_CONV_2D && !NumElements(&operands.GetOutput())) return kTfLiteOk;  // It would divide by 0.
  if (NeedsWideArithmetic(code, operands)) return InvokeWideArithmetic(code, operands);
  const int max_rank = GetMaxBroadcastRank(code);
  const bool exceeds_rank = max_rank && GetRank(operands.GetOutput()) > max_rank;
  return exceeds_rank ? InvokeWithMergedAxes(kernel, max_rank, context, node) : kernel.invoke(context, node);
}

}  // namespace tflite
