cc_library(
    name = "neon2sse",
    includes = ["."],
    textual_hdrs = glob(["*.h"]),
    visibility = ["//visibility:public"],
)
