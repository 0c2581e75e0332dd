# The source lists follow Arm NN's CMakeLists.txt files.

load("@//toolchain:rules.bzl", "precompiled_library")

package(default_visibility = ["//visibility:public"])

# For all but the reference backend. That code builds the graph, and the Compute Library does the arithmetic.
SMALL = ["-w", "-Os"]

# Some of Arm NN's headers use uint32_t and do not include it.
COMMON = ["cstdint", "algorithm", "fstream", "iomanip", "iostream", "numeric", "sstream", "thread"]

BACKEND = COMMON + [
    "armnn/BackendRegistry.hpp",
    "armnn/Logging.hpp",
    "armnn/backends/IBackendInternal.hpp",
    "armnn/backends/TensorHandle.hpp",
    "armnn/backends/Workload.hpp",
    "armnn/backends/WorkloadFactory.hpp",
    "fmt/format.h",
    "Half.hpp",
    "Profiling.hpp",
]

ACCELERATED = BACKEND + ["aclCommon/ArmComputeTensorUtils.hpp", "aclCommon/ArmComputeUtils.hpp"]

# //recipe:plugin includes these.
REGISTRATIONS = glob(["src/backends/*/*RegistryInitializer.cpp"])

ENTRY_POINTS = ["delegate/classic/src/armnn_external_delegate.cpp"]

cc_library(
    name = "headers",
    includes = [
        "include",
        "profiling",
        "profiling/client/include",
        "profiling/common/include",
        "src/armnn",
        "src/armnnUtils",
        "src/backends",
        "third-party",
    ],
    textual_hdrs = REGISTRATIONS + glob(
        [
            "%s/**/*.%s" % (directory, suffix)
            for directory in ("include", "profiling", "src", "third-party")
            for suffix in ("h", "hpp")
        ],
        exclude = ["**/test/**"],
    ),
)

# These specialize templates that a precompiled header would already have instantiated.
SPECIALIZING = ["profiling/common/src/Logging.cpp", "src/armnn/Logging.cpp", "third-party/fmt/src/format.cc"]

cc_library(
    name = "specializing",
    srcs = SPECIALIZING,
    copts = SMALL + ["-include", "cstdint"],
    deps = [":headers"],
)

precompiled_library(
    name = "profiling",
    srcs = glob(["profiling/client/src/**/*.cpp", "profiling/common/src/*.cpp"], exclude = SPECIALIZING),
    copts = SMALL,
    precompile = COMMON + ["client/src/ProfilingService.hpp", "fmt/format.h"],
    deps = [":headers"],
)

precompiled_library(
    name = "core",
    srcs = glob(
        [
            "src/armnn/*.cpp",
            "src/armnn/layers/*.cpp",
            "src/armnnUtils/*.cpp",
            "src/backends/backendsCommon/*.cpp",
            "src/backends/backendsCommon/memoryOptimizerStrategyLibrary/strategies/*.cpp",
        ],
        exclude = SPECIALIZING + [
            "src/armnn/layers/AbsLayer.cpp",
            "src/armnn/layers/RsqrtLayer.cpp",
            "src/armnnUtils/ModelAccuracyChecker.cpp",
            "src/armnnUtils/ParserHelper.cpp",
            "src/armnnUtils/PrototxtConversions.cpp",
        ],
    ),
    copts = SMALL,
    precompile = BACKEND + ["Graph.hpp", "layers/LayerCloneBase.hpp"],
    deps = [":headers", ":profiling", ":specializing"],
)

precompiled_library(
    name = "cpu_ref",
    srcs = glob(["src/backends/reference/*.cpp", "src/backends/reference/workloads/*.cpp"], exclude = REGISTRATIONS),
    copts = ["-w"],
    precompile = BACKEND + ["reference/workloads/" + name for name in ("Decoders.hpp", "Encoders.hpp", "RefBaseWorkload.hpp")],
    deps = [":core"],
)

cc_library(
    name = "accelerated_headers",
    defines = ["ARMCOMPUTECL_ENABLED", "ARMCOMPUTENEON_ENABLED"],
    deps = [":core", "@compute_library", "@flatbuffers"],
)

precompiled_library(
    name = "cpu_acc",
    srcs = glob(
        ["src/backends/aclCommon/*.cpp", "src/backends/neon/*.cpp", "src/backends/neon/workloads/*.cpp"],
        exclude = REGISTRATIONS,
    ),
    copts = SMALL,
    precompile = ACCELERATED + ["neon/workloads/NeonBaseWorkload.hpp", "neon/workloads/NeonWorkloadUtils.hpp"],
    deps = [":accelerated_headers"],
)

precompiled_library(
    name = "gpu_acc",
    srcs = glob(["src/backends/cl/*.cpp", "src/backends/cl/workloads/*.cpp"], exclude = REGISTRATIONS),
    copts = SMALL,
    precompile = ACCELERATED + ["cl/workloads/ClBaseWorkload.hpp", "cl/workloads/ClWorkloadUtils.hpp"],
    deps = [":cpu_acc"],
)

cc_library(
    name = "delegate",
    srcs = glob(["delegate/classic/src/*.cpp", "delegate/common/src/*.cpp"], exclude = ENTRY_POINTS),
    copts = SMALL + ["-include", "cstdint"],
    includes = ["delegate/%s/%s" % (part, kind) for part in ("classic", "common") for kind in ("include", "src")],
    textual_hdrs = ENTRY_POINTS + glob(["delegate/*/*/*.hpp"]),
    deps = [":cpu_ref", "@tensorflow//:delegate_support"],
)
