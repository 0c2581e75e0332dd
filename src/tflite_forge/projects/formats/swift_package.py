"""A Package.swift, which is parsed and never run. Its lists of calls can be read, shortened and extended."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from tflite_forge.core.errors import InputError
from tflite_forge.projects.formats.text import match_line_endings

if TYPE_CHECKING:
    from tree_sitter import Node

FILENAME = "Package.swift"
MAX_SOURCE_LENGTH = 1 << 20
RUNTIME_NAME = re.compile(r"(?i)tensorflow-?lite|litert(?!-?lm)")
"""Matches the names and URLs under which TensorFlow Lite is distributed."""


def get_text(node: Node | None) -> str:
    return (node.text or b"").decode() if node else ""


def get_callee(node: Node) -> str:
    """Return `target` for `.target(...)` and `Target.target(...)`, and an empty string for a non-call."""
    if node.type != "call_expression":
        return ""
    match = re.match(r"[\w.]*?(\w+)\s*\(", get_text(node))
    return match[1] if match else ""


def find_argument(call: Node, label: str) -> Node | None:
    for suffix in call.children:
        if suffix.type != "call_suffix":
            continue
        for argument in (child for argument_list in suffix.children for child in argument_list.children):
            if argument.type == "value_argument" and get_text(argument.child_by_field_name("name")) == label:
                return argument.child_by_field_name("value")
    return None


def get_name(node: Node) -> str:
    """Return the text of a string, or the `name:` argument of a call."""
    return get_text(find_argument(node, "name") if get_callee(node) else node).strip('"')


def is_runtime_location(location: str) -> bool:
    """Return whether the last component of a URL, path or name refers to TensorFlow Lite."""
    return bool(RUNTIME_NAME.search(location.rstrip('/"').rpartition("/")[2]))


def is_runtime_dependency(node: Node) -> bool:
    """Return whether `node` is a package or a binary target that contains TensorFlow Lite."""
    locations = (get_text(find_argument(node, label)) for label in ("name", "url", "path", "id"))
    return get_callee(node) in ("package", "binaryTarget") and any(map(is_runtime_location, locations))


class PackageManifest:
    """Each edit parses the source again, and so invalidates all nodes."""

    def __init__(self, path: Path, source: str) -> None:
        self.path = path
        if len(source) > MAX_SOURCE_LENGTH:
            self.raise_error(f"exceeds {MAX_SOURCE_LENGTH >> 20} MiB", "Check that it is the right file")
        self._parse_source(source.encode())

    @property
    def source(self) -> str:
        return self._data.decode()

    @property
    def package_call(self) -> Node:
        calls = [node for node in self.iter_calls() if get_callee(node) == "Package"]
        if len(calls) != 1 or self._root.has_error:
            self.raise_error(
                "is not Swift with exactly one `Package(...)`", "Check it with `swift package describe`"
            )
        return calls[0]

    def iter_calls(self) -> Iterator[Node]:
        pending = [self._root]
        while pending:
            node = pending.pop()
            pending.extend(reversed(node.children))
            if get_callee(node):
                yield node

    def list_elements(self, label: str, call: Node | None = None) -> list[Node]:
        """Return the elements of the array argument `label` of `call`, which defaults to `Package(...)`."""
        array = find_argument(call or self.package_call, label)
        if not array:
            return []
        if array.type != "array_literal":
            self.raise_error(f"computes `{label}:`", "Write it as an array literal")
        return [element for element in array.named_children if "comment" not in element.type]

    def replace_node(self, node: Node, code: str) -> None:
        self._replace_range(node.start_byte, node.end_byte, code)

    def remove_element(self, element: Node) -> None:
        """Remove `element` with its comma, and with its lines if nothing else is on them."""
        start = element.start_byte
        end = element.end_byte
        sibling = element.next_sibling
        while sibling and "comment" in sibling.type:
            sibling = sibling.next_sibling
        if sibling and sibling.type == ",":
            end = sibling.end_byte
        line_start = self._data.rfind(b"\n", 0, start) + 1
        line_end = re.match(rb"[ \t]*\r?\n", self._data[end:])
        if line_end and not self._data[line_start:start].strip():
            start = line_start
            end += line_end.end()
        self._replace_range(start, end, "")

    def prepend_elements(self, array: Node, elements: list[str]) -> None:
        """Insert at the front of `array`, so that none of its lines needs a new comma."""
        offset = array.start_byte + 1
        line_end = re.match(rb"[ \t]*(//[^\n]*)?\r?\n", self._data[offset:])
        if not line_end:
            separator = ", " if array.named_children else ""
            self._replace_range(offset, offset, ", ".join(elements) + separator)
            return
        opening_line = self._data[self._data.rfind(b"\n", 0, offset) + 1 : offset]
        indent = opening_line[: len(opening_line) - len(opening_line.lstrip())].decode() + "    "
        lines = (f"{indent}{line}\n" for element in elements for line in f"{element},".split("\n"))
        offset += line_end.end()
        self._replace_range(offset, offset, "".join(lines))

    def raise_error(self, cause: str, fix: str) -> NoReturn:
        raise InputError(f"{self.path} {cause}.", f"{fix}.")

    def _replace_range(self, start: int, end: int, code: str) -> None:
        replacement = match_line_endings(self.source, code).encode()
        self._parse_source(self._data[:start] + replacement + self._data[end:])

    def _parse_source(self, data: bytes) -> None:
        import tree_sitter_swift
        from tree_sitter import Language, Parser

        self._data = data
        self._root = Parser(Language(tree_sitter_swift.language())).parse(data).root_node
