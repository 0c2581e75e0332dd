"""Computing the layout of a C struct in a 64-bit process from its header."""

import re
from dataclasses import dataclass

OPTIONS_HEADER_NAMES = (
    "xnnpack_delegate.h",
    "metal_delegate.h",
    "coreml_delegate.h",
    "delegate_options.h",
    "delegate.h",
)
TYPE_SIZES = {
    **dict.fromkeys(("bool", "char", "int8_t", "uint8_t"), 1),
    **dict.fromkeys(("short", "int16_t", "uint16_t"), 2),
    **dict.fromkeys(("int", "unsigned", "float", "int32_t", "uint32_t"), 4),
    **dict.fromkeys(("double", "size_t", "int64_t", "uint64_t"), 8),
}
POINTER_SIZE = 8
ENUM_SIZE = 4
# Release builds define neither macro.
_DISABLED_BLOCK = re.compile(r"#\s*ifdef\s+TFLITE_(DEBUG_DELEGATE|GPU_ENABLE_INVOKE_LOOP)\b[^#]*#\s*endif")


@dataclass(frozen=True)
class Layout:
    offsets: dict[str, int]
    """The offset in bytes of each field, by name."""
    size: int


def strip_comments(header: str) -> str:
    return re.sub(r"//[^\n]*|/\*(?s:.*?)(?:\*/|\Z)", " ", header)


def find_struct_body(header: str, name: str) -> str | None:
    """Return the text between the braces of the struct `name`, or None if `header` does not define it."""
    code = strip_comments(header)
    match = re.search(rf"\{{([^{{}}]*+)\}}\s*{name}\s*;|struct\s+{name}\s*\{{([^{{}}]*+)\}}", code)
    return (match[1] or match[2]) if match else None


def parse_struct_layout(header: str, body: str) -> Layout | None:
    """Return the layout of the struct with `body`.

    Return None if a field has a type or a preprocessor condition that `header` alone does not determine.
    """
    declarations = [text.strip() for text in _DISABLED_BLOCK.sub("", body).split(";") if text.strip()]
    field_sizes = {}
    for declaration in declarations:
        name = re.split(r"\W", declaration)[-1]
        size = _compute_field_size(declaration, header)
        if size is None or name in field_sizes:
            return None
        field_sizes[name] = size
    return compute_layout(field_sizes)


def compute_struct_size(header: str, body: str) -> int | None:
    layout = parse_struct_layout(header, body)
    return layout.size if layout else None


def compute_layout(field_sizes: dict[str, int]) -> Layout:
    """Return the layout of a struct in which each field's alignment equals its size."""
    offsets = {}
    end_offset = 0
    for name, size in field_sizes.items():
        offsets[name] = align_offset(end_offset, size)
        end_offset = offsets[name] + size
    struct_alignment = max(field_sizes.values(), default=1)
    return Layout(offsets, align_offset(end_offset, struct_alignment))


def align_offset(offset: int, alignment: int) -> int:
    """Round `offset` up to a multiple of `alignment`."""
    return offset + -offset % alignment


def _compute_field_size(declaration: str, header: str) -> int | None:
    match = re.fullmatch(r"([\w\s*]*[\s*])\w+", declaration)
    if not match:
        return None
    if "*" in match[1]:
        return POINTER_SIZE
    type_tokens = [token for token in match[1].split() if token != "const"]
    type_name = type_tokens[-1] if type_tokens else ""
    enum_definition = rf"\benum\s*\w*\s*\{{[^{{}}]*+\}}\s*{type_name}\s*;"
    if "enum" in type_tokens or re.search(enum_definition, strip_comments(header)):
        return ENUM_SIZE
    return TYPE_SIZES.get(type_name)
