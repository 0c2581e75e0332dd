// Channels are stored in vectors of four. Kernels drop the spare lanes of the last vector by multiplying them by 0,
// which does not work for NaN or infinity. A division of those lanes, for one, gives 0 / 0.

#include "absl/strings/str_cat.h"
#include "checks/gpu_support.h"
#include "tensorflow/lite/delegates/gpu/common/operations.h"
#include "tensorflow/lite/delegates/gpu/common/selectors/subgraph.h"

namespace tflite::gpu {

void ClearPaddingLanes(const Node& node, const OperationDef& definition, const BHWC& shape, GPUOperationsSubgraph* subgraph) {
  switch (OperationTypeFromString(node.operation.type)) {
    case OperationType::DIV:
    case OperationType::EXP:
    case OperationType::FLOOR_DIV:
    case OperationType::FLOOR_MOD:
    case OperationType::LOG:
    case OperationType::POW:
    case OperationType::RSQRT:
    case OperationType::SQRT:
      break;
    default:
      return;
  }
  if (shape.c % 4 == 0) return;
  ElementwiseDescriptor descriptor;
  descriptor.code = absl::StrCat("out_value = in_value;\nif (S_COORD == ", shape.c / 4, ") {\n");
  for (int lane = shape.c % 4; lane < 4; lane++) absl::StrAppend(&descriptor.code, "out_value.", std::string(1, "xyzw"[lane]), " = 0;\n");
  descriptor.code += "}\n";

  // The delegate then links the two operations into one shader.
  GPUOperationWithRefs clearing;
  clearing.operation = std::make_unique<GPUOperation>(
      CreateGpuOperation({definition.precision, definition.dst_tensors, definition.dst_tensors}, std::move(descriptor)));
  clearing.input_ids = {subgraph->AddTensor(shape, definition.dst_tensors[0])};
  clearing.output_ids = std::exchange(subgraph->operations.back().output_ids, clearing.input_ids);
  subgraph->operations.push_back(std::move(clearing));
}

}  // namespace tflite::gpu
