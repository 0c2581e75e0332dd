"""Compiles upstream's tests against the archives of the Linux build with AddressSanitizer."""

import os
import re
from concurrent.futures import ThreadPoolExecutor

from tests.support.commands import run_command
from tests.support.fixtures import SANITIZED_BUILD
from tests.support.sample import read_logged_actions
from tflite_forge.cache.layout import Cache
from tflite_forge.core.files import remove_tree

SANITIZER_FLAG = "-fsanitize=address"
WORK_DIRECTORY = "work/tensorflow-lite-linux-x86_64"
GOOGLETEST = ("googletest/src/gtest-all.cc", "googlemock/src/gmock-all.cc")


def create_pool():
    return ThreadPoolExecutor(len(os.sched_getaffinity(0)))


def capture_sanitized_compile_flags(build, directory):
    """Build with AddressSanitizer, and return the flags with which Bazel compiled the XNNPACK delegate."""
    log = directory / "actions.json"
    remove_tree(Cache().state / WORK_DIRECTORY)  # Bazel logs only the actions that it reruns.
    build(*SANITIZED_BUILD, f"--execution_log_json_file={log}")
    (arguments,) = (
        action["commandArgs"]
        for action in read_logged_actions(log)
        if action["listedOutputs"][-1].endswith("/xnnpack_delegate.o")
    )
    assert SANITIZER_FLAG in arguments
    arguments = arguments[: arguments.index("-fno-exceptions")]
    dropped_indices = {
        index + offset
        for index, argument in enumerate(arguments)
        if argument == "-MF"
        for offset in (-1, 0, 1)
    }
    return [argument for index, argument in enumerate(arguments) if index not in dropped_indices]


class UpstreamCompiler:
    def __init__(self, toolchain, command, directory, precompiled_headers=()):
        self.tensorflow = toolchain.get_complete_source("tensorflow")
        self.directory = directory
        self.execution_root = next((Cache().state / WORK_DIRECTORY / "output/execroot").glob("_*"))
        self.abseil = toolchain.get_complete_source("abseil")
        self.flatbuffers = toolchain.get_complete_source("flatbuffers")
        self.googletest = toolchain.get_complete_source("googletest")
        includes = [
            self.abseil,
            self.tensorflow,
            self.tensorflow / "third_party/xla",
            self.tensorflow / "third_party/xla/third_party/tsl",
            toolchain.get_source("fp16") / "include",
            toolchain.get_source("flatbuffers") / "include",
            *(
                self.googletest / name / leaf
                for name in ("googletest", "googlemock")
                for leaf in ("", "include")
            ),
        ]
        test_flags = ["-O0", "-msse4.2", "-fno-sanitize=address"]  # Only the library is sanitized.
        self._command = [
            command[0],
            f"-iquote{directory}",
            *command[1:],
            *test_flags,
            *(f"-idirafter{path}" for path in includes),
        ]
        self._linker = [toolchain.get_tool("clang++"), *toolchain.get_linux_flags().link, SANITIZER_FLAG]
        # A build with other flags would overwrite the archives in Bazel's output directory.
        self._archives = [
            archive.copy(directory / f"{index}-{archive.name}")
            for index, archive in enumerate(self.execution_root.glob("bazel-out/*-ST-*/bin/**/lib*.a"))
        ]
        header = directory / "common.h"
        header.write_text("".join(f"#include <{name}>\n" for name in precompiled_headers))
        self.header_flags = ["-include-pch", self.compile_source(header, "-xc++-header")]

    def compile_source(self, source, *flags, name_prefix=""):
        output = self.directory / (re.sub(r"\W", "_", "/".join([name_prefix, *source.parts[-4:]])) + ".o")
        run_command(*self._command, *flags, "-c", source, "-o", output, cwd=self.execution_root)
        return output

    def compile_archive(self, pool, sources, sources_with_header=()):
        jobs = [
            pool.submit(self.compile_source, source, *self.header_flags) for source in sources_with_header
        ]
        sources = [*sources, *(self.googletest / name for name in GOOGLETEST)]
        jobs += [pool.submit(self.compile_source, source) for source in sources]
        run_command("ar", "rcs", self.directory / "support.a", *(job.result() for job in jobs))
        return self.directory / "support.a"

    def link_program(self, name, *inputs):
        """Link `inputs` into program `name`. If a symbol has two definitions, the linker uses the first."""
        flags = ["-lpthread", "-ldl", "-Wl,--gc-sections,--allow-multiple-definition"]
        run_command(*self._linker, *inputs, *self._archives, *flags, "-o", self.directory / name)
        return self.directory / name
