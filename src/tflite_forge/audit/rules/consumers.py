"""Rules for the requirements, other than symbols, of the consumer that `--profile` selects."""

import posixpath
from collections.abc import Iterator

from tflite_forge.audit import policy, structs
from tflite_forge.audit.context import (
    AuditContext,
    find_framework,
    get_slice_system,
    group_binaries,
    has_interpreter,
    is_exported_by_any,
)
from tflite_forge.audit.findings import Finding, Severity, create_skip_note
from tflite_forge.audit.policy import OptionsStruct, Profile
from tflite_forge.audit.rules.pods import read_podspecs
from tflite_forge.binary.tree import Binary
from tflite_forge.core.command import FORGE
from tflite_forge.core.errors import format_truncated_list
from tflite_forge.core.versions import parse_version

TYPE_HEADER_NAMES = ("c_api_types.h", "tflite_types.h", "common.h", "c_api.h")
MISSING_HEADERS_FIX = "Audit the framework, AAR or directory that contains the headers."


def collect_header_names(profile: Profile) -> set[str]:
    """Return the names of the header files that these rules read for `profile`."""
    included_names = (posixpath.basename(path) for paths in profile.headers.values() for path in paths)
    return {*included_names, *TYPE_HEADER_NAMES, *structs.OPTIONS_HEADER_NAMES}


def _is_in_app(binary: Binary) -> bool:
    return any(suffix in binary.path for suffix in (".app/", ".apk/", ".aab/"))


def _find_standalone_runtimes(context: AuditContext, system: str) -> list[Binary]:
    """Return the runtimes for `system` that are not yet part of a built app."""
    return [
        binary
        for binary in context.tree.binaries
        if get_slice_system(binary.facts) == system and has_interpreter(binary) and not _is_in_app(binary)
    ]


def check_pinned_version(context: AuditContext) -> Iterator[Finding]:
    profile = context.request.profile
    if not profile or not profile.pinned:
        return
    runtimes = _find_standalone_runtimes(context, "ios")
    if not runtimes:
        return
    pin = profile.pinned
    build = context.find_build(runtimes[0].path)

    pod_versions = {
        spec.path: next(iter(spec.list_values("version")), None)
        for spec in read_podspecs(context)
        if spec.name == pin.pod
    }
    if not pod_versions and build:
        pod_versions = {build.directory: build.manifest.pod_version or build.manifest.runtime_version}
    is_fatal = bool(pod_versions) and not (pin.dropped_by_install and build)
    if not pod_versions:
        pod_versions = {runtimes[0].path: context.request.runtime_version or None}

    constraint = f"{profile.title} pins the pod {pin.pod} at {pin.version}"
    if pin.through:
        constraint += f", through {pin.through}"
    alternative = (
        f"use `{FORGE} install`" if pin.dropped_by_install else "vendor the frameworks in the plugin"
    )
    fix = f"Build with --pod-version {pin.version}, or {alternative}, which removes the dependency."
    for path, version in pod_versions.items():
        if not isinstance(version, str):
            reason = f"{constraint}, and no podspec among the inputs declares a literal version"
            yield create_skip_note("consumer-version", path, "The pod's version", reason, fix)
        elif parse_version(version) != parse_version(pin.version) or "-" in version:
            message = f"{constraint}, but this is {version}, so CocoaPods finds no compatible version."
            yield Finding("consumer-version", "error" if is_fatal else "warning", path, message, fix)


def check_headers(context: AuditContext) -> Iterator[Finding]:
    profile = context.request.profile
    if not profile:
        return
    for system in profile.headers:
        if runtimes := _find_standalone_runtimes(context, system):
            yield from _check_system_headers(context, profile, system, runtimes[0])


def _check_system_headers(
    context: AuditContext, profile: Profile, system: str, runtime: Binary
) -> Iterator[Finding]:
    framework = find_framework(runtime)
    is_ios = system == "ios"
    header_paths = [path for path in context.find_documents(".h") if (".framework/" in path) == is_ios]
    if not header_paths and not (framework and context.tree.is_scanned(framework)):
        item = f"The list of headers that {profile.title} includes"
        reason = "the inputs contain no header"
        yield create_skip_note("consumer-header", runtime.path, item, reason, MISSING_HEADERS_FIX)
        return

    unversioned_paths = [f"/{path}".replace("/Versions/A/", "/") for path in header_paths]
    missing_items = [
        name
        for name in profile.headers[system]
        if not any(path.endswith(f"/{name}") for path in unversioned_paths)
    ]
    code = "".join(structs.strip_comments(context.get_document_text(path)) for path in header_paths)
    missing_items += [f"a declaration of {name}" for name in profile.declarations if name not in code]
    if missing_items:
        version_hint = f" ({profile.pinned.version} or newer)" if profile.pinned else ""
        yield Finding(
            "consumer-header",
            "error",
            framework or runtime.path,
            f"{profile.title} will not compile for {system}: "
            f"the headers do not include {format_truncated_list(missing_items)}.",
            f"Use the runtime that the plugin was written for{version_hint}, with that runtime's headers.",
        )


