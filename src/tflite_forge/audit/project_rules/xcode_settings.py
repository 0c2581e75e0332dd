"""Settings in Xcode projects and Swift packages that break an app's release build."""

import re
from collections.abc import Iterator
from pathlib import Path

from tflite_forge.audit.findings import Finding
from tflite_forge.core.versions import parse_version
from tflite_forge.platforms.ios import XCODE_MIN_IOS_VERSION
from tflite_forge.projects.formats import pbxproj
from tflite_forge.projects.formats.podspec import APP_SETTINGS, Podspec

SAFE_STRIP_STYLES = ("non-global", "debugging")


def check_package_platform(path: str, code: str) -> Iterator[Finding]:
    declaration = re.search(r'(?m)^[^/\n]*?\.iOS\((?:\.v|")([\d._]+)', code)
    if not declaration or parse_version(declaration[1].replace("_", ".")) >= parse_version(
        XCODE_MIN_IOS_VERSION
    ):
        return
    is_generated = "Written by tflite-forge" in code
    step = "install again" if is_generated else f'write .iOS("{XCODE_MIN_IOS_VERSION}") in the package'
    yield Finding(
        "package-floor",
        "warning",
        path,
        f"The package is for iOS {declaration[1]}, "
        f"and Xcode 27 builds nothing below {XCODE_MIN_IOS_VERSION}.",
        f"Set the app's deployment target to {XCODE_MIN_IOS_VERSION} or later, and {step}.",
    )


def get_safe_strip_style(spec: Podspec) -> str:
    """Return the STRIP_STYLE with which `spec` keeps the app's symbols, or an empty string."""
    styles = spec.list_setting_values("STRIP_STYLE", *APP_SETTINGS)
    return next((style for style in SAFE_STRIP_STYLES if style in styles), "")


def check_strip_style(project_path: Path, pod_style: str) -> Iterator[Finding]:
    """Check an app that links the runtime statically, and that finds its functions by name."""
    declaration = pbxproj.find_release_setting(project_path, "STRIP_STYLE")
    stripping = pbxproj.find_release_setting(project_path, "STRIP_INSTALLED_PRODUCT")
    style = declaration.value if declaration else pod_style
    if style in SAFE_STRIP_STYLES or (stripping and stripping.value == "NO"):
        return
    state = f"is set to {style}" if declaration else "is not set, so it is all"
    if pod_style:
        state += f", which overrides the pod's {pod_style}"
    yield Finding(
        "app-strip-style",
        "error",
        str(declaration.path if declaration else project_path),
        f"TensorFlow Lite is linked statically, and the app's STRIP_STYLE for Release {state}. "
        "An archive then loses the functions that are looked up by name, though a debug build works.",
        "In Xcode, under the app's target and Build Settings, set Strip Style to Non-Global Symbols.",
    )
