// Quantized ADD, SUB, MUL and SQUARED_DIFFERENCE in double precision, for an output scale that is too small for
// the 32-bit fixed-point kernels. Converters write such a scale for a tensor that was constant during calibration.
#pragma once

#include "checks/operands.h"
#include "tensorflow/lite/schema/schema_generated.h"

namespace tflite {

bool NeedsWideArithmetic(BuiltinOperator code, const Operands& operands);
TfLiteStatus PrepareWideArithmetic(TfLiteContext* context, const Operands& operands);
TfLiteStatus InvokeWideArithmetic(BuiltinOperator code, const Operands& operands);

}  // namespace tflite
