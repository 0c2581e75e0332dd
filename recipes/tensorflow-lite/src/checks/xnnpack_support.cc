#include "checks/xnnpack_support.h"

#include <cstring>

#include "checks/operands.h"
#include "tensorflow/lite/builtin_ops.h"
#include "xnnpack.h"

namespace tflite::xnnpack {
namespace {

// From this size, a float32 coordinate can round up to the size of the input.
constexpr int kMaxResizedSize = 1 << 22;

// The range of input scale * filter scale / output scale that XNNPACK's kernels are written for.
bool HasSupportedRequantization(const TfLiteTensor& input, const TfLiteTensor& filter, const TfLiteTensor& output) {
  if (!IsQuantized(input)) return true;
  const double ratio = double{input.params.scale} / output.params.scale;
  return ratio * GetScaleRange(filter).second < 255.9;
}

// XNNPACK's quantized ADD, SUB and MUL are written for these ranges of input scale / output scale.
bool HasSupportedScales(const TfLiteTensor& left, const TfLiteTensor& right, const TfLiteTensor& output, bool is_product) {
  if (!IsQuantized(left)) return true;
  const double scale = is_product ? double{left.params.scale} * right.params.scale : std::max(left.params.scale, right.params.scale);
  const double ratio = scale / output.params.scale;
  return ratio >= (is_product ? 0x1p-16 : 0x1p-10) && ratio < 255.9;
}

// XNNPACK derives the output's size from the input's, where the builtin kernel reads it from input 0.
bool HasDerivableOutputSize(const Operands& operands) {
  const auto& options = operands.GetOptions<TfLiteTransposeConvParams>();
  const TfLiteTensor& output_shape = operands.GetInput(0);
  if (CountKnownIntegers(output_shape) != 4 || options.padding != kTfLitePaddingValid) return true;
  for (const auto [axis, stride] : {std::pair{1, options.stride_height}, {2, options.stride_width}}) {
    const int64_t remainder = GetInteger(output_shape, axis) - GetSize(operands.GetInput(1), axis) -
                              int64_t{stride} * (GetSize(operands.GetInput(2), axis) - 1);
    if (remainder < 0 || remainder >= stride) return false;
  }
  return true;
}

// XNNPACK reads an end of 0 as the end of the axis, and the delegate adds `offset` before it resolves a negative start.
bool HasSupportedSliceBounds(const Operands& operands) {
  const auto& options = operands.GetOptions<TfLiteStridedSliceParams>();
  const TfLiteTensor &starts = operands.GetInput(1), &ends = operands.GetInput(2);
  for (int axis = 0; axis < std::min(CountKnownIntegers(starts), CountKnownIntegers(ends)); axis++) {
    if (options.end_mask >> axis & 1) continue;
    const int64_t start = GetInteger(starts, axis), end = GetInteger(ends, axis);
    if (end == 0 || (options.offset && (start < 0 || end < 0))) return false;
  }
  return true;
}

// XNNPACK refuses an invalid shape or permutation too, but does not say why.
bool IsValidReshape(const Operands& operands) {
  const TfLiteTensor &input = operands.GetInput(0), &shape = operands.GetInput(1);
  const bool has_shape_option = !shape.dims && operands.node.builtin_data;
  const int rank = has_shape_option ? operands.GetOptions<TfLiteReshapeParams>().num_dimensions : CountKnownIntegers(shape);
  int open_axis_count = 0;
  double element_count = 1;
  for (int axis = 0; axis < rank; axis++) {
    const int64_t size = has_shape_option ? operands.GetOptions<TfLiteReshapeParams>().shape[axis] : GetInteger(shape, axis);
    open_axis_count += size < 0;
    element_count *= size;
  }
  return open_axis_count ? open_axis_count == 1 : !rank || !input.dims || element_count == NumElements(&input);
}

bool IsValidPermutation(const TfLiteTensor& input, const TfLiteTensor& axes) {
  const int rank = GetRank(input), count = CountKnownIntegers(axes);
  for (int index = 0; index < count; index++) {
    if (GetInteger(axes, index) < -rank || GetInteger(axes, index) >= rank) return false;
  }
  return count == rank;
}

bool HasNoNegativeValue(const TfLiteTensor& tensor) {
  for (int index = 0; index < CountKnownIntegers(tensor); index++) {
    if (GetInteger(tensor, index) < 0) return false;
  }
  return true;
}

bool CanComputeCustomNode(const Operands& operands, const char* name) {
  if (!std::strcmp(name, "odml.scaled_dot_product_attention")) {  // A single key head is taken to have no batch.
    return GetSize(operands.GetInput(1), 2) > 1 || GetSize(operands.GetInput(1), 0) == 1;
  }
  if (!std::strcmp(name, "MaxPoolingWithArgmax2D") || !std::strcmp(name, "MaxUnpooling2D")) {
    TfLitePoolParams options = {};
    const size_t size = std::min<size_t>(operands.node.custom_initial_data_size, sizeof(options));
    if (size) std::memcpy(&options, operands.node.custom_initial_data, size);
    return options.activation == kTfLiteActNone;  // The delegate would ignore it.
  }
  return true;
}

}  // namespace

bool CanComputeNode(const TfLiteContext& context, const TfLiteNode& node, const TfLiteRegistration& registration) {
  const Operands operands = {context, node};
  if (!operands.IsTrueOfAll([](const TfLiteTensor& tensor) { return GetRank(tensor) <= XNN_MAX_TENSOR_DIMS; })) return false;
  const TfLiteTensor &first = operands.GetInput(0), &second = operands.GetInput(1), &output = operands.GetOutput();
  switch (registration.builtin_code) {
    case kTfLiteBuiltinAdd:
    case kTfLiteBuiltinSub:
    case kTfLiteBuiltinMul:
      return HasSupportedScales(first, second, output, registration.builtin_code == kTfLiteBuiltinMul);
    case kTfLiteBuiltinBatchMatmul:
      if (first.type != second.type && !IsConstantTensor(&second)) return false;
      [[fallthrough]];
    case kTfLiteBuiltinConv2d:
    case kTfLiteBuiltinDepthwiseConv2d:
    case kTfLiteBuiltinFullyConnected:
      if (second.type == kTfLiteInt2 && GetSize(second, 0) == 1) return false;  // One scale is read as per tensor.
      return HasSupportedRequantization(first, second, output);
    case kTfLiteBuiltinTransposeConv:
      return HasSupportedRequantization(operands.GetInput(2), second, output) && HasDerivableOutputSize(operands);
    case kTfLiteBuiltinReshape:
      return IsValidReshape(operands);
    case kTfLiteBuiltinResizeBilinear:
      return std::max(GetSize(output, 1), GetSize(output, 2)) < kMaxResizedSize;
    case kTfLiteBuiltinSlice:
      return HasNoNegativeValue(second);
    case kTfLiteBuiltinStridedSlice:
      return HasSupportedSliceBounds(operands);
    case kTfLiteBuiltinTranspose:
      return IsValidPermutation(first, second);
    case kTfLiteBuiltinStablehloComposite:
      return CanComputeCustomNode(operands, operands.GetOptions<TfLiteStablehloCompositeParams>().name);
    case kTfLiteBuiltinCustom:
      return CanComputeCustomNode(operands, registration.custom_name);
    default:
      return true;
  }
}

}  // namespace tflite::xnnpack
