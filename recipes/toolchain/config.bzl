"""One cross toolchain for each slice. Every path is relative, so cache keys are the same on every machine."""

load("@bazel_tools//tools/build_defs/cc:action_names.bzl", "ACTION_NAMES")
load("@bazel_tools//tools/cpp:cc_toolchain_config_lib.bzl", "action_config", "feature", "flag_group", "flag_set", "tool")
load("//forge:settings.bzl", "NDK", "SLICES")

TOOLS = "external/tools"
CLANG = TOOLS + "/bin/clang-21"
PYTHON = [TOOLS + "/bin/python3", "-I", "-B"]

_RESOURCES = TOOLS + "/lib/clang/21"
_GCC_VERSION = "14.3.0"
_GCC_TRIPLES = {
    "linux-x86_64": "x86_64-conda-linux-gnu",
    "linux-aarch64": "aarch64-conda-linux-gnu",
    "windows-x86_64": "x86_64-w64-mingw32",
}

# For each CPU: its name in the NDK, its name in the kernel headers, and the directory of its libgcc.
_ANDROID = {
    "arm64": ("aarch64-linux-android", "aarch64", "lib/gcc/aarch64-conda-linux-gnu/" + _GCC_VERSION),
    "armv7": ("arm-linux-androideabi", "arm", "usr/lib/gcc-cross/arm-linux-gnueabi/12"),
    "x86_64": ("x86_64-linux-android", "x86", "lib/gcc/x86_64-conda-linux-gnu/" + _GCC_VERSION),
}
_INTEL_SIMULATOR = "ios-simulator-x86_64"
_COMPILE = [ACTION_NAMES.c_compile, ACTION_NAMES.cpp_compile, ACTION_NAMES.preprocess_assemble]

def get_identity_files(name):
    """Returns the files that identify the tools and system headers of slice `name`. They are inputs of every action."""
    local_files = ["//toolchain:apple/simulator/sys/cdefs.h"] if name == _INTEL_SIMULATOR else []
    if SLICES[name]["family"] == "bionic":
        local_files = ["//toolchain:android/libcxx_config.h", "//forge:ndk/identity" if NDK else "//toolchain:android_headers"]
    return ["@tools//:identity", "@%s//:identity" % SLICES[name]["sysroot"]] + local_files

def get_gcc_paths(name):
    """Returns the directories of the C library, and of the static libgcc and libstdc++, for the GNU slice `name`."""
    root = "external/" + SLICES[name]["sysroot"]
    triple = _GCC_TRIPLES[name]
    return struct(
        triple = triple,
        sysroot = "%s/%s/sysroot" % (root, triple),
        gcc = "%s/lib/gcc/%s/%s" % (root, triple, _GCC_VERSION),
    )

def get_android_paths(name):
    """Returns the paths of the system headers, the NDK's libraries and libgcc for the Android slice `name`."""
    ndk, kernel, gcc = _ANDROID[SLICES[name]["cpu"]]
    root = "external/android_sysroot/"
    toolchain_includes = ["toolchain/android/include"] + [root + directory for directory in [
        "libc/include/%s-linux-any" % kernel,
        "libc/include/any-linux-any",
        "frameworks/native/opengl/include",
        "libnativehelper/include_jni",
        "system/logging/liblog/include",
    ]]
    return struct(
        includes = ["forge/ndk/usr/include/" + ndk, "forge/ndk/usr/include"] if NDK else toolchain_includes,
        ndk_libraries = "forge/ndk/usr/lib/" + ndk,
        libgcc = root + gcc + "/libgcc.a",
    )

def get_driver_flags(name):
    return ["--target=" + SLICES[name]["triple"], "-no-canonical-prefixes", "--no-default-config", "-resource-dir=" + _RESOURCES]

def _get_system_includes(name):
    """Returns the include directories of slice `name` as two lists: the C++ library's and the C library's."""
    if SLICES[name]["family"] == "apple":
        # These libc++ headers have Apple's availability annotations on: nothing newer than the target is imported.
        return ["external/apple_sysroot/include/c++/v1"], ["external/apple_sysroot/include/any-darwin-any"]
    if SLICES[name]["family"] == "bionic":
        return ["external/android_sysroot/%s/include" % library for library in ("libcxx", "libcxxabi")], get_android_paths(name).includes
    gcc_paths = get_gcc_paths(name)
    cxx = gcc_paths.gcc + "/include/c++"
    return [cxx, cxx + "/" + gcc_paths.triple], [gcc_paths.sysroot + "/usr/include"]

