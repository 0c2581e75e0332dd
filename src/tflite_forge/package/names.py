"""Validation of package names and versions against the rules of the tools that read them."""

import re

from tflite_forge.core.errors import InputError

POD_VERSION_PATTERN = re.compile(r"[0-9]+(\.[0-9A-Za-z-]+)*(\+[0-9A-Za-z.-]+)?")
"""`Pod::Version::VERSION_PATTERN` of CocoaPods."""


def validate_pod_version(text: str, option: str = "--pod-version") -> str:
    """Return `text` without surrounding whitespace. Raise InputError if it is not a CocoaPods version."""
    version = text.strip()
    if not POD_VERSION_PATTERN.fullmatch(version):
        raise InputError(
            f"{option} must be a valid CocoaPods version, got {text!r}.",
            "Pass a version that starts with a digit, such as 2.14.0 or 2.14.1-custom.1.",
        )
    return version


def validate_pod_name(name: str) -> str:
    """Return `name`. Raise InputError unless it is a valid filename that CocoaPods' linter accepts."""
    if not name or name.startswith(".") or not name.isprintable() or re.search(r"[\s/\\]", name):
        raise InputError(
            f"{name!r} is not a valid pod name: it must not be empty, start with a dot, "
            "or contain a slash, whitespace or a control character.",
            "Use the `name:` value of the plugin's pubspec.yaml, such as tflite_flutter.",
        )
    return name


def validate_module_name(name: str) -> str:
    """Return `name`. Raise InputError if it is not a valid Clang module name."""
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise InputError(
            f"{name!r} is not a valid framework name, because it is not a valid Clang module name.",
            "Use letters, digits and underscores, and do not start with a digit.",
        )
    return name


def validate_library_name(name: str) -> str:
    """Return `name`. Raise InputError if it would need quoting in a path or a build script."""
    if not re.fullmatch(r"\w[\w.+-]*", name, re.ASCII):
        raise InputError(
            f"{name!r} is not a valid library name.", "Use only letters, digits and the characters _.+-"
        )
    return name
