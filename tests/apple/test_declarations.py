"""Checks the toolchain's Apple headers, in which a wrong declaration would fail only on a device.

Constants, selectors, types and ownership attributes are compared with three sources of evidence:

- PyObjC's metadata, generated from the macOS SDK.
- NativeScript's types, generated from the iOS SDK.
- The delegates as Xcode compiled them: Metal in MediaPipe, and Core ML in Google's framework. MediaPipe's
  build has no indirect command buffers, so only the first two sources cover those.

The evidence is incomplete for:

- The width of a class's integer property. The iOS SDK says only `number`; the headers use NSUInteger.
- Ownership for the methods that MediaPipe never calls. They follow Cocoa's naming rule.
- Availability on macOS, and the availability of individual enum constants.
"""

import re

import pytest

from tests.apple import macho
from tests.apple.cross import APPLE
from tests.apple.evidence import ios_sdk, pyobjc, xcode
from tests.apple.header_parser import HEADERS
from tflite_forge.emulator import chips

MIN_IOS_VERSION = 12.0

# PyObjC's generator did not resolve these parameter types and wrote `q`. The iOS SDK declares them.
UNRESOLVED_IN_PYOBJC = {
    "setKernelBuffer:offset:atIndex:": {2},
    "concurrentDispatchThreadgroups:threadsPerThreadgroup:": {1, 2},
}


@pytest.fixture(scope="module")
def metadata():
    return pyobjc.Metadata()


@pytest.fixture(scope="module")
def calls(toolchain):
    return xcode.Calls(toolchain)


def get_sdk_member(sdk, method):
    name = method.property_name or ios_sdk.get_member_name(method.name)
    return sdk[method.owner].members[method.static, name]


def list_fixed_arity_methods(declarations):
    """Return the non-variadic methods. NativeScript omits the others, which JavaScript cannot call."""
    return [method for method in declarations.methods if not method.variadic]


def test_the_reader_finds_every_declaration(declarations):
    text = "".join((APPLE / "include" / header).read_text() for header in HEADERS)
    lines = [line.strip() for line in text.splitlines()]
    properties = [line for line in lines if line.startswith("@property")]
    accessors = sum(1 if "readonly" in line else 2 for line in properties)
    assert len(declarations.methods) == accessors + sum(line.startswith(("- (", "+ (")) for line in lines) > 0
    assert len(declarations.constants) == sum(bool(re.search(r" = [^{]+(,| };)$", line)) for line in lines)
    assert len(declarations.parents) == lines.count("@end")
    assert set(declarations.structs) == {"NSRange", "MTLSize", "MTLOrigin"}
    assert {"CFRelease", "MTLCreateSystemDefaultDevice"} < {
        function.name for function in declarations.functions
    }


def test_constants_have_apples_values(declarations, metadata):
    values = {name: value for name, (value, _) in declarations.constants.items()}
    assert values == {name: metadata.constants[name] for name in values}


def test_constants_belong_to_the_same_enums_with_the_same_values_on_ios(declarations, sdk):
    for enum in declarations.enums.keys() - {None}:
        sdk_constants = [
            (name, int(member.text.strip(" ="))) for (_, name), member in sdk[enum].members.items()
        ]
        for constant in declarations.enums[enum]:
            # The SDK's names lack the prefix that an enum's constants share.
            values = {value for name, value in sdk_constants if constant.endswith(name.removeprefix("Type"))}
            assert declarations.constants[constant][0] in values, constant
        assert declarations.encodings[enum] in ("Q", "q")  # NSUInteger or NSInteger, which are passed alike.


def test_structs_have_apples_fields_and_layout(declarations, metadata):
    for name, fields in declarations.structs.items():
        encoding, expected_fields = metadata.structs[name]
        assert (pyobjc.normalize_encoding(declarations.encodings[name]), fields) == (
            pyobjc.normalize_encoding(encoding),
            expected_fields,
        )


def test_classes_and_protocols_have_apples_parents(declarations, sdk):
    for name, parent in declarations.parents.items():
        ancestors = []
        ancestor = name
        while " extends " in sdk[ancestor].text and not ancestor.startswith("NSObject"):
            ancestor = sdk[ancestor].text.split(" extends ")[1].split()[0].split("<")[0].rstrip(",")
            ancestors.append(ancestor.removesuffix("Protocol"))
        assert parent in (ancestors or [None]), name


def test_selectors_match_apples_spelling(declarations, metadata, sdk, toolchain):
    sent_selectors = macho.read_selectors(toolchain, xcode.get_metal_delegate()) | macho.read_selectors(
        toolchain, xcode.get_core_ml_delegate()
    )
    for method in declarations.methods:
        if method.property_name:
            # Accessors are named after the property, unless the property declares an `is` getter.
            assert not (get_sdk_member(sdk, method).readonly and method.name.endswith(":")), method
            if method.types == ["BOOL"]:
                assert metadata.get_method(method, is_protocol_method=False), method
        else:
            assert method.name in sent_selectors or metadata.get_method(
                method, method.owner in declarations.protocols
            ), method


