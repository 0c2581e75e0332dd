"""Runners execute Bazel in a container or on a Linux x86_64 host. Both use the same pinned tools."""

from tflite_forge.cache.layout import Cache
from tflite_forge.core.errors import ForgeError
from tflite_forge.runners.base import Runner

RUNNER_NAMES = ("auto", "container", "host")


def select_runner(runner_name: str, cache: Cache, memory: int | None = None) -> Runner:
    """Return the runner for `runner_name`, limited to `memory` bytes.

    "auto" selects the container if a Docker engine is available, and the host otherwise.
    """
    # The docker package is slow to import, and most tasks never select a runner.
    from tflite_forge.runners import container, engine, host

    unsupported_reason = host.find_unsupported_reason()
    if runner_name != "host":
        try:
            return container.ContainerRunner(engine.connect_to_engine(), cache, memory)
        except engine.EngineUnavailableError as error:
            if unsupported_reason:
                cause = f"{error} The toolchain cannot run on this host without Docker: {unsupported_reason}."
                raise ForgeError(cause, engine.START_DOCKER_HINT) from None
            if runner_name == "container":
                raise ForgeError(str(error), engine.START_DOCKER_HINT) from None
    if unsupported_reason:
        cause = f"The toolchain cannot run on this host: {unsupported_reason}."
        raise ForgeError(cause, engine.START_DOCKER_HINT)
    return host.HostRunner(cache, memory)
