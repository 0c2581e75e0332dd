"""Read-only queries of the project's Git repository. Without Git or a repository, each result is empty."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterable, Iterator
from pathlib import Path

MAX_VERSION_COUNT = 50


def find_blob(root: Path, name: str) -> str:
    """Return the identifier of the file `name` in HEAD."""
    return (_run_git(root, "rev-parse", "--verify", "--quiet", f"HEAD:./{name}") or b"").decode().strip()


def read_blob(root: Path, name: str, blob: str) -> bytes | None:
    if not re.fullmatch("[0-9a-f]{40,64}", blob):
        return None
    # The filters turn a pointer of Git LFS into its file. They are chosen by the path from the top.
    prefix = (_run_git(root, "rev-parse", "--show-prefix") or b"").decode().rstrip("\n")
    return _run_git(root, "cat-file", "--filters", f"--path={prefix}{name}", blob)


def iter_versions(root: Path, name: str) -> Iterator[bytes]:
    """Yield the contents that the file `name` had on any branch or stash, the newest first."""
    options = ("--all", "--reflog", "--full-history", f"--max-count={MAX_VERSION_COUNT}")
    for commit in (_run_git(root, "rev-list", *options, "--", name) or b"").decode().split():
        if content := _run_git(root, "cat-file", "blob", f"{commit}:./{name}"):
            yield content


def filter_ignored(root: Path, names: Iterable[str]) -> set[str]:
    listing = b"".join(os.fsencode(name) + b"\0" for name in names)
    output = _run_git(root, "check-ignore", "-z", "--stdin", stdin=listing) if listing else None
    return set(map(os.fsdecode, (output or b"").split(b"\0"))) - {""}


def _run_git(root: Path, *arguments: str, stdin: bytes = b"") -> bytes | None:
    if not (git := shutil.which("git")):
        return None
    result = subprocess.run([git, "-C", root, *arguments], input=stdin, capture_output=True)
    return None if result.returncode else result.stdout
