"""Rules for the dependencies that a dynamic loader must resolve to load a library."""

import posixpath
import re
from collections.abc import Iterator
from typing import NamedTuple

from tflite_forge.audit import policy
from tflite_forge.audit.context import API_PREFIXES, AuditContext, has_api_exports
from tflite_forge.audit.findings import Finding, Severity, create_skip_note
from tflite_forge.audit.requirements import compute_requirements
from tflite_forge.binary.tree import Binary
from tflite_forge.core.errors import format_truncated_list
from tflite_forge.core.versions import parse_version

EXTERNAL_DELEGATE_ENTRY_SYMBOLS = ("tflite_plugin_create_delegate", "TFL_TheStableDelegate")
GLIBC_BY_LEGACY_MANYLINUX_TAG = {"1": "2.5", "2010": "2.12", "2014": "2.17"}
MAX_LISTED_SYMBOL_COUNT = 3


class GlibcLimit(NamedTuple):
    """The newest glibc version that a binary may require."""

    version: str
    source: str
    """The origin of `version`, as messages name it."""
    severity: Severity
    """Exceeding a declared limit is an error. Exceeding the default limit is a warning."""


def check_glibc_version(context: AuditContext) -> Iterator[Finding]:
    for binary in context.reachable_binaries:
        facts = binary.facts
        if facts.platform != "linux":
            continue
        limit = find_glibc_limit(context, binary)
        if parse_version(facts.min_os) <= parse_version(limit.version):
            continue
        symbols = [
            name for name, version in facts.import_versions.items() if version == f"GLIBC_{facts.min_os}"
        ]
        reason = (
            f" (for {format_truncated_list(sorted(symbols), MAX_LISTED_SYMBOL_COUNT)})" if symbols else ""
        )
        yield Finding(
            "glibc-floor",
            limit.severity,
            binary.path,
            f"{binary.name} needs glibc {facts.min_os}{reason}, above {limit.version} ({limit.source}). "
            "It will not load on an older system.",
            f"Build the library against glibc {limit.version}, "
            "or pass the oldest version that you support with --max-glibc.",
        )


def find_glibc_limit(context: AuditContext, binary: Binary) -> GlibcLimit:
    """Return the limit from `--max-glibc`, the manifest, the wheel's tag or the default, in that order."""
    if context.request.max_glibc:
        return GlibcLimit(context.request.max_glibc, "--max-glibc", "error")
    build = context.find_build(binary.path)
    if build and build.declared_min_os_versions:
        return GlibcLimit(max(build.declared_min_os_versions, key=parse_version), "the manifest", "error")
    archive_name = posixpath.basename(context.tree.find_containing_archive(binary.path) or "")
    if archive_name.endswith(".whl"):
        tags = re.findall(r"manylinux(?:_(\d+)_(\d+)|(1|2010|2014))_", archive_name)
        versions = [
            GLIBC_BY_LEGACY_MANYLINUX_TAG.get(legacy, f"{major}.{minor}") for major, minor, legacy in tags
        ]
        if versions:
            return GlibcLimit(min(versions, key=parse_version), "the wheel's tag", "error")
    return GlibcLimit(policy.load_system_policy().default_max_glibc, "the default limit", "warning")


def check_needed_libraries(context: AuditContext) -> Iterator[Finding]:
    runtime_names = _collect_runtime_library_names(context)
    for binary in context.tree.binaries:
        dependencies = _get_non_system_dependencies(context, binary)
        unresolved_names = [
            name for name in dependencies if not _can_resolve_dependency(context, binary, name)
        ]
        if not unresolved_names:
            continue
        # The other binaries of a Linux app may depend on system packages such as GTK.
        if binary.facts.platform == "linux" and binary.name not in runtime_names:
            item = f"Whether the system provides {format_truncated_list(unresolved_names)}"
            reason = f"{binary.name} is neither the runtime nor a delegate"
            fix = f"Run `ldd` on {binary.name} on the target system."
            yield create_skip_note("needed-library", binary.path, item, reason, fix)
        else:
            yield _create_unresolved_finding(context, binary, unresolved_names)


