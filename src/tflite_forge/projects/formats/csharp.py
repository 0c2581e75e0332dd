"""The structs that C# passes to a native library, laid out as P/Invoke marshals them."""

import re

from tflite_forge.projects.formats.dart import StructDeclaration, StructField, mask_comments_and_strings

_FIELD = re.compile(r"\b(?:public|private|internal)\s+(?:readonly\s+)?([\w.*\[\]]+)\s+(\w+)\s*;")
_REST_OF_LINE = re.compile(r"[ \t]*(?=\r?\n)")
_POINTER_SIZE = 8
_TYPE_SIZES = {
    **dict.fromkeys(("bool", "float", "int", "uint"), 4),
    **dict.fromkeys(("IntPtr", "System.IntPtr", "UIntPtr", "double", "long", "string", "ulong"), 8),
}


def find_struct(source: str, name: str) -> StructDeclaration | None:
    """Find the C struct `name`. In C#, it is the return type of the function that gives its defaults."""
    code = mask_comments_and_strings(source)
    function = re.search(rf"\bextern\s+(?:unsafe\s+)?(\w+)\s+{name}Default\s*\(", code)
    if not function:
        return None
    body = re.search(rf"\bstruct\s+{function[1]}\s*\{{((?:[^{{}}]++|\{{[^{{}}]*+\}})*+)\}}", code)
    if not body:
        return None
    type_sizes = _TYPE_SIZES | dict.fromkeys(re.findall(r"\benum\s+(\w+)", code), 4)
    type_sizes |= dict.fromkeys(re.findall(r"\busing\s+(\w+)\s*=\s*System\.IntPtr\b", code), _POINTER_SIZE)
    fields = []
    for match in _FIELD.finditer(code, *body.span(1)):
        type_name, field_name = match.groups()
        size = _POINTER_SIZE if type_name.endswith("*") else type_sizes.get(type_name, 0)
        # A comment at the end of the line belongs to the field.
        declaration = _REST_OF_LINE.match(code, match.end()) or match
        fields.append(StructField(field_name, size, size, declaration.end()))
    return StructDeclaration("", body.start(1), tuple(fields))
