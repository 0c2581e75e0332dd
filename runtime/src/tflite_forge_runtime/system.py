"""Detection of the operating system and of its cache directory."""

from __future__ import annotations

import os
import sys
import tempfile
from pathlib import Path


def detect_os() -> str:
    """Return `ios`, `android`, `macos`, `windows` or `linux`.

    Before Python 3.13, `sys.platform` has a desktop's value on iOS and Android.
    """
    if sys.platform == "ios" or os.environ.get("KIVY_BUILD") == "ios":
        return "ios"
    if hasattr(sys, "getandroidapilevel") or "ANDROID_ARGUMENT" in os.environ:
        return "android"
    return {"darwin": "macos", "win32": "windows"}.get(sys.platform, "linux")


def get_cache_directory() -> Path:
    """Return tflite-forge's directory in the user's cache, or in the app's cache on iOS and Android."""
    if override := os.environ.get("TFLITE_FORGE_CACHE"):
        return Path(override).expanduser()
    os_name = detect_os()
    if os_name == "android":
        base_directory = os.environ.get("ANDROID_PRIVATE") or tempfile.gettempdir()
    elif os_name == "windows":
        base_directory = os.environ.get("LOCALAPPDATA") or "~"
    elif os_name == "linux":
        base_directory = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    else:
        base_directory = "~/Library/Caches"
    return Path(base_directory).expanduser() / "tflite-forge"
