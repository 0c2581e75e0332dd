"""Reads a checkout's features from its files. Version numbers are unreliable for forks and later commits."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from tflite_forge.backends.upstream.source import SourceTree
from tflite_forge.core.errors import InputError
from tflite_forge.core.files import is_path_traversal

BAZEL_VERSION_VARIABLE = "USE_BAZEL_VERSION"
LAYOUTS = {
    "tflite/ios": "tflite",
    "tensorflow/lite/ios": "tensorflow/lite",
    "tensorflow/lite/experimental/ios": "tensorflow/lite",
}
"""Maps each path that the iOS package has had to the root package of the corresponding runtime."""
MAX_FILE_BYTES = 4 << 20
PREFERRED_PYTHON_MINOR = 11

_BUILD_FILE_NAMES = ("BUILD.apple", "BUILD.bazel", "BUILD")
_REQUIRED_FILES = ("configure.py", ".bazelrc")
_VERSION_PATTERNS = {
    "tensorflow/tf_version.bzl": r'^TF_VERSION = "([^"]+)"',
    "litert/version.bzl": r'^LITERT_EXPERIMENTAL_VERSION = "([^"]+)"',
}
_VERSION_HEADERS = ("tensorflow/core/public/release_version.h", "tensorflow/core/public/version.h")
_IMPORT_PATTERN = re.compile(r"^\s*(?:try-)?import\s+[\"']?%workspace%/([^\s\"']+)", re.MULTILINE)
_INCLUDE_PATTERN = re.compile(r'^[ \t]*#[ \t]*include[ \t]*"([\w./+-]+)"', re.MULTILINE | re.ASCII)


@dataclass(frozen=True)
class Checkout:
    """A source tree with a recognized layout. All file names are relative to its root."""

    source: SourceTree
    ios_package: str

    @property
    def lite_package(self) -> str:
        return LAYOUTS[self.ios_package]

    @property
    def project_name(self) -> str:
        return "litert" if self.lite_package == "tflite" else "tensorflow"

    def has_file(self, file_name: str) -> bool:
        return (self.source.root / file_name).is_file()

    def read_text(self, file_name: str) -> str:
        """Return the text of `file_name`, or "" if the file does not exist."""
        path = self.source.root / file_name
        if not path.is_file():
            return ""
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(
                f"{path} is larger than {MAX_FILE_BYTES >> 20} MiB.", "Check that it is the correct file."
            )
        return path.read_text(encoding="utf-8-sig", errors="surrogateescape")

    def read_code(self, file_name: str) -> str:
        """Return the text of a Starlark, Python or rc file, without its comment lines."""
        return re.sub(r"(?m)^[ \t]*#.*", "", self.read_text(file_name))

    @cached_property
    def bazel_version(self) -> str:
        """The version that Bazelisk would use: USE_BAZEL_VERSION, or else the first line of .bazelversion."""
        override = os.environ.get(BAZEL_VERSION_VARIABLE, "").strip()
        version = override or self.read_code(".bazelversion").strip().partition("\n")[0].strip()
        if not re.fullmatch(r"[0-9]{1,2}\.[0-9]{1,2}\.[0-9]{1,2}(rc[0-9]{1,2})?", version):
            origin = (
                BAZEL_VERSION_VARIABLE if override else f"The .bazelversion of {self.source.display_name}"
            )
            raise InputError(
                f"{origin} must be an exact Bazel version, got {version[:40]!r}.",
                f"Set {BAZEL_VERSION_VARIABLE} to an exact version, such as 6.5.0.",
            )
        return version

    @cached_property
    def config_names(self) -> frozenset[str]:
        """The values that `bazel build --config` accepts, from .bazelrc and the files that it imports."""
        config_names: set[str] = set()
        pending_files = [".bazelrc"]
        visited_files = {".bazelrc"}
        while pending_files:
            text = self.read_code(pending_files.pop())
            config_names.update(re.findall(r"(?m)^[ \t]*(?:build|common|always):([\w-]+)", text))
            for imported_file in _IMPORT_PATTERN.findall(text):
                if imported_file not in visited_files and not is_path_traversal(imported_file):
                    visited_files.add(imported_file)
                    pending_files.append(imported_file)
        return frozenset(config_names)

    def find_build_file(self, package: str) -> str:
        """Return the path of the build file of `package`, or "" if it has none."""
        candidates = (f"{package}/{name}" for name in _BUILD_FILE_NAMES)
        return next(filter(self.has_file, candidates), "")

    def has_target(self, label: str) -> bool:
        package, _, name = label.removeprefix("//").partition(":")
        declaration_pattern = rf"\bname\s*=\s*[\"']{re.escape(name)}[\"']"
        return bool(re.search(declaration_pattern, self.read_code(self.find_build_file(package))))

    @cached_property
    def version(self) -> str:
        """The project's version, or "". LiteRT's runtime instead reports the version of its TensorFlow."""
        for file_name, pattern in _VERSION_PATTERNS.items():
            if match := re.search(pattern, self.read_text(file_name), re.MULTILINE):
                return self.source.tag or str(match[1])
        header_text = "".join(map(self.read_text, _VERSION_HEADERS))
        defines: dict[str, str] = dict(
            re.findall(r'(?m)^#define TF_(\w+) +"?([\w.-]*)"?[ \t]*$', header_text)
        )
        components = [defines.get(f"{name}_VERSION", "") for name in ("MAJOR", "MINOR", "PATCH")]
        if all(map(str.isdecimal, components)):
            return ".".join(components) + defines.get("VERSION_SUFFIX", "")
        return self.source.tag

    @property
    def python_version(self) -> str:
        """The version of the Python that newer workspaces download. It must have a requirements lock file."""
        lock_files = self.source.root.glob("requirements_lock_3_*.txt")
        suffixes = [lock_file.stem.rpartition("_")[2] for lock_file in lock_files]
        minor_versions = [int(suffix) for suffix in suffixes if suffix.isdecimal()]
        nearest_minor = min(
            minor_versions,
            key=lambda minor: abs(minor - PREFERRED_PYTHON_MINOR),
            default=PREFERRED_PYTHON_MINOR,
        )
        return f"3.{nearest_minor}"

    def find_transitive_headers(self, entry_headers: Iterable[str]) -> list[str]:
        """Return the existing `entry_headers` and all that they include, also from external repositories."""
        pending_headers = [header for header in entry_headers if self.has_file(header)]
        headers = set(pending_headers)
        while pending_headers:
            for included_header in _INCLUDE_PATTERN.findall(self.read_text(pending_headers.pop())):
                if included_header not in headers and not is_path_traversal(included_header):
                    headers.add(included_header)
                    pending_headers.append(included_header)
        return sorted(headers)


def read_checkout(source: SourceTree) -> Checkout:
    """Detect the layout of `source`. Raise InputError if it is unrecognized or the tree is incomplete."""
    for ios_package, lite_package in LAYOUTS.items():
        checkout = Checkout(source, ios_package)
        if not (checkout.find_build_file(ios_package) and checkout.find_build_file(f"{lite_package}/c")):
            continue
        if missing_files := [name for name in _REQUIRED_FILES if not checkout.has_file(name)]:
            raise InputError(
                f"The checkout {source.display_name} is incomplete: it has no {' or '.join(missing_files)}.",
                "Copy it again, including its hidden files, or download it again.",
            )
        return checkout
    enclosing_root = next((path for path in source.root.parents if (path / "configure.py").is_file()), None)
    suggestion = f" ({enclosing_root})" if enclosing_root else ""
    raise InputError(
        f"{source.display_name} does not have the layout of TensorFlow or LiteRT: "
        f"it has no C API with an iOS package at any of {', '.join(LAYOUTS)}.",
        f"Set --upstream to the root of the checkout{suggestion}, or to a version such as 2.14.1.",
    )
