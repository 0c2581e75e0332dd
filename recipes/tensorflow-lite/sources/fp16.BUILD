cc_library(
    name = "fp16",
    includes = ["include"],
    textual_hdrs = glob(["include/**/*.h"]),
    visibility = ["//visibility:public"],
)
