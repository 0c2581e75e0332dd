import ctypes
import platform

import pytest

from tests.install.projects import OLD_PLUGIN, RUNNER_CMAKE, create_flutter_app, install, read_files
from tests.support.commands import require_program, run_command
from tflite_forge.audit import policy
from tflite_forge.binary import read_slices
from tflite_forge.core.errors import InputError

DESKTOP = {"linux/CMakeLists.txt": RUNNER_CMAKE, "windows/CMakeLists.txt": RUNNER_CMAKE, "macos/Podfile": ""}


def list_blobs(directory):
    return sorted(path.name for path in (directory / "blobs").glob("*.*"))


def test_each_library_has_the_name_that_tflite_flutter_opens(release, tmp_path):
    app, _ = create_flutter_app(tmp_path, DESKTOP)
    result = install(release, app)
    for system in ("linux", "macos", "windows"):
        name = policy.load_profile("tflite-flutter").libraries[system]
        assert read_slices(app / "blobs" / name)[0].platform == system
    assert any("Contents/Resources" in step for step in result.next_steps)
    assert install(release, app).changes == []


def test_cmake_installs_a_loadable_library_beside_the_app(release, tmp_path):
    app, _ = create_flutter_app(
        tmp_path, {"linux/CMakeLists.txt": RUNNER_CMAKE.replace("\n", "\r\n").rstrip()}
    )
    install(release, app, ["linux"])
    assert not (app / "third_party").exists()
    run_command(
        require_program("cmake"),
        "-S",
        app / "linux",
        "-B",
        tmp_path / "build",
        f"-DCMAKE_INSTALL_PREFIX={tmp_path}/bundle",
    )
    run_command("cmake", "--install", tmp_path / "build")
    version = ctypes.CDLL(str(tmp_path / "bundle/blobs/libtensorflowlite_c-linux.so")).TfLiteVersion
    version.restype = ctypes.c_char_p
    assert version() == b"2.14.1"


def test_version_0_9_opens_another_name_on_macos(release, tmp_path):
    app, _ = create_flutter_app(tmp_path, DESKTOP, OLD_PLUGIN)
    install(release, app, ["macOS"])
    assert list_blobs(app) == ["libtensorflowlite_c-mac.so"]


def test_an_app_gets_builds_only_for_its_target_systems(release, tmp_path):
    app, _ = create_flutter_app(tmp_path)
    result = install(release, app)
    assert (list_blobs(app), result.releases) == ([], ["ios-dynamic of v2.14.1-1 (TensorFlow Lite 2.14.1)"])
    with pytest.raises(InputError, match=r"ios.*windows"):
        install(release.parent / "windows-x86_64", app)


@pytest.mark.parametrize(("name", "arch"), [("linux", platform.machine()), ("linux-aarch64", "aarch64")])
def test_one_linux_architecture_is_chosen(release, tmp_path, name, arch):
    install(release, tmp_path, [name])
    assert read_slices(tmp_path / "blobs/libtensorflowlite_c-linux.so")[0].arch == arch


@pytest.mark.parametrize(
    ("names", "message"), [(["linux-x86_64", "linux-aarch64"], "same name"), (["linx"], "Did you mean linux")]
)
def test_a_choice_that_cannot_be_met_is_refused(release, tmp_path, names, message):
    with pytest.raises(InputError, match=message):
        install(release, tmp_path, names)
    assert read_files(tmp_path) == {}