_SYSTEM_FLAGS = {
    "android": ["-fPIC", "-fno-semantic-interposition", "-ffunction-sections", "-fdata-sections", "-fno-exceptions", "-funwind-tables", "-fstack-protector-strong"],
    "ios": [],
    "macos": [],
    "linux": ["-fPIC", "-fno-semantic-interposition", "-ffunction-sections", "-fdata-sections"],
    # The static libstdc++ was built by GCC, whose thread-local storage on Windows is emulated.
    "windows": ["-femulated-tls", "-ffunction-sections", "-fdata-sections", "-D_WIN32_WINNT=0x0A00"],
}

_SLICE_FLAGS = {
    "android-aarch64": ["-mno-outline-atomics"],  # libgcc's outline atomics call into glibc.
    "android-armv7": ["-mthumb"],
    # By default, Clang enables this depending on whether the host has a GCC for Arm installed.
    "linux-aarch64": ["-moutline-atomics"],
    _INTEL_SIMULATOR: ["-isystemtoolchain/apple/simulator"],
}

def get_sanitizer_flags(ctx):
    """Returns the flags for `--define=sanitize=...`. Only linux-x86_64, the build host, has the sanitizer runtime."""
    if "sanitize" not in ctx.var:
        return []
    if ctx.attr.slice != "linux-x86_64":
        fail("--define=sanitize works only for Linux on x86_64.")
    return ["-fsanitize=" + ctx.var["sanitize"], "-fno-sanitize-ignorelist", "-fno-omit-frame-pointer"]

def _make_flag_set(actions, flags):
    return flag_set(actions = actions, flag_groups = [flag_group(flags = flags)])

def _toolchain_config_impl(ctx):
    name = ctx.attr.slice
    cxx_includes, c_includes = _get_system_includes(name)
    common = get_driver_flags(name) + _SYSTEM_FLAGS[SLICES[name]["system"]] + _SLICE_FLAGS.get(name, []) + get_sanitizer_flags(ctx) + [
        "-nostdlibinc",
        "-O2",
        "-DNDEBUG",
        "-Werror=date-time",
        "-ffile-prefix-map=/proc/self/cwd/=",
    ] + ["-idirafter" + directory for directory in c_includes]
    cxx = ["-std=c++17", "-fvisibility-inlines-hidden"] + ["-stdlib++-isystem" + directory for directory in cxx_includes]
    if SLICES[name]["family"] == "bionic":
        cxx.append("-includetoolchain/android/libcxx_config.h")
    tools = {action: ctx.file._clang for action in _COMPILE} | {ACTION_NAMES.cpp_link_static_library: ctx.file._ar}
    return cc_common.create_cc_toolchain_config_info(
        ctx = ctx,
        toolchain_identifier = name,
        target_system_name = SLICES[name]["triple"],
        target_cpu = SLICES[name]["cpu"],
        target_libc = "unknown",
        compiler = "clang",
        action_configs = [
            action_config(
                action_name = action,
                enabled = True,
                tools = [tool(tool = program)],
                implies = [] if action in _COMPILE else ["archiver_flags", "linker_param_file"],
            )
            for action, program in tools.items()
        ],
        features = [
            feature(
                name = "default_compile_flags",
                enabled = True,
                flag_sets = [_make_flag_set(_COMPILE, common), _make_flag_set([ACTION_NAMES.cpp_compile], cxx)],
            ),
            feature(name = "archive_param_file", enabled = True),
        ],
        # Clang reports the headers of a precompiled header under /proc/self/cwd. They are inputs of its action.
        cxx_builtin_include_directories = ["/proc/self/cwd"] + [
            "%workspace%/" + directory
            for directory in [_RESOURCES + "/include"] + cxx_includes + c_includes
        ],
    )

_toolchain_config = rule(
    implementation = _toolchain_config_impl,
    attrs = {
        "slice": attr.string(),
        "_ar": attr.label(default = "@tools//:bin/llvm-ar-21", allow_single_file = True),
        "_clang": attr.label(default = "@tools//:bin/clang-21", allow_single_file = True),
    },
    provides = [CcToolchainConfigInfo],
)

def declare_slice_toolchain(name):
    """Declares the platform and the C++ toolchain of one slice."""
    values = [name] + [SLICES[name][key] for key in ("system", "family", "cpu")]
    native.platform(name = name + "_platform", constraint_values = values)
    native.filegroup(name = name + "_identity", srcs = get_identity_files(name))
    _toolchain_config(name = name + "_config", slice = name)
    native.cc_toolchain(
        name = name + "_cc",
        toolchain_config = name + "_config",
        **{
            role + "_files": name + "_identity"
            for role in ("all", "ar", "as", "compiler", "dwp", "linker", "objcopy", "strip")
        }
    )
    native.toolchain(
        name = name + "_toolchain",
        target_compatible_with = [name],
        toolchain = name + "_cc",
        toolchain_type = "@bazel_tools//tools/cpp:toolchain_type",
    )
