"""Rules for the requirements of Android's loader and of Google Play on shared libraries."""

import posixpath
import re
from collections.abc import Iterator

from tflite_forge.audit import policy
from tflite_forge.audit.context import AuditContext, has_api_exports, is_exported_by_any
from tflite_forge.audit.findings import Finding, create_skip_note
from tflite_forge.binary.tree import Binary
from tflite_forge.core.command import FORGE
from tflite_forge.core.errors import format_truncated_list
from tflite_forge.platforms.android import ABIS, DEFAULT_ABIS, MIN_API_LEVEL
from tflite_forge.platforms.base import normalize_arch

PAGE_SIZE = 16384
LARGE_PAGE_ARCHES = ("aarch64", "x86_64")
ANDROID_ABI_DIRECTORY = re.compile(r"(?i)(\.(apk|aab|aar)/(.*/)?lib|/jni|/jniLibs|/android(/libs)?)/[^/]+$")


def _find_shared_libraries(context: AuditContext) -> list[Binary]:
    return [
        binary
        for binary in context.tree.binaries
        if binary.facts.platform == "android" and not binary.facts.is_static
    ]


def _select_replacement_advice(binary: Binary, fallback_advice: str) -> str:
    """Advise `build-android` if its default output can replace `binary`, or else return `fallback_advice`."""
    if has_api_exports(binary.facts) and ABIS.get(binary.facts.arch) in DEFAULT_ABIS:
        return f"use the library from `{FORGE} build-android --gpu`"
    return fallback_advice


def check_page_alignment(context: AuditContext) -> Iterator[Finding]:
    for binary in _find_shared_libraries(context):
        facts = binary.facts
        if facts.arch not in LARGE_PAGE_ARCHES:
            continue
        if facts.load_alignment < PAGE_SIZE:
            problem = f"is aligned to {facts.load_alignment / 1024:g} KB, not 16 KB"
        elif (facts.relro_alignment or PAGE_SIZE) < PAGE_SIZE:
            problem = "has a RELRO segment that is not aligned to 16 KB, and shares a page with writable data"
        else:
            continue
        advice = _select_replacement_advice(binary, "use a build that is aligned to 16 KB")
        yield Finding(
            "page-alignment",
            "error",
            binary.path,
            f"{binary.name} for {facts.arch} {problem}. "
            "Google Play rejects it, and devices with 16 KB pages cannot load it.",
            "Link the library with -Wl,-z,max-page-size=16384,-z,common-page-size=16384 "
            f"or NDK r28 or later, or {advice}.",
        )


def check_apk_alignment(context: AuditContext) -> Iterator[Finding]:
    for binary in _find_shared_libraries(context):
        is_in_apk = (context.tree.find_containing_archive(binary.path) or "").endswith(".apk")
        offset = binary.zip_offset or 0
        if is_in_apk and binary.facts.arch in LARGE_PAGE_ARCHES and offset % PAGE_SIZE:
            yield Finding(
                "apk-alignment",
                "warning",
                binary.path,
                f"{binary.name} is stored uncompressed at offset {offset} of the APK, "
                "not on a 16 KB boundary, so devices with 16 KB pages cannot load it directly from the APK.",
                "Build with Android Gradle Plugin 8.5.1 or later, or run `zipalign -P 16 4`.",
            )


def check_abi_directory(context: AuditContext) -> Iterator[Finding]:
    arch_by_abi = {abi: normalize_arch(abi) for abi in (*ABIS.values(), "armeabi", "riscv64")}
    for binary in context.tree.binaries:
        facts = binary.facts
        abi = posixpath.basename(binary.directory)
        is_android_binary = facts.platform == "android"
        if abi not in arch_by_abi or (is_android_binary and facts.arch == arch_by_abi[abi]):
            continue
        # Desktop projects also have directories named x86_64.
        is_android_directory = abi.startswith("arm") or ANDROID_ABI_DIRECTORY.search(f"/{binary.directory}")
        if not (is_android_binary or is_android_directory):
            continue
        actual_abi = next((name for name, arch in arch_by_abi.items() if arch == facts.arch), None)
        if is_android_binary and actual_abi:
            fix = f"Move the library to {actual_abi}, and put the {abi} build in {abi}."
        else:
            fix = f"Build the library with the NDK for {abi}."
        message = (
            f"{binary.name} is in the directory {abi}, but was built for {binary.target}, "
            "so it will not load."
        )
        yield Finding("abi-folder", "error", binary.path, message, fix)


