"""Parses the toolchain's Apple headers with Clang, and collects their declarations."""

import json
import re
from dataclasses import dataclass, field

from tests.apple.cross import APPLE

HEADERS = sorted(path.relative_to(APPLE / "include") for path in APPLE.glob("include/*/*.h"))
IMPORTS = "".join(f"#import <{header}>\n" for header in HEADERS)


@dataclass
class Callable:
    """A method, a property's getter or setter, or a C function, which has no owner."""

    owner: str | None
    name: str
    types: list[str]  # The return type, then the type of each parameter.
    variadic: bool
    attributes: set[str]
    since: float
    static: bool = False
    property_name: str | None = None

    def __str__(self):
        return f"{'-+'[self.static]}[{self.owner} {self.name}]" if self.owner else self.name


@dataclass
class Declarations:
    constants: dict = field(default_factory=dict)  # Maps a name to (value, first iOS version).
    enums: dict = field(default_factory=dict)  # Maps a type name to the names of its constants.
    structs: dict = field(default_factory=dict)  # Maps a name to the names of its fields.
    parents: dict = field(default_factory=dict)  # Maps a class or protocol to its parent.
    protocols: set = field(default_factory=set)
    methods: list = field(default_factory=list)
    functions: list = field(default_factory=list)
    encodings: dict = field(default_factory=dict)  # Maps a type to its @encode string.


def walk_nodes(node):
    yield node
    for child in node.get("inner", ()):
        yield from walk_nodes(child)


def list_children(node, kind):
    return [child for child in node.get("inner", ()) if child.get("kind") == kind]


def parse_syntax_tree(compiler, text):
    """Return Clang's JSON syntax tree of `text`.

    The JSON dump omits the versions of availability attributes, so they are read from the text dump.
    """
    options = ["-fsyntax-only", compiler.write_file("declarations.m", text), "-Xclang"]
    tree = json.loads(compiler.run_clang(*options, "-ast-dump=json"))
    versions = re.findall(
        r"-AvailabilityAttr .*?>[A-Za-z ]* (\w+) ([\d._]+)", compiler.run_clang(*options, "-ast-dump")
    )
    nodes = [node for node in walk_nodes(tree) if node.get("kind") == "AvailabilityAttr"]
    for node, (system, version) in zip(nodes, versions, strict=True):
        node["since"] = float(version.replace("_", ".")) if system == "ios" else 0
    return tree


def iter_toolchain_nodes(tree):
    """Yield the top-level nodes of `tree` that the toolchain's headers declare.

    Clang names a location's file only if it differs from the file of the previous location.
    """
    current_file = ""
    for node in tree["inner"]:
        locations = []
        for location in [node["loc"], *node["range"].values()]:
            locations += [location.get("spellingLoc"), location.get("expansionLoc"), location]
        files = [location["file"] for location in locations if location and "file" in location]
        node_file = files[-1] if files else current_file
        if node_file.startswith(str(APPLE)):
            yield node
        if nested_files := re.findall(r'(?<!"includedFrom": \{)"file": "(.*?)"', json.dumps(node)):
            current_file = nested_files[-1]


def get_introduced_version(*nodes):
    return max(
        [0, *(attribute["since"] for node in nodes for attribute in list_children(node, "AvailabilityAttr"))]
    )


def create_callable(node, result, owner=None):
    types = [result] + [parameter["type"]["qualType"] for parameter in list_children(node, "ParmVarDecl")]
    attributes = {child["kind"] for child in walk_nodes(node) if child["kind"].endswith("Attr")}
    if "ns_returns_retained" in node.get("type", {}).get("qualType", ""):
        attributes.add("NSReturnsRetainedAttr")
    types = [re.sub(r" ?__strong ?", "", name).strip() for name in types]
    variadic = node.get("variadic", False)
    return Callable(
        owner and owner["name"],
        node["name"],
        types,
        variadic,
        attributes,
        get_introduced_version(node, owner or {}),
    )


def add_interface(declarations, node):
    parents = [node["super"]] if "super" in node else node.get("protocols", [])
    parent = parents[0].get("name") if parents else None
    if not parent and not list_children(node, "ObjCMethodDecl"):
        return  # The node is a forward declaration.
    declarations.parents[node["name"]] = parent
    if node["kind"] == "ObjCProtocolDecl":
        declarations.protocols.add(node["name"])
    accessors = {}
    for name in (child["name"] for child in list_children(node, "ObjCPropertyDecl")):
        accessors |= {name: name, f"set{name[0].upper()}{name[1:]}:": name}
    for child in list_children(node, "ObjCMethodDecl"):
        method = create_callable(child, child["returnType"]["qualType"], node)
        method.static = not child["instance"]
        method.property_name = accessors.get(method.name)
        declarations.methods.append(method)


def add_enum(declarations, node):
    for constant in list_children(node, "EnumConstantDecl"):
        value = next(int(part["value"]) for part in walk_nodes(constant) if part["kind"] == "ConstantExpr")
        declarations.constants[constant["name"]] = (value, get_introduced_version(constant))
        type_name = node.get("name") or node.get("fixedUnderlyingType", {}).get("qualType")
        declarations.enums.setdefault(type_name, []).append(constant["name"])


def compute_encodings(compiler, types):
    """Return the @encode string of each of `types`.

    Type parameters exist only inside their class, so they are defined here as aliases of `id`.
    """
    lines = [f"const char *t{index} = @encode({name});\n" for index, name in enumerate(types)]
    aliases = "typedef id Key, Value, Instance;\n#define instancetype Instance\n"
    code = compiler.run_clang(
        "-S", "-emit-llvm", "-w", "-o-", compiler.write_file("types.m", IMPORTS + aliases + "".join(lines))
    )
    strings = dict(re.findall(r'^(@\S+) = .* c"(.*)\\00"', code, re.MULTILINE))
    return {
        types[int(index)]: strings[label]
        for index, label in re.findall(r"^@t(\d+) = .*ptr (@[\w.]+)", code, re.MULTILINE)
    }


def parse_headers(compiler):
    declarations = Declarations()
    fields = None
    for node in iter_toolchain_nodes(parse_syntax_tree(compiler, IMPORTS)):
        if node["kind"] in ("ObjCInterfaceDecl", "ObjCProtocolDecl"):
            add_interface(declarations, node)
        elif node["kind"] == "EnumDecl":
            add_enum(declarations, node)
        elif node["kind"] == "FunctionDecl" and not node.get("inline"):
            declarations.functions.append(create_callable(node, node["type"]["qualType"].split("(")[0]))
        elif node["kind"] == "TypedefDecl" and fields:
            declarations.structs[node["name"]] = fields
        fields = [child["name"] for child in list_children(node, "FieldDecl")]
    used_types = {
        name for callable_ in declarations.methods + declarations.functions for name in callable_.types
    }
    declarations.encodings = compute_encodings(
        compiler, sorted(used_types | set(declarations.structs) | set(declarations.enums) - {None})
    )
    return declarations
