load("@//recipe:xnnpack.bzl", "CONFIG_FLAGS", "HALF", "QUANTIZED", "microkernels")
load("@//toolchain:rules.bzl", "precompiled_library")
load(":gen/aarch32_microkernels.bzl", AARCH32 = "PROD_AARCH32_ASM_MICROKERNEL_SRCS")
load(":gen/aarch64_microkernels.bzl", AARCH64 = "PROD_AARCH64_ASM_MICROKERNEL_SRCS")
load(":gen/amd64_microkernels.bzl", AMD64 = "PROD_AMD64_ASM_MICROKERNEL_SRCS")
load(":gen/armsimd32_microkernels.bzl", ARMSIMD32 = "PROD_ARMSIMD32_MICROKERNEL_SRCS")
load(":gen/avx256skx_microkernels.bzl", AVX256SKX = "PROD_AVX256SKX_MICROKERNEL_SRCS")
load(":gen/avx256vnni_microkernels.bzl", AVX256VNNI = "PROD_AVX256VNNI_MICROKERNEL_SRCS")
load(":gen/avx2_microkernels.bzl", AVX2 = "PROD_AVX2_MICROKERNEL_SRCS")
load(":gen/avx512amx_microkernels.bzl", AVX512AMX = "PROD_AVX512AMX_MICROKERNEL_SRCS")
load(":gen/avx512bf16_microkernels.bzl", AVX512BF16 = "PROD_AVX512BF16_MICROKERNEL_SRCS")
load(":gen/avx512f_microkernels.bzl", AVX512F = "PROD_AVX512F_MICROKERNEL_SRCS")
load(":gen/avx512fp16_microkernels.bzl", AVX512FP16 = "PROD_AVX512FP16_MICROKERNEL_SRCS")
load(":gen/avx512skx_microkernels.bzl", AVX512SKX = "PROD_AVX512SKX_MICROKERNEL_SRCS")
load(":gen/avx512vbmi_microkernels.bzl", AVX512VBMI = "PROD_AVX512VBMI_MICROKERNEL_SRCS")
load(":gen/avx512vnni_microkernels.bzl", AVX512VNNI = "PROD_AVX512VNNI_MICROKERNEL_SRCS")
load(":gen/avx512vnnigfni_microkernels.bzl", AVX512VNNIGFNI = "PROD_AVX512VNNIGFNI_MICROKERNEL_SRCS")
load(":gen/avx_microkernels.bzl", AVX = "PROD_AVX_MICROKERNEL_SRCS")
load(":gen/avxvnni_microkernels.bzl", AVXVNNI = "PROD_AVXVNNI_MICROKERNEL_SRCS")
load(":gen/avxvnniint8_microkernels.bzl", AVXVNNIINT8 = "PROD_AVXVNNIINT8_MICROKERNEL_SRCS")
load(":gen/f16c_microkernels.bzl", F16C = "PROD_F16C_MICROKERNEL_SRCS")
load(":gen/fma3_microkernels.bzl", FMA3 = "PROD_FMA3_MICROKERNEL_SRCS")
load(":gen/fp16arith_microkernels.bzl", FP16ARITH = "PROD_FP16ARITH_MICROKERNEL_SRCS")
load(":gen/neon_aarch64_microkernels.bzl", NEON_AARCH64 = "PROD_NEON_AARCH64_MICROKERNEL_SRCS")
load(":gen/neon_microkernels.bzl", NEON = "PROD_NEON_MICROKERNEL_SRCS")
load(":gen/neondot_aarch64_microkernels.bzl", NEONDOT_AARCH64 = "PROD_NEONDOT_AARCH64_MICROKERNEL_SRCS")
load(":gen/neondot_microkernels.bzl", NEONDOT = "PROD_NEONDOT_MICROKERNEL_SRCS")
load(":gen/neondotfp16arith_microkernels.bzl", NEONDOTFP16ARITH = "PROD_NEONDOTFP16ARITH_MICROKERNEL_SRCS")
load(":gen/neonfma_aarch64_microkernels.bzl", NEONFMA_AARCH64 = "PROD_NEONFMA_AARCH64_MICROKERNEL_SRCS")
load(":gen/neonfma_microkernels.bzl", NEONFMA = "PROD_NEONFMA_MICROKERNEL_SRCS")
load(":gen/neonfp16_microkernels.bzl", NEONFP16 = "PROD_NEONFP16_MICROKERNEL_SRCS")
load(":gen/neonfp16arith_aarch64_microkernels.bzl", NEONFP16ARITH_AARCH64 = "PROD_NEONFP16ARITH_AARCH64_MICROKERNEL_SRCS")
load(":gen/neonfp16arith_microkernels.bzl", NEONFP16ARITH = "PROD_NEONFP16ARITH_MICROKERNEL_SRCS")
load(":gen/neoni8mm_microkernels.bzl", NEONI8MM = "PROD_NEONI8MM_MICROKERNEL_SRCS")
load(":gen/neonv8_microkernels.bzl", NEONV8 = "PROD_NEONV8_MICROKERNEL_SRCS")
load(":gen/scalar_microkernels.bzl", SCALAR = "PROD_SCALAR_MICROKERNEL_SRCS")
load(":gen/sse2_microkernels.bzl", SSE2 = "PROD_SSE2_MICROKERNEL_SRCS")
load(":gen/sse2fma_microkernels.bzl", SSE2FMA = "PROD_SSE2FMA_MICROKERNEL_SRCS")
load(":gen/sse41_microkernels.bzl", SSE41 = "PROD_SSE41_MICROKERNEL_SRCS")
load(":gen/sse_microkernels.bzl", SSE = "PROD_SSE_MICROKERNEL_SRCS")
load(":gen/ssse3_microkernels.bzl", SSSE3 = "PROD_SSSE3_MICROKERNEL_SRCS")

