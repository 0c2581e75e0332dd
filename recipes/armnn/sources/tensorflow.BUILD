# The subset of TensorFlow Lite that the delegate calls. It links hidden copies, so it loads without the runtime.
cc_library(
    name = "delegate_support",
    srcs = [
        "tensorflow/lite/core/c/common.cc",
        "tensorflow/lite/minimal_logging.cc",
        "tensorflow/lite/minimal_logging_default.cc",
    ],
    copts = ["-w", "-Os"],
    defines = ["TFL_STATIC_LIBRARY_BUILD"],
    includes = ["."],
    textual_hdrs = glob(["tensorflow/**/*.h"]),
    visibility = ["//visibility:public"],
    deps = ["@abseil", "@flatbuffers"],
)
