"""Rules for desktop libraries whose requirements some systems do not meet."""

import posixpath
import re
from collections.abc import Iterator

from tflite_forge.audit.context import AuditContext, has_api_exports
from tflite_forge.audit.findings import Finding
from tflite_forge.audit.rules.loading import find_glibc_limit
from tflite_forge.binary.tree import Binary
from tflite_forge.core.command import FORGE
from tflite_forge.core.errors import format_truncated_list
from tflite_forge.core.versions import parse_version
from tflite_forge.platforms.base import normalize_arch

VISUAL_CPP_DLL = re.compile(r"(?i)(?:(?:vcruntime|msvcp|concrt)\d+(?:_\d)?(d?)|ucrtbase(d))\.dll")
"""Either group matches the `d` suffix of a debug DLL."""
GLIBCXX_BY_GLIBC = {
    "2.5": "3.4.8",
    "2.12": "3.4.13",
    "2.17": "3.4.19",
    "2.24": "3.4.22",
    "2.27": "3.4.25",
    "2.31": "3.4.28",
    "2.34": "3.4.29",
    "2.35": "3.4.30",
    "2.39": "3.4.33",
}
"""The GLIBCXX version that systems with each glibc version, or a later one, provide."""
WHEEL_PLATFORM_TAG = re.compile(
    r"(?:linux|macosx_(?P<macos>\d+_\d+)|win)[\d_]*?_(?P<arch>x86_64|aarch64|arm64|amd64|universal2)\b"
)


def check_visual_cpp_runtime(context: AuditContext) -> Iterator[Finding]:
    alternative = f"or use `{FORGE} build-windows`"
    for binary in context.tree.binaries:
        if binary.facts.format != "pe" or not has_api_exports(binary.facts):
            continue
        matches = [match for name in binary.facts.needed if (match := VISUAL_CPP_DLL.fullmatch(name))]
        sibling_names = {name.lower() for name in context.tree.list_children(binary.directory or ".")}
        debug_dlls = [match[0] for match in matches if match[1] or match[2]]
        missing_dlls = [match[0] for match in matches if match[0].lower() not in sibling_names]
        if debug_dlls:
            message = (
                f"{binary.name} needs {format_truncated_list(debug_dlls)}, which only Visual Studio installs."
            )
            fix = f"Build the DLL in the Release configuration, {alternative}."
            yield Finding("visual-cpp", "error", binary.path, message, fix)
        elif missing_dlls:
            message = (
                f"{binary.name} needs {format_truncated_list(missing_dlls)}, "
                "which Windows does not include by default."
            )
            fix = f"Ship the Visual C++ Redistributable, {alternative}."
            yield Finding("visual-cpp", "warning", binary.path, message, fix)


def check_libstdcxx_version(context: AuditContext) -> Iterator[Finding]:
    for binary in context.reachable_binaries:
        if binary.facts.platform != "linux":
            continue
        imported_versions = [
            version.removeprefix("GLIBCXX_")
            for version in binary.facts.import_versions.values()
            if re.match(r"GLIBCXX_\d", version)
        ]
        required_version = max(imported_versions, key=parse_version, default="0")
        limit = find_glibc_limit(context, binary)
        available_version = _get_glibcxx_version(limit.version)
        if parse_version(required_version) > parse_version(available_version):
            message = (
                f"{binary.name} needs GLIBCXX_{required_version}, but a system with glibc {limit.version} "
                f"({limit.source}) provides {available_version}."
            )
            fix = "Link the library with -static-libstdc++, or build it on an older system."
            yield Finding("libstdcxx-floor", limit.severity, binary.path, message, fix)


def _get_glibcxx_version(glibc_version: str) -> str:
    candidates = (
        version for version in GLIBCXX_BY_GLIBC if parse_version(version) <= parse_version(glibc_version)
    )
    return GLIBCXX_BY_GLIBC[max(candidates, key=parse_version, default="2.5")]


def check_wheel_tags(context: AuditContext) -> Iterator[Finding]:
    for wheel in sorted(path for path in context.tree.archives if path.endswith(".whl")):
        tag = WHEEL_PLATFORM_TAG.search(posixpath.basename(wheel))
        if not tag:
            continue
        binaries = context.tree.find_binaries_under(wheel)
        for path in dict.fromkeys(binary.path for binary in binaries if binary.facts.kind == "shared"):
            slices = [binary for binary in binaries if binary.path == path]
            if mismatch := _describe_tag_mismatch(tag, slices):
                message = f"{posixpath.basename(path)} {mismatch}, but the wheel's tag is {tag[0]}."
                fix = "Correct the tag in the wheel's file name, or rebuild the library."
                yield Finding("wheel-tag", "error", path, message, fix)


def _describe_tag_mismatch(tag: re.Match[str], slices: list[Binary]) -> str:
    """Describe how a library's `slices` contradict the platform `tag`, or return an empty string."""
    facts_by_arch = {normalize_arch(binary.facts.arch): binary.facts for binary in slices}
    expected_arches = {"aarch64", "x86_64"} if tag["arch"] == "universal2" else {normalize_arch(tag["arch"])}
    if missing_arches := sorted(expected_arches - facts_by_arch.keys()):
        return f"has no code for {missing_arches[0]}"
    if not tag["macos"]:
        return ""
    macos_version = tag["macos"].replace("_", ".")
    if "aarch64" in expected_arches:  # macOS 11 is the first version for arm64.
        macos_version = max(macos_version, "11", key=parse_version)
    for facts in facts_by_arch.values():
        if parse_version(facts.min_os) > parse_version(macos_version):
            return f"needs macOS {facts.min_os}"
    return ""


def check_executable_stack(context: AuditContext) -> Iterator[Finding]:
    for binary in context.reachable_binaries:
        if binary.facts.has_executable_stack and binary.facts.kind == "shared":
            message = f"{binary.name} requests an executable stack, so dlopen fails on glibc 2.41 and newer."
            fix = "Link the library with -Wl,-z,noexecstack, or run `patchelf --clear-execstack` on it."
            yield Finding("executable-stack", "error", binary.path, message, fix)
