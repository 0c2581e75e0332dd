"""The `release` task on the command line. Every invocation targets a server that the test started."""

import json
import os
import pty
import re
import shutil
import signal
import subprocess
from contextlib import suppress

import pytest

from tests.release.github import create_error_response
from tests.release.staged import (
    compute_file_hashes,
    read_pod_archive,
    read_swift_archives,
    read_validated_sbom,
    stage_sample_release,
)
from tests.release.uploading import TAG
from tests.support.commands import FORGE_COMMAND, run_forge
from tests.support.fixtures import IOS_ARM64_BUILD
from tests.support.stub_releases import CORE, METAL
from tflite_forge.binary import read_slices
from tflite_forge.cli.tasks.release import RESULT_MESSAGES
from tflite_forge.core.files import FileDigest, list_files_recursively
from tflite_forge.core.http import Client

UPLOAD_PATTERN = "POST /api/uploads"


@pytest.fixture(autouse=True)
def environment_without_tokens(monkeypatch):
    for name in list(os.environ):
        if name.endswith("_TOKEN") or name == "GITHUB_API_URL":
            monkeypatch.delenv(name)


def get_release_arguments(server):
    return ["release", "--tag", TAG, "--repo", server.repo, "--api-url", server.api_url]


def get_page_url(server):
    return f"{server.url}/{server.repo}/releases/tag/{TAG}"


def format_published_message(server):
    return RESULT_MESSAGES["published"].format(url=get_page_url(server))


def read_staged_files(dist_directory):
    return [
        (name, path.read_bytes()) for name, path in list_files_recursively(dist_directory / "release").items()
    ]


def test_dry_run_is_reproducible_and_needs_no_token_or_server(github, dist_directory, tmp_path):
    copied_dist = shutil.copytree(dist_directory, tmp_path / "copy", copy_function=shutil.copyfile)
    arguments = get_release_arguments(github)
    first_result = run_forge(
        *arguments, "--dry", cwd=dist_directory.parent, env={"PYTHONHASHSEED": 1, "TZ": "UTC"}
    )
    second_result = run_forge(
        "--dry", *arguments, "--dist", copied_dist, env={"PYTHONHASHSEED": 2, "TZ": "JST-9"}
    )
    assert first_result.returncode == 0, first_result.stderr
    assert second_result.returncode == 0, second_result.stderr
    for value in ("Package.swift", "--dry", get_page_url(github)):
        assert value in first_result.stdout
    assert compute_file_hashes(dist_directory / "release") == compute_file_hashes(copied_dist / "release")
    assert github.requests == []


def test_missing_token_is_reported_before_staging(github, dist_directory):
    result = run_forge(*get_release_arguments(github), cwd=dist_directory.parent)
    assert result.returncode == 2
    assert github.requests == []
    assert "GH_ENTERPRISE_TOKEN" in result.stderr
    assert not (dist_directory / "release").exists()


def test_gitea_release_is_downloadable_from_the_podspec_source(gitea, dist_directory, tmp_path):
    arguments = get_release_arguments(gitea)
    options = {"cwd": dist_directory.parent, "env": {"GITEA_TOKEN": gitea.token}}
    draft_result = run_forge(*arguments, "--draft", **options)
    assert "--draft" in draft_result.stdout, draft_result.stderr
    assert gitea.get_release_states(TAG) == [(True, read_staged_files(dist_directory))]
    publish_result = run_forge(*arguments, **options)
    assert format_published_message(gitea) in publish_result.stdout, publish_result.stderr
    assert "Uploading" not in publish_result.stdout

    anonymous_client = Client()
    podspec_url = f"{gitea.url}/{gitea.repo}/releases/download/{TAG}/{CORE}.podspec.json"
    podspec_path = tmp_path / "download"
    anonymous_client.download_file(podspec_url, podspec_path, 2**20)
    source = json.loads(podspec_path.read_text())["source"]
    size = (dist_directory / "release" / f"{CORE}-ios-dynamic.zip").stat().st_size
    assert anonymous_client.stream_url(source["http"], size) == FileDigest(source["sha256"], size)


