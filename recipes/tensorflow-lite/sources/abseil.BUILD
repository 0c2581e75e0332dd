load("@//toolchain:rules.bzl", "precompiled_library")

cc_library(
    name = "headers",
    includes = ["."],
    textual_hdrs = glob(["absl/**/*.h", "absl/**/*.inc"]),
    deps = select({
        "@//toolchain:apple": ["@//toolchain:apple_declarations"],
        "//conditions:default": [],
    }),
)

COPTS = ["-w", "-Os", "-fno-exceptions"]

# The only Abseil code that the core calls, through the bounds check of Span.
CORE = ["absl/base/internal/raw_logging.cc", "absl/base/throw_delegate.cc"]

cc_library(
    name = "core",
    srcs = CORE,
    copts = COPTS,
    visibility = ["//visibility:public"],
    deps = [":headers"],
)

UNUSED = ["absl/log/**", "**/*mock*", "**/*test*", "**/*_name_win.cc"] + [
    "**/%s.cc" % name
    for name in "elf_mem_image examine_stack failure_signal_handler hashtable print_hash_of profile_builder".split(" ") +
                "scoped_set_env sem_waiter stack_consumption status_matchers vdso_support".split(" ")
]

# For the GPU delegates.
precompiled_library(
    name = "abseil",
    srcs = glob(["absl/**/*.cc"], exclude = CORE + UNUSED) + select({
        "@//toolchain:linux": glob(["**/elf_mem_image.cc", "**/vdso_support.cc"]),
        "//conditions:default": [],
    }),
    copts = COPTS,
    precompile = ["algorithm", "atomic", "chrono", "functional", "memory", "ostream", "string", "vector"],
    visibility = ["//visibility:public"],
    deps = [":core"],
)
