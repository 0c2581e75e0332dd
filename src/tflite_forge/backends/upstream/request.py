"""The parameters of an `--upstream` build."""

from dataclasses import dataclass

from tflite_forge.core.errors import InputError, parse_choice
from tflite_forge.platforms.base import Target, UpstreamConfig

FEATURES = ("metal", "coreml", "gpu")


@dataclass(frozen=True)
class UpstreamRequest:
    target: Target
    upstream: str
    """The value of `--upstream`: a checkout, a tarball, a version, or `debian`."""
    sha256: str = ""
    features: tuple[str, ...] = ()
    pod_version: str = ""
    bazel_flags: tuple[str, ...] = ()
    ndk: str = ""

    def __post_init__(self) -> None:
        for feature in self.features:
            parse_choice("With --upstream, --with", feature, FEATURES)
        if self.target.linkage != self.upstream_config.linkage:
            raise InputError(
                f"--upstream does not support --linkage {self.target.linkage}.",
                "Omit --linkage or --upstream.",
            )

    @property
    def upstream_config(self) -> UpstreamConfig:
        assert self.target.platform.upstream, "The task of a platform without this config has no --upstream."
        return self.target.platform.upstream
