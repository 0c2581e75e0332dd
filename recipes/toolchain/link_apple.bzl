"""Linking for iOS and macOS with Apple's ld, against stubs made from the table of system symbols."""

load("//forge:settings.bzl", "SLICES")
load(":config.bzl", "PYTHON", "TOOLS")

_LD = TOOLS + "/bin/arm64-apple-darwin20.0.0-ld"

# Released SDK versions. The App Store rejects a framework that declares an unknown SDK version.
_SDK_VERSIONS = {"ios": "18.0", "macos": "15.0"}

def _run_python(ctx, script, arguments, inputs, output, mnemonic):
    ctx.actions.run(
        executable = PYTHON[0],
        arguments = PYTHON[1:] + [script.path] + arguments,
        inputs = [script] + inputs + ctx.files.identity,
        outputs = [output],
        mnemonic = mnemonic,
    )

def _run_linker(ctx, output, arguments, inputs, mnemonic = "Link"):
    target = SLICES[ctx.attr.slice]
    version = [target["platform"], target["min_os"], _SDK_VERSIONS[target["system"]]]
    ctx.actions.run(
        executable = _LD,
        arguments = ["-arch", target["cpu"], "-platform_version"] + version + ["-o", output.path] + arguments,
        inputs = inputs + ctx.files.identity,
        outputs = [output],
        env = {"ZERO_AR_DATE": "1"},
        mnemonic = mnemonic,
        progress_message = "Linking %{output}",
    )

def _generate_stubs(ctx):
    target = SLICES[ctx.attr.slice]
    sdk = ctx.actions.declare_directory(ctx.attr.slice + "/sdk")
    arguments = [ctx.file._system_symbols.path, "%s-%s" % (target["cpu"], target["platform"]), sdk.path]
    _run_python(ctx, ctx.file._stubs, arguments, [ctx.file._system_symbols], sdk, "SystemStubs")
    return sdk

def _get_system_flags(sdk, library):
    """Returns the linker flags for the podspec's libraries and frameworks, and those that Clang adds to every link."""
    flags = ["-syslibroot", sdk.path, "-lSystem", "-lobjc"] + ["-l" + name for name in library.libraries]
    for name in library.frameworks:
        flags += ["-framework", name]
    for name in library.weak_frameworks:
        flags += ["-weak_framework", name]
    return flags

def _write_export_list(ctx, library):
    export_list = ctx.actions.declare_file("%s/%s.exports" % (ctx.attr.slice, library.name))
    ctx.actions.write(export_list, "".join(["_%s\n" % name for name in library.exports]))
    flags = ["-exported_symbols_list", export_list.path]
    for name in library.exports:
        flags += ["-u", "_" + name]
    return flags, export_list

def _prelink_library(ctx, library):
    """Links `library` into one object whose only global symbols are its exports. It copies the core code that it uses."""
    flags, export_list = _write_export_list(ctx, library)
    unmarked = ctx.actions.declare_file("%s/%s.unmarked" % (ctx.attr.slice, library.name))
    _run_linker(ctx, unmarked, ["-r"] + flags + [archive.path for archive in library.archives], library.archives + [export_list])
    _run_python(ctx, ctx.file._mark_exports, [unmarked.path, library.output.path], [unmarked], library.output, "MarkExports")

def _link_dylib(ctx, library, output, sdk, core):
    flags, export_list = _write_export_list(ctx, library)
    if SLICES[ctx.attr.slice]["system"] == "ios":
        flags += ["-install_name", "@rpath/{0}.framework/{0}".format(library.name)]
    else:
        flags += ["-install_name", "@rpath/" + library.output.basename, "-adhoc_codesign"]
    flags += ["-dylib", "-dead_strip", "-headerpad", "400", "-current_version", "1", "-compatibility_version", "1"]

    # The core comes before the archives, so that its C functions are imported and not copied.
    inputs = core + library.archives
    flags += [file.path for file in inputs] + _get_system_flags(sdk, library) + ["-dead_strip_dylibs"]
    _run_linker(ctx, output, flags, inputs + [export_list, sdk])

def _strip_symbols(ctx, unstripped, output):
    """Removes the local symbols. CocoaPods and Flutter's template embed a framework without stripping it."""
    if ctx.var.get("symbols") == "keep":
        ctx.actions.symlink(output = output, target_file = unstripped)
        return
    ctx.actions.run(
        executable = TOOLS + "/bin/llvm-objcopy-21",
        arguments = ["--strip-debug", "--discard-all", unstripped.path, output.path],
        inputs = [unstripped] + ctx.files.identity,
        outputs = [output],
        mnemonic = "Strip",
    )

def _extract_debug_symbols(ctx, library, unstripped):
    """Returns the DWARF file of a dSYM. It has function names, and line numbers if the code was compiled with -g."""
    output = ctx.actions.declare_file(library.output.basename + ".dwarf", sibling = library.output)
    ctx.actions.run(
        executable = TOOLS + "/bin/dsymutil-21",
        arguments = ["--flat", "--quiet", "--no-swiftmodule-timestamp", "-o", output.path, unstripped.path],
        inputs = [unstripped] + library.archives + ctx.files.identity,
        outputs = [output],
        mnemonic = "DebugSymbols",
    )
    return output

def _link_check_apps(ctx, libraries, sdk, app):
    """Links `app` as a Release and as a Debug build, because dead stripping hides undefined symbols in removed code."""
    inputs = app + [library.output for library in libraries]
    flags = ["-all_load"] + [file.path for file in inputs]
    for library in libraries:
        flags += _get_system_flags(sdk, library)
    apps = []
    for name, extra_flags in [("app", ["-dead_strip"]), ("debug-app", [])]:
        apps.append(ctx.actions.declare_file("%s/%s" % (ctx.attr.slice, name)))
        _run_linker(ctx, apps[-1], flags + extra_flags, inputs + [sdk], mnemonic = "LinkCheck")
    return apps

def link_apple(ctx, libraries, app):
    """Links each library, then an app with all of them. Returns the apps and any debug symbols."""
    sdk = _generate_stubs(ctx)
    symbols = []
    for index, library in enumerate(libraries):
        core = [libraries[0].output] if index else []
        if ctx.attr.linkage == "static":
            _prelink_library(ctx, library)
        elif SLICES[ctx.attr.slice]["system"] == "ios":
            unstripped = ctx.actions.declare_file("%s/unstripped/%s" % (ctx.attr.slice, library.name))
            _link_dylib(ctx, library, unstripped, sdk, core)
            _strip_symbols(ctx, unstripped, library.output)
            symbols.append(_extract_debug_symbols(ctx, library, unstripped))
        else:
            _link_dylib(ctx, library, library.output, sdk, core)
    return _link_check_apps(ctx, libraries, sdk, app) + symbols
