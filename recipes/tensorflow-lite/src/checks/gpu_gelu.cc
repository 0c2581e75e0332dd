// The delegate has one shader for GELU, which is the exact form. The approximate form is made of other operators.

#include "checks/gpu_support.h"
#include "tensorflow/lite/delegates/gpu/common/object_reader.h"
#include "tensorflow/lite/delegates/gpu/common/operations.h"

namespace tflite::gpu {

// x / 2 * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x^3))) equals x * sigmoid(x * (a * x^2 + b)).
absl::Status AddApproximateGelu(ObjectReader* reader, GraphFloat32* graph) {
  constexpr float b = 1.5957691216f, a = 0.044715f * b;
  constexpr struct {
    OperationType type;
    float constant;  // A MUL that has none multiplies by x.
  } kSteps[] = {{OperationType::SQUARE}, {OperationType::MUL, a},  {OperationType::ADD, b},
                {OperationType::MUL},    {OperationType::SIGMOID}, {OperationType::MUL}};
  Value* x;
  RETURN_IF_ERROR(reader->ReadValue(0, &x));
  Node* node = nullptr;
  for (const auto& step : kSteps) {
    Value* input = x;
    if (node) {
      RETURN_IF_ERROR(AddOutput(graph, node, &input));
      input->tensor.type = x->tensor.type;
      input->tensor.shape = x->tensor.shape;
    }
    node = graph->NewNode();
    node->operation.type = ToString(step.type);
    RETURN_IF_ERROR(graph->AddConsumer(node->id, input->id));
    if (step.constant) {
      node->operation.attributes = ElementwiseAttributes{step.constant};
    } else if (step.type == OperationType::MUL) {
      RETURN_IF_ERROR(graph->AddConsumer(node->id, x->id));
    }
  }
  return reader->AddOutputs(node);
}

}  // namespace tflite::gpu
