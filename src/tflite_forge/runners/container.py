"""Runs a job in a Docker container."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import docker
from docker.errors import NotFound
from docker.models.containers import Container
from docker.types import Mount

from tflite_forge.cache.layout import Cache
from tflite_forge.runners import engine
from tflite_forge.runners.base import Job, LineHandler, Resources

PROXY_VARIABLES = ("http_proxy", "https_proxy", "no_proxy")
CA_BUNDLE_VARIABLES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE")
CA_BUNDLE_PATH = "/etc/ssl/certs/ca-certificates.crt"
SIGKILL_EXIT_CODE = 137
ROOT_USER = "0:0"
DIRECTORY_VARIABLES = {
    "FORGE_JOB": "/job",
    "FORGE_DOWNLOADS": "/downloads",
    "FORGE_COMPILED": "/compiled",
    "FORGE_STATE": "/state",
}


@dataclass
class ContainerRunner:
    client: docker.DockerClient
    cache: Cache
    memory: int | None = None
    """The container's memory limit in bytes."""
    name: str = "container"

    def get_resources(self) -> Resources:
        with engine.translate_docker_errors():
            engine_info = self.client.info()
        total_memory = engine_info["MemTotal"]
        return Resources(engine_info["NCPU"], min(total_memory, self.memory or total_memory))

    def run(self, job: Job, handle_line: LineHandler) -> int:
        container_name = f"{engine.get_volume_name(self.cache)}-{job.name}".replace("+", "_").replace(
            "~", "_"
        )
        with engine.translate_docker_errors():
            if job.image:
                image = engine.ensure_image(self.client, job.image, _get_proxy_variables())
            else:
                image = engine.get_base_image()
            # A build that was ended by SIGKILL leaves its container behind.
            self._remove_container(container_name)
            try:
                user = self._select_user()
                self._prepare_volume(image, container_name, job, user)
                return self._run_script(image, container_name, job, user, handle_line)
            finally:
                self._remove_container(container_name)

    def _select_user(self) -> str:
        """Return the `uid:gid` to run as, so that the host's user owns the outputs."""
        # A rootless engine maps root in the container to the host's user.
        if self._has_security_option("rootless") or not hasattr(os, "getuid"):
            return ROOT_USER
        return f"{os.getuid()}:{os.getgid()}"

    def _prepare_volume(self, image: str, container_name: str, job: Job, user: str) -> None:
        """Make the state volume writable by `user`, and pull `image` if the engine does not have it."""
        command = ["chmod", "1777", "/state"]  # Only root can write to a new volume.
        try:
            container = self._create_container(image, container_name, job, command, ROOT_USER)
        except NotFound:  # This is also raised if the engine has the image only for another platform.
            engine.pull_image(self.client, image)
            container = self._create_container(image, container_name, job, command, ROOT_USER)
        if user != ROOT_USER:
            container.start()
            container.wait()
        self._remove_container(container_name)

    def _run_script(
        self, image: str, container_name: str, job: Job, user: str, handle_line: LineHandler
    ) -> int:
        command = ["sh", f"/job/{job.script}", *job.arguments]
        container = self._create_container(image, container_name, job, command, user)
        stream = container.attach(stream=True, logs=True)
        container.start()
        for line in _iter_lines(stream):
            handle_line(line)
        exit_code: int = container.wait()["StatusCode"]
        container.reload()
        if exit_code and container.attrs["State"].get("OOMKilled"):
            return SIGKILL_EXIT_CODE
        return exit_code

    def _create_container(
        self, image: str, container_name: str, job: Job, command: list[str], user: str
    ) -> Container:
        environment = DIRECTORY_VARIABLES | {variable: f"/mnt/{variable}" for variable in job.mounts}
        if job.network:
            environment |= _get_proxy_variables()
        return self.client.containers.create(
            image,
            command,
            name=container_name,
            labels={engine.CACHE_LABEL: engine.compute_cache_key(self.cache)},
            platform=engine.IMAGE_PLATFORM,
            user=user,
            # With userns-remap, `user` would map to another host user, who cannot write to the cache.
            userns_mode="host" if self._has_security_option("userns") else None,
            mounts=self._list_mounts(job),
            environment=environment,
            network_mode="host" if job.network else "none",
            mem_limit=self.memory,
            memswap_limit=self.memory,
            # On a host with SELinux, the cache directories have the label of the home directory.
            security_opt=["label=disable"],
        )

    def _has_security_option(self, option_name: str) -> bool:
        options = self.client.info().get("SecurityOptions") or []
        return any(f"name={option_name}" in option for option in options)

    def _remove_container(self, container_name: str) -> None:
        with contextlib.suppress(NotFound):
            self.client.api.remove_container(container_name, force=True)

    def _list_mounts(self, job: Job) -> list[Mount]:
        mounts = [
            Mount("/state", engine.get_volume_name(self.cache), type="volume"),
            Mount("/job", str(job.directory), type="bind"),
            Mount("/compiled", str(self.cache.compiled.resolve()), type="bind"),
            Mount("/downloads", str(self.cache.downloads.resolve()), type="bind", read_only=True),
        ]
        for variable, directory in job.mounts.items():
            mounts.append(Mount(f"/mnt/{variable}", str(directory), type="bind", read_only=True))
        if job.network and (ca_bundle := _find_ca_bundle()):
            mounts.append(Mount(CA_BUNDLE_PATH, str(ca_bundle.resolve()), type="bind", read_only=True))
        return mounts


def _find_ca_bundle() -> Path | None:
    """Return the first existing file that a variable in CA_BUNDLE_VARIABLES names."""
    paths = (Path(os.environ.get(variable, "")) for variable in CA_BUNDLE_VARIABLES)
    return next((path for path in paths if path.is_file()), None)


def _get_proxy_variables() -> dict[str, str]:
    """Return each proxy variable that is set, under both its lowercase and its uppercase name."""
    variables = {}
    for name in PROXY_VARIABLES:
        if value := os.environ.get(name) or os.environ.get(name.upper()):
            variables[name] = value
            variables[name.upper()] = value
    return variables


def _iter_lines(chunks: Iterable[bytes]) -> Iterator[str]:
    incomplete_line = b""
    for chunk in chunks:
        *lines, incomplete_line = (incomplete_line + chunk).split(b"\n")
        for line in lines:
            yield line.decode(errors="replace")
    if incomplete_line:
        yield incomplete_line.decode(errors="replace")
