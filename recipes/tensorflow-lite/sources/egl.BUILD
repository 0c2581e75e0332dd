cc_library(
    name = "egl",
    includes = ["include"],
    textual_hdrs = glob(["include/**/*.h"]),
    visibility = ["//visibility:public"],
)
