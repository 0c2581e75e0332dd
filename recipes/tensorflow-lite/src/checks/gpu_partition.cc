// The tensors that a partition exchanges with the CPU.

#include "checks/gpu_support.h"
#include "checks/operands.h"
#include "tensorflow/lite/delegates/gpu/common/model_builder.h"
#include "tensorflow/lite/delegates/gpu/common/operations.h"

namespace tflite::gpu {
namespace {

bool HasRealValues(const TfLiteContext& context, const TfLiteIntArray* indices) {
  for (int index : TfLiteIntArrayView(indices)) {
    if (index < 0 || IsConstantTensor(&context.tensors[index])) continue;
    const TfLiteType type = context.tensors[index].type;
    if (type != kTfLiteFloat32 && type != kTfLiteInt8 && type != kTfLiteUInt8) return false;
  }
  return true;
}

bool HasRealBoundary(TfLiteContext* context, const TfLiteIntArray* nodes) {
  TfLiteDelegateParams* partitions;
  int count = 0;
  context->PreviewDelegatePartitioning(context, nodes, &partitions, &count);
  return std::all_of(partitions, partitions + count, [&](const TfLiteDelegateParams& partition) {
    return HasRealValues(*context, partition.input_tensors) && HasRealValues(*context, partition.output_tensors);
  });
}

}  // namespace

absl::Status CopyConstantOutputs(GraphFloat32* graph) {
  for (const Value* output : graph->outputs()) {
    const Node* producer = graph->FindProducer(output->id);
    if (!producer || producer->operation.type != ToString(OperationType::CONSTANT)) continue;
    Node* copy;
    Value* constant = nullptr;
    RETURN_IF_ERROR(graph->InsertNodeAfter(producer->id, &copy));
    copy->operation.type = ToString(OperationType::COPY);
    RETURN_IF_ERROR(graph->SetProducer(copy->id, output->id));
    RETURN_IF_ERROR(ConnectTwoNodes(graph, producer, copy, &constant));
    constant->tensor.type = output->tensor.type;
    constant->tensor.shape = output->tensor.shape;
  }
  return absl::OkStatus();
}

TfLiteIntArray* GetOpsWithRealBoundary(TfLiteContext* context, bool allows_quantization) {
  absl::flat_hash_set<TfLiteBuiltinOperator> excluded;
  std::vector<std::pair<int*, int>> original_inputs;
  TfLiteIntArray* plan;
  context->GetExecutionPlan(context, &plan);
  for (int index : TfLiteIntArrayView(plan)) {
    TfLiteNode* node;
    TfLiteRegistration* registration;
    context->GetNodeAndRegistration(context, index, &node, &registration);
    for (int* input = node->inputs->data; input < node->inputs->data + node->inputs->size; input++) {
      original_inputs.emplace_back(input, *input);
    }
    if (!HasRealValues(*context, node->inputs) || !HasRealValues(*context, node->outputs)) {
      excluded.insert(static_cast<TfLiteBuiltinOperator>(registration->builtin_code));
    }
  }
  TfLiteIntArray* nodes = GetOpsToReplace(context, allows_quantization);
  if (HasRealBoundary(context, nodes)) return nodes;
  TfLiteIntArrayFree(nodes);
  // GetOpsToReplace has pointed the nodes that it chose at their float16 constants.
  for (const auto [input, tensor_index] : original_inputs) *input = tensor_index;
  return GetOpsToReplace(context, allows_quantization, /*max_delegated_partitions=*/1, &excluded);
}

}  // namespace tflite::gpu
