"""The top-level target of every build: the recipe's libraries, linked for each slice."""

load("//forge:settings.bzl", "LIBRARIES", "LINKAGE", "SLICES", "SMOKE")
load(":config.bzl", "get_identity_files")
load(":link_android.bzl", "link_android")
load(":link_apple.bzl", "link_apple")
load(":link_gnu.bzl", "link_gnu", "run_smoke_test")

_PLATFORMS = "//command_line_option:platforms"

def _slice_transition_impl(_settings, attr):
    return {_PLATFORMS: ["//toolchain:%s_platform" % attr.slice]}

_slice_transition = transition(implementation = _slice_transition_impl, inputs = [], outputs = [_PLATFORMS])

def _collect_archives(targets):
    merged = cc_common.merge_cc_infos(cc_infos = [target[CcInfo] for target in targets])
    return [
        library.static_library
        for linker_input in merged.linking_context.linker_inputs.to_list()
        for library in linker_input.libraries
    ]

def _slice_outputs_impl(ctx):
    libraries = [
        struct(
            archives = _collect_archives([code] + ctx.attr._runtime),
            output = ctx.actions.declare_file("%s/%s" % (ctx.attr.slice, library["file"])),
            **library
        )
        for library, code in zip(LIBRARIES, ctx.attr.code)
    ]
    files = [library.output for library in libraries]
    if SLICES[ctx.attr.slice]["family"] == "apple":
        files += link_apple(ctx, libraries, app = _collect_archives(ctx.attr._app))
    elif SLICES[ctx.attr.slice]["family"] == "bionic":
        files += link_android(ctx, libraries[0])
    else:
        files += link_gnu(ctx, libraries)
    if ctx.attr.smoke:
        files.append(run_smoke_test(ctx, libraries[0], _collect_archives(ctx.attr.smoke)))
    return [DefaultInfo(files = depset(files))]

_slice_outputs = rule(
    implementation = _slice_outputs_impl,
    attrs = {
        "code": attr.label_list(cfg = _slice_transition, providers = [CcInfo]),
        "identity": attr.label_list(allow_files = True),
        "java": attr.label_list(allow_files = True),
        "linkage": attr.string(),
        "slice": attr.string(),
        "smoke": attr.label_list(cfg = _slice_transition, providers = [CcInfo]),
        "smoke_data": attr.label_list(allow_files = True),
        "_android_stubs": attr.label(default = "//toolchain:android/stub_libraries.py", allow_single_file = True),
        "_android_symbols": attr.label(default = "//toolchain:android/system-symbols.toml", allow_single_file = True),
        "_app": attr.label_list(default = ["//toolchain:dlsym_app"], cfg = _slice_transition),
        "_classes": attr.label(default = "//toolchain:android/classes.py", allow_single_file = True),
        "_mark_exports": attr.label(default = "//toolchain:tools/mark_exports.py", allow_single_file = True),
        "_runtime": attr.label_list(default = ["//toolchain:compiler_runtime"], cfg = _slice_transition),
        "_stubs": attr.label(default = "//toolchain:apple/stubs.py", allow_single_file = True),
        "_system_symbols": attr.label(default = "//toolchain:apple/system-symbols.toml", allow_single_file = True),
    },
)

def outputs(name):
    """Declares the target `name`, which writes each slice's files to a directory named after the slice."""
    for library in LIBRARIES:
        native.cc_library(name = library["name"] + "_code", deps = library["targets"])
    for slice in SLICES:
        _slice_outputs(
            name = slice + "_outputs",
            code = [library["name"] + "_code" for library in LIBRARIES],
            identity = get_identity_files(slice),
            java = LIBRARIES[0]["java"],
            linkage = LINKAGE,
            slice = slice,
            smoke = [SMOKE["target"]] if SMOKE else [],
            smoke_data = SMOKE["data"] if SMOKE else [],
        )
    native.filegroup(name = name, srcs = [slice + "_outputs" for slice in SLICES])
