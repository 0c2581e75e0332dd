"""Flags and paths that the recipe's BUILD files share."""

DEFINES = [
    "EIGEN_NEON_GEBP_NR=4",
    "NOGDI",
    "NOMINMAX",
    "TFL_STATIC_LIBRARY_BUILD",
    "TFLITE_BUILD_WITH_XNNPACK_DELEGATE",
    "TFLITE_KERNEL_USE_XNNPACK",  # Without it, the default delegate ignores the thread count and uses one thread.
    "TFLITE_WITH_RUY",
    "_USE_MATH_DEFINES",
] + select({
    "@//toolchain:windows": ["TFLITE_MMAP_DISABLED"],
    "//conditions:default": [],
}) + select({
    "@//toolchain:x86_64": ["FC_4BIT_SSE"],
    "//conditions:default": ["FC_4BIT_NEON"],
})

VERSION = ["TF_MAJOR_VERSION=2", "TF_MINOR_VERSION=22", "TF_PATCH_VERSION=0"]

# As in upstream's own builds, x86_64 starts at SSE 4.2. Anything newer is chosen at run time.
CXX = ["-w", "-fno-exceptions"] + select({
    "@//toolchain:x86_64": ["-msse4.2"],
    "//conditions:default": [],
})

# NEON_2_SSE.h compiles only with its own UNREFERENCED_PARAMETER, so it must come before windows.h.
KERNEL = CXX + select({
    "@//toolchain:windows": ["-includeNEON_2_SSE.h"],
    "//conditions:default": [],
})

# For code that builds the graph and does no arithmetic.
SMALL = ["-Os"]

def lite(paths):
    return ["tensorflow/lite/" + path for path in paths]

def mlir(paths):
    return ["tensorflow/compiler/mlir/lite/" + path for path in paths]

def gpu(paths):
    return lite(["delegates/gpu/" + path for path in paths])

def sources(patterns, exclude = []):
    """Returns the files that match `patterns`, except tests and those that match `exclude`."""
    return native.glob(patterns, exclude = exclude + ["**/*_test.cc", "**/*test_util*", "**/*_for_testing.cc"])
