"""Decoding the product's TOML tables and the JSON documents that it stores."""

from pathlib import Path

import msgspec

from tflite_forge.core.errors import InputError


class _Header(msgspec.Struct):
    format: int


def load_toml[T](path: Path, schema: type[T]) -> T:
    """Decode the TOML file at `path` as `schema`. Raise OSError or ValueError if that is not possible."""
    import tomllib  # A successful `verify-symbols --require` reads no TOML file.

    return msgspec.convert(tomllib.loads(path.read_text(encoding="utf-8-sig")), schema)


def decode_stored_json[T](
    source: Path | bytes, schema: type[T], *, origin: str, description: str, expected_format: int, fix: str
) -> T:
    """Decode a file or its bytes as `schema`, after checking the document's `format` field.

    Errors call the document `origin`, say that it is not a readable `description`, and advise `fix`.
    """
    try:
        text = (source.read_bytes() if isinstance(source, Path) else source).decode("utf-8-sig")
        validate_format(origin, msgspec.json.decode(text, type=_Header).format, expected_format)
        return msgspec.json.decode(text, type=schema)
    except (OSError, ValueError, RecursionError, msgspec.DecodeError) as error:
        raise InputError(f"{origin} is not a readable {description}: {error}.", fix) from error


def validate_format(origin: str, actual_format: int, expected_format: int) -> None:
    if actual_format != expected_format:
        raise InputError(
            f"{origin} has format {actual_format}, and this tflite-forge reads format {expected_format}.",
            "Upgrade tflite-forge.",
        )
