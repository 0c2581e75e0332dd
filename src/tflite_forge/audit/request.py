"""The options of an audit, and the functions that parse and validate them."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tflite_forge.audit import policy
from tflite_forge.audit.policy import Feature, Profile
from tflite_forge.binary.symbol_list import read_symbol_list, split_symbols
from tflite_forge.core.errors import InputError, parse_choice


@dataclass(frozen=True, kw_only=True)
class AuditRequest:
    symbols: tuple[str, ...] = ()
    profile: Profile | None = None
    features: dict[str, Feature] = field(default_factory=dict)
    ignore: frozenset[str] = frozenset()
    models: tuple[Path, ...] = ()
    runtime_version: str = ""
    min_sdk: int | None = None
    max_glibc: str = ""


def split_option_values(values: Iterable[str]) -> list[str]:
    """Split the `values` of a repeatable option at commas and whitespace, and return the items."""
    return [item for value in values for item in re.split(r"[,\s]+", value) if item]


def collect_required_symbols(symbol_lists: Sequence[str], symbol_files: Iterable[Path]) -> tuple[str, ...]:
    """Return the distinct symbols of every `--require` value and every `--require-file`."""
    symbols = [symbol for text in symbol_lists for symbol in split_symbols(text, "--require")]
    if symbol_lists and not symbols:
        raise InputError(
            f"--require must name at least one symbol, got {' '.join(symbol_lists)!r}.",
            "Pass a list such as --require TfLiteModelCreate,TfLiteVersion.",
        )
    for path in symbol_files:
        symbols += read_symbol_list(path)
    for symbol in symbols:
        if "*" in symbol:
            raise InputError(
                f"--require and --require-file do not accept patterns, got {symbol}.",
                "List each symbol by its full name.",
            )
    return tuple(dict.fromkeys(symbols))


def select_features(profile: Profile | None, values: Iterable[str]) -> dict[str, Feature]:
    """Return the features that the `--features` values name, from `profile` or else the default profile."""
    requested_names = split_option_values(values)
    if not requested_names:
        return {}
    default_profile = policy.load_profile(policy.DEFAULT_PROFILE)
    consumer = profile or default_profile
    names = [parse_choice("--features", name, default_profile.features) for name in requested_names]
    for name in names:
        if name not in consumer.features:
            supported_names = ", ".join(consumer.features) or "none"
            raise InputError(
                f"{consumer.title} does not support {name}, regardless of the binary's exports.",
                f"Remove {name} from --features. The profile supports: {supported_names}.",
            )
    return {name: consumer.features[name] for name in names}


def parse_version_option(option: str, value: str, example: str) -> str:
    """Return `value` as a dotted version without a tag's `v` prefix. An empty `value` stays empty."""
    version = value.strip().lstrip("vV")
    if value and not re.fullmatch(r"[0-9]{1,9}(\.[0-9]{1,9})+([-+.]?[a-zA-Z][\w.]*|-\d+)?", version):
        raise InputError(
            f"{option} must be a dotted version, got {value!r}.", f"Pass a version, such as {example}."
        )
    return version


def parse_min_sdk(value: str) -> int | None:
    if not value:
        return None
    if not re.fullmatch(r"[1-9][0-9]?", value.strip()):
        raise InputError(
            f"--min-sdk must be an API level between 1 and 99, got {value!r}.",
            "Pass the app's minSdk, such as 21.",
        )
    return int(value)
