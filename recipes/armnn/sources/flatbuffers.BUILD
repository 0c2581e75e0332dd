cc_library(
    name = "flatbuffers",
    # Without this, reading a number from a FlexBuffer would need util.cc.
    defines = ["FLATBUFFERS_LOCALE_INDEPENDENT=0"],
    includes = ["include"],
    textual_hdrs = glob(["include/**/*.h"]),
    visibility = ["//visibility:public"],
)
