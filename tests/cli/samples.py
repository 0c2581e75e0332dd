"""Sample output in the manual. `python -m tests.cli.samples` regenerates it in place.

A sample is a `console` block that starts with one `$ ./inv` command and follows a comment such as
`<!-- sample: app -->`. The comment names the scenario in which the command runs:

    app        A Flutter app in `../my_app`, stub iOS builds in `dist/`, and a stub core framework.
    installed  The same, after `install`.
    measured   Real builds in `dist/`, and a test model. These samples contain measurements, so they are
               regenerated only when a dist directory is passed as the argument.
"""

import argparse
import re
import shlex
import shutil
import tempfile
from pathlib import Path

from tests.install.projects import create_flutter_app
from tests.support.commands import CHECKOUT, run_forge
from tests.support.stub_releases import CORE, StubReleaseFactory

PAGES = [CHECKOUT / "README.md", CHECKOUT / "examples/README.md", *sorted((CHECKOUT / "docs").rglob("*.md"))]
SAMPLE_PATTERN = re.compile(
    r"(?ms)^<!-- sample: (?P<scenario>\w+) -->\n"
    r"```console\n\$ \./inv (?P<command>[^\n]*)\n(?P<output>.*?)^```$"
)
MEASURED = "measured"
RUNTIME_VERSION = "2.22.0"
MODEL = CHECKOUT / "tests/zoo/models/mobilenet_v2.float32.tflite"
TERMINAL_ENVIRONMENT = {"COLUMNS": "110", "NO_COLOR": "1", "PYTHONUTF8": "1", "GITHUB_API_URL": ""}


def find_samples(page):
    return list(SAMPLE_PATTERN.finditer(page.read_text(encoding="utf-8")))


def create_stub_clone(stub_factory, directory):
    """Fill `directory` with the stub builds that the `app` and `installed` scenarios start from."""
    for linkage in ("static", "dynamic"):
        stub_factory.create_ios_build(directory / "dist", linkage, runtime_version=RUNTIME_VERSION)
    bundle_name = f"{CORE}.xcframework"
    shutil.copytree(directory / "dist/ios" / bundle_name, directory / bundle_name, symlinks=True)
    return directory


def normalize_output(output, workspace):
    """Replace the paths under `workspace`, and the program's name, with those that a reader would see."""
    for directory_name, replacement in (("clone/", ""), ("my home/", "~/"), ("", "../")):
        output = output.replace(f"{workspace}/{directory_name}", replacement)
    output = re.sub(
        r"(?<=[` ])tflite-forge (?=(audit|build-\w+|diagnose|emulate|install)\b)", "./inv ", output
    )
    output = output.replace("`tflite-forge ", "`./inv ")
    return "".join(f"{line.rstrip()}\n" for line in output.strip("\n").splitlines())


def mask_asset_table(output):
    """Mask the sizes and hashes in the table that `release` prints, which depend on the toolchain."""
    output = re.sub(r"(?m)^(\w+) +Size +SHA-256$", lambda row: f"{row[1]:<50}Size    SHA-256", output)
    return re.sub(r"(?m)^(\S+) +\d.*? [0-9a-f]{16,}$", lambda row: f"{row[1]:<50}<size>  <hash>", output)


def run_sample(sample, workspace):
    """Run the command of `sample` in `workspace/clone`, and return its normalized standard output."""
    result = run_forge(*shlex.split(sample["command"]), cwd=workspace / "clone", env=TERMINAL_ENVIRONMENT)
    assert result.returncode in (0, 1) and result.stdout, result.stdout + result.stderr
    return normalize_output(result.stdout, workspace)


def render_stub_sample(sample, stub_clone):
    """Return the current output of `sample`, which runs in a new copy of `stub_clone`."""
    with tempfile.TemporaryDirectory() as temporary_directory:
        workspace = Path(temporary_directory).resolve()
        shutil.copytree(stub_clone, workspace / "clone", symlinks=True)
        app_directory, _ = create_flutter_app(workspace)
        app_directory.rename(workspace / "my_app")
        if sample["scenario"] == "installed":
            result = run_forge("install", "../my_app", "--release", "dist", cwd=workspace / "clone")
            assert result.returncode == 0, result.stdout + result.stderr
        output = run_sample(sample, workspace)
    return mask_asset_table(output)


def render_measured_sample(sample, dist_directory):
    """Return the current output of `sample` with the real builds in `dist_directory`."""
    with tempfile.TemporaryDirectory() as temporary_directory:
        workspace = Path(temporary_directory).resolve()
        shutil.copytree(dist_directory, workspace / "clone/dist", symlinks=True)
        shutil.copy(MODEL, workspace / "clone/model.tflite")
        output = run_sample(sample, workspace)
    # The warning about a busy machine depends on the load at the time of the run.
    return re.sub(r"(?ms)^Warning: .*?\n\n", "", output)


def update_page(page, stub_clone, dist_directory):
    """Rewrite the samples in `page`. Measured samples are left unchanged if `dist_directory` is None."""
    text = page.read_text(encoding="utf-8")
    for sample in reversed(find_samples(page)):
        if sample["scenario"] != MEASURED:
            output = render_stub_sample(sample, stub_clone)
        elif dist_directory:
            output = render_measured_sample(sample, dist_directory)
        else:
            continue
        text = text[: sample.start("output")] + output + text[sample.end("output") :]
    page.write_text(text, encoding="utf-8")


def main():
    from tests.support.toolchain import Toolchain

    parser = argparse.ArgumentParser(description="Regenerate the sample output in the manual.")
    parser.add_argument("dist", nargs="?", type=Path, help="real iOS and Linux builds, for measured samples")
    dist_directory = parser.parse_args().dist
    with tempfile.TemporaryDirectory() as temporary_directory:
        stub_factory = StubReleaseFactory(Toolchain(), Path(temporary_directory))
        stub_clone = create_stub_clone(stub_factory, Path(temporary_directory) / "clone")
        for page in filter(find_samples, PAGES):
            update_page(page, stub_clone, dist_directory)


if __name__ == "__main__":
    main()
