"""Reading Dart code apart from its comments and strings, and the structs that it declares for dart:ffi."""

import re
from dataclasses import dataclass

_COMMENT_OR_STRING = re.compile(
    r"""//[^\n]*|/\*.*?(?:\*/|\Z)|'''.*?'''|\"\"\".*?\"\"\"|'(?:\\.|[^'\\\n])*'|"(?:\\.|[^"\\\n])*\"""",
    re.DOTALL,
)
_FIELD = re.compile(r"(?:@(?:\w+\.)?(\w+)\(\s*(\d*)\s*\)\s*)?\bexternal\s+([\w.<>]+)\s+(\w+)\s*;")
_TYPE_SIZES = {
    **dict.fromkeys(("Bool", "Char", "Int8", "Uint8", "UnsignedChar"), 1),
    **dict.fromkeys(("Short", "Int16", "Uint16", "UnsignedShort"), 2),
    **dict.fromkeys(("Float", "Int", "Int32", "Uint32", "UnsignedInt"), 4),
    **dict.fromkeys(("Double", "Int64", "IntPtr", "Pointer", "Size", "Uint64"), 8),
}


@dataclass(frozen=True)
class StructField:
    name: str
    alignment: int
    """The alignment in a 64-bit process, or 0 for an unsupported type."""
    size: int
    end_index: int
    """The index in the source at which the declaration ends."""


@dataclass(frozen=True)
class StructDeclaration:
    ffi_prefix: str
    """The import prefix of dart:ffi in this file, with its dot."""
    body_index: int
    """The index in the source at which the body starts."""
    fields: tuple[StructField, ...]


def mask_comments_and_strings(source: str) -> str:
    """Replace them with spaces, so that all other text keeps its index."""
    return _COMMENT_OR_STRING.sub(lambda match: re.sub(r"[^\r\n]", " ", match[0]), source)


def find_struct(source: str, name: str) -> StructDeclaration | None:
    code = mask_comments_and_strings(source)
    header = re.search(rf"\bclass\s+{name}\s+extends\s+(\w+\.)?Struct\b[^{{]*\{{", code)
    if not header:
        return None
    matches = _FIELD.finditer(code, header.end(), _find_closing_brace(code, header.end()))
    return StructDeclaration(header[1] or "", header.end(), tuple(map(_parse_field, matches)))


def _find_closing_brace(code: str, body_index: int) -> int:
    depth = 1
    for brace in re.compile("[{}]").finditer(code, body_index):
        depth += 1 if brace[0] == "{" else -1
        if depth == 0:
            return brace.start()
    return len(code)


def _parse_field(match: re.Match[str]) -> StructField:
    annotation, length, type_expression, name = match.groups()
    type_names = re.findall(r"(\w+)(?=[<>]|$)", type_expression) or [""]
    if annotation == "Array":
        element_type = type_names[min(1, len(type_names) - 1)]
        element_size = _TYPE_SIZES.get(element_type, 0) if length else 0
        return StructField(name, element_size, element_size * int(length or 0), match.end())
    size = _TYPE_SIZES.get(annotation or type_names[0], 0)
    return StructField(name, size, size, match.end())
