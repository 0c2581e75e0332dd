"""The runtime artifacts that a Gradle script or a buildozer.spec declares."""

import re
from collections.abc import Iterator

SCRIPT_SUFFIXES = (".gradle", ".gradle.kts", "buildozer.spec")
_ARTIFACT = re.compile(
    r"(?:org\.tensorflow:(tensorflow-lite[\w-]*)|com\.google\.ai\.edge\.litert:([\w-]+)):([^'\"\s,)]+)"
)
_KOTLIN_PLUGIN = re.compile(r"""kotlin[-.]android|kotlin\(\s*["']android""")


def iter_runtime_artifacts(code: str) -> Iterator[tuple[str, str]]:
    """Yield each artifact's name and version. A version that is a variable is looked up in `code`."""
    for tensorflow_name, litert_name, version in _ARTIFACT.findall(code):
        assignment = re.search(rf"""\b{re.escape(version.strip("${}"))}\s*=\s*['"]([\d.]+)""", code)
        yield tensorflow_name or litert_name, assignment[1] if assignment else version


def find_min_sdk(code: str) -> int | None:
    match = re.search(r"(?:minSdk(?:Version)?|android\.minapi)[\s=(]+(\d+)", code)
    return int(match[1]) if match else None


def has_kotlin_plugin(code: str) -> bool:
    return bool(_KOTLIN_PLUGIN.search(code))
