// What the recipe's patches call from the code that Metal, OpenCL and OpenGL share.
#pragma once

#include "tensorflow/lite/core/c/common.h"
#include "tensorflow/lite/delegates/gpu/common/model.h"
#include "tensorflow/lite/delegates/gpu/common/status.h"

namespace tflite::gpu {

class ObjectReader;
struct GPUOperationsSubgraph;
struct OperationDef;

// An error for an operator that passes the delegate's own checks, but that it would compute wrongly or not load.
absl::Status CheckNodeSupport(TfLiteContext* context, const TfLiteNode* node, const TfLiteRegistration* registration);

// Call this once a binary operator has its inputs. It may replace `*node` with a new node.
absl::Status AlignBroadcastOperands(ObjectReader* reader, GraphFloat32* graph, Node** node);

// Adds the operator's output to `*node`, which computes `shape`. If a RESHAPE is needed, that becomes `*node`.
absl::Status AddReshapedOutput(ObjectReader* reader, GraphFloat32* graph, const BHWC& shape, Node** node);

// A constant is never written to an output of the graph, so this puts a COPY between the two.
absl::Status CopyConstantOutputs(GraphFloat32* graph);

absl::Status AddApproximateGelu(ObjectReader* reader, GraphFloat32* graph);

// GetOpsToReplace for Metal, which cannot exchange booleans or plain integers with the CPU.
TfLiteIntArray* GetOpsWithRealBoundary(TfLiteContext* context, bool allows_quantization);

// If `node` can compute NaN or infinity from the zeros that pad its channels, this appends an operation that clears them.
void ClearPaddingLanes(const Node& node, const OperationDef& definition, const BHWC& shape, GPUOperationsSubgraph* subgraph);

}  // namespace tflite::gpu
