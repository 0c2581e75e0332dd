/* XNNPACK's reference elementwise kernels are used only for types with no optimized kernel. Float models need none. */
#include "src/xnnpack/reference-config.h"

const struct xnn_unary_elementwise_config* xnn_init_unary_reference_config(enum xnn_unary_operator op,
                                                                           enum xnn_datatype input,
                                                                           enum xnn_datatype output) {
  return NULL;
}

const struct xnn_binary_elementwise_config* xnn_init_binary_reference_config(enum xnn_binary_operator op,
                                                                             enum xnn_datatype type) {
  return NULL;
}
