"""From a published release, a project names URLs and hashes, and its own build downloads the binaries."""

import os
import shutil

import pytest

from tests.install.projects import (
    ASSETS,
    COPY,
    CURRENT_PLUGIN,
    DESKTOP_FILES,
    PACKAGE,
    PODSPEC,
    TAG,
    create_flutter_app,
    install,
    list_diagnosed_errors,
    map_assets,
    read_files,
    run_git,
    write_files,
)
from tests.support.commands import require_program, run_command, run_forge
from tests.support.file_server import serve_files
from tests.support.ruby import evaluate_podspec
from tests.support.stub_releases import CORE
from tflite_forge.binary import read_slices
from tflite_forge.core.files import compute_sha256
from tflite_forge.projects.formats import build_phase, pbxproj


@pytest.mark.parametrize("linkage", ["static", "dynamic"])
def test_no_binary_enters_the_repository(url, tmp_path, linkage):
    app, _ = create_flutter_app(tmp_path, DESKTOP_FILES)
    install(url, app, linkage=linkage)
    assert not [name for name, data in read_files(app).items() if b"\0" in data]
    run_git(app, "init", "--quiet")
    git_status, ios = run_git(app, "status", "--porcelain", "--untracked-files=all"), app / COPY / "ios"
    spec = evaluate_podspec(app / COPY / PODSPEC)
    referenced_paths = [
        *spec["vendored_frameworks"],
        *(path for (path,) in spec.get("resource_bundles", {}).values()),
    ]
    assert len(referenced_paths) >= 2 and all((ios / path).exists() for path in referenced_paths)
    assert run_git(app, "status", "--porcelain", "--untracked-files=all") == git_status


def test_diagnose_finds_nothing_wrong_before_the_download(url, tmp_path):
    app, _ = create_flutter_app(tmp_path, DESKTOP_FILES)
    install(url, app)
    result = run_forge("diagnose", app)
    assert result.returncode == 0, result.stdout


def test_the_swift_package_has_the_zips_addresses_and_hashes(release, url, tmp_path):
    install(url, write_files(tmp_path, CURRENT_PLUGIN))
    (archive,) = release.glob(f"{CORE}_xcframework*dynamic*.zip")
    normalized_source = " ".join((tmp_path / PACKAGE).read_text().split())
    assert (
        f'name: "{CORE}", url: "{url}/{archive.name}", checksum: "{compute_sha256(archive)}"'
        in normalized_source
    )


def test_a_changed_download_is_not_used_and_the_pods_own_command_still_runs(release, tmp_path):
    podspec_text = (
        CURRENT_PLUGIN[PODSPEC]
        .replace("\nend", "\n  s.prepare_command = 'touch own'\nend")
        .replace("\n", "\r\n")
    )
    with serve_files(map_assets(release)) as server:
        install(server.url + ASSETS, write_files(tmp_path, CURRENT_PLUGIN | {PODSPEC: podspec_text}))
        valid_files = server.files
        server.files = {name: data + b"\0" for name, data in valid_files.items()}
        with pytest.raises(AssertionError, match="was not downloaded"):
            evaluate_podspec(tmp_path / PODSPEC)
        assert not any(tmp_path.rglob("*.xcframework"))
        server.files = valid_files
        evaluate_podspec(tmp_path / PODSPEC)
    assert evaluate_podspec(tmp_path / PODSPEC)["prepare_command"] == "touch own"  # With no server.


def test_missing_downloads_are_reported_and_fetched_again_although_pods_are_cached(url, tmp_path):
    pods = {"ios/Pods/Manifest.lock": "", "ios/Podfile.lock": "PODS:\n  - tflite_flutter (0.0.1)\n"}
    app, _ = create_flutter_app(tmp_path, pods)
    install(url, app)
    evaluate_podspec(app / COPY / PODSPEC)
    assert list_diagnosed_errors(app) == []
    shutil.rmtree(app / COPY / "ios/tflite-forge-downloads")
    assert list_diagnosed_errors(app) == ["pods-outdated"]
    assert "pod install" in install("", app).next_steps[0]
    evaluate_podspec(app / COPY / PODSPEC)
    assert (list_diagnosed_errors(app), install("", app).next_steps) == ([], [])


def test_latest_is_pinned_and_an_odd_address_stays_text(release, tmp_path):
    special_prefix = "/a'b\"c$(d)#{e};f"
    files = {special_prefix + name: data for name, data in map_assets(release).items()}
    files |= {name.replace(f"download/{TAG}", "latest/download"): data for name, data in files.items()}
    with serve_files(files) as server:
        install(
            f"{server.url}{special_prefix.replace('#', '%23')}/acme/vision/releases/latest",
            write_files(tmp_path, CURRENT_PLUGIN),
        )
        for path in evaluate_podspec(tmp_path / PODSPEC)["vendored_frameworks"]:
            assert (tmp_path / "ios" / path).is_dir()
    assert b"releases/latest" not in b"".join(read_files(tmp_path).values())


def test_cmake_downloads_the_library(url, tmp_path):
    app, _ = create_flutter_app(tmp_path, DESKTOP_FILES)
    install(url, app, ["linux"])
    run_command(
        require_program("cmake"),
        "-S",
        app / "linux",
        "-B",
        tmp_path / "build",
        f"-DCMAKE_INSTALL_PREFIX={tmp_path}/out",
    )
    run_command("cmake", "--install", tmp_path / "build")
    assert read_slices(tmp_path / "out/blobs/libtensorflowlite_c-linux.so")[0].platform == "linux"
    assert any((tmp_path / "out/blobs").glob("*-licenses/*/LICENSE"))


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"], ids=["LF", "CRLF"])
@pytest.mark.parametrize("vendor", [False, True])
def test_the_macos_phase_copies_and_signs_with_a_mock_for_xcode(url, tmp_path, vendor, line_end):
    app, _ = create_flutter_app(tmp_path, DESKTOP_FILES)
    install(url, app, ["macos"], is_vendored=vendor)
    script = app / "macos/tflite_forge.sh"
    assert run_command(require_program("shellcheck"), "--shell=sh", script) == ""
    script.write_bytes(script.read_bytes().replace(b"\n", line_end))
    objects = pbxproj.read_objects(app / "macos/Runner.xcodeproj/project.pbxproj")
    assert objects["A1"]["buildPhases"] == ["B1", build_phase.PHASE_ID]
    (write_files(tmp_path, {"bin/codesign": '#!/bin/sh\necho "$@"\n'}) / "bin/codesign").chmod(0o755)
    settings = {
        "PATH": f"{tmp_path}/bin:{os.environ['PATH']}",
        "PROJECT_DIR": str(app / "macos"),
        "TARGET_BUILD_DIR": str(tmp_path / "built here"),
        "CONTENTS_FOLDER_PATH": "My.app/Contents",
    }
    expected_text = run_command("sh", "-c", objects[build_phase.PHASE_ID]["shellScript"], env=settings)
    library = tmp_path / "built here/My.app/Contents/Resources/libtensorflowlite_c-mac.dylib"
    assert expected_text.endswith(f"--force --sign - {library}\n") and len(read_slices(library)) == 2
