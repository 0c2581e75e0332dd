"""The property lists of frameworks, xcframeworks and dSYM bundles."""

import plistlib
from collections.abc import Mapping, Sequence
from pathlib import Path

from tflite_forge.audit.privacy import build_accessed_api_types
from tflite_forge.binary import read_slices
from tflite_forge.core.versions import max_version, normalize_version
from tflite_forge.package.layout import DEBUG_SYMBOLS
from tflite_forge.platforms import ios
from tflite_forge.platforms.base import Slice


def write_plist(path: Path, content: Mapping[str, object]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(plistlib.dumps(content))


def create_framework_info(name: str, runtime_version: str, slices: Sequence[Slice]) -> dict[str, object]:
    """Return the Info.plist content of a framework that contains `slices`.

    `MinimumOSVersion` is the maximum over `slices`, because the App Store rejects a framework whose binary
    requires a later iOS version than its Info.plist declares.
    """
    has_device_slice = any(slice_.platform == "ios" for slice_ in slices)
    min_os_versions = [slice_.min_os for slice_ in slices if slice_.min_os]
    return {
        "CFBundleDevelopmentRegion": "en",
        "CFBundleExecutable": name,
        "CFBundleIdentifier": _format_bundle_identifier(name),
        "CFBundleInfoDictionaryVersion": "6.0",
        "CFBundleName": name,
        "CFBundlePackageType": "FMWK",
        "CFBundleShortVersionString": normalize_version(runtime_version),
        "CFBundleSupportedPlatforms": ["iPhoneOS" if has_device_slice else "iPhoneSimulator"],
        "CFBundleVersion": normalize_version(runtime_version),
        "MinimumOSVersion": max_version(min_os_versions or [ios.MIN_IOS_VERSION]),
    }


def create_dsym_info(name: str, runtime_version: str) -> dict[str, object]:
    return {
        "CFBundleDevelopmentRegion": "English",
        "CFBundleIdentifier": f"com.apple.xcode.dsym.{_format_bundle_identifier(name)}",
        "CFBundleInfoDictionaryVersion": "6.0",
        "CFBundlePackageType": "dSYM",
        "CFBundleShortVersionString": normalize_version(runtime_version),
        "CFBundleVersion": normalize_version(runtime_version),
    }


def _format_bundle_identifier(name: str) -> str:
    return f"org.tensorflow.lite.{name.replace('_', '-')}"


def create_xcframework_info(
    name: str, variants: Mapping[str, Sequence[Slice]], has_symbols: bool = False
) -> dict[str, object]:
    return {
        "AvailableLibraries": [
            _create_variant_entry(name, variant, slices, has_symbols) for variant, slices in variants.items()
        ],
        "CFBundlePackageType": "XFWK",
        "XCFrameworkFormatVersion": "1.0",
    }


def _create_variant_entry(
    name: str, variant: str, slices: Sequence[Slice], has_symbols: bool
) -> dict[str, object]:
    entry: dict[str, object] = {
        "BinaryPath": f"{name}.framework/{name}",
        "LibraryIdentifier": variant,
        "LibraryPath": f"{name}.framework",
        "SupportedArchitectures": [slice_.arch for slice_ in slices],
        "SupportedPlatform": "ios",
    }
    if slices[0].platform == "ios-simulator":
        entry["SupportedPlatformVariant"] = "simulator"
    if has_symbols:
        entry["DebugSymbolsPath"] = DEBUG_SYMBOLS.format(name)
    return entry


def create_privacy_manifest(binary_path: Path) -> dict[str, object]:
    """Return a privacy manifest that declares exactly the required-reason APIs that `binary_path` imports."""
    imported_symbols = (symbol for facts in read_slices(binary_path) for symbol in facts.undefined)
    return {
        "NSPrivacyAccessedAPITypes": build_accessed_api_types(imported_symbols),
        "NSPrivacyCollectedDataTypes": [],
        "NSPrivacyTracking": False,
        "NSPrivacyTrackingDomains": [],
    }
