#include "checks/gpu_support.h"

#include "checks/operands.h"
#include "tensorflow/lite/builtin_ops.h"
#include "tensorflow/lite/delegates/gpu/common/model_builder_internal.h"

namespace tflite::gpu {
namespace {

#define REQUIRE(condition, reason) \
  if (!(condition)) return absl::UnimplementedError(reason)

bool IsAbsentOrConstant(const TfLiteTensor& tensor) { return tensor.type == kTfLiteNoType || IsConstantTensor(&tensor); }

bool IsConstantOfType(const TfLiteTensor& tensor, TfLiteType type) { return IsConstantTensor(&tensor) && tensor.type == type; }

// The parsers read axes, paddings and bounds as constants of type int32.
absl::Status CheckParameters(const Operands& operands, std::initializer_list<int> indices) {
  for (int index : indices) {
    REQUIRE(IsConstantOfType(operands.GetInput(index), kTfLiteInt32), "Its parameters must be constants of type int32.");
  }
  return absl::OkStatus();
}

absl::Status CheckWeights(const TfLiteTensor& weights, const TfLiteTensor& bias) {
  REQUIRE(IsAbsentOrConstant(bias), "Its bias must be a constant.");
  REQUIRE(weights.type != kTfLiteInt2 && weights.quantization.type != kTfLiteBlockwiseQuantization,
          "Its weights have 2 bits or blockwise scales.");
  return absl::OkStatus();
}

// A constant operand is stored with no batch axis, and the first axis of the output is the batch.
absl::Status CheckConstantOperand(const TfLiteTensor& operand, const TfLiteTensor& output) {
  REQUIRE(!IsConstantTensor(&operand) || GetSize(operand, -GetRank(output)) == 1, "A constant must not vary along the first axis.");
  return absl::OkStatus();
}

absl::Status CheckStridedSlice(const Operands& operands) {
  RETURN_IF_ERROR(CheckParameters(operands, {1, 2, 3}));
  const TfLiteTensor &input = operands.GetInput(0), &starts = operands.GetInput(1);
  REQUIRE(!operands.GetOptions<TfLiteStridedSliceParams>().offset, "Its ends must not be offsets.");
  REQUIRE(GetRank(input) == 4 || GetSize(input, 0) == 1, "At rank 3, its first axis must have size 1.");
  REQUIRE(CountKnownIntegers(starts) == GetRank(input), "It needs bounds for every axis.");
  for (int axis = 0; axis < GetRank(input); axis++) {
    REQUIRE(GetInteger(starts, axis) >= -GetSize(input, axis), "A start is outside its input.");
  }
  return absl::OkStatus();
}

// The shaders for particular kernel sizes assume that the output has its usual size.
absl::Status CheckTransposedConvolution(const Operands& operands) {
  RETURN_IF_ERROR(CheckParameters(operands, {0}));
  const auto& options = operands.GetOptions<TfLiteTransposeConvParams>();
  const TfLiteTensor &weights = operands.GetInput(1), &input = operands.GetInput(2);
  for (const auto [axis, stride] : {std::pair{1, options.stride_height}, {2, options.stride_width}}) {
    const int last_extent = options.padding == kTfLitePaddingValid ? GetSize(weights, axis) : stride;
    REQUIRE(GetSize(operands.GetOutput(), axis) == (GetSize(input, axis) - 1) * stride + last_extent,
            "Its output must have the size that its stride and padding imply.");
  }
  return CheckWeights(weights, operands.GetInput(3));
}

absl::Status CheckSelect(const Operands& operands) {
  const TfLiteTensor& output = operands.GetOutput();
  for (int index = 0; index < 3; index++) {
    const TfLiteTensor& input = operands.GetInput(index);
    REQUIRE(NumElements(&input) == 1 || HaveSameShapes(&input, &output), "It can broadcast only a single value.");
    REQUIRE(!IsConstantTensor(&input) || NumElements(&input) == 1 || GetRank(input) == 4, "A constant must have rank 4.");
  }
  return absl::OkStatus();
}

absl::Status CheckOperands(int code, const Operands& operands) {
  const TfLiteTensor &first = operands.GetInput(0), &second = operands.GetInput(1), &third = operands.GetInput(2);
  const TfLiteTensor& output = operands.GetOutput();
  switch (code) {
    case kTfLiteBuiltinAdd:
    case kTfLiteBuiltinAddN:
    case kTfLiteBuiltinDiv:
    case kTfLiteBuiltinEqual:
    case kTfLiteBuiltinFloorDiv:
    case kTfLiteBuiltinFloorMod:
    case kTfLiteBuiltinGreater:
    case kTfLiteBuiltinGreaterEqual:
    case kTfLiteBuiltinLess:
    case kTfLiteBuiltinLessEqual:
    case kTfLiteBuiltinLogicalAnd:
    case kTfLiteBuiltinMaximum:
    case kTfLiteBuiltinMinimum:
    case kTfLiteBuiltinMul:
    case kTfLiteBuiltinNotEqual:
    case kTfLiteBuiltinPow:
    case kTfLiteBuiltinSquaredDifference:
    case kTfLiteBuiltinSub:
      return CheckConstantOperand(IsConstantTensor(&first) ? first : second, output);
    case kTfLiteBuiltinPrelu:
      REQUIRE(IsConstantTensor(&second) && HaveSameShapes(&first, &output), "Its slope must be a constant.");
      return CheckConstantOperand(second, output);
    case kTfLiteBuiltinConcatenation:
      REQUIRE(operands.node.inputs->size > 1, "It must have several inputs.");
      return absl::OkStatus();
    case kTfLiteBuiltinDepthwiseConv2d:
      REQUIRE(IsConstantTensor(&second) || GetSize(first, -1) == GetSize(second, -1), "With computed weights, its multiplier must be 1.");
      [[fallthrough]];
    case kTfLiteBuiltinConv2d:
      return CheckWeights(second, third);
    case kTfLiteBuiltinFullyConnected:
      REQUIRE(GetRank(first) > 1 && GetSize(first, -1) == GetSize(second, -1), "Its input must have a last axis of channels.");
      REQUIRE(IsConstantTensor(&second) || GetRank(first) == GetRank(output), "With computed weights, it must keep its rank.");
      return CheckWeights(second, third);
    case kTfLiteBuiltinTransposeConv:
      return CheckTransposedConvolution(operands);
    case kTfLiteBuiltinCumsum: {
      const auto& options = operands.GetOptions<TfLiteCumsumParams>();
      REQUIRE(!options.exclusive && !options.reverse, "It must be neither exclusive nor reversed.");
      RETURN_IF_ERROR(CheckParameters(operands, {1}));
      REQUIRE(GetSize(first, GetInteger(second, 0)) > 1, "Its axis must have several elements.");
      return absl::OkStatus();
    }
    case kTfLiteBuiltinGather: {
      const auto& options = operands.GetOptions<TfLiteGatherParams>();
      REQUIRE(!options.batch_dims, "It must have no batch axes.");
      REQUIRE(GetSize(first, options.axis) > 1, "Its axis must have several elements.");
      return absl::OkStatus();
    }
    case kTfLiteBuiltinLeakyRelu: {
      const float slope = operands.GetOptions<TfLiteLeakyReluParams>().alpha;
      REQUIRE(slope >= 0 && slope <= 1, "Its slope must be from 0 to 1.");
      return absl::OkStatus();
    }
    case kTfLiteBuiltinOneHot: {
      const int axis = operands.GetOptions<TfLiteOneHotParams>().axis;
      REQUIRE(axis == -1 || axis == GetRank(first), "Its axis must be the last.");
      REQUIRE(NumElements(&first) == GetSize(first, 0), "It must have one index for each item of the batch.");
      REQUIRE(IsConstantOfType(third, kTfLiteFloat32) && IsConstantOfType(operands.GetInput(3), kTfLiteFloat32),
              "Its values must be constants of type float32.");
      return CheckParameters(operands, {1});
    }
    case kTfLiteBuiltinPadv2:
      REQUIRE(IsConstantOfType(third, kTfLiteFloat32), "Its value must be a constant of type float32.");
      return CheckParameters(operands, {1});
    case kTfLiteBuiltinTranspose:
      for (int index = 0; index < CountKnownIntegers(second); index++) REQUIRE(GetInteger(second, index) >= 0, "An axis is negative.");
      return CheckParameters(operands, {1});
    case kTfLiteBuiltinMean:
    case kTfLiteBuiltinMirrorPad:
    case kTfLiteBuiltinPad:
    case kTfLiteBuiltinReduceMax:
    case kTfLiteBuiltinReduceMin:
    case kTfLiteBuiltinReduceProd:
    case kTfLiteBuiltinSum:
      return CheckParameters(operands, {1});
    case kTfLiteBuiltinSelect:
    case kTfLiteBuiltinSelectV2:
      return CheckSelect(operands);
    case kTfLiteBuiltinSlice:
    case kTfLiteBuiltinSplitV:
      return CheckParameters(operands, {1, 2});
    case kTfLiteBuiltinSoftmax:
      REQUIRE(GetRank(first) > 1, "Its input must have a batch axis.");
      return absl::OkStatus();
    case kTfLiteBuiltinSplit:
      return CheckParameters(operands, {0});
    case kTfLiteBuiltinStridedSlice:
      return CheckStridedSlice(operands);
    default:
      return absl::OkStatus();
  }
}

// DENSIFY has no shader. It is merged into the one convolution that takes it as its weights, even through a DEQUANTIZE.
absl::Status CheckSparseWeights(TfLiteContext* context, int tensor_index) {
  TfLiteIntArray* plan;
  context->GetExecutionPlan(context, &plan);
  int use_count = 0;
  for (int index : TfLiteIntArrayView(plan)) {
    TfLiteNode* node;
    TfLiteRegistration* registration;
    context->GetNodeAndRegistration(context, index, &node, &registration);
    const TfLiteIntArrayView inputs(node->inputs);
    if (std::find(inputs.begin(), inputs.end(), tensor_index) == inputs.end()) continue;
    const int code = registration->builtin_code;
    REQUIRE(++use_count == 1, "Its output must have one use.");
    if (code == kTfLiteBuiltinDequantize) {
      RETURN_IF_ERROR(CheckSparseWeights(context, node->outputs->data[0]));
    } else {
      REQUIRE((code == kTfLiteBuiltinConv2d || code == kTfLiteBuiltinDepthwiseConv2d) && inputs[1] == tensor_index,
              "Its output must be the weights of a convolution.");
      const Operands operands = {*context, *node};
      REQUIRE(GetSize(operands.GetInput(0), -1) == GetSize(operands.GetInput(1), -1), "Its convolution must have one group.");
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckNodeSupport(TfLiteContext* context, const TfLiteNode* node, const TfLiteRegistration* registration) {
  const int code = registration->builtin_code;
  const Operands operands = {*context, *node};
  RETURN_IF_ERROR(CheckOperands(code, operands));
  if (code == kTfLiteBuiltinDensify) RETURN_IF_ERROR(CheckSparseWeights(context, node->outputs->data[0]));
  if (code == kTfLiteBuiltinQuantize || code == kTfLiteBuiltinDequantize) {  // Parsing these adds tensors to the model.
    REQUIRE(GetRank(operands.GetOutput()) > 0, "Its input must not be a scalar.");
    REQUIRE(!IsConstantTensor(&operands.GetInput(0)) || GetRank(operands.GetOutput()) == 4, "A constant must have rank 4.");
    return absl::OkStatus();
  }
  // The parsers make many checks of their own. Once the operator is taken, a failure there fails the whole model.
  GraphFloat32 graph;
  absl::flat_hash_map<int, Value*> values;
  ObjectReader reader(&graph, context, node, &values);
  return NewOperationParser(registration)->Parse(node, registration, &graph, &reader);
}

}  // namespace tflite::gpu
