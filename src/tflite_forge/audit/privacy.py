"""Apple's required-reason APIs: the categories that a binary imports and a privacy manifest declares."""

from collections.abc import Iterable
from typing import NamedTuple

_PREFIX = "NSPrivacyAccessedAPICategory"
_GETATTRLIST_SYMBOLS = ("getattrlist", "fgetattrlist", "getattrlistat")


class Category(NamedTuple):
    symbols: tuple[str, ...]
    reason: str
    """The approved reason code that applies to a library that runs models inside an app."""


# Objective-C calls are detected through the stubs that Xcode 14 and later import. Others leave no symbol.
CATEGORIES = {
    f"{_PREFIX}FileTimestamp": Category(
        ("stat", "fstat", "lstat", "fstatat", "getattrlistbulk", *_GETATTRLIST_SYMBOLS), "C617.1"
    ),
    f"{_PREFIX}SystemBootTime": Category(("mach_absolute_time", "objc_msgSend$systemUptime"), "35F9.1"),
    f"{_PREFIX}DiskSpace": Category(
        ("statfs", "fstatfs", "statvfs", "fstatvfs", *_GETATTRLIST_SYMBOLS), "E174.1"
    ),
    f"{_PREFIX}UserDefaults": Category(("OBJC_CLASS_$_NSUserDefaults",), "CA92.1"),
    f"{_PREFIX}ActiveKeyboards": Category(("objc_msgSend$activeInputModes",), "54BD.1"),
}
_REQUIRED_REASON_SYMBOLS = {symbol for category in CATEGORIES.values() for symbol in category.symbols}


def find_required_categories(imports: Iterable[str]) -> dict[str, list[str]]:
    """Return the required-reason symbols in `imports`, by category. Names have no leading underscore."""
    imported_symbols = _REQUIRED_REASON_SYMBOLS.intersection(
        name.removesuffix("$INODE64") for name in imports
    )
    return {
        name: symbols
        for name, category in CATEGORIES.items()
        if (symbols := sorted(imported_symbols.intersection(category.symbols)))
    }


def build_accessed_api_types(imports: Iterable[str]) -> list[dict[str, object]]:
    """Return the value of NSPrivacyAccessedAPITypes for a binary that has `imports`."""
    return [
        {"NSPrivacyAccessedAPIType": name, "NSPrivacyAccessedAPITypeReasons": [CATEGORIES[name].reason]}
        for name in find_required_categories(imports)
    ]


def get_declared_categories(manifest: dict[str, object]) -> set[str]:
    """Return the categories for which the privacy manifest `manifest` declares a reason."""
    entries = manifest.get("NSPrivacyAccessedAPITypes")
    if not isinstance(entries, list):
        return set()
    return {
        str(entry.get("NSPrivacyAccessedAPIType"))
        for entry in entries
        if isinstance(entry, dict) and entry.get("NSPrivacyAccessedAPITypeReasons")
    }
