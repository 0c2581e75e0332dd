"""YAML and JSON files that consist of one mapping, such as pubspec.yaml, Podfile.lock and package.json."""

import json
import warnings
from pathlib import Path
from typing import Any

from tflite_forge.core.errors import InputError
from tflite_forge.projects.formats.text import read_optional_text, read_text

type Fields = dict[str, Any]

_FIX = "Correct the file, then run this again."


def read_yaml(path: Path) -> Fields:
    """Return an empty mapping if there is no file at `path`."""
    return parse_yaml(read_optional_text(path), path)


def parse_yaml(text: str, path: Path) -> Fields:
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    try:
        with warnings.catch_warnings(action="ignore"):
            fields = YAML(typ="safe", pure=True).load(text)
    except (YAMLError, ValueError, TypeError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        location = f", at line {mark.line + 1}" if mark else ""
        reason = getattr(error, "problem", None) or type(error).__name__
        raise InputError(f"{path} is not valid YAML{location}: {reason}.", _FIX) from None
    if not isinstance(fields, dict | None):
        raise InputError(f"{path} is not a mapping of keys to values.", _FIX)
    return fields or {}


def read_json(path: Path) -> Fields:
    """Return an empty mapping if there is no file at `path`."""
    try:
        return dict(json.loads(read_text(path))) if path.is_file() else {}
    except ValueError, TypeError, RecursionError:
        raise InputError(f"{path} is not a JSON object.", _FIX) from None


def get_section(fields: Fields, *keys: str) -> Fields:
    """Return the mapping that is nested under `keys`, or an empty one."""
    for key in keys:
        value = fields.get(key)
        fields = value if isinstance(value, dict) else {}
    return fields