COPTS = ["-w", "-fno-math-errno", "-ffp-contract=off", "-D_GNU_SOURCE", "-DXNN_LOG_LEVEL=0"]

FMA = ["-mf16c", "-mfma"]

SKX = FMA + ["-mavx512f", "-mavx512cd", "-mavx512bw", "-mavx512dq", "-mavx512vl"]

GFNI = SKX + ["-mavx512vnni", "-mgfni"]

# The production microkernels by instruction set, with the flags that XNNPACK's CMakeLists.txt gives each.
# XNNPACK chooses among them at run time.
X86 = {
    "sse2": (SSE + SSE2 + SSE2FMA, []),
    "ssse3": (SSSE3, ["-mssse3", "-mno-sse4.1"]),
    "sse41": (SSE41, ["-msse4.1", "-mno-sse4.2"]),
    "avx": (AVX, ["-mavx"]),
    "f16c": (F16C, ["-mf16c"]),
    "fma3": (FMA3, FMA),
    "avx2": (AVX2, FMA + ["-mavx2"]),
    "avxvnni": (AVXVNNI, FMA + ["-mavx2", "-mavxvnni", "-mgfni"]),
    "avxvnniint8": (AVXVNNIINT8, FMA + ["-mavx2", "-mavxvnniint8", "-mgfni"]),
    "avx512f": (AVX512F, ["-mavx512f", "-fno-slp-vectorize"]),  # Otherwise Clang stores the row pointers in a vector.
    "avx512skx": (AVX256SKX + AVX512SKX, SKX),
    "avx512bf16": (AVX512BF16, SKX + ["-mavx512bf16"]),
    "avx512vbmi": (AVX512VBMI, SKX + ["-mavx512vbmi"]),
    "avx512vnni": (AVX256VNNI + AVX512VNNI, SKX + ["-mavx512vnni"]),
    "avx512vnnigfni": (AVX512VNNIGFNI, GFNI),
    "avx512fp16": (AVX512FP16, GFNI + ["-mavx512fp16"]),
    "avx512amx": (AVX512AMX, GFNI + ["-mamx-tile", "-mamx-int8"]),
}

ARM = {
    "neon": (NEON + NEON_AARCH64 + NEONFP16 + NEONFMA + NEONFMA_AARCH64 + NEONV8, []),
    "neonfp16arith": (FP16ARITH + NEONFP16ARITH + NEONFP16ARITH_AARCH64, ["-march=armv8.2-a+fp16"]),
    "neondot": (NEONDOT + NEONDOT_AARCH64, ["-march=armv8.2-a+dotprod"]),
    "neondotfp16arith": (NEONDOTFP16ARITH, ["-march=armv8.2-a+dotprod+fp16"]),
    "neoni8mm": (NEONI8MM, ["-march=armv8.2-a+i8mm+fp16"]),
}

V8 = ["-marm", "-mfpu=neon-fp-armv8"]

ARM32 = {
    "simd32": (ARMSIMD32, ["-marm"]),
    "neon32": (NEON, ["-marm"]),
    "neonfp16_32": (NEONFP16, ["-marm", "-mfpu=neon-fp16"]),
    "neonfma32": (NEONFMA, ["-marm", "-mfpu=neon-vfpv4"]),
    "neonv8_32": (NEONV8, V8 + ["-march=armv8-a"]),
    "neonfp16arith32": (FP16ARITH + NEONFP16ARITH, V8 + ["-march=armv8.2-a+fp16"]),
    "neondot32": (NEONDOT, V8 + ["-march=armv8.2-a+dotprod"]),
    "neondotfp16arith32": (NEONDOTFP16ARITH, V8 + ["-march=armv8.2-a+dotprod+fp16"]),
}

SETS = {"arm64": ARM, "armv7": ARM32, "x86_64": X86}

