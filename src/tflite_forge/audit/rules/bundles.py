"""Rules for the slices and the Info.plist of Apple's bundles."""

import posixpath
from collections.abc import Iterator

from tflite_forge.audit.context import AuditContext, find_framework, get_slice_system, group_binaries
from tflite_forge.audit.findings import Finding
from tflite_forge.binary.facts import UNKNOWN_PLATFORM, SliceFacts
from tflite_forge.binary.tree import Binary
from tflite_forge.core.command import FORGE
from tflite_forge.core.errors import format_truncated_list
from tflite_forge.core.versions import parse_version

MOBILE_SYSTEMS = ("ios", "tvos", "watchos", "xros")
REJECTION_CODES_BY_VERSION_KEY = {"CFBundleShortVersionString": "ITMS-90057", "CFBundleVersion": "ITMS-90056"}
REPACKAGE_HINT = f"`{FORGE} package --path PATH` generates one, as does every tflite-forge build."
# The first OS version that supported each target. The linker raises a lower deployment target to this
# version, regardless of the Info.plist.
LINKER_MIN_OS_VERSIONS = {
    ("ios-simulator", "arm64"): "14",
    ("tvos-simulator", "arm64"): "14",
    ("macos", "arm64"): "11",
}


def find_bundles(context: AuditContext) -> dict[str, list[Binary]]:
    """Return the slices of the main binary of each completely scanned framework and app, by bundle path."""
    mach_o_binaries = (binary for binary in context.tree.binaries if binary.facts.format == "mach-o")
    frameworks = {
        path: slices
        for path, slices in group_binaries(mach_o_binaries, find_framework).items()
        if path and context.tree.is_scanned(path)
    }
    return frameworks | context.app_executables


def is_for_mobile_system(facts: SliceFacts) -> bool:
    return get_slice_system(facts) in MOBILE_SYSTEMS and facts.platform != "ios-maccatalyst"


def is_for_device(facts: SliceFacts) -> bool:
    """Return whether the slice's platform has no variant suffix, such as `-simulator` or `-maccatalyst`."""
    return "-" not in facts.platform


def check_simulator_slice(context: AuditContext) -> Iterator[Finding]:
    libraries = (
        binary
        for binary in context.tree.binaries
        if binary.facts.platform in ("ios", "ios-simulator")
        and binary.facts.kind != "executable"
        and not any(part in f"/{binary.path}" for part in (".app/", "/SwiftSupport/"))
        and (".xcframework/" not in binary.path or context.find_bundle(binary.path, ".xcframework"))
    )
    groups = group_binaries(libraries, lambda binary: (context.find_scope(binary.path), binary.name))
    for (_, name), slices in groups.items():
        if all(binary.target != "ios-simulator arm64" for binary in slices):
            yield Finding(
                "simulator-slice",
                "warning",
                context.find_bundle(slices[0].path, ".xcframework") or slices[0].path,
                f"{name} has no arm64 simulator slice, "
                "so it cannot be linked for the simulator on an Apple silicon Mac.",
                "Ship an xcframework with ios-arm64_x86_64-simulator, "
                f"which `{FORGE} build-ios` produces when --arch is omitted.",
            )


def _find_xcframeworks(context: AuditContext) -> list[str]:
    paths = {context.find_bundle(binary.path, ".xcframework") for binary in context.tree.binaries}
    return sorted(path for path in paths if path)


def _read_library_entries(context: AuditContext, xcframework: str) -> list[dict[str, object]]:
    info = context.read_plist(f"{xcframework}/Info.plist") or {}
    entries = info.get("AvailableLibraries")
    if not isinstance(entries, list):
        return []
    return [entry for entry in entries if isinstance(entry, dict)]


def check_xcframework_slices(context: AuditContext) -> Iterator[Finding]:
    for xcframework in _find_xcframeworks(context):
        for entry in _read_library_entries(context, xcframework):
            relative_path = f"{entry.get('LibraryIdentifier')}/{entry.get('LibraryPath')}"
            library_path = f"{xcframework}/{relative_path}"
            if mismatch := _describe_entry_mismatch(entry, _find_main_slices(context, library_path)):
                yield Finding(
                    "xcframework-slice",
                    "error",
                    library_path,
                    f"The xcframework's Info.plist lists {relative_path} {mismatch}.",
                    "Xcode selects a slice from that list. "
                    "Recreate the xcframework from binaries that match each entry.",
                )


def _find_main_slices(context: AuditContext, library_path: str) -> list[SliceFacts]:
    """Return the slices of the outermost binary at `library_path`, preferring a framework's main binary."""
    binaries = context.tree.find_binaries_under(library_path)
    candidates = [binary for binary in binaries if find_framework(binary)] or binaries
    min_path_length = min((len(binary.path) for binary in candidates), default=0)
    return [binary.facts for binary in candidates if len(binary.path) == min_path_length]


