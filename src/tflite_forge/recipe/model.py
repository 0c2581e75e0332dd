"""The schemas of recipe.toml and toolchain.toml. docs/reference/recipes.md describes the keys."""

from typing import Annotated

import msgspec
from msgspec import Meta

from tflite_forge import platforms

FORMAT = 1
CORE = "core"
RECIPE_SOURCE_NAME = "recipe"
"""The reserved source name that refers to the recipe's directory."""

PLATFORM_NAMES = tuple(platforms.PLATFORMS_BY_NAME)
DEFAULT_PLATFORM_NAMES = tuple(
    name for name in PLATFORM_NAMES if not platforms.PLATFORMS_BY_NAME[name].is_opt_in
)

PATTERN_DESCRIPTIONS: dict[str, str] = {}
"""The description that error messages print instead of a regular expression, by pattern."""


def _register_pattern(pattern: str, description: str) -> Meta:
    """Return a constraint that a string fully matches `pattern`, and register its `description`."""
    anchored_pattern = rf"\A(?:{pattern})\Z"
    PATTERN_DESCRIPTIONS[anchored_pattern] = description
    return Meta(pattern=anchored_pattern)


# These values are written to Starlark, linker scripts and paths, so their character sets are restricted.
Identifier = Annotated[
    str,
    _register_pattern(
        r"[A-Za-z][A-Za-z0-9_]*", "ASCII letters, digits and underscores, starting with a letter"
    ),
]
Name = Annotated[
    str, _register_pattern(r"[A-Za-z0-9_][A-Za-z0-9_.+~-]*", "ASCII letters, digits and any of _.+~-")
]
RelativePath = Annotated[
    str,
    _register_pattern(
        r"(?!/)(?!(.*/)?\.\.(/|\Z))[^\\:]+", "a path inside the directory, with forward slashes"
    ),
]
"""A relative path that cannot escape its base directory."""
Sha256 = Annotated[str, _register_pattern(r"[0-9a-fA-F]{64}", "64 hex digits")]
Sha1 = Annotated[str, _register_pattern(r"([0-9a-fA-F]{40})?", "40 hex digits")]
PlatformName = Annotated[
    str, _register_pattern("|".join(PLATFORM_NAMES), f"one of {', '.join(PLATFORM_NAMES)}")
]
Version = Annotated[str, _register_pattern(r"[0-9]{1,3}(\.[0-9]{1,3}){0,2}", "a version, such as 12.0")]
RunPath = Annotated[str, _register_pattern(r"\$ORIGIN(/[A-Za-z0-9_.+-]+)*", "$ORIGIN, or a path below it")]


