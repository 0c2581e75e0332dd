"""`install` and `uninstall`: adding a release's libraries to a project, and removing them."""

from pathlib import Path
from typing import TYPE_CHECKING

from invoke.context import Context

from tflite_forge.cli.common import forge_task, is_dry
from tflite_forge.core.command import FORGE
from tflite_forge.core.errors import InputError, parse_choice

if TYPE_CHECKING:
    from tflite_forge.install import InstallResult


@forge_task(
    "Ship",
    positional="--into",
    help={
        "release": "The URL of a release's page, a directory with its assets, or a dist directory. "
        "Default: restore what the project's tflite-forge.lock records.",
        "into": "A Flutter app or plugin, a React Native app, a Unity project, or any directory.",
        "platform": "A system, such as ios, or a target, such as linux-aarch64. "
        "Default: those that the project has a directory for.",
        "linkage": "static or dynamic frameworks. Default: dynamic, if the release has them.",
        "plugin": "The plugin through which the app uses TensorFlow Lite.",
        "vendor": "Copy a published release's binaries into the project, instead of referring to their URLs.",
        "ignore": "A rule about the project's models to waive, such as model-flex.",
    },
    iterable=["platform", "ignore"],
)
def install(
    context: Context,
    release: str = "",
    into: str = "",
    platform: list[str] | None = None,
    linkage: str = "",
    plugin: str = "tflite_flutter",
    vendor: bool = False,
    ignore: list[str] | None = None,
) -> None:
    """Check a release, add it to a project, and record that. With --dry, only show the changes."""
    from tflite_forge.audit.request import split_option_values
    from tflite_forge.audit.rules import parse_rule_names
    from tflite_forge.cli.progress import open_progress_reporter
    from tflite_forge.install import InstallRequest, install_release

    request = InstallRequest(
        directory=_parse_directory("--into", into, f"{FORGE} install --release dist --into ../my_app"),
        release=release.strip(),
        platforms=tuple(platform or ()),
        linkage=linkage and parse_choice("--linkage", linkage, ("static", "dynamic")),
        plugin_name=plugin,
        is_vendored=vendor,
        ignored_rules=parse_rule_names(split_option_values(ignore or ())),
        is_dry=is_dry(context),
    )
    with open_progress_reporter() as reporter:
        result = install_release(request, reporter)
    if not result.changes:
        verb = "Already installed"
    elif request.is_dry:
        verb = "Would install"
    else:
        verb = "Installed"
    _print_result(
        f"{verb} in {result.project_root}, with hashes checked: {', '.join(result.releases)}", result
    )


@forge_task(
    "Ship",
    positional="--path",
    help={
        "path": "The directory that was passed to install.",
        "plugin": "For an installation with no lock file: the plugin that was passed to install.",
    },
)
def uninstall(context: Context, path: str = "", plugin: str = "tflite_flutter") -> None:
    """Revert the changes of install, and keep later edits. With --dry, only show the changes."""
    from tflite_forge.install import uninstall_release

    directory = _parse_directory("--path", path, f"{FORGE} uninstall --path ../my_app")
    result = uninstall_release(directory, plugin, is_dry(context))
    verb = "Would uninstall" if is_dry(context) else "Uninstalled"
    _print_result(f"{verb} from {result.project_root}:", result)


def _parse_directory(flag: str, value: str, example: str) -> Path:
    if not value.strip():
        raise InputError(f"{flag} is missing.", f"Pass the project's directory, as in `{example}`.")
    return Path(value).expanduser()


def _print_result(heading: str, result: InstallResult) -> None:
    lines = [
        heading,
        *(f"  {change}" for change in result.changes),
        *result.diff,
        *(f"The replaced files are in {directory}" for directory in result.backup_directories),
        *(f"note: {note}" for note in result.notes),
        *(f"Next: {step}" for step in result.next_steps),
    ]
    print("\n".join(lines))
