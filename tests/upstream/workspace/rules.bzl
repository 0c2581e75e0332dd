"""Mocks of upstream's rules. They run a real compiler and linker, using --cpu and the flags on the command line."""

load("@ndk//:settings.bzl", "NDK")
load("//:tools.bzl", "TOOLS")

_APPLE_TARGETS = {
    "ios_arm64": ("arm64", "ios{}"),
    "ios_sim_arm64": ("arm64", "ios{}-simulator"),
    "ios_x86_64": ("x86_64", "ios{}-simulator"),
    "darwin_arm64": ("arm64", "macos11.0"),
    "darwin_x86_64": ("x86_64", "macos11.0"),
}
_ANDROID_TRIPLES = {
    "arm64-v8a": "aarch64-linux-android",
    "armeabi-v7a": "armv7a-linux-androideabi",
    "x86": "i686-linux-android",
    "x86_64": "x86_64-linux-android",
}
_CLANG = TOOLS + "/bin/clang-21 --no-default-config"
_LD = TOOLS + "/bin/arm64-apple-darwin20.0.0-ld"

def _run_command(ctx, file, command):
    output = ctx.actions.declare_file(ctx.attr.output_prefix + file)
    ctx.actions.run_shell(
        inputs = ctx.files.srcs,
        outputs = [output],
        command = "set -e; out=$PWD/{}; {}".format(output.path, command),
        use_default_shell_env = True,
    )
    return [DefaultInfo(files = depset([output]))]

def _get_apple_compile_command(ctx):
    arch, system = _APPLE_TARGETS[ctx.var["TARGET_CPU"]]
    target = "{}-apple-{}".format(arch, system.format(ctx.attr.minimum_os_version))
    flags = " ".join(ctx.fragments.cpp.copts)
    return arch, "{} --target={} {} -c {} -o $out.o".format(_CLANG, target, flags, ctx.files.srcs[0].path)

def _framework_impl(ctx):
    arch, compile_command = _get_apple_compile_command(ctx)
    name = ctx.attr.name[:-len("_framework")]
    _, allowlist, header = ctx.files.srcs
    bundle = "$out.d/{}.framework".format(name)
    return _run_command(ctx, ctx.attr.name + ".zip", "; ".join([
        compile_command,
        "rm -rf $out.d; mkdir -p {}/Headers".format(bundle),
        "cp {} {}/Headers/".format(header.path, bundle),
        "{} -r -arch {} -exported_symbols_list {} $out.o -o {}/{}".format(_LD, arch, allowlist.path, bundle, name),
        "{}/bin/python3 -I -m zipfile -c $out {}".format(TOOLS, bundle),
    ]))

def _library_impl(ctx):
    cpu = ctx.var["TARGET_CPU"]
    file = ctx.attr.file
    if cpu in _APPLE_TARGETS:
        arch, compile_command = _get_apple_compile_command(ctx)
        link_command = "{0}/bin/ld64.lld -dylib -arch {1} -platform_version macos 11.0 11.0 -headerpad 0x100".format(TOOLS, arch)
        return _run_command(ctx, file + ".dylib", "{}; {} -install_name @rpath/{}.dylib $out.o -o $out".format(compile_command, link_command, file))
    if cpu in _ANDROID_TRIPLES:
        compiler = " ".join([
            NDK["HOME"] + "/toolchains/llvm/prebuilt/linux-x86_64/bin/clang",
            "--target=" + _ANDROID_TRIPLES[cpu] + NDK["API_LEVEL"],
            "-DNDK=r" + NDK["VERSION"],
            "-nostdlib -fuse-ld=lld -Wl,-z,max-page-size=4096",
        ])
    else:
        compiler = "gcc" if cpu == "k8" else _CLANG + " --target=aarch64-linux-gnu -nostdlib -fuse-ld=lld"
    flags = " ".join(ctx.fragments.cpp.copts + ctx.fragments.cpp.linkopts)
    return _run_command(ctx, file + ".so", "{} -shared -fPIC -Wl,-soname,{}.so {} {} -o $out".format(
        compiler,
        file,
        flags,
        ctx.files.srcs[0].path,
    ))

_ATTRIBUTES = {
    "file": attr.string(),
    "output_prefix": attr.string(),
    "minimum_os_version": attr.string(),
    "srcs": attr.label_list(allow_files = True),
}

framework = rule(_framework_impl, attrs = _ATTRIBUTES, fragments = ["cpp"])
library = rule(_library_impl, attrs = _ATTRIBUTES, fragments = ["cpp"])
