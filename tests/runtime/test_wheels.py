import base64
import csv
import hashlib
import json
import re
import shutil
import sys
import tomllib
import zipfile

import pytest
from packaging import tags
from packaging.metadata import Metadata
from packaging.utils import parse_wheel_filename
from PIL import Image

from tests.runtime import libraries
from tests.support import models, stub_releases
from tests.support.commands import CHECKOUT, run_command, run_forge
from tflite_forge.package.wheels import get_platform_tag
from tflite_forge.platforms.base import Slice

LIBRARY_PATHS_BY_TAG = {
    "any": None,
    "manylinux_2_28_x86_64": "linux-x86_64/lib/libtensorflowlite_c.so",
    "manylinux_2_28_aarch64": "linux-aarch64/lib/libtensorflowlite_c.so",
    "macosx_11_0_universal2": "macos-universal/lib/libtensorflowlite_c.dylib",
    "win_amd64": "windows-x86_64/lib/tensorflowlite_c.dll",
}


def list_wheels(dist):
    """Return the wheels in `dist` by platform tag."""
    return {path.stem.rpartition("-")[2]: path for path in (dist / "wheels").iterdir()}


@pytest.fixture(scope="module")
def all_desktops_dist(toolchain, tmp_path_factory):
    dist = tmp_path_factory.mktemp("dist")
    release_factory = stub_releases.get_shared_factory(toolchain, tmp_path_factory.getbasetemp())
    for target in stub_releases.DESKTOP_SLICES:
        release_factory.create_desktop_build(dist, target)
    release_factory.create_ios_build(dist, slices=[stub_releases.DEVICE])
    result = run_forge("wheels", "--dist", dist)
    assert result.returncode == 0, result.stderr
    return dist


@pytest.fixture
def dist(all_desktops_dist, tmp_path):
    return shutil.copytree(all_desktops_dist, tmp_path / "dist")


def test_each_desktop_wheel_contains_the_matching_library(all_desktops_dist):
    wheels = list_wheels(all_desktops_dist)
    assert wheels.keys() == LIBRARY_PATHS_BY_TAG.keys()
    for platform, library_path in LIBRARY_PATHS_BY_TAG.items():
        with zipfile.ZipFile(wheels[platform]) as archive:
            bundled_files = {name: archive.read(name) for name in archive.namelist() if "/lib/" in name}
        paths = [all_desktops_dist / library_path] if library_path else []
        assert bundled_files == {f"tflite_forge_runtime/lib/{path.name}": path.read_bytes() for path in paths}


@pytest.mark.parametrize("platform", LIBRARY_PATHS_BY_TAG)
def test_wheel_metadata_and_record_are_valid(all_desktops_dist, platform):
    path = list_wheels(all_desktops_dist)[platform]
    name, version, _, (tag,) = parse_wheel_filename(path.name)
    with zipfile.ZipFile(path) as archive:
        files = {member: archive.read(member) for member in archive.namelist()}
    dist_info = f"tflite_forge_runtime-{version}.dist-info"
    metadata = Metadata.from_email(files[f"{dist_info}/METADATA"], validate=True)
    assert (metadata.name, [requirement.name for requirement in metadata.requires_dist]) == (name, ["numpy"])
    assert metadata.license_files == (None if platform == "any" else ["little/LICENSE"])
    assert f"Tag: {tag}\n" in files[f"{dist_info}/WHEEL"].decode()
    assert "tflite_forge_runtime/py.typed" in files
    *rows, record_row = csv.reader(files.pop(f"{dist_info}/RECORD").decode().splitlines())
    recorded = {member: base64.urlsafe_b64decode(digest[7:] + "=") for member, digest, _ in rows}
    assert recorded == {member: hashlib.sha256(content).digest() for member, content in files.items()}
    assert record_row == [f"{dist_info}/RECORD", "", ""]


@pytest.mark.parametrize(
    ("deployment_targets", "expected_version"),
    [
        ({"x86_64": "10.15", "arm64": "11.0"}, (10, 15)),
        ({"x86_64": "10.15", "arm64": "12.0"}, (12, 0)),
        ({"x86_64": "13.3", "arm64": "13.3"}, (14, 0)),
        ({"arm64": "11.0"}, (11, 0)),
    ],
)
def test_macos_tag_is_accepted_by_pip_and_not_below_the_deployment_target(
    deployment_targets, expected_version
):
    tag = get_platform_tag([Slice("macos", arch, version) for arch, version in deployment_targets.items()])
    assert tag.startswith("macosx_{}_{}_".format(*expected_version))
    assert all(tag in tags.mac_platforms((15, 0), arch) for arch in deployment_targets)


def test_wheels_are_reproducible_and_stale_wheels_are_deleted(dist):
    original_wheels = {platform: path.read_bytes() for platform, path in list_wheels(dist).items()}
    shutil.rmtree(dist / "windows-x86_64")
    assert run_forge("--dry", "wheels", "--dist", dist).stdout.count(".whl") == 4
    assert "win_amd64" in list_wheels(dist)
    assert run_forge("wheels", "--dist", dist).returncode == 0
    del original_wheels["win_amd64"]
    assert {platform: path.read_bytes() for platform, path in list_wheels(dist).items()} == original_wheels


