cc_library(
    name = "farmhash",
    srcs = ["src/farmhash.cc"],
    hdrs = ["src/farmhash.h"],
    copts = ["-w", "-fno-exceptions"],
    includes = ["src"],
    visibility = ["//visibility:public"],
)
