cc_library(
    name = "gemmlowp",
    includes = ["."],
    textual_hdrs = glob(["**/*.h"]),
    visibility = ["//visibility:public"],
)
