"""PyObjC's metadata, generated from the macOS SDK: values, layouts, type encodings and ownership."""

import re
import runpy
import sys
from types import SimpleNamespace
from unittest import mock

from tests.support.real_files import fetch_wheel, unpack_cached_archive

WHEELS = {
    "CoreML": "pyobjc-framework-CoreML",
    "Metal": "pyobjc-framework-Metal",
    "Foundation": "pyobjc-framework-Cocoa",
    "CoreFoundation": "pyobjc-framework-Cocoa",
}


class Metadata:
    """Runs each framework's metadata script with a mock `objc` module, and records what it registers."""

    def __init__(self):
        self.constants = {}
        self.structs = {}
        self.functions = {}
        self.methods = {}
        for framework, name in WHEELS.items():
            script = (
                unpack_cached_archive(fetch_wheel(name, "11.1", "macosx_10_9_universal2"))
                / framework
                / "_metadata.py"
            )
            with mock.patch.dict(sys.modules, objc=self._create_objc_mock()):
                script_globals = runpy.run_path(str(script))
            self.constants |= {
                name: int(value)
                for name, value in re.findall(r"\$(\w+)@(-?\d+)(?=\$)", script_globals["enums"])
            }
            self.functions |= script_globals["functions"]

    def _create_objc_mock(self):
        def record_struct(name, encoding, fields, *_):
            self.structs[name.split(".")[-1]] = (encoding.decode(), fields)

        def record_method(owner, selector, metadata):
            self.methods[owner.decode(), selector.decode()] = metadata

        def ignore_call(*_, **__):
            pass

        ignored_functions = [
            "_updatingMetadata",
            "createOpaquePointerType",
            "registerNewKeywordsFromSelector",
        ]
        ignored_functions += ["informal_protocol", "selector"]
        return SimpleNamespace(
            arch="arm64",
            createStructType=record_struct,
            registerMetaDataForSelector=record_method,
            **dict.fromkeys(ignored_functions, ignore_call),
        )

    def get_method(self, method, is_protocol_method):
        """Return the metadata of `method`, or None.

        PyObjC registers every protocol method under NSObject, and a class's method only if it needs
        annotations.
        """
        return self.methods.get(("NSObject" if is_protocol_method else method.owner, method.name))


def get_encodings(metadata):
    """Return the type encodings in a method's `metadata` by index: 0 is the result, 1 the first parameter."""
    parts = {0: metadata.get("retval", {})} | {
        index - 1: part for index, part in metadata.get("arguments", {}).items()
    }
    encodings = {position: part["type"] for position, part in parts.items() if "type" in part}
    return {
        position: text.decode() if isinstance(text, bytes) else text for position, text in encodings.items()
    }


def normalize_encoding(encoding):
    """Return `encoding` without const and struct names, and with a single spelling for BOOL and C strings."""
    return re.sub(r"(?<=\{)[^={}]*=|^r", "", encoding).replace("Z", "B").replace("^t", "*")