def check_optional_delegates(context: AuditContext) -> Iterator[Finding]:
    """Warn about delegates that the consumer can create and no binary provides.

    The delegates in `--features` are required, so `symbol-missing` reports those.
    """
    profile = context.request.profile
    if not profile:
        return
    runtimes = filter(has_interpreter, context.reachable_binaries)
    for system, system_runtimes in group_binaries(
        runtimes, lambda binary: get_slice_system(binary.facts)
    ).items():
        system_binaries = [
            binary for binary in context.reachable_binaries if get_slice_system(binary.facts) == system
        ]
        for name, feature in profile.features.items():
            is_supported = not feature.platforms or system in feature.platforms
            if not is_supported or name in context.request.features:
                continue
            symbol = feature.symbols[0]
            if is_exported_by_any(symbol, system_binaries):
                continue
            family = policy.find_family(symbol)
            fix = family.fix if family else f"Use a build that exports {symbol}."
            yield Finding(
                "consumer-delegate",
                "warning",
                system_runtimes[0].path,
                f"{profile.title} can create the {name} delegate on {system}, "
                f"but no input binary exports {symbol}.",
                f"If the app uses that delegate: {fix}",
            )


def check_option_structs(context: AuditContext) -> Iterator[Finding]:
    profile = context.request.profile
    if not profile:
        return
    for name, feature in profile.features.items():
        providers = [binary for binary in context.tree.binaries if feature.symbols[0] in binary.facts.exports]
        if feature.options and providers:
            severity: Severity = "error" if name in context.request.features else "warning"
            yield from _check_struct_size(context, profile.title, feature.options, providers[0], severity)


def _check_struct_size(
    context: AuditContext, consumer_title: str, options: OptionsStruct, provider: Binary, severity: Severity
) -> Iterator[Finding]:
    # The iteration is reversed so that each size is reported for the first header that has it.
    paths_by_size: dict[int | None, str] = {}
    for path in reversed(context.find_documents(*structs.OPTIONS_HEADER_NAMES)):
        header = context.get_document_text(path)
        if body := structs.find_struct_body(header, options.name):
            paths_by_size[structs.compute_struct_size(header, body)] = path

    item = f"The size of {options.name}"
    if not paths_by_size:
        reason = "no header among the inputs defines it"
        yield create_skip_note("consumer-struct", provider.path, item, reason, MISSING_HEADERS_FIX)
    for size, path in paths_by_size.items():
        if size is None:
            reason = "its fields depend on other headers or macros"
            yield create_skip_note("consumer-struct", path, item, reason, MISSING_HEADERS_FIX)
        elif size > options.size:
            yield Finding(
                "consumer-struct",
                severity,
                path,
                f"{consumer_title} allocates {options.size} bytes for {options.name}, but this header "
                f"defines {size} bytes, so the delegate reads past the end of the allocation.",
                "Create that delegate with null options, "
                "or update the binding's struct to match this header.",
            )


def check_library_name(context: AuditContext) -> Iterator[Finding]:
    profile = context.request.profile
    if not profile:
        return
    shared_runtimes = (
        binary
        for binary in context.reachable_binaries
        if has_interpreter(binary) and binary.facts.kind == "shared"
    )
    for system, runtimes in group_binaries(shared_runtimes, lambda binary: binary.facts.platform).items():
        expected_name = profile.libraries.get(system)
        if not expected_name:
            continue
        runtime = runtimes[0]
        if not any(context.tree.exists(f"{binary.directory or '.'}/{expected_name}") for binary in runtimes):
            yield Finding(
                "consumer-library",
                "error" if _is_in_app(runtime) else "warning",
                runtime.path,
                f"{profile.title} loads {expected_name} on {system}, "
                f"but the library is named {runtime.name}.",
                f"Copy the library into the project as {expected_name}.",
            )
        for name, feature in context.request.features.items():
            must_be_in_runtime = feature.in_core_library and system in feature.platforms
            if must_be_in_runtime and not is_exported_by_any(feature.symbols[0], runtimes):
                yield Finding(
                    "consumer-library",
                    "error",
                    runtime.path,
                    f"{profile.title} looks up the {name} delegate only in {expected_name}, "
                    f"which does not export {feature.symbols[0]}.",
                    "Use a build that has the runtime and the delegate in one library.",
                )