def make_selective(dist):
    path = dist / "linux-x86_64/manifest.json"
    path.write_text(json.dumps({**json.loads(path.read_text()), "selective": True}))


def corrupt_library(dist):
    (dist / LIBRARY_PATHS_BY_TAG["win_amd64"]).write_bytes(b"MZ")


def add_unrelated_wheel(dist):
    (dist / "wheels/other-1.0-py3-none-any.whl").touch()


@pytest.mark.parametrize(
    ("modify_dist", "expected_text"),
    [
        (corrupt_library, "tensorflowlite_c.dll"),
        (add_unrelated_wheel, "other-1.0-py3-none-any.whl"),
        (make_selective, "--allow-selective"),
    ],
)
def test_failure_leaves_the_existing_wheels_unchanged(dist, modify_dist, expected_text):
    modify_dist(dist)
    original_wheels = {path: path.read_bytes() for path in (dist / "wheels").iterdir()}
    result = run_forge("wheels", "--dist", dist)
    assert result.returncode != 0
    assert expected_text in result.stderr
    assert {path: path.read_bytes() for path in (dist / "wheels").iterdir()} == original_wheels


def test_pure_wheel_is_built_without_a_library_and_runs_the_example(tmp_path, toolchain):
    assert "pure" in run_forge("wheels", cwd=tmp_path).stdout
    (wheel,) = list_wheels(tmp_path / "dist").values()
    arguments = [
        models.get_mediapipe_model("face_detection_short_range"),
        models.get_portrait_image(toolchain),
        tmp_path / "out.png",
    ]
    example = CHECKOUT / "examples/find_faces.py"
    result = libraries.run_python(
        example, *arguments, PYTHONPATH=wheel, TFLITE_FORGE_LIBRARY=libraries.fetch_third_party_library()
    )
    assert_face_detected(result.stdout + result.stderr)
    assert Image.open(tmp_path / "out.png").size == Image.open(models.get_portrait_image(toolchain)).size


def assert_face_detected(output):
    match = re.match(r"Faces: 1\n9\d% at (\[.*\])", output)
    assert match, output
    assert json.loads(match[1]) == pytest.approx([173, 146, 371, 343], abs=8)


@pytest.mark.real("linux")
def test_linux_wheel_passes_auditwheel_installs_and_runs(build, toolchain, tmp_path):
    dist = shutil.copytree(build("build-linux", "--arch", "x86_64"), tmp_path / "dist")
    assert run_forge("wheels", "--dist", dist).returncode == 0
    (wheel,) = (path for platform, path in list_wheels(dist).items() if platform != "any")
    audit_output = " ".join(run_command(sys.executable, "-m", "auditwheel", "show", wheel).split())
    required_tag = re.search(
        r'is consistent with the following platform tag: "manylinux_2_(\d+)_x86_64"', audit_output
    )
    assert int(required_tag[1]) <= int(re.search(r"manylinux_2_(\d+)_x86_64", wheel.name)[1]) <= 28

    run_command(sys.executable, "-m", "venv", "--without-pip", tmp_path / "env")
    python = tmp_path / "env/bin/python"
    model = models.get_mediapipe_model("face_detection_short_range")
    install_command = [sys.executable, "-m", "pip", "--python", python, "install", "--no-compile"]
    run_command(*install_command, wheel)
    shutil.rmtree(dist)
    report = json.loads(
        run_command(python, "-I", "-m", "tflite_forge_runtime.bench", "--model", model, "--json")
    )
    assert report["library"].startswith(str(tmp_path / "env"))
    assert report["results"][0]["status"] == "ok"
    run_command(*install_command, "pillow")
    assert_face_detected(
        run_command(
            python, "-I", CHECKOUT / "examples/find_faces.py", model, models.get_portrait_image(toolchain)
        )
    )


@pytest.mark.real("linux")
def test_runtime_runs_on_the_minimum_declared_python(build, tmp_path):
    project = tomllib.loads((CHECKOUT / "runtime/pyproject.toml").read_text())["project"]
    version = project["requires-python"].removeprefix(">=")
    run_command(sys.executable, CHECKOUT / ".ci/conda_programs.py", tmp_path / "env", f"python={version}")
    python = tmp_path / "env/bin/python"
    assert run_command(python, "--version").startswith(f"Python {version}.")
    dist = shutil.copytree(build("build-linux", "--arch", "x86_64"), tmp_path / "dist")
    assert run_forge("wheels", "--dist", dist).returncode == 0
    (wheel,) = (path for platform, path in list_wheels(dist).items() if platform != "any")
    run_command(sys.executable, "-m", "uv", "pip", "install", "--python", python, wheel)
    import_script = (
        "import importlib, pkgutil, tflite_forge_runtime as package\n"
        "for module in pkgutil.walk_packages(package.__path__, package.__name__ + '.'):\n"
        "    if not module.name.endswith('__main__'):\n"
        "        importlib.import_module(module.name)"
    )
    run_command(python, "-I", "-c", import_script)
    model = models.get_mediapipe_model("face_detection_short_range")
    report = json.loads(
        run_command(python, "-I", "-m", "tflite_forge_runtime.bench", "--model", model, "--json")
    )
    assert report["results"][0]["status"] == "ok"
