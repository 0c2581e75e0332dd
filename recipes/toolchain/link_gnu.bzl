"""Linking for Linux and Windows with LLD. The C++ runtime is linked statically."""

load("//forge:settings.bzl", "SLICES")
load(":config.bzl", "CLANG", "TOOLS", "get_driver_flags", "get_gcc_paths", "get_sanitizer_flags")

def _run_linker(ctx, outputs, arguments, inputs):
    gcc_paths = get_gcc_paths(ctx.attr.slice)
    ctx.actions.run(
        executable = CLANG,
        arguments = ["--driver-mode=g++"] + get_driver_flags(ctx.attr.slice) + [
            "-fuse-ld=lld",
            "--ld-path=%s/bin/ld.lld" % TOOLS,
            "--sysroot=" + gcc_paths.sysroot,
            "-B" + gcc_paths.gcc,
            "-L" + gcc_paths.gcc,
            "-B%s/usr/lib" % gcc_paths.sysroot,
            "-L%s/usr/lib" % gcc_paths.sysroot,
            "--rtlib=libgcc",
            "-stdlib=libstdc++",
            "-static-libgcc",
            "-static-libstdc++",
            "-Wl,--gc-sections",
            "-o",
            outputs[0].path,
        ] + ([] if ctx.var.get("symbols") == "keep" else ["-s"]) + get_sanitizer_flags(ctx) + arguments,
        inputs = inputs + ctx.files.identity,
        outputs = outputs,
        mnemonic = "Link",
        progress_message = "Linking %{output}",
    )

def _write_exports_file(ctx, library, suffix, text):
    file = ctx.actions.declare_file("%s/%s.%s" % (ctx.attr.slice, library.name, suffix))
    ctx.actions.write(file, text)
    return file

def _get_input_arguments(library):
    return ["-Wl,-u," + name for name in library.exports] + [archive.path for archive in library.archives]

def _link_shared_object(ctx, library):
    script = _write_exports_file(ctx, library, "map", "{ global: %s; local: *; };\n" % "; ".join(library.exports))
    flags = [
        "-shared",
        "-Wl,-soname," + library.output.basename,
        "-Wl,--version-script=" + script.path,
        "-Wl,--no-undefined-version,-z,noexecstack,-z,relro,-z,now,--icf=safe,--build-id=sha1,--as-needed",
        "-Wl,-z,undefs" if get_sanitizer_flags(ctx) else "-Wl,-z,defs",  # A sanitizer's runtime is in the program.
    ] + ["-Wl,-rpath," + path for path in library.run_paths]
    _run_linker(ctx, [library.output], flags + _get_input_arguments(library) + ["-lpthread", "-ldl"], library.archives + [script])
    return []

def _link_dll(ctx, library):
    text = "LIBRARY %s\nEXPORTS\n%s\n" % (library.output.basename, "\n".join(library.exports))
    definition = _write_exports_file(ctx, library, "def", text)
    import_library = ctx.actions.declare_file("%s/%s.lib" % (ctx.attr.slice, library.name))
    flags = ["-shared", "-static", definition.path, "-Wl,--no-insert-timestamp,--out-implib=" + import_library.path]
    _run_linker(ctx, [library.output, import_library], flags + _get_input_arguments(library) + ["-lpthread"], library.archives + [definition])
    return [import_library]

def link_gnu(ctx, libraries):
    """Links each of `libraries`. Returns the import libraries, which only Windows has."""
    link = _link_dll if SLICES[ctx.attr.slice]["system"] == "windows" else _link_shared_object
    return [file for library in libraries for file in link(ctx, library)]

def run_smoke_test(ctx, library, program):
    """Links the recipe's test program with a Linux library and runs it. Returns the file that it writes."""
    executable = ctx.actions.declare_file(ctx.attr.slice + "/smoke")
    inputs = program + [library.output]
    _run_linker(ctx, [executable], [file.path for file in inputs], inputs)
    report = ctx.actions.declare_file(ctx.attr.slice + "/smoke.txt")
    ctx.actions.run(
        executable = executable,
        arguments = [report.path] + [file.path for file in ctx.files.smoke_data],
        inputs = [library.output] + ctx.files.smoke_data,
        outputs = [report],
        env = {"LD_LIBRARY_PATH": library.output.dirname},
        mnemonic = "SmokeTest",
        progress_message = "Running the smoke test",
    )
    return report
