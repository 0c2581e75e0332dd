"""What released versions stored still opens, and today's reports still have their fields."""

import json
from pathlib import Path

import msgspec
import pytest

from tests.install.projects import create_flutter_app, install, read_files, uninstall, write_files
from tests.support import models, stub_releases
from tests.support.commands import run_forge
from tests.support.fixtures import IOS_ARM64_BUILD, LINUX_BUILD
from tflite_forge.dist import manifest
from tflite_forge.install.transaction import journal
from tflite_forge.projects.installed_state import list_damaged_files
from tflite_forge.projects.lockfile import LOCK_FILENAME, encode_lock, read_lock
from tflite_forge.release import index

GOLDEN = Path(__file__).parent
RELEASES = ("218100b", "e9f7cd7")
INSTALLATIONS = sorted(path.relative_to(GOLDEN).as_posix() for path in GOLDEN.glob("*/installed-*.json"))


def load_project(name, directory):
    """Write the project as it was after `install`, and return its files from before."""
    snapshot = json.loads((GOLDEN / name).read_text())
    files = snapshot["before"] | snapshot["after"]
    write_files(directory, {path: text for path, text in files.items() if text is not None})
    return {path: text.encode() for path, text in snapshot["before"].items()}


def list_fields(value, prefix=""):
    """Return the path of each field with its JSON type. Names of symbols and operators are not fields."""
    if isinstance(value, list):
        return set().union(*(list_fields(item, f"{prefix}[]") for item in value))
    if isinstance(value, dict) and not prefix.endswith((".symbols", ".left_ops")):
        return set().union(*(list_fields(item, f"{prefix}.{key}") for key, item in value.items()))
    kind = "number" if type(value) in (int, float) else type(value).__name__
    return {(prefix, "")} | (set() if value is None else {(prefix, kind)})


def check_report(task, *arguments):
    actual = list_fields(json.loads(run_forge(task, *arguments, "--json").stdout))
    paths = list(GOLDEN.glob(f"*/{task}.json"))
    assert paths
    for path in paths:
        assert list_fields(json.loads(path.read_text())) - actual == set(), path


@pytest.mark.parametrize("name", INSTALLATIONS)
def test_uninstall_restores_every_byte(name, tmp_path):
    before = load_project(name, tmp_path)
    uninstall(tmp_path)
    assert read_files(tmp_path) == before


@pytest.mark.parametrize("name", [name for name in INSTALLATIONS if name.startswith("e9f7cd7")])
def test_a_lock_file_is_written_back_unchanged(name, tmp_path):
    load_project(name, tmp_path)
    assert encode_lock(read_lock(tmp_path), set())[0] == (tmp_path / LOCK_FILENAME).read_bytes()


def test_a_pubspec_that_was_recorded_whole_keeps_later_dependencies(tmp_path):
    before = load_project("e9f7cd7/installed-over-ssh-override.json", tmp_path)

    def add_dependency(text):
        return text.replace(b"dependencies:\n", b"dependencies:\n  http: any\n", 1)

    write_files(tmp_path, {"pubspec.yaml": add_dependency((tmp_path / "pubspec.yaml").read_bytes())})
    uninstall(tmp_path)
    assert (tmp_path / "pubspec.yaml").read_bytes() == add_dependency(before["pubspec.yaml"])


def test_a_download_in_prepare_command_and_a_crlf_script_are_outdated(tmp_path):
    load_project("e9f7cd7/installed-app.json", tmp_path)
    script = tmp_path / "macos/tflite_forge.sh"
    script.write_bytes(script.read_bytes().replace(b"\n", b"\r\n"))
    assert list_damaged_files(tmp_path, read_lock(tmp_path)) == {
        "ios": ["third_party/tflite_flutter/ios/tflite_flutter.podspec"],
        "macos": ["macos/tflite_forge.sh"],
    }


@pytest.mark.parametrize("name", ["e9f7cd7/installed-app.json", "e9f7cd7/installed-plugin.json"])
def test_an_installation_is_upgraded_and_then_uninstalled(name, tmp_path, toolchain, tmp_path_factory):
    project = tmp_path / "project"
    before = load_project(name, project)
    install(
        stub_releases.get_shared_factory(toolchain, tmp_path_factory.getbasetemp()).create_ios_build(
            tmp_path / "dist"
        ),
        project,
    )
    uninstall(project)
    assert read_files(project) == before


def test_the_journal_of_a_killed_install_is_rolled_back(tmp_path):
    before = load_project("e9f7cd7/killed-install.json", tmp_path)
    assert read_files(tmp_path) != before
    assert journal.recover_killed_run(tmp_path, is_dry=False)
    assert read_files(tmp_path) == before


@pytest.mark.parametrize("release", RELEASES)
def test_manifests_open_with_all_their_fields(release):
    readers = {
        manifest.FILENAME: manifest.read_manifest(GOLDEN / release),
        index.FILENAME: index.read_index(GOLDEN / release / index.FILENAME),
    }
    for name, decoded in readers.items():
        stored = json.loads((GOLDEN / release / name).read_text())
        assert list_fields(stored) - list_fields(json.loads(msgspec.json.encode(decoded))) == set()


def test_the_seal_of_a_released_manifest_still_matches():
    stored = manifest.read_manifest(GOLDEN / "e9f7cd7")
    assert stored.seal and stored == stored.add_seal()


def test_the_reports_about_binaries_and_projects_keep_their_fields(toolchain, tmp_path, tmp_path_factory):
    directory = stub_releases.get_shared_factory(toolchain, tmp_path_factory.getbasetemp()).create_ios_build(
        tmp_path / "dist", "dynamic"
    )
    for task in ("audit", "verify-symbols"):
        check_report(task, "--path", directory, "--require", "TfLiteAbsent")
    check_report("symbols", "--path", directory)
    check_report("diagnose", create_flutter_app(tmp_path)[0])


@pytest.fixture
def model(tmp_path):
    return write_files(tmp_path, {"model.tflite": models.read_model_bytes("dense.float32")}) / "model.tflite"


@pytest.mark.real("linux")
def test_the_report_of_bench_keeps_its_fields(build, model):
    check_report("bench", model, "--dist", build(*LINUX_BUILD), "--runs", "3")


@pytest.mark.real("emulator")
def test_the_report_of_emulate_keeps_its_fields(build, model):
    check_report("emulate", model, "--path", build(*IOS_ARM64_BUILD) / "ios", "--backends", "cpu,metal")