def test_method_types_match_the_ios_sdk(declarations, sdk):
    for method in list_fixed_arity_methods(declarations):
        text = get_sdk_member(sdk, method).text
        declared_types = [ios_sdk.to_typescript_type(name, method.owner) for name in method.types]
        if method.property_name:
            assert declared_types[-1] == text.removeprefix(": "), method
        else:
            if method.name.endswith(":error:"):
                # NativeScript turns a trailing `NSError **` parameter into an exception.
                declared_types.pop()
            sdk_types = ios_sdk.parse_signature_types(text.replace(": this", f": {method.owner}"))
            assert declared_types == sdk_types, method


def test_every_protocol_method_has_apples_type_encoding(declarations, metadata):
    for method in (method for method in declarations.methods if method.owner in declarations.protocols):
        expected_encodings = pyobjc.get_encodings(metadata.get_method(method, is_protocol_method=True))
        assert len(expected_encodings) == len(method.types), method
        for position in expected_encodings.keys() - UNRESOLVED_IN_PYOBJC.get(method.name, set()):
            assert pyobjc.normalize_encoding(
                declarations.encodings[method.types[position]]
            ) == pyobjc.normalize_encoding(expected_encodings[position]), method


def test_class_methods_match_pyobjc_metadata(declarations, metadata):
    for method in (method for method in declarations.methods if method.owner not in declarations.protocols):
        method_metadata = metadata.get_method(method, is_protocol_method=False) or {}
        assert method.variadic == method_metadata.get("variadic", False), method
        for position, encoding in pyobjc.get_encodings(method_metadata).items():
            declared = pyobjc.normalize_encoding(declarations.encodings[method.types[position]])
            # PyObjC encodes a C string of arbitrary encoding as a void pointer.
            assert declared == pyobjc.normalize_encoding(encoding) or (declared, encoding) == ("*", "^v"), (
                method
            )


def test_functions_have_apples_signatures_and_ownership(declarations, metadata):
    # PyObjC treats any Core Foundation object as an `id`, and `Boolean` as BOOL.
    encodings = declarations.encodings | {"CFTypeRef": "@", "Boolean": "B"}
    for function in declarations.functions:
        signature, *details = metadata.functions[function.name]
        result = details[-1].get("retval", {}) if details else {}
        declared = "".join(encodings[name] for name in function.types)
        assert pyobjc.normalize_encoding(declared) == pyobjc.normalize_encoding(signature.decode()), function
        retained = bool(function.attributes & {"NSReturnsRetainedAttr", "CFReturnsRetainedAttr"})
        assert retained == result.get("already_cfretained", False), function


def test_results_are_owned_or_borrowed_as_in_xcodes_code(declarations, calls):
    object_callables = [
        callable_
        for callable_ in declarations.methods + declarations.functions
        if declarations.encodings[callable_.types[0]] == "@"
    ]
    called = [callable_ for callable_ in object_callables if len(calls.list_sites(callable_.name))]
    assert len(called) > 15
    for callable_ in called:
        assert ("NSReturnsRetainedAttr" not in callable_.attributes) == calls.is_result_borrowed(
            callable_.name
        ), callable_
    for callable_ in object_callables:
        if callable_ not in called:
            assert ("NSReturnsRetainedAttr" in callable_.attributes) == callable_.name.startswith(
                ("new", "init")
            ), callable_


def test_inner_pointer_attributes_match_xcodes_code(declarations, calls):
    pointers = [method for method in declarations.methods if method.types[0] in ("void *", "const char *")]
    assert pointers
    for method in pointers:
        assert len(calls.list_sites(method.name)), method
        has_attribute = "ObjCReturnsInnerPointerAttr" in method.attributes
        assert has_attribute == calls.is_receiver_retained(method.name), method


def test_headers_use_no_unchecked_attribute(declarations):
    for method in declarations.methods:
        assert ("NSConsumesSelfAttr" in method.attributes) == method.name.startswith("init"), method
    checked_attributes = {
        "NSReturnsRetainedAttr",
        "CFReturnsRetainedAttr",
        "ObjCReturnsInnerPointerAttr",
        "AvailabilityAttr",
        "NSConsumesSelfAttr",
    }
    ignored_attributes = {"VisibilityAttr", "FormatAttr", "BuiltinAttr"}
    assert {
        name for callable_ in declarations.methods + declarations.functions for name in callable_.attributes
    } <= checked_attributes | ignored_attributes


def test_apis_newer_than_ios_12_have_availability_attributes(declarations, sdk):
    for method in list_fixed_arity_methods(declarations):
        assert max(method.since, MIN_IOS_VERSION) == max(
            get_sdk_member(sdk, method).since, MIN_IOS_VERSION
        ), method
    for function in (function for function in declarations.functions if not function.variadic):
        assert max(function.since, MIN_IOS_VERSION) == max(sdk[function.name].since, MIN_IOS_VERSION), (
            function
        )


def test_emulator_lists_the_introduced_version_of_each_newer_selector(declarations, sdk):
    listed = {name: float(systems["ios"]) for name, systems in chips.load_chip_table().selectors.items()}
    introduced_versions = {}
    for method in list_fixed_arity_methods(declarations):
        introduced_versions[method.name] = min(
            introduced_versions.get(method.name, method.since), method.since
        )
    newer = {name: version for name, version in introduced_versions.items() if version > MIN_IOS_VERSION}
    undeclared = {
        name: sdk["MTLDevice"].members[False, ios_sdk.get_member_name(name)].since
        for name in listed - introduced_versions.keys()
    }
    assert listed == newer | undeclared
