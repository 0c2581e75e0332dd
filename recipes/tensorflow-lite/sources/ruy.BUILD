COPTS = ["-w", "-fno-exceptions", "-O3"]

# Each code path is selected at run time from the processor's features.
X86_PATHS = {
    "avx": ["-mavx"],
    "avx2_fma": ["-mavx2", "-mfma"],
    "avx512": ["-mavx512f", "-mavx512vl", "-mavx512cd", "-mavx512bw", "-mavx512dq"],
}

cc_library(
    name = "headers",
    defines = ["RUY_HAVE_CPUINFO"],
    includes = ["."],
    textual_hdrs = glob(["ruy/**/*.h"]),
    deps = ["@cpuinfo"],
)

[
    cc_library(
        name = path,
        srcs = glob(["ruy/*_%s.cc" % path]),
        copts = COPTS + flags,
        deps = [":headers"],
    )
    for path, flags in X86_PATHS.items()
]

cc_library(
    name = "ruy",
    srcs = glob(
        ["ruy/*.cc"],
        exclude = ["ruy/*test*", "ruy/*_avx*", "ruy/*_arm*", "ruy/benchmark.cc", "ruy/pmu.cc"],
    ) + select({
        "@//toolchain:arm64": ["ruy/kernel_arm64.cc", "ruy/pack_arm.cc"],
        "@//toolchain:armv7": ["ruy/kernel_arm32.cc", "ruy/pack_arm.cc"],
        "@//toolchain:x86_64": [],
    }),
    copts = COPTS,
    visibility = ["//visibility:public"],
    deps = [":headers"] + select({
        "@//toolchain:x86_64": X86_PATHS.keys(),
        "//conditions:default": [],
    }),
)