@pytest.mark.parametrize(
    ("signal_number", "exit_code"), [(signal.SIGKILL, -signal.SIGKILL), (signal.SIGINT, 130)]
)
def test_interrupted_release_resumes_and_never_writes_the_token(
    github, dist_directory, signal_number, exit_code
):
    def store_asset_and_send_signal(request):
        github.route_request(request)
        process.send_signal(signal_number)

    stored_count = 4
    github.intercept_requests(UPLOAD_PATTERN, github.route_request, count=stored_count - 1)
    github.intercept_requests(UPLOAD_PATTERN, store_asset_and_send_signal)
    arguments = get_release_arguments(github)
    token_env = {"GH_ENTERPRISE_TOKEN": github.token}
    process = subprocess.Popen(
        [*FORGE_COMMAND, *arguments],
        cwd=dist_directory.parent,
        env={**os.environ, **token_env},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    interrupted_output, _ = process.communicate()
    assert process.returncode == exit_code, interrupted_output

    github.intercept_requests("PATCH", create_error_response(500, f"Failed for {github.token}"))
    result = run_forge(*arguments, cwd=dist_directory.parent, env=token_env)
    staged_files = read_staged_files(dist_directory)
    assert len(github.find_requests(UPLOAD_PATTERN)) == len(staged_files), result.stderr
    # Each asset has a `NAME: STATUS` line. The stored assets are first, and have a different status.
    statuses = [
        status
        for name, _, status in (line.partition(": ") for line in result.stdout.splitlines())
        if name in dict(staged_files)
    ]
    assert statuses.count(statuses[0]) == stored_count
    assert re.search(r"\b500\b.*\b1 s", result.stderr)
    assert github.get_release_states(TAG) == [(False, staged_files)]
    assert github.token not in interrupted_output + result.stdout + result.stderr
    for path in list_files_recursively(dist_directory).values():
        assert github.token.encode() not in path.read_bytes()


def test_progress_bar_is_shown_on_a_terminal(github, dist_directory):
    primary_fd, secondary_fd = pty.openpty()
    env = {**os.environ, "GH_ENTERPRISE_TOKEN": github.token, "TERM": "xterm", "COLUMNS": "120"}
    command = [*FORGE_COMMAND, *get_release_arguments(github), "--target", "linux-x86_64"]
    output = b""
    with subprocess.Popen(
        command, cwd=dist_directory.parent, env=env, stdout=secondary_fd, stderr=secondary_fd
    ) as process:
        os.close(secondary_fd)
        with suppress(OSError), os.fdopen(primary_fd, "rb", buffering=0) as terminal:
            while chunk := terminal.read(2**16):
                output += chunk
    assert process.returncode == 0, output
    assert b"Uploading licenses.zip \x1b[" in output
    assert format_published_message(github).encode() in output


@pytest.mark.real("ios")
def test_real_ios_build_is_staged_and_released(build, gitea, tmp_path):
    dist_directory = tmp_path / "dist"
    shutil.copytree(build(*IOS_ARM64_BUILD) / "ios", dist_directory / "ios")
    release_directory = stage_sample_release(dist_directory, allow_no_simulator=True).release.directory
    pod_binary = read_pod_archive(release_directory, f"{CORE}.podspec.json")[f"{METAL}.framework/{METAL}"]
    swift_members = read_swift_archives(release_directory)[METAL]
    assert pod_binary == swift_members[f"{METAL}.xcframework/ios-arm64/{METAL}.framework/{METAL}"]
    (tmp_path / METAL).write_bytes(pod_binary)
    assert "TFLGpuDelegateCreate" in read_slices(tmp_path / METAL)[0].exports
    components = read_validated_sbom(release_directory)["components"]
    assert {"tensorflow", "xnnpack"} <= {component["name"] for component in components}

    arguments = get_release_arguments(gitea)
    options = {"cwd": tmp_path, "env": {"GITEA_TOKEN": gitea.token}}
    assert "--allow-no-simulator" in run_forge(*arguments, **options).stderr
    result = run_forge(*arguments, "--allow-no-simulator", **options)
    assert result.returncode == 0, result.stderr
    assert gitea.get_release_states(TAG) == [(False, read_staged_files(dist_directory))]