# XNNPACK uses only the kernels that a macro enables. If a macro is missing, it silently uses slower kernels.
X86_ON = "SSE SSE2 SSSE3 SSE41 AVX F16C FMA3 AVX2 AVXVNNI AVXVNNIINT8 AVX256SKX AVX256VNNI".split(" ") + [
    "AVX512" + name
    for name in "AMX BF16 F FP16 SKX VBMI VNNI VNNIGFNI".split(" ")
]

X86_OFF = ["XNN_ENABLE_AVX256VNNIGFNI=0"]

cc_library(
    name = "headers",
    defines = ["XNN_ENABLE_CPUINFO=1", "XNN_ENABLE_SPARSE=1"] + select({
        "@//toolchain:arm64": ["XNN_ENABLE_ARM_%s=1" % name for name in ["DOTPROD", "FP16_SCALAR", "FP16_VECTOR", "I8MM"]],
        "@//toolchain:armv7": ["XNN_ENABLE_ARM_%s=1" % name for name in ["DOTPROD", "FP16_SCALAR", "FP16_VECTOR"]],
        "@//toolchain:x86_64": ["XNN_ENABLE_%s=1" % name for name in X86_ON] + X86_OFF,
    }) + select({
        "@//toolchain:windows": [],  # The assembly has the calling convention of the other systems.
        "//conditions:default": ["XNN_ENABLE_ASSEMBLY=1"],
    }),
    includes = [".", "include"],
    textual_hdrs = glob(["include/*.h", "src/**/*.h", "src/**/*.inc"]),
    deps = ["@cpuinfo", "@fxdiv", "@pthreadpool"],
)

[
    precompiled_library(
        name = name,
        srcs = select({"@//toolchain:" + cpu: microkernels(srcs, cpu) for cpu in SETS}),
        copts = COPTS + flags,
        language = "c",
        precompile = [intrinsics, "src/xnnpack/math.h", "src/xnnpack/microfnptr.h"],
        deps = [":headers"],
    )
    for intrinsics, sets in [("immintrin.h", X86), ("arm_neon.h", ARM | ARM32), ("math.h", {"scalar": (SCALAR, [])})]
    for name, (srcs, flags) in sets.items()
]

cc_library(
    name = "assembly",
    srcs = select({
        "@//toolchain:arm64": microkernels(AARCH64, "arm64"),
        "@//toolchain:armv7": microkernels(AARCH32, "armv7"),
        "@//toolchain:x86_64": microkernels(AMD64, "x86_64"),
    }),
    copts = COPTS + select({
        "@//toolchain:arm64": ["-march=armv8.2-a+fp16+dotprod"],
        "@//toolchain:armv7": V8 + ["-march=armv8.2-a+dotprod+fp16"],
        "@//toolchain:x86_64": [],
    }),
    deps = [":headers"],
)

cc_library(
    name = "configs",
    srcs = glob(["src/configs/*.c"]),
    copts = COPTS + ["-Os"] + CONFIG_FLAGS,
    deps = [":headers", "@//recipe:xnnpack_without"],
)

cc_library(
    name = "graph",
    srcs = glob(["src/%s/**/*.c" % directory for directory in ["enums", "operators", "subgraph", "tables", "xnnpack"]]) + [
        "@//recipe:src/checks/xnnpack_shapes.c",
    ],
    copts = COPTS + ["-Os"],
    deps = [":headers", "@//recipe:check_headers"],
)

FAST = "@//recipe:src/fast/"

[
    cc_library(
        name = "fast_" + name,
        srcs = [FAST + name + ".c"],
        copts = COPTS + flags,
        textual_hdrs = [FAST + "stage.h", FAST + "vector.inc"],
        deps = [":headers"],
    )
    for name, flags in [("avx2", ["-mavx2", "-mfma"]), ("avx512", ["-mavx512f"])]
]

cc_library(
    name = "fast",
    srcs = [FAST + "chain.c", FAST + "stage.h", FAST + "stages.c"] + select({
        "@//toolchain:android": [FAST + "memory.c"],
        "@//toolchain:linux": [FAST + "memory.c"],
        "//conditions:default": [],
    }),
    copts = COPTS,
    deps = [":headers"] + select({
        "@//toolchain:x86_64": [":fast_avx2", ":fast_avx512"],
        "//conditions:default": [],
    }),
)

cc_library(
    name = "xnnpack",
    srcs = glob(["src/*.c", "src/*.cc", "src/reference/packing.cc", "src/subgraph/rewrites/*.cc"]) + (
        glob(["src/reference/*-elementwise.cc"]) if QUANTIZED or HALF else ["@//recipe:src/xnnpack_no_reference.c"]
    ),
    copts = COPTS + ["-fno-exceptions"],
    visibility = ["//visibility:public"],
    deps = [":configs", ":fast", ":graph", ":headers", ":scalar"] + select({
        "@//toolchain:" + cpu: [name for name, (srcs, _) in sets.items() if microkernels(srcs, cpu)]
        for cpu, sets in SETS.items()
    }) + select({
        "@//toolchain:windows": [],
        "//conditions:default": [":assembly"],
    }),
)
