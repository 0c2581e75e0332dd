"""Access to the pinned tools and sources, unpacked by the host runner."""

import functools
from types import SimpleNamespace

from msgspec.structs import replace

from tests.support.commands import run_command, skip_or_fail
from tests.support.real_files import get_cached_directory
from tflite_forge.backends.upstream.source import DEBIAN_VERSION
from tflite_forge.cache.layout import Cache
from tflite_forge.core.paths import get_data_directory
from tflite_forge.core.progress import Reporter
from tflite_forge.downloads.downloader import Downloader, get_relative_download_path
from tflite_forge.recipe.load import FILENAME, load_recipe, load_shipped_sources, load_toolchain
from tflite_forge.runners import host, unpacking
from tflite_forge.runners.jobs import JobExecutor

UPSTREAM_ONLY_ROOTS = {"googletest": "googletest/src", "ml_dtypes": "ml_dtypes/src"}
"""Directories of the complete tarball that only upstream's tests and upstream's build require."""


class Toolchain:
    def __init__(self):
        if reason := host.find_unsupported_reason():
            skip_or_fail(f"the pinned toolchain ({reason})")
        self._cache = Cache()
        self._pins = load_toolchain()
        self.prefix = self._cache.state / "unpacked" / unpacking.get_tools_directory_name(self._pins)
        apple_sysroot = self.get_source("apple_sysroot")
        self.darwin_headers = apple_sysroot / "include" / "any-darwin-any"
        self.libsystem_stub = apple_sysroot / "darwin" / "libSystem.tbd"
        self.libcxx_headers = apple_sysroot / "include" / "c++" / "v1"

    def get_tool(self, name):
        """Return the path of an LLVM tool such as `clang` or `llvm-nm`, or an Apple tool such as `ld` or
        `lipo`.
        """
        names = [f"arm64-apple-darwin20.0.0-{name}", f"{name}-21", name]
        candidates = (self.prefix / "bin" / filename for filename in names)
        return next(path for path in candidates if path.exists())

    def get_linux_flags(self):
        """Return the `c`, `cxx` and `link` flags that make Clang use the pinned sysroot outside Bazel."""
        root = self.get_source("linux_x86_64_sysroot")
        sysroot = root / "x86_64-conda-linux-gnu" / "sysroot"
        gcc = next(root.glob("lib/gcc/*/*"))
        c_flags = ["--no-default-config", "--target=x86_64-unknown-linux-gnu", f"--sysroot={sysroot}", "-w"]
        headers = [gcc / "include" / "c++", gcc / "include" / "c++" / "x86_64-conda-linux-gnu"]
        link_flags = [
            f"--ld-path={self.get_tool('ld.lld')}",
            f"-B{gcc}",
            f"-L{gcc}",
            "-static-libgcc",
            "-static-libstdc++",
        ]
        return SimpleNamespace(
            c=c_flags,
            cxx=[*c_flags, *(f"-stdlib++-isystem{path}" for path in headers)],
            link=c_flags + link_flags,
        )

    def get_source(self, name):
        """Return the directory of `name`, a toolchain sysroot or an unpatched source of a shipped recipe."""
        if name in self._pins.file.sysroots:
            return self.unpack_source(name, self._pins.file.sysroots[name])
        source = _load_recipe_sources()[name]
        if source.excerpt or source.tool:
            return self.unpack_source(name, replace(source, patches=()))
        return self._extract_tarball(*source.archives)

    def get_complete_source(self, name):
        """Return source `name` including the files that the recipe's excerpt omits.

        This downloads the complete tarball again, so only tests of the `full` tier may call it.
        """
        source = _load_recipe_sources().get(name)
        excerpt = _load_recipe_sources()["tensorflow"].excerpt
        roots = {entry.root for entry in _load_recipe_sources().values() if entry.excerpt} | set(
            UPSTREAM_ONLY_ROOTS.values()
        )
        patterns = ["--wildcards", "--no-wildcards-match-slash", *(f"*/third_party/{root}" for root in roots)]
        return self._extract_tarball(excerpt.tarball, *patterns) / (
            source.root if source else UPSTREAM_ONLY_ROOTS[name]
        )

    def get_released_source(self, name="tensorflow"):
        """Return a complete source tree of the 2.14.1 recipe.

        Its TensorFlow contains test data, which Chromium's copy omits.
        """
        return self._extract_tarball(*load_shipped_sources("tensorflow-lite", DEBIAN_VERSION)[name].archives)

    def download_archive(self, archive):
        Downloader(self._cache.downloads, self._create_jobs().fetch_with_apt).fetch_all([archive], Reporter())
        return self._cache.downloads / get_relative_download_path(archive)

    def _extract_tarball(self, archive, *options):
        def populate(directory):
            strip = f"--strip-components={archive.strip}"
            run_command(
                "tar",
                "-xf",
                self.download_archive(archive),
                strip,
                "--no-same-owner",
                *options,
                cwd=directory,
            )

        return get_cached_directory(f"source-{archive.file}", populate)

    def _create_jobs(self):
        return JobExecutor(self._cache, host.HostRunner(self._cache), Reporter())

    def unpack_source(self, name, source):
        description = unpacking.describe_source(name, source, self._pins.directory)
        directory = self._cache.state / "unpacked" / description["folder"]
        if not (directory.exists() and (self.prefix / "identity").exists()):
            jobs = self._create_jobs()
            with jobs.open_job_directory("tests") as job:
                jobs.download_inputs(self._pins, [source])
                job_spec = {"sources": [description], "copies": {}, "arguments": []}
                jobs.run_driver("tests", job, self._pins, job_spec, network=False)
        return directory


@functools.cache
def _load_recipe_sources():
    recipes = [load_recipe(path.parent.name) for path in get_data_directory("recipes").glob(f"*/{FILENAME}")]
    return {name: source for recipe in recipes for name, source in recipe.file.sources.items()}
