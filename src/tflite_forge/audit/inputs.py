"""Scanning the paths on the command line into the context that rules read."""

import posixpath
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from tflite_forge.audit.builds import find_builds, read_build
from tflite_forge.audit.context import PODSPEC_SUFFIXES, AuditContext, AuditedBuild
from tflite_forge.audit.request import AuditRequest
from tflite_forge.binary import sniff
from tflite_forge.binary.scan import (
    MAX_DOCUMENT_BYTES,
    MODEL_FILENAME_PATTERN,
    format_display_path,
    require_binary,
    scan_paths,
)
from tflite_forge.binary.tree import FileTree
from tflite_forge.core.command import FORGE
from tflite_forge.core.errors import InputError, attach_error_path
from tflite_forge.dist import manifest as manifests

DOCUMENT_SUFFIXES = (
    "/Info.plist",
    ".xcprivacy",
    ".aar/AndroidManifest.xml",
    *PODSPEC_SUFFIXES,
    "/Package.swift",
    ".xcodeproj/project.pbxproj",
)
APP_CONTENT_PATTERN = r"(?i)\.(app|apks?|aab|ipa)/"
DERIVED_DIRECTORY_NAMES = ("release", "wheels")
"""The directories in dist/ that are generated from builds and have no build manifest."""
PODSPEC_SIBLING_GLOBS = ("*framework", "*/*.framework", "*/*.xcframework", "*.xcprivacy", "*/*.xcprivacy")


def scan_dist_directory(dist: Path, request: AuditRequest, *, documents: bool) -> AuditContext:
    """Scan every build in `dist`, and record its other directories as unread."""
    build_directories = manifests.find_build_directories(dist)
    if not build_directories:
        raise InputError(
            f"{dist} has no binary to check: it contains no build with a {manifests.FILENAME}.",
            f"Create a build, for example with `{FORGE} build-ios --metal`, or pass any binary with --path.",
        )
    context = scan_build_directories(build_directories, request, documents=documents)
    for path in sorted(set(dist.iterdir()).difference(build_directories)):
        if path.is_dir() and path.name not in DERIVED_DIRECTORY_NAMES and not path.name.startswith("."):
            context.tree.skipped_files[format_display_path(path)] = (
                f"has no {manifests.FILENAME}, so it is not a build's output"
            )
    return context


def scan_build_directories(
    directories: Sequence[Path], request: AuditRequest, *, documents: bool
) -> AuditContext:
    """Scan the output `directories` of builds. If `documents` is true, also read their metadata files."""
    builds = tuple(read_build(directory) for directory in directories)
    return AuditContext(_scan_tree(directories, request, documents), request, builds)


def scan_input_paths(paths: Sequence[Path], request: AuditRequest, *, documents: bool) -> AuditContext:
    """Scan `paths`. If `documents` is true, also read metadata files such as Info.plist and podspecs.

    The path of a podspec also selects the pod's frameworks. A podspec without any binary is accepted only
    if `documents` is true.
    """
    podspec_paths = [path for path in paths if path.name.endswith(PODSPEC_SUFFIXES) and path.is_file()]
    other_paths = [path for path in paths if path not in podspec_paths]
    builds: dict[object, AuditedBuild] = {}
    scanned_paths = list(other_paths)
    for path in paths:
        with attach_error_path(path):
            for build in find_builds(path):
                builds[build.directory, build.libraries] = build
            if path in podspec_paths:
                scanned_paths += _find_pod_files(path)
    if documents:
        scanned_paths += podspec_paths
    tree = _scan_tree(scanned_paths, request, documents)
    for path in other_paths:
        if not find_builds(path) and not (documents and _has_podspec(tree, path)):
            require_binary(tree, path)
    if podspec_paths and not documents and not tree.binaries:
        raise InputError(
            f"{podspec_paths[0]} has no binary in its directory.",
            f"Pass the podspec to `{FORGE} audit` to check its vendored paths.",
        )
    return AuditContext(tree, request, tuple(builds.values()))


def validate_has_binaries(context: AuditContext) -> None:
    """Raise InputError if no input has a binary, unless every input is a podspec or privacy manifest.

    A directory that contains only a podspec can fail an audit, but must not pass one.
    """
    if context.tree.binaries:
        return
    for root in context.tree.roots:
        if not root.endswith((*PODSPEC_SUFFIXES, ".xcprivacy")):
            require_binary(context.tree, Path(root))


def _has_podspec(tree: FileTree, path: Path) -> bool:
    return any(
        name.startswith(format_display_path(path)) and name.endswith(PODSPEC_SUFFIXES)
        for name in tree.documents
    )


def _find_pod_files(podspec_path: Path) -> list[Path]:
    """Return the podspec's vendored files, and the frameworks and privacy manifests in its directory."""
    from tflite_forge.projects.formats import podspec

    with podspec_path.open("rb") as file:
        content = file.read(MAX_DOCUMENT_BYTES)
    if download_error := sniff.detect_failed_download(str(podspec_path), content):
        raise download_error
    spec = podspec.parse_podspec(
        format_display_path(podspec_path), content.decode("utf-8-sig", errors="replace")
    )
    if not spec.statements:
        raise InputError(
            f"{podspec_path} is not a podspec: it sets no attribute.", "Check the value of --path."
        )
    patterns = [
        item for item in spec.list_values(*podspec.VENDORED_ATTRIBUTES) if item and isinstance(item, str)
    ]
    patterns += PODSPEC_SIBLING_GLOBS
    matches = dict.fromkeys(match for pattern in patterns for match in spec.find_matches(FileTree(), pattern))
    return [path for path in map(Path, matches) if path.is_dir() or "framework" not in path.name]


def _scan_tree(paths: Sequence[Path], request: AuditRequest, documents: bool) -> FileTree:
    return scan_paths(paths, _create_document_filter(request)) if documents else scan_paths(paths)


def _create_document_filter(request: AuditRequest) -> Callable[[str], bool]:
    """Return a predicate that selects the files whose contents the rules read for `request`."""
    from tflite_forge.audit.rules.consumers import collect_header_names

    header_names = collect_header_names(request.profile) if request.profile else set()

    def is_document(path: str) -> bool:
        if path.endswith(DOCUMENT_SUFFIXES) or posixpath.basename(path) in header_names:
            return True
        return bool(MODEL_FILENAME_PATTERN.search(path) and re.search(APP_CONTENT_PATTERN, path))

    return is_document
