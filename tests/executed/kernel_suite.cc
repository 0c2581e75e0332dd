// The main function of upstream's kernel tests. They get the operators as we ship them, and XNNPACK if USE_XNNPACK is set.
#include <gtest/gtest.h>

#include "tensorflow/compiler/mlir/lite/schema/schema_utils.h"
#include "tensorflow/lite/core/create_op_resolver.h"
#include "tensorflow/lite/core/kernels/register.h"
#include "tensorflow/lite/delegates/nnapi/acceleration_test_util.h"
#include "tensorflow/lite/delegates/xnnpack/xnnpack_delegate.h"
#include "tensorflow/lite/tools/delegates/delegate_provider.h"

namespace tflite {

ops::builtin::BuiltinOpResolver::BuiltinOpResolver() { AddAll(*CreateOpResolver()); }

// The tests write version 0 for each operator. This replaces it with the lowest version that we ship.
void UpdateOpVersion(uint8_t* model) {
  static const auto resolver = CreateOpResolver();
  for (const OperatorCode* code : *GetModel(model)->operator_codes()) {
    auto* table = reinterpret_cast<flatbuffers::Table*>(const_cast<OperatorCode*>(code));
    const bool lacks_version_1 = resolver->FindOp(GetBuiltinCode(code), 2) && !resolver->FindOp(GetBuiltinCode(code), 1);
    table->SetField<int32_t>(OperatorCode::VT_VERSION, lacks_version_1 ? 2 : 1);
  }
}

std::optional<NnapiAccelerationTestParams> GetNnapiAccelerationTestParam(std::string) { return std::nullopt; }

namespace tools {
class XnnpackProvider : public DelegateProvider {
  std::vector<Flag> CreateFlags(ToolParams*) const override { return {}; }
  void LogParams(const ToolParams&, bool) const override {}
  std::string GetName() const override { return "XNNPACK"; }

  TfLiteDelegatePtr CreateTfLiteDelegate(const ToolParams&) const override {
    if (!std::getenv("USE_XNNPACK")) return CreateNullDelegate();
    const TfLiteXNNPackDelegateOptions options = TfLiteXNNPackDelegateOptionsDefault();
    return {TfLiteXNNPackDelegateCreate(&options), TfLiteXNNPackDelegateDelete};
  }

  std::pair<TfLiteDelegatePtr, int> CreateRankedTfLiteDelegate(const ToolParams& params) const override {
    return {CreateTfLiteDelegate(params), 0};
  }
};
REGISTER_DELEGATE_PROVIDER(XnnpackProvider);
}  // namespace tools
}  // namespace tflite

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  return RUN_ALL_TESTS();
}
