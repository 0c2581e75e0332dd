cc_library(
    name = "fxdiv",
    includes = ["include"],
    textual_hdrs = glob(["include/*.h"]),
    visibility = ["//visibility:public"],
)
