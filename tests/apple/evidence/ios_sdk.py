"""NativeScript's declarations, generated from the iOS SDK: each member's owner, types and first version."""

import re
from typing import NamedTuple

from tests.apple.evidence import table
from tests.support.real_files import fetch_npm_package

DOCUMENTED = r"(?:{0}/\*\*\n((?:{0} \*.*\n)+?){0} \*/\n)?"
TOP_LEVEL = re.compile(
    DOCUMENTED.format("") + r"^(declare class|interface|declare const enum|declare function) (\w+)(.*)\n"
    r"((?:\t.*\n|\n(?=\t))*)",
    re.MULTILINE,
)
MEMBER = re.compile(DOCUMENTED.format("\t") + r"^\t(static )?(readonly )?(\w+)(.*?)(?:;.*|,)?$", re.MULTILINE)
SIGNATURE = re.compile(r"(?:<[\w, ]+>)?\((.*)\): (.*?);?")


class Member(NamedTuple):
    since: float
    text: str  # The text after the name: ": number", "(index: number): void" or " = 3"
    readonly: bool


class Declaration(NamedTuple):
    since: float
    text: str
    members: dict  # Maps (is_static, name) to a Member.


def parse_introduced_version(comment):
    match = re.search(r"@since ([\d.]+)", comment)
    return float(match[1]) if match else 0


def format_arity_suffix(text):
    """Return a colon for each parameter in the signature `text`.

    Without the suffix, `setBuffer:offset:atIndex:` and `setBufferOffset:atIndex:` would have the same
    name.
    """
    return ":" * (len(parse_signature_types(text)) - 1) if SIGNATURE.fullmatch(text) else ""


def read_declarations(*modules):
    source = table.EVIDENCE_SOURCES["ios-sdk"]
    directory = fetch_npm_package(source["npm"], source["version"])
    declarations = {}
    for module in modules:
        text = (directory / f"lib/ios/objc-x86_64/objc!{module}.d.ts").read_text()
        for comment, _, name, signature, body in TOP_LEVEL.findall(text):
            members = {
                (bool(static), member + format_arity_suffix(member_text)): Member(
                    max(parse_introduced_version(comment), parse_introduced_version(member_comment)),
                    member_text,
                    bool(readonly),
                )
                for member_comment, static, readonly, member, member_text in MEMBER.findall(body)
            }
            declarations[name] = Declaration(parse_introduced_version(comment), signature, members)
    return declarations


def get_member_name(selector):
    """Return the member name of `selector`: `setBytes:length:atIndex:` is `setBytesLengthAtIndex:::`.

    A trailing `NSError **` parameter is not counted.
    """
    first_part, *other_parts = selector.split(":")
    parameter_count = len(other_parts) - selector.endswith(":error:")
    return first_part + "".join(part[:1].upper() + part[1:] for part in other_parts) + ":" * parameter_count


def parse_signature_types(text):
    """Return the return type, then the type of each parameter, of the signature `text`."""
    parameters, result = SIGNATURE.fullmatch(text).groups()
    names = re.split(r"(?:^|, )\w+\??: ", parameters)[1:]
    return [re.sub(r"^string \| | \| \w+\[\]$", "", name) for name in [result, *names]]


POINTER = "interop.Pointer | interop.Reference<any>"
SPELLINGS = {
    "NSUInteger": "number",
    "NSStringEncoding": "number",
    "BOOL": "boolean",
    "NSString *": "string",
    "void *": POINTER,
    "const void *": POINTER,
    "const char *": POINTER,
    "int": "number",
    "NSNumber *": "number",
    "const __autoreleasing Value *": "interop.Reference<any>",
    "NSArray<Value> *": "NSArray<any>",
    "NSArray<NSNumber *> *": "NSArray<number>",
    "NSSet<NSString *> *": "NSSet<string>",
    "void (^)(void *)": f"(p1: {POINTER}) => void",
    "Key": "any",
    "Value": "any",
    "NSDictionary<NSString *,NSObject *> *": "NSDictionary<string, NSObject>",
    "void (^)(id<MTLCommandBuffer>)": "(p1: MTLCommandBuffer) => void",
}


def to_typescript_type(name, owner):
    """Return NativeScript's spelling of the Objective-C type `name` in a member of `owner`."""
    if name == "instancetype":
        parameters = {
            "NSDictionary": "<KeyType, ObjectType>",
            "NSArray": "<ObjectType>",
            "NSSet": "<ObjectType>",
        }
        return owner + parameters.get(owner, "")
    if match := re.fullmatch(r"(\w+) \*__autoreleasing \*", name):
        return f"interop.Pointer | interop.Reference<{match[1]}>"
    return SPELLINGS.get(name) or re.sub(r"^id<(\w+)>$|^(\w+) \*$", r"\1\2", name)
