"""The data files: each consumer's requirements, the providers of symbols, and the system libraries."""

import functools
from pathlib import Path

import msgspec

from tflite_forge.core.command import FORGE
from tflite_forge.core.data_files import load_toml
from tflite_forge.core.errors import parse_choice

DATA_DIRECTORY = Path(__file__).with_name("data")
DEFAULT_PROFILE = "c-api"


class _Table(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


class OptionsStruct(_Table, frozen=True):
    """A delegate's options struct that a binding allocates, with its size in a 64-bit process."""

    name: str
    size: int


class Feature(_Table, frozen=True):
    symbols: tuple[str, ...]
    """The required symbols. Rules test the first to detect whether a binary has the feature."""
    platforms: tuple[str, ...] = ()
    """The platforms on which the consumer supports the feature. An empty tuple means every platform."""
    options: OptionsStruct | None = None
    in_core_library: bool = False
    """Whether the consumer looks up the feature's symbols only in the interpreter's library."""


class PinnedPod(_Table, frozen=True):
    """The exact version of a pod that a consumer depends on."""

    pod: str
    version: str
    through: str = ""
    """The intermediate pod, if the dependency is transitive."""
    dropped_by_install: bool = False


class Profile(_Table, frozen=True):
    title: str
    symbols: tuple[str, ...]
    features: dict[str, Feature] = {}
    links_on: tuple[str, ...] = ()
    """The platforms on which the consumer is linked against the runtime, and so does not call `dlsym`."""
    pinned: PinnedPod | None = None
    libraries: dict[str, str] = {}
    """The name of the library file that the consumer loads, by platform."""
    headers: dict[str, tuple[str, ...]] = {}
    declarations: tuple[str, ...] = ()


class SymbolFamily(_Table, frozen=True):
    """The symbols of one component outside TensorFlow Lite's core. families.toml describes the fields."""

    prefixes: tuple[str, ...]
    provider: str
    fix: str
    platforms: tuple[str, ...] = ()
    platform_restriction: str = ""
    other_platform_fix: str = ""


class _FamiliesFile(_Table, frozen=True):
    family: tuple[SymbolFamily, ...]


class SystemPolicy(_Table, frozen=True):
    default_max_glibc: str
    android_libraries: frozenset[str]
    linux_libraries: tuple[str, ...]
    android_versions: dict[str, int]
    android_imports: dict[str, tuple[str, ...]]
    """The functions that each API level introduced. The levels are strings, as all TOML keys are."""


def _load_data_file[T](name: str, schema: type[T]) -> T:
    return load_toml(DATA_DIRECTORY / f"{name}.toml", schema)


def list_profile_names() -> list[str]:
    return sorted(path.stem for path in (DATA_DIRECTORY / "profiles").glob("*.toml"))


@functools.cache
def load_profile(name: str) -> Profile:
    """Load the profile `name`, ignoring letter case and treating `_` as `-`."""
    canonical_name = parse_choice("--profile", name.replace("_", "-"), list_profile_names())
    return _load_data_file(f"profiles/{canonical_name}", Profile)


@functools.cache
def _load_families() -> tuple[SymbolFamily, ...]:
    families = _load_data_file("families", _FamiliesFile).family
    return tuple(msgspec.structs.replace(family, fix=family.fix.format(forge=FORGE)) for family in families)


def find_family(symbol: str) -> SymbolFamily | None:
    return next((family for family in _load_families() if symbol.startswith(family.prefixes)), None)


@functools.cache
def load_system_policy() -> SystemPolicy:
    return _load_data_file("systems", SystemPolicy)


@functools.cache
def collect_consumer_symbols() -> frozenset[str]:
    """Return every symbol that any profile or any of its features requires."""
    symbols: set[str] = set()
    for name in list_profile_names():
        consumer = load_profile(name)
        symbols.update(consumer.symbols)
        for feature in consumer.features.values():
            symbols.update(feature.symbols)
    return frozenset(symbols)