def _describe_entry_mismatch(entry: dict[str, object], slices: list[SliceFacts]) -> str:
    """Describe how `slices` differ from the AvailableLibraries `entry`, or return an empty string."""
    if not slices:
        return "as a library, but that path contains no binary"
    keys = ("SupportedPlatform", "SupportedPlatformVariant")
    platform = "-".join(str(entry[key]) for key in keys if entry.get(key)).replace("visionos", "xros")
    for facts in slices:
        is_zippered_match = facts.zippered and platform == "ios-maccatalyst"
        if facts.platform not in (platform, UNKNOWN_PLATFORM) and not is_zippered_match:
            return f"for {platform}, but its {facts.arch} slice was built for {facts.platform}"
    value = entry.get("SupportedArchitectures")
    declared_arches = sorted(set(map(str, value))) if isinstance(value, list) else []
    actual_arches = sorted({facts.arch for facts in slices})
    if declared_arches == actual_arches:
        return ""
    return (
        f"with {format_truncated_list(declared_arches) or 'no architecture'}, "
        f"but it contains {format_truncated_list(actual_arches)}"
    )


def check_info_plists(context: AuditContext) -> Iterator[Finding]:
    for xcframework in _find_xcframeworks(context):
        if not _read_library_entries(context, xcframework):
            message = f"{posixpath.basename(xcframework)} has no Info.plist that lists AvailableLibraries."
            fix = f"Add that Info.plist, which Xcode requires. {REPACKAGE_HINT}"
            yield Finding("info-plist", "error", xcframework, message, fix)
    for bundle, slices in find_bundles(context).items():
        yield from _check_bundle_info_plist(context, bundle, slices)


def _check_bundle_info_plist(context: AuditContext, bundle: str, slices: list[Binary]) -> Iterator[Finding]:
    name = posixpath.basename(bundle)
    plist_path = _get_info_plist_path(context, slices[0])
    info = context.read_plist(plist_path)
    if info is None:
        is_invalid = context.tree.exists(plist_path)
        problem = "an Info.plist that is not a property list" if is_invalid else "no Info.plist"
        message = f"{name} has {problem}. Xcode 15.3 and later reject that, even in a static framework."
        yield Finding("info-plist", "error", bundle, message, f"Add a valid Info.plist. {REPACKAGE_HINT}")
        return
    rejection_codes = dict(REJECTION_CODES_BY_VERSION_KEY)
    if any(is_for_mobile_system(binary.facts) for binary in slices):
        rejection_codes["MinimumOSVersion"] = "ITMS-90530"
    invalid_keys = [
        f"{key} ({code})" for key, code in rejection_codes.items() if not _is_version(info.get(key))
    ]
    if invalid_keys:
        yield Finding(
            "info-plist",
            "error",
            plist_path,
            f"The Info.plist of {name} has no version in {format_truncated_list(invalid_keys)}, "
            "so the App Store rejects it.",
            "Set each key to a dotted version string, such as 12.0.",
        )


def _is_version(value: object) -> bool:
    return isinstance(value, str) and value[:1].isdigit()


def _get_info_plist_path(context: AuditContext, main_binary: Binary) -> str:
    """Return the expected path of the Info.plist of the bundle that `main_binary` belongs to."""
    directory = main_binary.directory
    flat_path = f"{directory}/Info.plist"
    if flat_path in context.tree.documents:  # Some macOS frameworks have the flat layout of iOS.
        return flat_path
    if directory.endswith("/Contents/MacOS"):
        return posixpath.join(posixpath.dirname(directory), "Info.plist")
    is_versioned = "/Versions/" in main_binary.path[main_binary.path.rfind(".framework/") :]
    is_macos_framework = main_binary.facts.platform == "macos" and directory.endswith(".framework")
    if is_versioned or is_macos_framework:
        return posixpath.join(directory, "Resources", "Info.plist")
    return posixpath.join(directory, "Info.plist")


def check_minimum_os(context: AuditContext) -> Iterator[Finding]:
    for bundle, slices in find_bundles(context).items():
        plist_path = _get_info_plist_path(context, slices[0])
        key = "LSMinimumSystemVersion" if slices[0].facts.platform == "macos" else "MinimumOSVersion"
        declared_version = (context.read_plist(plist_path) or {}).get(key)
        candidates = [binary.facts for binary in slices if _has_explicit_min_os(binary.facts)]
        relevant_slices = [facts for facts in candidates if is_for_device(facts)] or candidates
        required_version = max((facts.min_os for facts in relevant_slices), key=parse_version, default="")
        if _is_version(declared_version) and parse_version(str(declared_version)) < parse_version(
            required_version
        ):
            yield Finding(
                "minimum-os",
                "error",
                plist_path,
                f"{posixpath.basename(bundle)} needs {required_version}, "
                f"but its Info.plist sets {key} to {declared_version} (ITMS-90208).",
                f"Set {key} to {required_version} or higher, or rebuild the binary for {declared_version}.",
            )


def _has_explicit_min_os(facts: SliceFacts) -> bool:
    """Return whether the slice's minimum OS is above the linker's. Mac Catalyst slices are excluded."""
    default_version = "14" if facts.arch == "arm64e" else "0"
    linker_version = LINKER_MIN_OS_VERSIONS.get((facts.platform, facts.arch), default_version)
    return facts.platform != "ios-maccatalyst" and parse_version(facts.min_os) > parse_version(linker_version)