def check_min_sdk(context: AuditContext) -> Iterator[Finding]:
    libraries = _find_shared_libraries(context)
    min_sdks = {binary: _find_min_sdk(context, binary) for binary in libraries}
    if unchecked_libraries := [binary for binary in libraries if min_sdks[binary] is None]:
        yield _create_unknown_min_sdk_note(unchecked_libraries, libraries)
    for binary, min_sdk in min_sdks.items():
        if min_sdk is not None:
            yield from _check_api_levels(binary, _get_import_levels(binary, libraries), min_sdk)


def _create_unknown_min_sdk_note(unchecked_libraries: list[Binary], libraries: list[Binary]) -> Finding:
    required_levels = {
        binary: max(_get_import_levels(binary, libraries).values(), default=0)
        for binary in unchecked_libraries
    }
    binary, max_level = max(required_levels.items(), key=lambda item: item[1])
    reason = "the app's minSdk is unknown"
    if max_level > MIN_API_LEVEL:
        reason += f", and {binary.name} needs API {max_level}"
    fix = "Pass the app's minSdk with --min-sdk."
    return create_skip_note("min-sdk", binary.path, "The minimum API level", reason, fix)


def _check_api_levels(binary: Binary, import_levels: dict[str, int], min_sdk: int) -> Iterator[Finding]:
    unavailable_symbols = [symbol for symbol, level in import_levels.items() if level > min_sdk]
    unavailable_symbols.sort(key=lambda symbol: (-import_levels[symbol], symbol))
    advice = f"rebuild the library for API level {min_sdk}"
    if min_sdk >= MIN_API_LEVEL:
        advice = _select_replacement_advice(binary, advice)
    if unavailable_symbols:
        listing = format_truncated_list(
            f"{symbol} (API {import_levels[symbol]})" for symbol in unavailable_symbols
        )
        message = (
            f'{binary.name} imports {listing}, so on API {min_sdk} it fails with "cannot locate symbol".'
        )
        fix = f"Raise minSdk to {import_levels[unavailable_symbols[0]]}, or {advice}."
        yield Finding("min-sdk", "error", binary.path, message, fix)
    elif int(binary.facts.min_os or 0) > max(min_sdk, MIN_API_LEVEL):
        message = (
            f"{binary.name} was built for API {binary.facts.min_os}, above minSdk {min_sdk}, "
            "although none of its imports is known to require that level."
        )
        fix = f"Test the library on API {min_sdk}, or {advice}."
        yield Finding("min-sdk", "warning", binary.path, message, fix)


def _get_import_levels(binary: Binary, libraries: list[Binary]) -> dict[str, int]:
    """Return the API level of each import of `binary` that the system must provide, if the level is known.

    Weak imports, and imports that a dependency among `libraries` exports, are omitted.
    """
    system_policy = policy.load_system_policy()
    facts = binary.facts
    levels = {
        symbol: int(level)
        for level, symbols in system_policy.android_imports.items()
        for symbol in symbols
        if symbol in facts.undefined
    }
    for symbol, version in facts.import_versions.items():
        if version in system_policy.android_versions:
            levels[symbol] = system_policy.android_versions[version]
    dependencies = [
        library for library in libraries if library.name in facts.needed and library.target == binary.target
    ]
    return {
        symbol: level
        for symbol, level in levels.items()
        if symbol not in facts.weak_imports and not is_exported_by_any(symbol, dependencies)
    }


def _find_min_sdk(context: AuditContext, binary: Binary) -> int | None:
    """Return minSdk from `--min-sdk`, the build's manifest, or an AAR's AndroidManifest.xml, in that order.

    An APK's AndroidManifest.xml is in a binary format, and is not read.
    """
    if context.request.min_sdk is not None:
        return context.request.min_sdk
    declared_levels: list[str] = []
    if build := context.find_build(binary.path):
        declared_levels += build.declared_min_os_versions
    manifest_path = f"{context.tree.find_containing_archive(binary.path)}/AndroidManifest.xml"
    if manifest_path in context.tree.documents:
        declared_levels += re.findall(
            r"minSdkVersion\s*=\s*[\"']([0-9]{1,3})[\"']", context.get_document_text(manifest_path)
        )
    return next((int(level) for level in declared_levels if level.isdecimal()), None)
