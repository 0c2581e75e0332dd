"""The `wheels` task, which builds installable wheels of the runtime package."""

from pathlib import Path

from invoke.context import Context

from tflite_forge.cli.common import DIST_HELP, forge_task, is_dry
from tflite_forge.core.command import FORGE


@forge_task(
    "Run",
    help={
        "dist": f"{DIST_HELP} The wheels are written to its wheels/ subdirectory.",
        "allow_selective": "Accept a build that has only some operators.",
    },
)
def wheels(context: Context, dist: str = "dist", allow_selective: bool = False) -> None:
    """Build a runtime wheel for each desktop build in dist/, and a pure wheel for mobile apps."""
    from rich.filesize import decimal

    from tflite_forge.package.wheels import WHEELS_DIRECTORY, plan_wheels, write_wheels

    dist_directory = Path(dist).expanduser()
    planned_wheels = plan_wheels(dist_directory, allow_selective)
    if is_dry(context):
        for wheel in planned_wheels:
            print(f"Would write {dist_directory / WHEELS_DIRECTORY / wheel.filename}")
    else:
        for path in write_wheels(planned_wheels, dist_directory):
            print(f"{path}  {decimal(path.stat().st_size)}")
    if not any(wheel.libraries for wheel in planned_wheels):
        print(
            f"{dist_directory} contains no desktop build, "
            "so the output is only the pure wheel, which contains no library.\n"
            f"For a platform wheel, first run `{FORGE} build-linux`, `{FORGE} build-macos` "
            f"or `{FORGE} build-windows`."
        )
