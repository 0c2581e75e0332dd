"""Putting a build's frameworks where a podspec expects them: as copies now, or as downloads later."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from msgspec.structs import replace

from tflite_forge.core.templating import render_template
from tflite_forge.core.versions import parse_version
from tflite_forge.dist.manifest import Manifest
from tflite_forge.install.source import Download, FetchedBuild
from tflite_forge.install.transaction.change_set import ChangeSet
from tflite_forge.package import layout
from tflite_forge.package.apple import write_license_notices
from tflite_forge.platforms.delegates import IOS_DELEGATES
from tflite_forge.projects.facts import CORE_POD, ProjectFacts
from tflite_forge.projects.formats.podspec import DOWNLOADS_DIRECTORY

STANDARD_NAMES = (CORE_POD, *(delegate.framework for delegate in IOS_DELEGATES))


def list_bundle_paths(directory: Path, extra_names: Iterable[str] = ()) -> list[Path]:
    """Return each path in `directory` at which some build may have left a framework."""
    names = dict.fromkeys([*extra_names, *STANDARD_NAMES])
    return [directory / f"{name}.{suffix}" for name in names for suffix in ("framework", "xcframework")]


def plan_frameworks(
    changes: ChangeSet,
    build: FetchedBuild,
    pod_directory: Path,
    apps: Sequence[ProjectFacts],
    subdirectory: str = "",
) -> Manifest:
    """Return the manifest as the podspec in `pod_directory` must describe it.

    Copies go into `subdirectory`.
    """
    # A framework of another build would be found first, or be linked against a core that it was not built
    # for.
    for directory in dict.fromkeys([pod_directory, pod_directory / subdirectory]):
        for bundle in list_bundle_paths(directory, build.library_names):
            changes.remove_path(bundle)
    libraries = []
    for library in build.manifest.libraries:
        if download := build.downloads.get(library.archive):
            path = Path(DOWNLOADS_DIRECTORY, download.directory_name, library.path)
        else:
            path = Path(subdirectory, library.path)
            for binary in (build.directory / library.path).rglob(library.name):
                binary.chmod(0o755 if build.manifest.linkage == "dynamic" else 0o644)
            changes.copy_tree(pod_directory / path, build.directory / library.path)
        libraries.append(replace(library, path=path.as_posix()))
    manifest = write_license_notices(build.manifest, build.directory)
    # CocoaPods rejects a pod that needs a newer iOS than its app, and Xcode may reject one with an older
    # target.
    app_versions = [target.value for app in apps for target in app.deployment_targets]
    deployment_target = min(app_versions, key=parse_version, default=manifest.deployment_target)
    return replace(manifest, libraries=tuple(libraries), deployment_target=deployment_target)


def plan_notices(changes: ChangeSet, build: FetchedBuild, directory: Path, plugin_license: str = "") -> None:
    if notices := layout.format_license_notices(build.manifest, build.directory):
        header = f"{plugin_license.strip()}\n\n".replace("\r\n", "\n") if plugin_license else ""
        changes.set_content(
            directory / layout.get_notices_filename(build.manifest), header.encode() + notices
        )


def format_download_script(downloads: Iterable[Download]) -> str:
    """Return a script that fills a subdirectory of its working directory, or an empty string for no
    downloads.
    """
    downloads = list(downloads)
    return (
        render_template("install/download.sh.j2", directory=DOWNLOADS_DIRECTORY, downloads=downloads)
        if downloads
        else ""
    )
