"""Desktop libraries under the names that tflite_flutter opens, and the rules that put them into the app."""

import shlex
from pathlib import Path

from tflite_forge.audit import policy
from tflite_forge.core.templating import render_template
from tflite_forge.dist.build_output import BuildOutput
from tflite_forge.dist.manifest import Library
from tflite_forge.install.integrations.frameworks import format_download_script
from tflite_forge.install.plan import InstallPlan
from tflite_forge.install.source import Download, FetchedBuild
from tflite_forge.install.transaction.change_set import ChangeSet
from tflite_forge.package.layout import DESKTOP_LICENSES
from tflite_forge.package.names import validate_library_name
from tflite_forge.projects.formats import build_phase, pbxproj
from tflite_forge.projects.formats.podspec import DOWNLOADS_DIRECTORY
from tflite_forge.projects.formats.text import append_paragraph
from tflite_forge.projects.installed_state import MACOS_COMMAND, MACOS_SCRIPT

LIBRARY_NAME = "tensorflowlite_c"
LIBRARY_DIRECTORY = "blobs"
OLD_MACOS_LIBRARY = f"lib{LIBRARY_NAME}-mac.so"
"""The file that tflite_flutter 0.9 opens."""


def supports_build(build: BuildOutput) -> bool:
    return bool(build.slices) and build.platform.packager == "desktop" and LIBRARY_NAME in build.library_names


def list_markers(root: Path) -> dict[Path, str]:
    cmake_markers = dict.fromkeys(
        root.glob("*/CMakeLists.txt"), "# tflite_flutter opens TensorFlow Lite from "
    )
    return {root / "macos" / MACOS_SCRIPT: "Written by tflite-forge."} | cmake_markers


def get_licenses_name(filename: str) -> str:
    return f"{Path(filename).stem}-licenses"


def format_cmake_rule(filename: str, download: Download | None = None, archive_path: str = "") -> str:
    return render_template(
        "desktop/flutter-install.cmake.j2",
        directory=LIBRARY_DIRECTORY,
        name=filename,
        asset=download,
        source=archive_path,
        licenses=get_licenses_name(filename),
    )


def plan_library(
    plan: InstallPlan, build: FetchedBuild, root: Path, plugin_directory: Path | None, is_flutter_app: bool
) -> Path | None:
    """Return the directory that the app's build downloads into, if there is one."""
    changes = plan.changes
    system = build.platform.name
    is_macos = build.platform.toolchain.family == "apple"
    filename = policy.load_profile("tflite-flutter").libraries[system]
    bundle_directory = "Resources"
    if is_macos and plugin_directory and _opens_old_macos_library(changes, plugin_directory):
        filename = OLD_MACOS_LIBRARY
        bundle_directory = f"MacOS/{LIBRARY_DIRECTORY}"
    library = next(library for library in build.manifest.libraries if library.name == LIBRARY_NAME)
    build_script = root / system / (f"Runner.xcodeproj/{pbxproj.FILENAME}" if is_macos else "CMakeLists.txt")

    if not is_flutter_app or not changes.has_file(build_script):
        _copy_library(changes, build, library, root, filename)
        destination = (
            f"the app's Contents/{bundle_directory}"
            if is_macos
            else f"a directory called {LIBRARY_DIRECTORY}, beside the app's executable"
        )
        plan.next_steps.append(f"Ship {LIBRARY_DIRECTORY}/{filename} in {destination}.")
        return None
    plan.next_steps.append(f"Run `flutter build {system}`.")
    if any(filename in line.partition("#")[0] for line in changes.read_text(build_script).splitlines()):
        _copy_library(changes, build, library, root, filename)
        if build.downloads:
            plan.notes.append(
                f"{changes.get_name(build_script)} already refers to {filename}, "
                f"so that is copied to {LIBRARY_DIRECTORY}/."
            )
        return None

    download = build.downloads.get(library.archive)
    archive_path = "/".join(map(validate_library_name, library.path.split("/")))
    if not download:
        _copy_library(changes, build, library, root, filename)
    if not is_macos:
        rule = format_cmake_rule(filename, download, archive_path)
        changes.write_text(build_script, append_paragraph(changes.read_text(build_script), rule))
        return None
    source = (
        f"{DOWNLOADS_DIRECTORY}/{download.directory_name}/{archive_path}"
        if download
        else f"../{LIBRARY_DIRECTORY}/{filename}"
    )
    _add_build_phase(changes, build_script, f"{bundle_directory}/{filename}", source, download)
    return root / system / DOWNLOADS_DIRECTORY if download else None


def _copy_library(
    changes: ChangeSet, build: FetchedBuild, library: Library, root: Path, filename: str
) -> None:
    (build.directory / library.path).chmod(0o755)
    changes.set_content(root / LIBRARY_DIRECTORY / filename, build.directory / library.path)
    changes.copy_tree(
        root / LIBRARY_DIRECTORY / get_licenses_name(filename), build.directory / DESKTOP_LICENSES
    )


def _add_build_phase(
    changes: ChangeSet, project_path: Path, bundle_path: str, source: str, download: Download | None
) -> None:
    download_script = format_download_script([download] if download else [])
    script = render_template(
        "install/macos.sh.j2", download=download_script, inside=bundle_path, source=shlex.quote(source)
    )
    changes.set_content(project_path.parents[1] / MACOS_SCRIPT, script.encode())
    output_path = f"$(TARGET_BUILD_DIR)/$(CONTENTS_FOLDER_PATH)/{bundle_path}"
    project_source = build_phase.add_phase(
        project_path, changes.read_text(project_path), MACOS_COMMAND, output_path
    )
    changes.write_text(project_path, project_source)


def _opens_old_macos_library(changes: ChangeSet, plugin_directory: Path) -> bool:
    """Version 0.9 formats the name as `libtensorflowlite_c-$os.$ext`, with `so` for macOS."""
    paths = (path for path in changes.list_files(plugin_directory / "lib") if path.suffix == ".dart")
    names = (f"lib{LIBRARY_NAME}-$".encode(), OLD_MACOS_LIBRARY.encode())
    return any(name in source for source in map(changes.read_bytes, paths) for name in names)
