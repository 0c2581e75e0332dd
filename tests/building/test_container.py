"""The container runner, on a real Docker engine."""

import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import docker
import pytest

from tests.support.commands import require_program, run_forge, skip_or_fail
from tests.support.file_server import serve_files
from tests.support.sample import (
    ENDLESS_CONSTEXPR_SOURCE,
    UNBOUNDED_CONSTEXPR_FLAG,
    SampleProject,
    build_as_nobody,
    hash_files,
    wait_until,
)
from tflite_forge import platforms
from tflite_forge.core.errors import ForgeError
from tflite_forge.core.files import compute_sha256
from tflite_forge.core.progress import Reporter
from tflite_forge.recipe.load import load_recipe
from tflite_forge.runners import container, engine
from tflite_forge.runners import jobs as job_module
from tflite_forge.runners.base import Job
from tflite_forge.runners.jobs import JobExecutor

pytestmark = pytest.mark.container

IOS_BUILD = ("build-ios", "--metal", "--arch", "fat", "--linkage", "static")


@pytest.fixture(scope="module")
def container_sample(tmp_path_factory, toolchain, docker_client):
    sample = SampleProject(tmp_path_factory.mktemp("container_sample"), runner="auto")
    try:
        assert "container" in sample.run_build(*IOS_BUILD).stderr.split()
        sample.hashes = hash_files(sample.dist / "ios")
        yield sample
    finally:
        clean_result = run_forge("clean", "--keep-downloads", env=sample.env)
    assert engine.get_volume_name(sample.cache) in clean_result.stdout.split()
    assert engine.get_volume_name(sample.cache) not in [
        volume.name for volume in docker_client.volumes.list()
    ]


def list_containers(client, sample):
    label = f"{engine.CACHE_LABEL}={engine.compute_cache_key(sample.cache)}"
    return client.containers.list(all=True, filters={"label": label}, ignore_removed=True)


def test_the_host_and_container_outputs_are_byte_identical(container_sample, sample):
    sample.run_build(*IOS_BUILD)
    assert hash_files(sample.dist / "ios") == container_sample.hashes


def test_the_host_runner_reuses_the_containers_disk_cache(container_sample, sample):
    shutil.copytree(container_sample.cache.compiled, sample.cache.compiled, dirs_exist_ok=True)
    assert sample.build_and_list_compiled_files(*IOS_BUILD) == []


def test_the_container_is_isolated_and_is_removed_on_sigint(container_sample, docker_client):
    container_sample.append_text("src/core.cc", ENDLESS_CONSTEXPR_SOURCE)
    log = container_sample.cache.logs / "sample-ios.log"
    log.unlink()
    try:
        with container_sample.start_build(*IOS_BUILD, "--", UNBOUNDED_CONSTEXPR_FLAG) as build:
            wait_until(lambda: log.exists() and "Compiling recipe/src/core.cc" in log.read_text())
            (build_container,) = list_containers(docker_client, container_sample)
            build.send_signal(signal.SIGINT)
            build.communicate(timeout=60)
    finally:
        container_sample.replace_text("src/core.cc", ENDLESS_CONSTEXPR_SOURCE, "")
    assert build_container.attrs["HostConfig"]["NetworkMode"] == "none"
    assert {
        (mount["Destination"], mount["Type"], mount["RW"]) for mount in build_container.attrs["Mounts"]
    } == {
        ("/state", "volume", True),
        ("/job", "bind", True),
        ("/compiled", "bind", True),
        ("/downloads", "bind", False),
    }
    assert build.returncode == 130
    assert list_containers(docker_client, container_sample) == []
    assert hash_files(container_sample.dist / "ios") == container_sample.hashes


def test_exceeding_the_memory_limit_suggests_fewer_jobs(container_sample):
    result = container_sample.try_build(*IOS_BUILD, "--pod-version", "9", "--memory", "60m")
    assert result.returncode == 1
    assert "--jobs 1" in result.stderr
    assert hash_files(container_sample.dist / "ios") == container_sample.hashes


@pytest.mark.real("reproducible")
def test_another_user_owns_byte_identical_outputs(container_sample, tmp_path, monkeypatch):
    sample = SampleProject(tmp_path)
    build_as_nobody(sample, platforms.ios.create_target("fat"), monkeypatch, features=("metal",))
    assert hash_files(sample.dist / "ios") == container_sample.hashes


def test_a_host_without_apt_downloads_sources_with_the_images_apt(
    container_sample, docker_client, tmp_path, monkeypatch
):
    monkeypatch.setattr(job_module.shutil, "which", lambda name: None)
    (archive,) = load_recipe("tensorflow-lite").file.sources["opencl"].archives
    jobs = JobExecutor(
        container_sample.cache, container.ContainerRunner(docker_client, container_sample.cache), Reporter()
    )
    jobs.fetch_with_apt(archive, tmp_path / "file")
    assert compute_sha256(tmp_path / "file") == archive.sha256


