"""Compiles and links for a single Apple target, with the tools and link stubs that a build uses."""

import re
import subprocess
import sys

from tests.support.commands import CHECKOUT, run_command

APPLE = CHECKOUT / "recipes/toolchain/apple"
TABLE = APPLE / "system-symbols.toml"

# The minimum OS version that a build can request, by target. The arm64 simulator requires iOS 14.
MIN_OS_VERSIONS = {
    "arm64-ios": "12.0",
    "arm64-ios-simulator": "14.0",
    "x86_64-ios-simulator": "12.0",
    "arm64-macos": "11.0",
    "x86_64-macos": "11.0",
}
TARGETS = list(MIN_OS_VERSIONS)


def write_stubs(table, target, output_directory):
    command = [sys.executable, "-I", APPLE / "stubs.py", table, target, output_directory]
    return subprocess.run(command, capture_output=True, text=True)


class CrossCompiler:
    def __init__(self, toolchain, target, directory):
        self.toolchain = toolchain
        self.target = target
        self.directory = directory
        self.cpu, self.platform = target.split("-", 1)

    def run_clang(self, *arguments):
        triple = re.sub(r"-(ios|macos)", rf"-apple-\g<1>{MIN_OS_VERSIONS[self.target]}", self.target)
        flags = ["--no-default-config", f"--target={triple}", "-nostdlibinc", "-Qunused-arguments"]
        flags += ["-stdlib++-isystem", self.toolchain.libcxx_headers]
        if self.platform == "ios-simulator":
            flags += ["-isystem", APPLE / "simulator"]
        flags += ["-idirafter", self.toolchain.darwin_headers, "-I", APPLE / "include"]
        flags += ["-fobjc-arc", "-Werror=unguarded-availability"]
        return run_command(self.toolchain.get_tool("clang"), *flags, *arguments)

    def write_file(self, name, text):
        (self.directory / name).write_text(text)
        return self.directory / name

    def compile_source(self, source, *flags):
        output = self.directory / f"{source.name}.{self.target}.o"
        self.run_clang("-c", source, "-o", output, *flags)
        return output

    def try_link(self, *arguments, output="app"):
        sdk = self.directory / f"sdk-{self.target}"
        if not sdk.exists():
            assert write_stubs(TABLE, self.target, sdk).returncode == 0
        command = [self.toolchain.get_tool("ld"), "-arch", self.cpu, "-syslibroot", sdk, "-lSystem"]
        command += ["-platform_version", self.platform, MIN_OS_VERSIONS[self.target], "18.0"]
        return subprocess.run(
            [*command, "-o", self.directory / output, *arguments], capture_output=True, text=True
        )

    def link_binary(self, *arguments, output="app"):
        result = self.try_link(*arguments, output=output)
        assert result.returncode == 0, result.stderr
        return self.directory / output
