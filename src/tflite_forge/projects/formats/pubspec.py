"""Adding a dependency override to a Dart pubspec, and removing it, while every other byte stays."""

import contextlib
import json
from pathlib import Path

from ruamel.yaml import YAML
from ruamel.yaml.nodes import MappingNode, Node

from tflite_forge.core.errors import InputError
from tflite_forge.projects.formats.mappings import Fields, get_section, parse_yaml
from tflite_forge.projects.formats.text import append_paragraph, match_line_endings

FILENAME = "pubspec.yaml"
OVERRIDES_FILENAME = "pubspec_overrides.yaml"
FILENAMES = (FILENAME, OVERRIDES_FILENAME)
OVERRIDES_KEY = "dependency_overrides"


def add_override(path: Path, text: str, package: str, directory: str) -> str:
    """Return `text`, the content of `path`, with an override that takes `package` from `directory`."""
    fields = parse_yaml(text, path)
    overrides = get_section(fields, OVERRIDES_KEY)
    expected_fields = fields | {OVERRIDES_KEY: overrides | {package: {"path": directory}}}
    if fields == expected_fields:
        return text
    edited_text = _insert_override(text, overrides, package, directory)
    with contextlib.suppress(InputError):
        if parse_yaml(edited_text, path) == expected_fields:
            return edited_text
    raise InputError(
        f"{path} is laid out in a way that cannot be edited safely.",
        f"Add this to it, then run the same command again:\n{_format_section(package, directory).rstrip()}",
    )


def remove_override(path: Path, text: str, package: str, reverted_text: str | None) -> str:
    """Return `reverted_text` if it differs from `text` only in the override of `package`.

    Otherwise, return `text` without that one entry.
    """

    def parse_other_fields(candidate: str) -> Fields:
        fields = parse_yaml(candidate, path)
        overrides = get_section(fields, OVERRIDES_KEY)
        return fields | {OVERRIDES_KEY: {name: value for name, value in overrides.items() if name != package}}

    expected_fields = parse_other_fields(text)
    section = _find_overrides(text)
    if not section or not (entry := _find_entry(section[1], package)):
        return text
    removed_entry = entry if expected_fields[OVERRIDES_KEY] else section
    for candidate in (reverted_text, _replace_entry(text, *removed_entry, "")):
        with contextlib.suppress(InputError):
            if (
                candidate is not None
                and candidate != text
                and parse_other_fields(candidate) == expected_fields
            ):
                return candidate
    raise InputError(
        f"{path} is laid out in a way that cannot be edited safely.",
        f"Remove {package} from its {OVERRIDES_KEY}, then run the same command again.",
    )


def _insert_override(text: str, overrides: Fields, package: str, directory: str) -> str:
    section = _find_overrides(text)
    if not section:
        return append_paragraph(text, _format_section(package, directory))
    key, value = section
    if isinstance(value, MappingNode) and not value.flow_style:
        first_key = value.value[0][0]
        lines = _format_entry(package, directory, " " * first_key.start_mark.column)
        if old_entry := _find_entry(value, package):
            return _replace_entry(text, *old_entry, lines)
        index = _find_next_line(text, key.end_mark.index)
        return text[:index] + match_line_endings(text, lines) + text[index:]
    other_entries = "".join(
        f"  {json.dumps(name)}: {json.dumps(source, default=str)}\n"
        for name, source in overrides.items()
        if name != package
    )
    return _replace_entry(text, key, value, _format_section(package, directory) + other_entries)


def _format_section(package: str, directory: str) -> str:
    return f"{OVERRIDES_KEY}:\n{_format_entry(package, directory, '  ')}"


def _format_entry(package: str, directory: str, indent: str) -> str:
    """Dart's package names need no quotes, and `directory` is made of one."""
    return f"{indent}{package}:\n{indent * 2}path: {directory}\n"


def _find_overrides(text: str) -> tuple[Node, Node] | None:
    return _find_entry(YAML(typ="safe", pure=True).compose(text), OVERRIDES_KEY)


def _find_entry(mapping: Node | None, name: str) -> tuple[Node, Node] | None:
    entries = mapping.value if isinstance(mapping, MappingNode) else []
    return next(((key, value) for key, value in entries if key.value == name), None)


def _replace_entry(text: str, key: Node, value: Node, lines: str) -> str:
    """Replace an entry up to its last scalar, since a block's end mark is past the comments after it."""
    last_key = key
    while isinstance(value, MappingNode) and not value.flow_style:
        last_key, value = value.value[-1]
    is_empty = value.start_mark.index == value.end_mark.index
    start = text.rfind("\n", 0, key.start_mark.index) + 1
    end = _find_next_line(text, (last_key if is_empty else value).end_mark.index)
    return text[:start] + match_line_endings(text, lines) + text[end:]


def _find_next_line(text: str, index: int) -> int:
    return text.find("\n", index) + 1 or len(text)
