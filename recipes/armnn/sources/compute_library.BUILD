cc_import(
    name = "archive",
    static_library = "usr/lib/aarch64-linux-gnu/libarm_compute-static.a",
)

cc_library(
    name = "compute_library",
    includes = ["usr/include/aarch64-linux-gnu"],
    textual_hdrs = glob(["usr/include/**/*.h", "usr/include/**/*.hpp", "usr/include/**/*.inl"]),
    visibility = ["//visibility:public"],
    deps = [":archive", "@//recipe:newer_glibc"],
)
