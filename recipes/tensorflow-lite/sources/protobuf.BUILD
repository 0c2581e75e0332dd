load("@//recipe:options.bzl", "CXX", "SMALL")

cc_library(
    name = "headers",
    includes = ["src"],
    textual_hdrs = glob(["src/google/protobuf/**/*.h", "src/google/protobuf/*.inc"]),
)

# The subset of the lite runtime that Core ML's messages use.
cc_library(
    name = "protobuf",
    srcs = glob(["src/google/protobuf/%s.cc" % name for name in [
        "arena",
        "arenastring",
        "arenaz_sampler",
        "extension_set",
        "generated_enum_util",
        "generated_message_util",
        "implicit_weak_message",
        "io/coded_stream",
        "io/zero_copy_stream",
        "io/zero_copy_stream_impl",
        "io/zero_copy_stream_impl_lite",
        "map",
        "message_lite",
        "parse_context",
        "repeated_field",
        "repeated_ptr_field",
        "stubs/common",
        "stubs/int128",
        "stubs/status",
        "stubs/stringpiece",
        "stubs/stringprintf",
        "stubs/structurally_valid",
        "stubs/strutil",
        "wire_format_lite",
    ]]),
    copts = CXX + SMALL + ["-DHAVE_PTHREAD"],
    visibility = ["//visibility:public"],
    deps = [":headers"],
)
