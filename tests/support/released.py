"""Access to the released version of tflite-forge, extracted from the Git history."""

import sys

from tests.support.commands import CHECKOUT, require_program, run_command, skip_or_fail
from tests.support.real_files import get_cached_directory

RELEASE_COMMIT = "218100b"


def get_release_checkout():
    def populate(directory):
        if RELEASE_COMMIT not in run_command(require_program("git"), "rev-list", "HEAD", cwd=CHECKOUT):
            skip_or_fail("the complete Git history")
        run_command("sh", "-c", f'git archive {RELEASE_COMMIT} | tar -x -C "$0"', directory, cwd=CHECKOUT)

    return get_cached_directory(f"checkout-{RELEASE_COMMIT}", populate)


def run_released_forge(*arguments):
    """Run the released version with the installed dependencies, which suffice for its `install` task."""
    paths = [str(get_release_checkout() / name) for name in ("src", "runtime/src")]
    code = f"import sys; sys.path[:0] = {paths!r}; from tflite_forge.cli import program; program.run()"
    return run_command(sys.executable, "-B", "-c", code, *arguments)
