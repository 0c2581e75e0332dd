"""Describing a file that is about to be replaced, and finding it again in the lock file, a backup or Git."""

import os
from pathlib import Path

from tflite_forge.install.transaction import git
from tflite_forge.install.transaction.backups import list_backups
from tflite_forge.projects.contents import Content, RestoredFile, Symlink, compute_digest, try_decode_text
from tflite_forge.projects.lockfile import ReplacedFile
from tflite_forge.projects.private_text import CREDENTIALS

MAX_INLINE_TEXT_LENGTH = 32 << 10


def describe_replaced_file(root: Path, name: str, content: Content) -> ReplacedFile:
    sha256 = compute_digest(content)
    if isinstance(content, Symlink):
        return ReplacedFile(sha256, link=content.target)
    is_executable = _is_executable(content)
    text = None if "framework/" in name else try_decode_text(content)
    if text is not None and len(text) <= MAX_INLINE_TEXT_LENGTH and not CREDENTIALS.search(text):
        return ReplacedFile(sha256, text, is_executable=is_executable)
    blob = git.find_blob(root, name)
    is_committed = compute_digest(git.read_blob(root, name, blob)) == sha256
    return ReplacedFile(sha256, git_blob=blob if is_committed else "", is_executable=is_executable)


def find_replaced_content(root: Path, name: str, original: ReplacedFile) -> Content:
    """Return None if no source has the content."""
    if original.link:
        return Symlink(original.link)
    for backup in list_backups(root, is_recorded=True):
        if (backup / name).is_file() and compute_digest(backup / name) == original.sha256:
            return backup / name
    data = git.read_blob(root, name, original.git_blob) if original.text is None else original.text.encode()
    if data is None or compute_digest(data) != original.sha256:
        return None
    return RestoredFile(data, original.is_executable)


def _is_executable(content: Content) -> bool:
    if isinstance(content, RestoredFile):
        return content.is_executable
    return isinstance(content, Path) and os.name != "nt" and bool(content.stat().st_mode & 0o100)
