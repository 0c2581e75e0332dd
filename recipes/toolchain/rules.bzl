"""Rules for recipes: precompiled headers, Objective-C++ and generated files."""

load("@bazel_tools//tools/build_defs/cc:action_names.bzl", "ACTION_NAMES")
load(":config.bzl", "TOOLS")

_CC = "@bazel_tools//tools/cpp:toolchain_type"

def _precompiled_header_impl(ctx):
    toolchain = ctx.toolchains[_CC].cc
    features = cc_common.configure_features(ctx = ctx, cc_toolchain = toolchain)
    context = cc_common.merge_compilation_contexts(
        compilation_contexts = [dep[CcInfo].compilation_context for dep in ctx.attr.deps],
    )
    header = ctx.actions.declare_file(ctx.label.name + ".h")
    ctx.actions.write(header, "".join(["#include <%s>\n" % name for name in ctx.attr.headers]))
    output = ctx.actions.declare_file(ctx.label.name + ".pch")

    is_c = ctx.attr.language == "c"
    action = ACTION_NAMES.c_compile if is_c else ACTION_NAMES.cpp_compile
    user_flags = ctx.fragments.cpp.copts + (ctx.fragments.cpp.conlyopts if is_c else ctx.fragments.cpp.cxxopts)
    variables = cc_common.create_compile_variables(
        cc_toolchain = toolchain,
        feature_configuration = features,
        source_file = header.path,
        output_file = output.path,
        user_compile_flags = user_flags + ctx.attr.copts + [
            "-x" + ctx.attr.language + "-header",
            "-Xclang=-fno-pch-timestamp",
            "-fpch-instantiate-templates",
        ],
        include_directories = context.includes,
        quote_include_directories = context.quote_includes,
        system_include_directories = context.system_includes,
        preprocessor_defines = context.defines,
    )
    ctx.actions.run(
        executable = cc_common.get_tool_for_action(feature_configuration = features, action_name = action),
        arguments = cc_common.get_memory_inefficient_command_line(
            feature_configuration = features,
            action_name = action,
            variables = variables,
        ),
        inputs = depset([header], transitive = [context.headers, toolchain.all_files]),
        outputs = [output],
        # Clang records header paths under its working directory. This path is the same on every machine.
        env = {"PWD": "/proc/self/cwd"},
        mnemonic = "PrecompileHeader",
        progress_message = "Precompiling %{output}",
    )
    return [DefaultInfo(files = depset([output])), OutputGroupInfo(header = depset([header]))]

precompiled_header = rule(
    implementation = _precompiled_header_impl,
    attrs = {
        "copts": attr.string_list(),
        "deps": attr.label_list(providers = [CcInfo]),
        "headers": attr.string_list(),
        "language": attr.string(),
    },
    fragments = ["cpp"],
    toolchains = [_CC],
)

def precompiled_library(name, precompile, language = "c++", copts = [], deps = [], **kwargs):
    """A cc_library whose sources all start from one precompiled header.

    Args:
      name: the library's name.
      precompile: the headers, as `#include <...>` would name them. They must come from `deps` or the system.
        Or the label of another such library with the same flags, to share its precompiled header.
      language: "c", "c++" or "objective-c++". All sources are compiled as that.
      copts: flags for both the header and the sources.
      deps: as in cc_library.
      **kwargs: passed to cc_library.
    """
    if type(precompile) == "string":
        pch = precompile + "_precompiled"
    else:
        pch = ":%s_precompiled" % name
        precompiled_header(name = pch[1:], headers = precompile, language = language, copts = copts, deps = deps)
        native.filegroup(name = pch[1:] + "_header", srcs = [pch], output_group = "header")
    native.cc_library(
        name = name,
        copts = copts + ["-x" + language, "-include-pch", "$(location %s)" % pch],
        additional_compiler_inputs = [pch, pch + "_header"],
        deps = deps,
        **kwargs
    )

def _as_cc_impl(ctx):
    links = []
    for source in ctx.files.srcs:
        links.append(ctx.actions.declare_file("%s/%s.cc" % (ctx.label.name, source.basename)))
        ctx.actions.symlink(output = links[-1], target_file = source)
    return [DefaultInfo(files = depset(links))]

as_cc = rule(
    doc = "Gives .mm files a name that cc_library accepts. Compile them with -xobjective-c++.",
    implementation = _as_cc_impl,
    attrs = {"srcs": attr.label_list(allow_files = True)},
)

def _generated_files_impl(ctx):
    substitutions = {"{out}": ctx.outputs.outs[0].dirname, "{root}": ctx.label.workspace_root or "."}
    arguments = []
    for argument in ctx.attr.arguments:
        for name, path in substitutions.items():
            argument = argument.replace(name, path)
        if argument == "{srcs}":
            arguments += [file.path for file in ctx.files.srcs]
        else:
            arguments.append(argument)
    ctx.actions.run(
        executable = ctx.file.tool.path,
        arguments = arguments,
        inputs = [ctx.file.tool, ctx.file._identity] + ctx.files.srcs + ctx.files.data,
        outputs = ctx.outputs.outs,
        # A program from conda-forge needs a newer C++ library than the machine may have.
        env = {"LD_LIBRARY_PATH": TOOLS + "/lib"},
        mnemonic = "Generate",
    )

generated_files = rule(
    doc = """Runs a program, such as flatc. In `arguments`, {srcs} expands to the sources, {out} to the directory
    of the first output, and {root} to the repository's directory. `data` lists the other files that the program reads.""",
    implementation = _generated_files_impl,
    attrs = {
        "arguments": attr.string_list(),
        "data": attr.label_list(allow_files = True),
        "outs": attr.output_list(allow_empty = False),
        "srcs": attr.label_list(allow_files = True),
        "tool": attr.label(allow_single_file = True),
        "_identity": attr.label(default = "@tools//:identity", allow_single_file = True),
    },
)

def flatbuffers_header(name, schema, out, flags = [], includes = [], flatc = "@tools//:bin/flatc", **kwargs):
    """Generates the C++ header of `schema`. It compiles only with the FlatBuffers of `flatc`'s own version."""
    arguments = ["--cpp", "-I", "{root}", "-o", "{out}"] + flags + ["{srcs}"]
    generated_files(name = name, srcs = [schema], outs = [out], arguments = arguments, data = includes, tool = flatc, **kwargs)
