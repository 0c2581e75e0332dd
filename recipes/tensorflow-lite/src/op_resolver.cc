// The operators behind TfLiteInterpreterCreate. Upstream's own resolver for the C API leaves XNNPACK off,
// which makes vision models several times slower; this one applies it by default.

#include <cstring>
#include <memory>
#include <string>
#include <string_view>

#include "checks/builtin_kernels.h"
#include "tensorflow/compiler/mlir/lite/schema/schema_utils.h"
#include "tensorflow/lite/core/api/error_reporter.h"
#include "tensorflow/lite/core/create_op_resolver.h"
#include "tensorflow/lite/mutable_op_resolver.h"
#include "tensorflow/lite/tflite_with_xnnpack_optional.h"

#define BUILTIN(name, min_version, max_version, types) \
  namespace tflite::ops::builtin {            \
  TfLiteRegistration* Register_##name();      \
  }
#define CUSTOM(name, function)    \
  namespace tflite::ops::custom { \
  TfLiteRegistration* function(); \
  }
#include "recipe/operators.inc"
#undef BUILTIN
#undef CUSTOM

namespace tflite {
namespace internal {
bool IsBuiltFor(const Model& model, ErrorReporter* reporter);
}
namespace {

class Resolver : public MutableOpResolver {
 public:
  Resolver() {
#define BUILTIN(name, min_version, max_version, types) \
  AddBuiltin(BuiltinOperator_##name, GetCheckedKernel<BuiltinOperator_##name, ops::builtin::Register_##name>(), min_version, max_version);
#define CUSTOM(name, function) AddCustom(name, ops::custom::function());
#include "recipe/operators.inc"
#undef BUILTIN
#undef CUSTOM
    may_directly_contain_user_defined_ops_ = false;
    delegate_creators_.push_back([](TfLiteContext* context) {
      return MaybeCreateXNNPACKDelegate(context, XNNPackQS8Options::default_value);
    });
  }
};

// Returns the space-delimited names of the tensor types that `code` was built for, or null if it supports every type.
const char* GetBuiltTypes(BuiltinOperator code) {
  switch (code) {
#define BUILTIN(name, min_version, max_version, types) \
  case BuiltinOperator_##name:                \
    return types;
#define CUSTOM(name, function)
#include "recipe/operators.inc"
    default:
      return nullptr;
  }
}

// Returns null if `index` is out of range. InterpreterBuilder reports the cases in which that is an error.
template <typename T>
const T* GetItem(const flatbuffers::Vector<flatbuffers::Offset<T>>* items, int64_t index) {
  return items && index >= 0 && index < items->size() ? items->Get(index) : nullptr;
}

const char* FindUnbuiltType(const SubGraph& graph, const Operator& op, const char* built_types) {
  for (const auto* indices : {op.inputs(), op.outputs()}) {
    for (size_t i = 0; built_types && i < flatbuffers::VectorLength(indices); i++) {
      const Tensor* tensor = GetItem(graph.tensors(), indices->Get(i));
      const char* type = tensor ? EnumNameTensorType(tensor->type()) : nullptr;
      if (type && std::string_view(built_types).find(std::string(" ") + type + " ") == std::string_view::npos) return type;
    }
  }
  return nullptr;
}

}  // namespace

std::unique_ptr<MutableOpResolver> CreateOpResolver() { return std::make_unique<Resolver>(); }

// patches/refuse-unbuilt-types.patch calls this before an interpreter is created.
bool internal::IsBuiltFor(const Model& model, ErrorReporter* reporter) {
  for (size_t graph_index = 0; const SubGraph* graph = GetItem(model.subgraphs(), graph_index); graph_index++) {
    for (size_t operator_index = 0; const Operator* op = GetItem(graph->operators(), operator_index); operator_index++) {
      const OperatorCode* entry = GetItem(model.operator_codes(), op->opcode_index());
      const BuiltinOperator code = entry ? GetBuiltinCode(entry) : BuiltinOperator_CUSTOM;
      if (const char* type = FindUnbuiltType(*graph, *op, GetBuiltTypes(code))) {
        reporter->Report("This selective build has %s, but not for %s tensors. Build it again with this model in --models.",
                         EnumNameBuiltinOperator(code), type);
        return false;
      }
    }
  }
  return true;
}

}  // namespace tflite
