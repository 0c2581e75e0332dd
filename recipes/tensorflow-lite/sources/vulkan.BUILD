cc_library(
    name = "vulkan",
    includes = ["vulkan-headers/include"],
    textual_hdrs = glob(["vulkan-headers/include/**/*.h"]),
    visibility = ["//visibility:public"],
)
