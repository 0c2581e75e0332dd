// Read-only access to the operands of a node, for the checks in this directory.
#pragma once

#include <algorithm>
#include <cstdint>

#include "tensorflow/lite/context_util.h"
#include "tensorflow/lite/core/c/builtin_op_data.h"
#include "tensorflow/lite/core/c/common.h"
#include "tensorflow/lite/kernels/kernel_util.h"

namespace tflite {

struct Operands {
  const TfLiteContext& context;
  const TfLiteNode& node;

  // These return a tensor with no type, dimensions or data if the node has no such operand.
  const TfLiteTensor& GetInput(int index) const { return GetTensor(*node.inputs, index); }
  const TfLiteTensor& GetOutput(int index = 0) const { return GetTensor(*node.outputs, index); }

  template <typename Options>
  const Options& GetOptions() const {
    static const Options defaults = {};
    return node.builtin_data ? *static_cast<const Options*>(node.builtin_data) : defaults;
  }

  template <typename Predicate>
  bool IsTrueOfAll(Predicate predicate) const {
    for (const TfLiteIntArray* indices : {node.inputs, node.outputs}) {
      for (int index : TfLiteIntArrayView(indices)) {
        if (index >= 0 && !predicate(context.tensors[index])) return false;
      }
    }
    return true;
  }

 private:
  const TfLiteTensor& GetTensor(const TfLiteIntArray& indices, int index) const {
    static const TfLiteTensor absent = {};
    return index < indices.size && indices.data[index] >= 0 ? context.tensors[indices.data[index]] : absent;
  }
};

inline int GetRank(const TfLiteTensor& tensor) { return tensor.dims ? tensor.dims->size : 0; }

// A negative `axis` counts from the end. An axis that the tensor lacks has size 1, as in broadcasting.
inline int GetSize(const TfLiteTensor& tensor, int axis) {
  if (axis < 0) axis += GetRank(tensor);
  return axis >= 0 && axis < GetRank(tensor) ? tensor.dims->data[axis] : 1;
}

inline bool IsQuantized(const TfLiteTensor& tensor) {
  return tensor.type == kTfLiteInt8 || tensor.type == kTfLiteUInt8 || tensor.type == kTfLiteInt16;
}

// The number of integers that can be read from `tensor` now. It is 0 for a tensor that is computed at run time.
inline int CountKnownIntegers(const TfLiteTensor& tensor) {
  const bool is_integer = tensor.type == kTfLiteInt32 || tensor.type == kTfLiteInt64;
  return is_integer && IsConstantOrPersistentTensor(&tensor) && tensor.data.raw ? NumElements(&tensor) : 0;
}

inline int64_t GetInteger(const TfLiteTensor& tensor, int index) {
  return tensor.type == kTfLiteInt64 ? tensor.data.i64[index] : tensor.data.i32[index];
}

// The smallest and the largest scale of a tensor that is quantized per tensor or per channel.
inline std::pair<double, double> GetScaleRange(const TfLiteTensor& tensor) {
  const auto* affine = static_cast<const TfLiteAffineQuantization*>(tensor.quantization.params);
  if (tensor.quantization.type != kTfLiteAffineQuantization || !affine || !affine->scale || !affine->scale->size) {
    return {tensor.params.scale, tensor.params.scale};
  }
  const auto [smallest, largest] = std::minmax_element(affine->scale->data, affine->scale->data + affine->scale->size);
  return {*smallest, *largest};
}

}  // namespace tflite
