# The source lists follow tensorflow/lite/CMakeLists.txt. Every platform builds the same ones.

load("@//forge:settings.bzl", "OPERATORS")
load("@//recipe:options.bzl", "CXX", "DEFINES", "KERNEL", "SMALL", "VERSION", "gpu", "lite", "mlir", "sources")
load("@//recipe:selective.bzl", "kernel_sources")
load("@//toolchain:rules.bzl", "as_cc", "flatbuffers_header", "precompiled_library")

package(default_visibility = ["//visibility:public"])

exports_files(mlir(["schema/schema.fbs"]))

FLATC = "@flatc//:bin/flatc"

FOR_ANDROID = lite(["core/acceleration/**", "core/tools/**", "java/**"]) + gpu(["gl/*/*.h"])

cc_library(
    name = "headers",
    defines = DEFINES + VERSION,
    includes = [".", "third_party/xla"],
    textual_hdrs = glob(["**/*.h"], exclude = gpu(["**"]) + lite(["delegates/coreml/**"]) + FOR_ANDROID),
    deps = ["@abseil//:core", "@eigen", "@farmhash", "@fft2d", "@flatbuffers", "@gemmlowp", "@neon2sse", "@pthreadpool", "@ruy"],
)

# Without the first two, XNNPACK delegates no quantized operator; without the third, none of the newer ones.
XNNPACK_DELEGATE = ["XNNPACK_DELEGATE_" + name for name in ["ENABLE_QS8", "ENABLE_QU8", "USE_LATEST_OPS"]]

NO_NNAPI = ["delegates/nnapi/nnapi_delegate_disabled.cc", "nnapi/nnapi_implementation_disabled.cc"]

# The interpreter and its C API. It refers to CreateOpResolver, which //recipe:core supplies.
precompiled_library(
    name = "framework",
    srcs = sources(
        lite([
            "*.cc",
            "c/*.cc",
            "core/*.cc",
            "core/api/*.cc",
            "core/async/*.cc",
            "core/async/c/*.cc",
            "core/async/interop/**/*.cc",
            "core/c/*.cc",
            "delegates/*.cc",
            "delegates/external/*.cc",
            "experimental/resource/*.cc",
            "profiling/platform_profiler.cc",
            "profiling/root_profiler.cc",
            "profiling/telemetry/**/*.cc",
        ]) + mlir([
            "allocation.cc",
            "core/api/error_reporter.cc",
            "core/model_builder_base.cc",
            "experimental/remat/metadata_util.cc",
            "schema/schema_utils.cc",
            "utils/string_utils.cc",
        ]),
        exclude = lite([
            "**/create_op_resolver_with_*",
            "core/model_building.cc",
            "minimal_logging_*",
            "optional_debug_tools.cc",
            "simple_memory_arena_debug_dump.cc",
            "simple_planner.cc",
            "tflite_with_xnnpack.cc",
        ]),
    ) + select({
        "@//toolchain:android": lite(["minimal_logging_android.cc", "profiling/atrace_profiler.cc"]),
        "@//toolchain:ios": lite(["minimal_logging_ios.cc"] + NO_NNAPI),
        "//conditions:default": lite(["minimal_logging_default.cc"] + NO_NNAPI),
    }) + select({
        "@//toolchain:windows": mlir(["mmap_allocation_disabled.cc"]),
        "//conditions:default": mlir(["mmap_allocation.cc"]),
    }),
    copts = CXX + SMALL,
    local_defines = XNNPACK_DELEGATE,
    precompile = lite(["core/interpreter.h", "core/model_builder.h", "mutable_op_resolver.h"]),
    deps = [":headers"],
)

precompiled_library(
    name = "xnnpack_quantization",
    srcs = lite(["delegates/xnnpack/quantization_util.cc"]),
    copts = KERNEL,
    precompile = ":kernels",
    deps = [":headers", "@fp16"],
)

flatbuffers_header(
    name = "weight_cache_schema",
    out = "tensorflow/lite/delegates/xnnpack/weight_cache_schema_generated.h",
    flags = ["--gen-mutable", "--gen-object-api"],
    flatc = FLATC,
    schema = "tensorflow/lite/delegates/xnnpack/weight_cache_schema.fbs",
)

precompiled_library(
    name = "xnnpack_delegate",
    srcs = glob(lite(["delegates/xnnpack/*.cc"]), exclude = ["**/quantization_util.cc"]) + [
        ":weight_cache_schema",
        "@//recipe:src/checks/xnnpack_support.cc",
    ],
    copts = CXX + SMALL,
    local_defines = XNNPACK_DELEGATE,
    precompile = ":framework",
    deps = [":headers", ":xnnpack_quantization", "@//recipe:check_headers", "@xnnpack"],
)

