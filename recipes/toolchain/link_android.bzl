"""Linking for Android: one library with all the code, its aliases, and the Java classes.

An alias is a library under another name, such as one that a plugin opens. Each of its functions jumps through
a table that the real library exports, so an app contains only one copy of the code.
"""

load("//forge:settings.bzl", "NDK", "SLICES")
load(":config.bzl", "CLANG", "PYTHON", "TOOLS", "get_android_paths", "get_driver_flags")

_SYSTEM_LIBRARIES = ["-lGLESv3", "-lEGL", "-llog", "-lm", "-ldl", "-lc"]

_JUMPS = {
    "arm64": "adrp x16, :got:{table}; ldr x16, [x16, :got_lo12:{table}]; ldr x16, [x16, 8 * {index}]; br x16",
    "armv7": "ldr ip, 1f; 0: ldr ip, [pc, ip]; ldr pc, [ip, #4 * {index}]; 1: .long {table}(GOT_PREL) - (0b + 8 - 1b)",
    "x86_64": "movq {table}@GOTPCREL(%rip), %r11; jmp *8 * {index}(%r11)",
}

def _get_link_flags(ctx):
    return get_driver_flags(ctx.attr.slice) + ["-fuse-ld=lld", "--ld-path=%s/bin/ld.lld" % TOOLS, "-nostdlib"]

def _declare_file(ctx, name, text = None):
    file = ctx.actions.declare_file("%s/%s" % (ctx.attr.slice, name))
    if text:
        ctx.actions.write(file, text)
    return file

def _prepare_system_libraries(ctx):
    """Returns the linker arguments that precede and follow a library's inputs, and the files that they refer to."""
    api = SLICES[ctx.attr.slice]["min_os"]
    if NDK:
        directory = "%s/%s" % (get_android_paths(ctx.attr.slice).ndk_libraries, api)
        return struct(leading_arguments = ["-L" + directory, directory + "/crtbegin_so.o"], trailing_arguments = [directory + "/crtend_so.o"], inputs = [])
    stubs = ctx.actions.declare_directory(ctx.attr.slice + "/system")
    script = ctx.file._android_stubs
    table = ctx.file._android_symbols
    ctx.actions.run(
        executable = PYTHON[0],
        arguments = PYTHON[1:] + [script.path, table.path, api, stubs.path, CLANG] + _get_link_flags(ctx),
        inputs = [script, table] + ctx.files.identity,
        outputs = [stubs],
        mnemonic = "Stubs",
    )
    return struct(leading_arguments = ["-L" + stubs.path, stubs.path + "/note.o"], trailing_arguments = [], inputs = [stubs])

def _run_objcopy(ctx, flag, unstripped, output):
    ctx.actions.run(
        executable = TOOLS + "/bin/llvm-objcopy-21",
        arguments = [flag, unstripped.path, output.path],
        inputs = [unstripped] + ctx.files.identity,
        outputs = [output],
        mnemonic = "Strip",
    )

def _link_library(ctx, system, output, exports, inputs):
    """Links once, so that `output` and the returned file of debug symbols have the same build ID."""
    script = _declare_file(ctx, output.basename + ".map", "{ global: %s; local: *; };\n" % "; ".join(exports))
    unstripped = _declare_file(ctx, "unstripped/" + output.basename)
    ctx.actions.run(
        executable = CLANG,
        arguments = _get_link_flags(ctx) + [
            "-shared",
            "-Wl,-soname,%s,--version-script=%s" % (output.basename, script.path),
            "-Wl,--no-undefined-version,-z,defs,-z,noexecstack,-z,relro,-z,now,-Bsymbolic",
            "-Wl,--gc-sections,--icf=safe,--build-id=sha1,--as-needed,--error-limit=0",
            # Before API 23, the system reads only the older hash table.
            "-Wl,--hash-style=both,-z,max-page-size=16384,-z,common-page-size=16384",
            "-o",
            unstripped.path,
        ] + ["-Wl,-u," + name for name in exports] +
                    system.leading_arguments + [file.path for file in inputs] + [get_android_paths(ctx.attr.slice).libgcc] + _SYSTEM_LIBRARIES + system.trailing_arguments,
        inputs = inputs + [script] + system.inputs + ctx.files.identity,
        outputs = [unstripped],
        mnemonic = "Link",
        progress_message = "Linking %{output}",
    )
    if ctx.var.get("symbols") == "keep":
        ctx.actions.symlink(output = output, target_file = unstripped)
    else:
        _run_objcopy(ctx, "--strip-all", unstripped, output)
    debug_symbols = _declare_file(ctx, output.basename + ".dbg")
    _run_objcopy(ctx, "--only-keep-debug", unstripped, debug_symbols)
    return debug_symbols

def _link_alias(ctx, system, library, alias, table, functions):
    jump = _JUMPS[SLICES[ctx.attr.slice]["cpu"]]
    lines = [".text", ".balign 4"]
    if SLICES[ctx.attr.slice]["cpu"] == "armv7":
        lines.append(".arm")
    for name in alias["exports"]:
        lines.append(".globl {0}; .type {0}, %function; {0}: ".format(name) + jump.format(table = table, index = functions.index(name)))
    output = _declare_file(ctx, alias["file"])
    _link_library(ctx, system, output, alias["exports"], [_declare_file(ctx, alias["file"] + ".s", "\n".join(lines) + "\n"), library.output])
    return output

def _compile_classes(ctx):
    jar = _declare_file(ctx, "classes.jar")
    script = ctx.file._classes
    ctx.actions.run(
        executable = PYTHON[0],
        arguments = PYTHON[1:] + [script.path, TOOLS + "/lib/jvm/bin/javac", jar.path] + [file.path for file in ctx.files.java],
        inputs = [script] + ctx.files.java + ctx.files.identity,
        outputs = [jar],
        mnemonic = "Javac",
    )
    return jar

def link_android(ctx, library):
    """Links `library`. Returns its aliases, its debug symbols and, if there are Java sources, classes.jar."""
    system = _prepare_system_libraries(ctx)
    exports = library.exports
    inputs = library.archives
    functions = sorted({name: None for alias in library.aliases for name in alias["exports"]})

    # The name includes a hash of `functions`, so an alias from another build fails to load instead of calling the
    # wrong functions.
    table = "%s_functions_%x" % (library.name, hash(" ".join(functions)) & 0xffffffff)
    if functions:
        text = '.section .data.rel.ro, "aw"\n.balign 8\n.globl {0}\n.type {0}, %object\n{0}:\n'.format(table)
        entries = "".join([".dc.a %s\n" % name for name in functions])
        exports = exports + [table]
        inputs = [_declare_file(ctx, "functions.s", text + entries)] + inputs
    debug_symbols = _link_library(ctx, system, library.output, exports, inputs)
    aliases = [_link_alias(ctx, system, library, alias, table, functions) for alias in library.aliases]
    return aliases + [debug_symbols] + ([_compile_classes(ctx)] if ctx.files.java else [])
