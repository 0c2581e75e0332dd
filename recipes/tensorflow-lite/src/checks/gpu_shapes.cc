// The delegate stores every tensor as BHWC: rank 1 as B, rank 2 as BC, and rank 3 as BWC. Axes that broadcasting
// pairs from the end are therefore different axes on the GPU, unless the operands have the same rank.

#include "checks/gpu_support.h"
#include "checks/operands.h"
#include "tensorflow/lite/delegates/gpu/common/model_builder_helper.h"
#include "tensorflow/lite/delegates/gpu/common/object_reader.h"
#include "tensorflow/lite/delegates/gpu/common/operations.h"

namespace tflite::gpu {
namespace {

BHWC GetShapeAtRank(const TfLiteTensor& tensor, int rank) {
  return BHWC(GetSize(tensor, -rank), rank > 3 ? GetSize(tensor, -3) : 1, rank > 2 ? GetSize(tensor, -2) : 1,
              rank > 1 ? GetSize(tensor, -1) : 1);
}

// Replaces `*value` with the output of a RESHAPE or a TILE, unless it has `shape` already.
absl::Status ConvertShape(GraphFloat32* graph, OperationType type, const BHWC& shape, Value** value) {
  if ((*value)->tensor.shape == shape) return absl::OkStatus();
  Node* node = graph->NewNode();
  node->operation.type = ToString(type);
  if (type == OperationType::RESHAPE) node->operation.attributes = ReshapeAttributes{shape};
  RETURN_IF_ERROR(graph->AddConsumer(node->id, (*value)->id));
  const DataType data_type = (*value)->tensor.type;
  RETURN_IF_ERROR(AddOutput(graph, node, value));
  (*value)->tensor.type = data_type;
  (*value)->tensor.shape = shape;
  return absl::OkStatus();
}

}  // namespace

absl::Status AlignBroadcastOperands(ObjectReader* reader, GraphFloat32* graph, Node** node) {
  const TfLiteTensor& output = *reader->GetOutputTensor(0);
  const int rank = GetRank(output);
  const std::vector<Value*> originals = graph->FindInputs((*node)->id);
  std::vector<Value*> inputs = originals;
  for (int index = 0; const TfLiteTensor* tensor = reader->GetInputTensor(index); index++) {
    Value* value;
    if (IsConstantTensor(tensor) || !reader->ReadValue(index, &value).ok()) continue;
    for (Value*& input : inputs) {
      if (input == value) RETURN_IF_ERROR(ConvertShape(graph, OperationType::RESHAPE, GetShapeAtRank(*tensor, rank), &input));
    }
  }
  // Only the second input can be broadcast by every kernel.
  RETURN_IF_ERROR(ConvertShape(graph, OperationType::TILE, GetShapeAtRank(output, rank), &inputs[0]));
  if (inputs == originals) return absl::OkStatus();

  // Nodes run in the order of their creation.
  Operation operation = std::move((*node)->operation);
  RETURN_IF_ERROR(graph->DeleteNode((*node)->id));
  *node = graph->NewNode();
  (*node)->operation = std::move(operation);
  for (const Value* input : inputs) RETURN_IF_ERROR(graph->AddConsumer((*node)->id, input->id));
  return absl::OkStatus();
}

absl::Status AddReshapedOutput(ObjectReader* reader, GraphFloat32* graph, const BHWC& shape, Node** node) {
  ReshapeAttributes attributes;
  RETURN_IF_ERROR(ExtractTensorShape(*reader->GetOutputTensor(0), &attributes.new_shape));
  if (attributes.new_shape != shape) {
    Value* value = nullptr;
    Node* reshape = graph->NewNode();
    reshape->operation = {ToString(OperationType::RESHAPE), attributes};
    RETURN_IF_ERROR(ConnectTwoNodes(graph, *node, reshape, &value));
    value->tensor.type = graph->FindInputs((*node)->id)[0]->tensor.type;
    value->tensor.shape = shape;
    *node = reshape;
  }
  return reader->AddOutputs(*node);
}

}  // namespace tflite::gpu
