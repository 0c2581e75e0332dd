"""The schema of job.json, which the host writes and the driver reads."""

from typing import NotRequired, TypedDict


class ArchiveSpec(TypedDict):
    """An archive to extract.

    These keys and their values are hashed into the name of the source's directory in the cache, so
    renaming a key forces a cold build.
    """

    path: str
    """The path of the archive, relative to FORGE_DOWNLOADS."""
    root: NotRequired[str]
    """Only members whose names start with this prefix are extracted."""
    strip: int
    """The number of leading path components to remove from each member's name."""
    keep: list[str]
    """The files and directories to extract, named after stripping. If it is empty, all are extracted."""


class SourceSpec(TypedDict):
    """A source tree or sysroot to unpack and patch."""

    name: str
    folder: str
    """The name of its directory in FORGE_STATE/unpacked, with a hash of `archives` and `patches`."""
    archives: list[ArchiveSpec]
    patches: list[str]
    """The paths of the patch files, relative to the recipe's directory."""


class JobSpec(TypedDict):
    """The work for the driver. It unpacks `sources`, then runs `module` if there is one, or else Bazel."""

    sources: list[SourceSpec]
    copies: dict[str, str]
    """The files to copy: destination in FORGE_JOB/out, mapped to origin in FORGE_STATE/unpacked."""
    arguments: NotRequired[list[str]]
    """The arguments of `bazel build`. Bazel does not run if there are none."""
    outputs: NotRequired[list[str]]
    """The files in bazel-bin/forge to copy to FORGE_JOB/out/bin."""
    module: NotRequired[str]
    """A Python module in FORGE_JOB to execute instead of Bazel."""
    app: NotRequired[object]
    """The input of `module`, which defines its schema. The driver does not read it."""


class JobHeader(TypedDict):
    """The keys that the host adds to every JobSpec."""

    name: str
    """The name of the job, and of its Bazel directory in FORGE_STATE/work."""
    tools: str
    """The name of the toolchain's directory in FORGE_STATE/unpacked."""


class JobFile(JobHeader, JobSpec):
    """The complete content of job.json."""
