"""Static checks of the generated build script."""

import shlex

from tests.support.commands import require_program, run_command


def test_script_passes_shellcheck_and_quotes_bazel_flags(isolated_cli, tensorflow_tree):
    flag = '--copt=-DNAME="it\'s here; touch x"'
    arguments = ("build-android", "--upstream", tensorflow_tree, "--", flag)
    stdout = isolated_cli.expect_success(*arguments, is_dry_run=True).stdout
    script = stdout[stdout.index("set -eu") :]
    assert run_command(require_program("shellcheck"), "--shell=sh", "-", input=script) == ""
    build_command = next(line for line in script.splitlines() if line.startswith("bazel build"))
    assert flag in shlex.split(build_command)