# Code shared by the kernels. It defines what the kernels' precompiled header declares, so it cannot use that header.
cc_library(
    name = "kernel_support",
    srcs = sources(lite([
        "kernels/cpu_backend_context.cc",
        "kernels/internal/*.cc",
        "kernels/internal/optimized/*.cc",
        "kernels/internal/reference/*.cc",
        "kernels/internal/utils/*.cc",
        "kernels/kernel_util.cc",
    ]), exclude = lite(["kernels/internal/mfcc*", "kernels/internal/spectrogram.cc"])) + select({
        "@//toolchain:x86_64": ["@//recipe:src/fast/hybrid.cc"],
        "//conditions:default": [],
    }),
    copts = KERNEL,
    deps = [":headers", "@//recipe:hybrid_header"],
)

cc_library(
    name = "four_bit",
    srcs = glob(lite(["kernels/internal/optimized/4bit/fully_connected_reference.cc"])) + select({
        "@//toolchain:x86_64": glob(lite(["kernels/internal/optimized/4bit/sse_*.cc"])),
        "@//toolchain:arm64": glob(lite(["kernels/internal/optimized/4bit/neon_*.cc"]), exclude = ["**/*_arm32.cc"]),
        "@//toolchain:armv7": glob(lite(["kernels/internal/optimized/4bit/neon_*.cc"]), exclude = ["**/*_aarch64_*"]),
    }),
    copts = KERNEL,
    deps = [":headers"],
)

precompiled_library(
    name = "kernels",
    srcs = kernel_sources(),
    copts = KERNEL,
    precompile = lite([
        "core/c/builtin_op_data.h",
        "core/subgraph.h",
        "kernels/cpu_backend_context.h",
        "kernels/internal/optimized/optimized_ops.h",
        "kernels/internal/reference/reference_ops.h",
        "kernels/internal/tensor.h",
        "kernels/kernel_util.h",
    ]),
    deps = [":headers", ":kernel_support"] + ([":four_bit"] if "FULLY_CONNECTED" in OPERATORS else []),
)

cc_library(
    name = "runtime",
    deps = [":framework", ":kernel_support", ":kernels", ":xnnpack_delegate"],
)

cc_library(
    name = "gpu_headers",
    includes = gpu(["common", "common/task"]),
    textual_hdrs = glob(gpu(["**/*.h"]), exclude = FOR_ANDROID),
    deps = [":headers", "@abseil", "@fp16"],
)

# Some of the GPU code uses absl::StrCat and does not include it.
GPU_HEADERS = ["absl/strings/str_cat.h", "absl/strings/substitute.h"] + gpu([
    "common/gpu_model.h",
    "common/model_transformer.h",
    "common/operations.h",
    "common/task/gpu_operation.h",
])

# Code shared by the Metal and OpenCL delegates. It generates shaders, so it is not performance-critical.
precompiled_library(
    name = "gpu_common",
    srcs = sources(
        gpu(["common/**/*.cc"]) + lite(["tools/versioning/gpu_compatibility.cc", "tools/versioning/op_signature.cc"]),
        exclude = gpu(["common/testing/**"]),
    ) + ["@//recipe:src/checks/gpu_%s.cc" % name for name in ["gelu", "padding_lanes", "partition", "shapes", "support"]],
    copts = CXX + SMALL,
    precompile = GPU_HEADERS,
    deps = [":gpu_headers", "@//recipe:check_headers"],
)

METAL_SCHEMA = "tensorflow/lite/delegates/gpu/metal/inference_context_generated.h"

flatbuffers_header(
    name = "metal_schema",
    out = METAL_SCHEMA,
    flags = ["--scoped-enums"],
    flatc = FLATC,
    includes = gpu(["common/gpu_model.fbs", "common/task/tflite_serialization_base.fbs"]),
    schema = gpu(["metal/inference_context.fbs"])[0],
)

cc_library(
    name = "metal_headers",
    hdrs = [METAL_SCHEMA],
    deps = [":gpu_headers", "@//toolchain:apple_declarations"],
)

as_cc(
    name = "metal_sources",
    srcs = glob(gpu(["metal/*.mm", "metal_delegate.mm"])),
)

precompiled_library(
    name = "metal_code",
    srcs = [":metal_sources"],
    copts = CXX + SMALL + ["-fobjc-arc"],
    language = "objective-c++",
    precompile = GPU_HEADERS + ["Metal/Metal.h"],
    deps = [":metal_headers", "@//recipe:check_headers"],
)

# Each delegate calls C++ functions that the core does not export. As a separate library, it links hidden copies.
cc_library(
    name = "metal",
    deps = [":framework", ":gpu_common", ":kernel_support", ":metal_code"],
)

cc_library(
    name = "coreml_headers",
    textual_hdrs = glob(lite(["delegates/coreml/**/*.h"])),
    deps = [":headers", "@//toolchain:apple_declarations", "@coremltools", "@fp16"],
)