def test_only_a_job_with_network_receives_the_proxy_and_the_ca_bundle(
    container_sample, docker_client, tmp_path, monkeypatch
):
    (tmp_path / "ca.pem").write_text("my authority\n")
    (tmp_path / "show.sh").write_text(
        f'echo "proxy=$https_proxy"; head -n 1 {container.CA_BUNDLE_PATH}; true'
    )
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "ca.pem"))
    monkeypatch.setenv("HTTPS_PROXY", "http://127.0.0.1:9")
    monkeypatch.delenv("https_proxy", raising=False)
    runner = container.ContainerRunner(docker_client, container_sample.cache)
    online_lines = []
    offline_lines = []
    runner.run(Job("show", tmp_path, "show.sh", network=True), online_lines.append)
    runner.run(Job("show", tmp_path, "show.sh"), offline_lines.append)
    assert online_lines == ["proxy=http://127.0.0.1:9", "my authority"]
    assert "proxy=" in offline_lines
    assert "my authority" not in offline_lines


def test_a_job_on_the_base_image_builds_no_image(container_sample, docker_client, tmp_path, monkeypatch):
    (tmp_path / "true.sh").touch()
    monkeypatch.setattr(
        docker_client.api, "build", lambda *args, **options: pytest.fail("an image was built")
    )
    assert (
        container.ContainerRunner(docker_client, container_sample.cache).run(
            Job("true", tmp_path, "true.sh"), print
        )
        == 0
    )


def test_a_missing_base_image_is_pulled_for_amd64(container_sample, docker_client, tmp_path, monkeypatch):
    requested_platforms = []
    original_pull = docker_client.api.pull

    def record_pull(name, **options):
        requested_platforms.append(options["platform"])
        return original_pull(name, **options)

    monkeypatch.setattr(docker_client.api, "pull", record_pull)
    with serve_files({}) as server:
        image = f"{server.url.removeprefix('http://')}/debian:absent"
        monkeypatch.setenv(engine.BASE_IMAGE_VARIABLE, image)
        with pytest.raises(ForgeError, match=f"{image}.*linux/amd64") as error_info:
            container.ContainerRunner(docker_client, container_sample.cache).run(
                Job("true", tmp_path, "true.sh"), print
            )
    assert engine.BASE_IMAGE_VARIABLE in error_info.value.fix
    assert requested_platforms == ["linux/amd64"]


@contextmanager
def start_userns_engine(directory):
    """Start a second engine with --userns-remap. Its subordinate IDs exist only in its mount namespace."""
    if os.getuid() != 0:
        skip_or_fail("root, to start an engine")
    (directory / "ids").write_text("daemon:200000:65536\n")
    script = 'mount --bind "$0/ids" /etc/subuid && mount --bind "$0/ids" /etc/subgid && exec "$@"'
    options = {
        "host": f"unix://{directory}/sock",
        "userns-remap": "daemon",
        "bridge": "none",
        "iptables": "false",
        "data-root": directory / "data",
        "exec-root": directory / "run",
        "pidfile": directory / "pid",
        "ip-forward": "false",
        "ip-masq": "false",
    }
    command = [require_program("dockerd"), *(f"--{name}={value}" for name, value in options.items())]
    with (
        (directory / "log").open("w") as log,
        subprocess.Popen(
            ["unshare", "--mount", "sh", "-c", script, directory, *command], stderr=log
        ) as daemon,
    ):
        try:
            wait_until(lambda: (directory / "sock").exists() or daemon.poll() is not None)
            assert daemon.poll() is None, (directory / "log").read_text()
            yield docker.DockerClient(options["host"], version="auto")
        finally:
            daemon.terminate()


def test_the_host_user_owns_the_outputs_under_userns_remap(container_sample, docker_client, tmp_path):
    (tmp_path / "write.sh").write_text(
        "set -e; touch /job/made /state/made /compiled/made; rm /compiled/made"
    )
    # The path of a Unix socket has a maximum length, which tmp_path can exceed.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as engine_directory:
        Path(engine_directory).chmod(0o711)
        with start_userns_engine(Path(engine_directory)) as userns_client:
            assert "name=userns" in userns_client.info()["SecurityOptions"]
            userns_client.images.load(docker_client.api.get_image(engine.get_base_image()))
            runner = container.ContainerRunner(userns_client, container_sample.cache)
            assert runner.run(Job("write", tmp_path, "write.sh"), print) == 0
    assert (tmp_path / "made").stat().st_uid == os.getuid()