class _Table(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass


class Archive(_Table, frozen=True, kw_only=True):
    """A file to download. Exactly one of `debian`, `conda`, `pypi` and `url` specifies its origin."""

    file: Name
    sha256: Sha256
    sha1: Sha1 = ""
    debian: Name | None = None
    conda: Name | None = None
    pypi: Annotated[str, _register_pattern(r"\w[\w.-]*==[\w.]+", "name==version")] | None = None
    url: Annotated[str, _register_pattern(r"https?://.+", "an http or https URL")] | None = None
    size: Annotated[int, Meta(ge=0)] = 0
    """The size in bytes if the file is large enough to report it to the user, or else 0."""
    strip: Annotated[int, Meta(ge=0)] = 0
    keep: tuple[RelativePath, ...] = ()

    def __post_init__(self) -> None:
        if sum(origin is not None for origin in (self.debian, self.conda, self.pypi, self.url)) != 1:
            raise ValueError("An archive needs exactly one of `debian`, `conda`, `pypi` and `url`")
        for field in ("sha256", "sha1"):
            msgspec.structs.force_setattr(self, field, getattr(self, field).lower())


class FileLists(_Table, frozen=True, kw_only=True):
    """Starlark files in a tarball that list more files to keep. They must precede the listed files."""

    files: RelativePath
    variables: str
    root: RelativePath


class Excerpt(_Table, frozen=True, kw_only=True):
    """A zip archive of the required subset of a large tarball. `sha256` is the hash of its contents."""

    file: Annotated[
        str, _register_pattern(r"[A-Za-z0-9_][A-Za-z0-9_.+~-]*\.zip", "a file name that ends in .zip")
    ]
    sha256: Sha256
    tarball: Archive
    keep: Annotated[tuple[RelativePath, ...], Meta(min_length=1)]
    omit: tuple[RelativePath, ...] = ()
    lists: FileLists | None = None

    def __post_init__(self) -> None:
        msgspec.structs.force_setattr(self, "sha256", self.sha256.lower())


Download = Archive | Excerpt


class Source(_Table, frozen=True, kw_only=True):
    """Archives, or a directory of an excerpt, that are extracted into a single Bazel repository."""

    version: str
    license: str
    commit: Sha1 = ""
    archives: tuple[Archive, ...] = ()
    excerpt: Excerpt | None = None
    """The excerpt, which recipe.toml specifies as a key of `excerpts`."""
    root: RelativePath | None = None
    tool: bool = False
    """Whether the source is a build tool, no part of which is shipped."""
    license_files: tuple[RelativePath, ...] = ()
    patches: tuple[RelativePath, ...] = ()
    slices: tuple[str, ...] = ()
    """The names of the slices that use the source. An empty tuple means all slices."""

    def __post_init__(self) -> None:
        if bool(self.archives) == bool(self.excerpt) or bool(self.excerpt) != bool(self.root):
            raise ValueError("A source needs either `archives`, or an `excerpt` and a `root`")

    @property
    def downloads(self) -> tuple[Download, ...]:
        return (self.excerpt,) if self.excerpt else self.archives


class PlatformExtras(_Table, frozen=True, kw_only=True):
    """The additions to a component that apply to a single platform."""

    targets: tuple[str, ...] = ()
    exports: RelativePath | None = None
    sources: tuple[Identifier, ...] = ()
    headers: dict[Identifier, tuple[RelativePath, ...]] = {}
    java: tuple[str, ...] = ()
    aliases: dict[Identifier, RelativePath] = {}
    """Libraries that forward to the component's functions, mapped to a list of additional exports."""


class Component(_Table, frozen=True, kw_only=True):
    """The core or a delegate: a framework on iOS, and a part of a single library elsewhere."""

    targets: Annotated[tuple[str, ...], Meta(min_length=1)]
    exports: RelativePath
    platforms: tuple[PlatformName, ...] = DEFAULT_PLATFORM_NAMES
    framework: Identifier | None = None
    subspec: Identifier | None = None
    libraries: tuple[Name, ...] = ()
    frameworks: tuple[Identifier, ...] = ()
    weak_frameworks: tuple[Identifier, ...] = ()
    run_paths: tuple[RunPath, ...] = ()
    """The library's run-time search paths on Linux."""
    sources: tuple[Identifier, ...] = ()
    borrowed_sources: dict[Name, tuple[Identifier, ...]] = {}
    """The sources whose pins are reused, by shipped recipe name. Patches and BUILD files are not reused."""
    headers: dict[Identifier, tuple[RelativePath, ...]] = {}
    desktop_headers: dict[Identifier, tuple[RelativePath, ...]] = {}
    on: dict[PlatformName, PlatformExtras] = {}

    def merge_platform_extras(self, platform_name: str) -> Component:
        """Return a copy that includes the extras for `platform_name` and drops those for other platforms."""
        extras = self.on.get(platform_name, PlatformExtras())
        headers = {
            source_name: self.headers.get(source_name, ()) + extras.headers.get(source_name, ())
            for source_name in self.headers | extras.headers
        }
        return msgspec.structs.replace(
            self,
            targets=self.targets + extras.targets,
            sources=self.sources + extras.sources,
            headers=headers,
            on={platform_name: extras},
        )

    @property
    def symbol_lists(self) -> list[str]:
        """The relative paths of the component's export lists on all platforms."""
        paths = [self.exports]
        for extras in self.on.values():
            if extras.exports:
                paths.append(extras.exports)
            paths.extend(extras.aliases.values())
        return paths

    def __post_init__(self) -> None:
        if not self.framework and any(
            platforms.PLATFORMS_BY_NAME[name].has_frameworks for name in self.platforms
        ):
            raise ValueError("A component for iOS needs a `framework`")
        for platform_name, extras in self.on.items():
            if (extras.java or extras.aliases) and not platforms.PLATFORMS_BY_NAME[platform_name].has_java:
                raise ValueError(f"`java` and `aliases` are not supported on {platform_name}")


class SmokeTest(_Table, frozen=True, kw_only=True):
    target: str
    models: tuple[str, ...] = ()


class RecipeFile(_Table, frozen=True, kw_only=True):
    format: int
    name: Name
    version: Name
    library: Name
    components: dict[Identifier, Component]
    oldest: dict[PlatformName, Version] = {}
    """The minimum OS version that the sources support, by platform name."""
    excerpts: dict[Identifier, Excerpt] = {}
    sources: dict[Identifier, Source] = {}
    operators: RelativePath | None = None
    smoke_test: SmokeTest | None = None


class Operator(_Table, frozen=True, kw_only=True):
    kernel: Identifier | None = None
    """The kernel's name, or None for a custom operator that only the default delegate implements."""
    versions: tuple[int, int]
    function: str = ""

    @property
    def custom(self) -> bool:
        return bool(self.function) or not self.kernel


class ToolchainFile(_Table, frozen=True, kw_only=True):
    specs: tuple[str, ...]
    installer: Archive
    sysroots: dict[Identifier, Source]


class Tool(_Table, frozen=True, kw_only=True):
    """An entry of conda.lock."""

    name: str
    version: str
    license: str
    archive: Archive
