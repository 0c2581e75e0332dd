"""Building small binaries of every format with the real compiler and linkers. Results are cached per run."""

import functools
import itertools

from tests.support.commands import run_command

DEVICE = "arm64-apple-ios12.0"
ARM_SIMULATOR = "arm64-apple-ios14.0-simulator"
INTEL_SIMULATOR = "x86_64-apple-ios12.0-simulator"
MAC = "arm64-apple-macos11.0"
ANDROID = "aarch64-linux-android21"
LINUX = "x86_64-linux-gnu"
WINDOWS = "x86_64-w64-windows-gnu"

LIBSYSTEM_STUB_TEMPLATE = """--- !tapi-tbd
tbd-version: 4
targets: [ {target} ]
install-name: /usr/lib/libSystem.B.dylib
exports:
  - targets: [ {target} ]
    symbols: [ dyld_stub_binder, _fstat, _mach_absolute_time, _Imported ]
...
"""


def generate_c_source(exported=(), hidden=(), imported=(), no_dead_strip=False, extra_source=""):
    """Return C source that defines the `exported` and `hidden` functions, and calls the `imported` ones."""
    attribute = "__attribute__((used)) " if no_dead_strip else ""
    lines = [f"{attribute}int {name}(void) {{ return 1; }}" for name in exported]
    for name in hidden:
        lines.append(f'__attribute__((visibility("hidden"))) int {name}(void) {{ return 2; }}')
    for name in imported:
        lines.append(f"int {name}(void);")
        lines.append(f"__attribute__((used)) static int call_{name}(void) {{ return {name}(); }}")
    return "\n".join([*lines, extra_source, ""])


class BinaryFactory:
    """Builds binaries with `toolchain` in `output_directory`. Every method returns the output's path."""

    def __init__(self, toolchain, output_directory):
        self._toolchain = toolchain
        self._output_directory = output_directory
        self._counter = itertools.count()

    def allocate_path(self, filename):
        """Return the path of `filename` in a new, empty directory."""
        path = self._output_directory / str(next(self._counter)) / filename
        path.parent.mkdir(parents=True)
        return path

    def write_text_file(self, filename, content):
        path = self.allocate_path(filename)
        path.write_text(content)
        return path

    @functools.cache  # noqa: B019
    def run_tool(self, name, *arguments, output="out", output_flag="-o"):
        path = self.allocate_path(output)
        output_arguments = [output_flag, path] if output_flag.startswith("-") else [f"{output_flag}{path}"]
        run_command(self._toolchain.get_tool(name), *arguments, *output_arguments)
        return path

    @functools.cache  # noqa: B019
    def compile_object(self, source, target=DEVICE, *flags):
        options = ["--no-default-config", f"--target={target}", "-w", "-fno-builtin", "-fno-stack-protector"]
        options.extend(flags)
        if "windows" not in target:
            options.append("-fPIC")
        return self.run_tool("clang", *options, "-c", self.write_text_file("code.c", source), output="code.o")

    @functools.cache  # noqa: B019
    def create_archive(self, *members, archive_format="darwin"):
        path = self.allocate_path("lib.a")
        run_command(self._toolchain.get_tool("llvm-ar"), f"--format={archive_format}", "qcs", path, *members)
        return path

    def create_fat_binary(self, *slices):
        return self.run_tool("lipo", "-create", *slices, output_flag="-output")

    def link_macho(self, source, *flags, target=DEVICE):
        """Link `source` with Apple's ld. The output is an executable unless `flags` has -dylib or -r."""
        arch, _, os_and_version, *variant = target.split("-")
        platform = "-".join([os_and_version.rstrip("0123456789."), *variant])
        version_flags = ["-platform_version", platform, os_and_version.lstrip("macios"), "17.0"]
        stubs = [] if "-r" in flags else [self._write_libsystem_stub(f"{arch}-{platform}")]
        return self.run_tool(
            "ld", "-arch", arch, *version_flags, self.compile_object(source, target), *stubs, *flags
        )

    @functools.cache  # noqa: B019
    def _write_libsystem_stub(self, target):
        return self.write_text_file("libSystem.tbd", LIBSYSTEM_STUB_TEMPLATE.format(target=target))

    def link_ios_executable(self, *flags, extra_source=""):
        return self.link_macho(f"int main(void) {{ return 0; }}\n{extra_source}", *flags)

    def link_elf_library(self, source, *flags, target=LINUX, name="lib.so"):
        object_path = self.compile_object(source, target)
        return self.run_tool("ld.lld", "-shared", "-soname", name, object_path, *flags, output=name)

    def link_versioned_stub(self, name, version, symbol, target=LINUX):
        """Link a stub of the system library `name`, which exports `symbol` at `version`."""
        script = self.write_text_file("versions", f"{version} {{ global: {symbol}; }};")
        return self.link_elf_library(
            generate_c_source([symbol]), "--version-script", script, target=target, name=name
        )

    def link_android_library(self, source, *flags, target=ANDROID, name="lib.so", page_size=16384):
        libc = self.link_elf_library(generate_c_source(["malloc"]), target=target, name="libc.so")
        return self.link_elf_library(
            source, libc, "-z", f"max-page-size={page_size}", *flags, target=target, name=name
        )

    def link_dll(self, source, *flags, target=WINDOWS):
        options = ["/dll", "/noentry", "/nodefaultlib", "/safeseh:no", *flags]
        return self.run_tool(
            "lld-link", *options, self.compile_object(source, target), output="lib.dll", output_flag="/out:"
        )


@functools.cache
def get_shared_factory(toolchain, base_directory):
    return BinaryFactory(toolchain, base_directory / "binary_factory")
