"""An AAR that replaces Google's runtime throughout a project's Gradle build."""

from pathlib import Path

from tflite_forge.core.command import FORGE
from tflite_forge.core.errors import InputError
from tflite_forge.core.templating import render_template
from tflite_forge.core.versions import normalize_version
from tflite_forge.dist.build_output import BuildOutput
from tflite_forge.install.plan import InstallPlan
from tflite_forge.install.source import FetchedBuild
from tflite_forge.install.transaction.change_set import ChangeSet
from tflite_forge.package.names import validate_library_name
from tflite_forge.platforms import android
from tflite_forge.projects.formats.podspec import DOWNLOADS_DIRECTORY
from tflite_forge.projects.formats.text import append_paragraph

REQUIRED_LIBRARIES = frozenset({"tensorflowlite_c", "tensorflowlite_jni", "tensorflowlite_gpu_jni"})
"""Plugins depend on Google's GPU delegate too, which must not be loaded with another core."""
RUNTIME_SCRIPT = "tflite-forge/runtime.gradle"
BUILD_REQUIREMENT = (
    f"An Android build can be installed if `{FORGE} build-android --gpu` made it from the built-in recipe."
)
_APPLY_STATEMENTS = {
    ".gradle": f"apply from: '{RUNTIME_SCRIPT}'",
    ".kts": f'apply(from = "{RUNTIME_SCRIPT}")',
}
_MARKER = "From tflite-forge: "


def has_required_libraries(build: BuildOutput) -> bool:
    return build.has_java and REQUIRED_LIBRARIES.issubset(build.library_names)


def list_script_paths(module: Path, stem: str) -> list[Path]:
    """Return the Groovy and the Kotlin name of a script."""
    return [module / f"{stem}.gradle", module / f"{stem}.gradle.kts"]


def find_script(root: Path, stem: str) -> Path | None:
    return next(filter(Path.is_file, list_script_paths(root / "android", stem)), None)


def list_markers(root: Path) -> dict[Path, str]:
    return dict.fromkeys([*root.glob("android/*.gradle*"), root / "android" / RUNTIME_SCRIPT], _MARKER)


def list_abis(build: BuildOutput) -> list[str]:
    return [android.ABIS[slice_.arch] for slice_ in build.slices]


def list_jni_libraries(changes: ChangeSet, build: BuildOutput, module: Path) -> list[Path]:
    """Return the libraries in the `jniLibs` of `module` that Gradle would prefer to those of `build`.

    Users of tflite_flutter 0.9 download the runtime to there.
    """
    directory = module / "src/main/jniLibs"
    paths = (directory / abi / f"lib{name}.so" for abi in list_abis(build) for name in build.library_names)
    return list(filter(changes.has_file, paths))


def remove_jni_libraries(changes: ChangeSet, build: BuildOutput, module: Path) -> None:
    for path in list_jni_libraries(changes, build, module):
        changes.remove_path(path)


def plan_aar(
    plan: InstallPlan, build: FetchedBuild, host_script: Path | None, dependent_module: str = ""
) -> Path:
    """Make `host_script` apply the AAR, and return the directory that Gradle downloads into.

    `dependent_module` is a module that declares no runtime, and so gets the AAR as a new dependency.
    """
    if not host_script or not build.aar_filename:
        raise InputError(
            f"{build.target} has no AAR, or the project has no Gradle build in android/.", BUILD_REQUIREMENT
        )
    changes = plan.changes
    runtime_script = host_script.parent / RUNTIME_SCRIPT
    aar_name = validate_library_name(build.aar_filename)
    sha256 = build.manifest.files[aar_name].sha256
    download = build.downloads.get(aar_name)
    if not download:
        changes.set_content(runtime_script.with_name(aar_name), build.directory / aar_name)
    remove_jni_libraries(changes, build, host_script.parent / "app")
    code = render_template(
        "install/runtime.gradle.j2",
        abis=list_abis(build),
        version=f"{normalize_version(build.manifest.runtime_version)}-{sha256[:12]}",
        sha256=sha256,
        url=download.url if download else "",
        name=aar_name,
        downloads=DOWNLOADS_DIRECTORY,
        module=dependent_module,
    )
    changes.set_content(runtime_script, code.encode())
    lines = (
        f"// {_MARKER}this takes the place of Google's runtime.\n{_APPLY_STATEMENTS[host_script.suffix]}\n"
    )
    changes.write_text(host_script, append_paragraph(changes.read_text(host_script), lines))
    if missing_abis := [abi for abi in android.DEFAULT_ABIS if abi not in list_abis(build)]:
        plan.notes.append(f"The AAR has no {' or '.join(missing_abis)}, so remove that from the app's ABIs.")
    return runtime_script.with_name(DOWNLOADS_DIRECTORY)