def _collect_runtime_library_names(context: AuditContext) -> set[str]:
    """Return the file names of the runtime and delegate libraries, and of their transitive dependencies."""
    symbols = set(EXTERNAL_DELEGATE_ENTRY_SYMBOLS)
    for requirement in compute_requirements(context):
        symbols.update(requirement.symbols)
    pending_binaries = [
        binary
        for binary in context.tree.binaries
        if context.find_build(binary.path)
        or has_api_exports(binary.facts)
        or any(symbol in binary.facts.exports for symbol in symbols)
        or any(binary.facts.undefined.iter_with_prefix(*API_PREFIXES))
    ]
    names: set[str] = set()
    while pending_binaries:
        binary = pending_binaries.pop()
        if binary.name in names:
            continue
        names.add(binary.name)
        for candidate in context.tree.binaries:
            if candidate.name in binary.facts.needed or candidate.facts.install_name in binary.facts.needed:
                pending_binaries.append(candidate)
    return names


def _get_non_system_dependencies(context: AuditContext, binary: Binary) -> list[str]:
    system_policy = policy.load_system_policy()
    facts = binary.facts
    if facts.platform == "android":
        return [name for name in facts.needed if name not in system_policy.android_libraries]
    if facts.platform == "linux":
        return [name for name in facts.needed if not name.startswith(system_policy.linux_libraries)]
    if context.find_app(binary) and binary in context.reachable_binaries:
        return [name for name in facts.needed if name.startswith("@rpath/") and "/libswift" not in name]
    return []


def _can_resolve_dependency(context: AuditContext, binary: Binary, name: str) -> bool:
    if binary.facts.format == "mach-o":
        app = context.find_app(binary)
        relative_path = name.removeprefix("@rpath/")
        directories = [binary.directory or ".", app, f"{app}/Frameworks", f"{app}/Contents/Frameworks"]
        return any(context.tree.exists(f"{directory}/{relative_path}") for directory in directories)
    if binary.facts.platform == "android":  # Gradle merges every AAR's libraries into one directory.
        return _is_bundled(context, binary, name)
    # A DT_RPATH also applies to transitive dependencies, and wheels rely on that.
    dependents = [candidate for candidate in context.tree.binaries if binary.name in candidate.facts.needed]
    return any(
        context.tree.exists(f"{directory}/{name}")
        for library in (binary, *dependents)
        for directory in _expand_origin_paths(library)
    )


def _expand_origin_paths(binary: Binary) -> list[str]:
    """Return the run paths of `binary` that start with $ORIGIN, with its directory substituted."""
    matches = (re.match(r"\$(?:ORIGIN|\{ORIGIN\})(.*)", path) for path in binary.facts.run_paths)
    return [(binary.directory or ".") + match[1] for match in matches if match]


def _is_bundled(context: AuditContext, binary: Binary, name: str) -> bool:
    """Return whether the library `name` is in the directory of `binary`, or in its scope for its target."""
    if context.tree.exists(f"{binary.directory or '.'}/{name}"):
        return True
    scope = context.find_scope(binary.path)
    return any(
        candidate.name == name
        and candidate.target == binary.target
        and context.find_scope(candidate.path) == scope
        for candidate in context.tree.binaries
    )


def _create_unresolved_finding(context: AuditContext, binary: Binary, unresolved_names: list[str]) -> Finding:
    missing_names = unresolved_names
    if binary.facts.platform == "linux":
        missing_names = [name for name in unresolved_names if not _is_bundled(context, binary, name)]
    if missing_names:
        message = (
            f"{binary.name} needs {format_truncated_list(missing_names)}, "
            "missing from the bundle and not part of the system."
        )
        fix = "Ship each library under exactly that name, or link it statically."
        return Finding("needed-library", "error", binary.path, message, fix)
    message = (
        f"{binary.name} needs {format_truncated_list(unresolved_names)}, which is not on any run path, "
        f"so {binary.name} loads only if that dependency is already loaded."
    )
    fix = f"Link {binary.name} with -Wl,-rpath,'$ORIGIN', or set LD_LIBRARY_PATH."
    return Finding("needed-library", "warning", binary.path, message, fix)
