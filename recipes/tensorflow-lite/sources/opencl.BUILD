cc_library(
    name = "opencl",
    includes = ["."],
    textual_hdrs = glob(["CL/**/*.h"]),
    visibility = ["//visibility:public"],
)
