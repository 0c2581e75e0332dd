"""Connects to the Docker engine, and manages tflite-forge's images, containers and volume in it."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager

import docker
import requests
from docker.errors import APIError, BuildError, DockerException, ImageNotFound

from tflite_forge.cache.layout import Cache
from tflite_forge.core.command import FORGE
from tflite_forge.core.errors import ForgeError, is_caused_by
from tflite_forge.core.paths import get_data_directory

IMAGE_PLATFORM = "linux/amd64"
CACHE_LABEL = "tflite-forge.cache"
BASE_IMAGE = "debian:bookworm-20250520-slim"
BASE_IMAGE_VARIABLE = "TFLITE_FORGE_BASE_IMAGE"
CONNECT_TIMEOUT_SECONDS = 10
START_DOCKER_HINT = "Start Docker (Docker Desktop, colima or dockerd), and check that `docker info` works."
_HOST_RUNNER_HINT = "On Linux x86_64, --runner host builds without Docker."
_BASE_IMAGE_HINT = (
    f"If the engine cannot pull the Debian image, set {BASE_IMAGE_VARIABLE} to a local image. "
    f"{_HOST_RUNNER_HINT}"
)


class EngineUnavailableError(Exception):
    """No Docker engine that runs Linux containers is reachable."""


def connect_to_engine() -> docker.DockerClient:
    try:
        client = docker.from_env(version="auto", timeout=CONNECT_TIMEOUT_SECONDS)
        os_type = client.info().get("OSType")
    except (DockerException, requests.RequestException) as error:
        if is_caused_by(error, PermissionError):
            raise EngineUnavailableError(
                "The current user has no permission to use Docker's socket."
            ) from error
        raise EngineUnavailableError("No Docker engine is available.") from error
    if os_type != "linux":
        raise EngineUnavailableError(
            f"The Docker engine runs {os_type} containers, but Linux containers are required."
        )
    # A pull or a compilation can produce no output for minutes.
    client.api.timeout = None  # type: ignore[assignment]
    return client


@contextmanager
def translate_docker_errors() -> Iterator[None]:
    """Convert any exception of the Docker SDK in the block to a ForgeError."""
    try:
        yield
    except (DockerException, requests.RequestException) as error:
        explanation = getattr(error, "explanation", None) or error
        raise ForgeError(
            f"The Docker engine failed: {explanation}", f"Run `{FORGE} doctor`. {_HOST_RUNNER_HINT}"
        ) from error


def compute_cache_key(cache: Cache) -> str:
    """Return the key that distinguishes the volume and containers of `cache` from those of other caches."""
    return hashlib.sha256(str(cache.root).encode()).hexdigest()[:12]


def get_volume_name(cache: Cache) -> str:
    return f"tflite-forge-{compute_cache_key(cache)}"


def get_base_image() -> str:
    """Return the base image. It needs only glibc, a shell and apt, because the tools are in the volume."""
    return os.environ.get(BASE_IMAGE_VARIABLE) or BASE_IMAGE


def pull_image(client: docker.DockerClient, image: str) -> None:
    try:
        events = client.api.pull(image, platform=IMAGE_PLATFORM, stream=True, decode=True)
        error_message = next((event["error"] for event in events if "error" in event), "")
    except APIError as error:
        error_message = error.explanation or str(error)
    if error_message:
        cause = f"Docker could not pull {image} for {IMAGE_PLATFORM}: {error_message}"
        raise ForgeError(cause, _BASE_IMAGE_HINT)


def ensure_image(client: docker.DockerClient, name: str, proxy_variables: dict[str, str]) -> str:
    """Return the tag of the image for docker/`name`/Dockerfile. Build the image if it does not exist."""
    context_directory = get_data_directory("docker") / name
    base_image = get_base_image()
    dockerfile = (context_directory / "Dockerfile").read_bytes()
    digest = hashlib.sha256(dockerfile + base_image.encode()).hexdigest()
    tag = f"tflite-forge:{digest[:12]}"
    try:
        client.images.get(tag)
    except ImageNotFound:
        try:
            client.images.build(
                path=str(context_directory),
                tag=tag,
                buildargs={"BASE": base_image, **proxy_variables},
                platform=IMAGE_PLATFORM,
                network_mode="host",
                forcerm=True,
            )
        except BuildError as error:
            cause = f"Docker could not build the {name} image: {error.msg}"
            raise ForgeError(cause, _BASE_IMAGE_HINT) from error
    return tag


def remove_docker_objects(cache: Cache, *, is_dry_run: bool) -> Iterator[str]:
    """Remove the containers and the volume of `cache`, and yield a description of each.

    Yield nothing if no Docker engine is available.
    """
    try:
        client = connect_to_engine()
    except EngineUnavailableError:
        return
    with translate_docker_errors():
        label = f"{CACHE_LABEL}={compute_cache_key(cache)}"
        containers = client.containers.list(all=True, filters={"label": label})
        volumes = [volume for volume in client.volumes.list() if volume.name == get_volume_name(cache)]
        for container in containers:
            if not is_dry_run:
                container.remove(force=True)
            yield f"Docker container {container.name}"
        for volume in volumes:
            if not is_dry_run:
                volume.remove()
            yield f"Docker volume {volume.name}"