as_cc(
    name = "coreml_sources",
    srcs = glob(lite(["delegates/coreml/*.mm"])),
)

precompiled_library(
    name = "coreml_code",
    srcs = glob(lite(["delegates/coreml/builders/*.cc"])) + [":coreml_sources", "@//recipe:src/checks/coreml_support.cc"],
    # If Objective-C exceptions are enabled, Eigen assumes that C++ exceptions are too.
    copts = CXX + SMALL + ["-fobjc-arc", "-fno-objc-exceptions"],
    language = "objective-c++",
    precompile = ["mlmodel/format/Model.pb.h"] + lite(["kernels/kernel_util.h"]),
    deps = [":coreml_headers", "@//recipe:check_headers"],
)

cc_library(
    name = "coreml",
    deps = [":coreml_code", ":framework", ":kernel_support"],
)

cc_library(
    name = "opencl_headers",
    defines = select({
        "@//toolchain:android": ["TFLITE_GPU_BINARY_RELEASE"],
        "//conditions:default": ["CL_DELEGATE_NO_GL"],
    }) + [
        "CL_TARGET_OPENCL_VERSION=300",
        "EGL_NO_X11",
        # Khronos has since renamed this type.
        "cl_ndrange_kernel_command_properties_khr=cl_command_properties_khr",
    ],
    deps = [":gpu_headers"] + select({
        "@//toolchain:android": [":android_headers"],
        "//conditions:default": ["@egl"],
    }) + ["@opencl", "@vulkan"],
)

precompiled_library(
    name = "opencl_code",
    srcs = sources(
        gpu(["api.cc", "cl/*.cc", "cl/default/*.cc", "cl/kernels/*.cc", "delegate*.cc", "tflite_profile.cc"]) +
        lite(["experimental/acceleration/compatibility/android_info.cc"]),
        exclude = gpu(["cl/egl_sync.cc", "cl/gl_interop.cc", "cl/gpu_api_delegate.cc"]),
    ),
    copts = CXX + SMALL + select({
        "@//toolchain:android": ["-DRTLD_NEXT=RTLD_DEFAULT"],  # Both handles resolve the requested function.
        "//conditions:default": [],
    }),
    precompile = GPU_HEADERS,
    deps = [":opencl_headers"],
)

cc_library(
    name = "opencl",
    deps = [":gpu_common", ":opencl_code"],
)

cc_library(
    name = "android_headers",
    textual_hdrs = glob([pattern.replace("**", "**/*.h") for pattern in FOR_ANDROID]),
    deps = [":headers", "@abseil", "@fp16"],
)

precompiled_library(
    name = "jni",
    srcs = sources(
        lite([
            "c/jni/*.cc",
            "core/tools/verifier_internal.cc",
            "delegates/nnapi/**/*.cc",
            "java/src/main/native/*.cc",
            "nnapi/**/*.cc",
        ]),
        exclude = lite(NO_NNAPI + ["**/*_test_list.cc", "nnapi/nnapi_handler.cc"]),
    ),
    copts = CXX + SMALL,
    local_defines = XNNPACK_DELEGATE,
    precompile = ":framework",
    deps = [":android_headers"],
)

COMPATIBILITY = "tensorflow/lite/experimental/acceleration/compatibility/"

flatbuffers_header(
    name = "compatibility_schema",
    out = COMPATIBILITY + "database_generated.h",
    flatc = FLATC,
    schema = COMPATIBILITY + "database.fbs",
)

cc_library(
    name = "egl_sync",
    srcs = gpu(["cl/egl_sync.cc"]),
    copts = CXX + SMALL + ["-DEGL_EGLEXT_PROTOTYPES"],
    deps = [":opencl_headers"],
)

# The Android-only parts of the GPU delegate: the OpenGL fallback and the Java API.
precompiled_library(
    name = "gpu_jni",
    srcs = sources(
        gpu(["cl/gl_interop.cc", "gl/**/*.cc", "java/**/*.cc"]) +
        [COMPATIBILITY + name for name in ["canonicalize_value.cc", "devicedb.cc", "gpu_compatibility.cc"]],
        exclude = gpu(["gl/android_sync.cc", "gl/api.cc", "gl/serialization.cc", "gl/workgroups/best_effort_calculator.cc", "gl/workgroups/*_metadata.cc"]),
    ) + [":compatibility_schema"],
    copts = CXX + SMALL + ["--embed-dir=.", "-DRTLD_NEXT=RTLD_DEFAULT"],
    precompile = ":opencl_code",
    textual_hdrs = [COMPATIBILITY + "gpu_compatibility.bin"],
    deps = [":egl_sync", ":opencl_headers", "@//recipe:gpu_compatibility_binary"],
)
