"""The schema of `tflite-forge.lock`: what was installed in a project, and every change that this made.

An attribute with `field(name=...)` is stored under that name. tests/golden pins the stored names.
"""

from collections.abc import Callable
from pathlib import Path

import msgspec
from msgspec import field
from msgspec.structs import replace

from tflite_forge.core.data_files import decode_stored_json
from tflite_forge.core.errors import InputError
from tflite_forge.core.files import is_path_traversal
from tflite_forge.projects import private_text
from tflite_forge.projects.contents import load_bytes, read_content
from tflite_forge.projects.formats.hunks import Hunk
from tflite_forge.projects.formats.text import validate_text_size

LOCK_FILENAME = "tflite-forge.lock"
FORMAT = 1
PLUGIN_COPY_KEY = "plugin"
"""The key of the component that is the project's copy of the plugin."""
BINDINGS_KEY = "bindings"
"""The key of the component that makes the app use the plugin safely, on all platforms."""


class ReplacedFile(msgspec.Struct, frozen=True, omit_defaults=True):
    """A file that `install` replaced or removed, and where to find its content."""

    sha256: str
    text: str | None = None
    link: str = ""
    git_blob: str = ""
    is_executable: bool = field(default=False, name="program")


class StructLayout(msgspec.Struct, frozen=True):
    offsets: dict[str, int]
    size: int


class InstalledRelease(msgspec.Struct, frozen=True, kw_only=True):
    source: str
    """A URL, or a directory relative to the lock file."""
    tag: str
    target: str
    runtime_version: str
    is_vendored: bool = field(name="vendor")
    archives: dict[str, str]
    """The SHA-256 of each archive."""
    libraries: list[str]
    layouts: dict[str, list[StructLayout]]
    """The layouts of the delegates' option structs, by name."""

    def __str__(self) -> str:
        tag = f" of {self.tag}" if self.tag else ""
        return f"{self.target}{tag} (TensorFlow Lite {self.runtime_version})"


class InstalledComponent(msgspec.Struct, kw_only=True, omit_defaults=True):
    """Changes that are applied and reverted together. Paths are relative to the lock file."""

    release: InstalledRelease | None = None
    app: str = ""
    """In a workspace, the one app that the component is for."""
    written: dict[str, str] = {}
    """The digest of each file that `install` wrote."""
    edited: dict[str, list[Hunk]] = {}
    replaced: dict[str, ReplacedFile] = {}
    download_directories: list[str] = field(default_factory=list, name="downloads")
    """The directories that the app's build downloads into."""

    @property
    def paths(self) -> list[str]:
        return [*self.written, *self.edited, *self.replaced]


class LockedPlugin(msgspec.Struct, frozen=True, omit_defaults=True):
    name: str
    version: str
    constraint: str = ""
    """The version range that the app requested."""
    copy_directory: str = field(default="", name="copy")


class Lock(msgspec.Struct, kw_only=True):
    format: int = FORMAT
    apps: list[str] = []
    plugin: LockedPlugin | None = None
    components: dict[str, InstalledComponent] = field(default_factory=dict, name="parts")
    empty_directories: list[str] = field(default_factory=list, name="empty_folders")
    """The directories that existed and were empty before `install` wrote into them."""

    @property
    def releases(self) -> list[InstalledRelease]:
        return [component.release for _, component in sorted(self.components.items()) if component.release]


def read_lock(root: Path) -> Lock:
    """Return the lock file in `root`, or an empty lock if there is none."""
    path = root / LOCK_FILENAME
    if not path.is_file():
        return Lock()
    validate_text_size(path, path.stat().st_size)
    return parse_lock(root, path.read_bytes())


def parse_lock(root: Path, data: bytes) -> Lock:
    """Decode a lock file of the project in `root`. Placeholders become text, if this clone has that text."""
    path = root / LOCK_FILENAME
    fix = "Look for an unfinished merge in it, or restore it from Git."
    lock = decode_stored_json(
        data, Lock, origin=str(path), description="lock file", expected_format=FORMAT, fix=fix
    )
    names = [*lock.apps, *lock.empty_directories, lock.plugin.copy_directory if lock.plugin else ""]
    for component in lock.components.values():
        names.extend([component.app, *component.paths, *component.download_directories])
    for name in names:
        if is_path_traversal(name) or "\0" in name or ".git" in name.lower().split("/"):
            raise InputError(f"{path} names {name!r}, which is not one of the project's files.", fix)

    def resolve_text(name: str, text: str) -> str:
        if not private_text.is_placeholder(text):
            return text
        current_lines = load_bytes(read_content(root / name)).decode(errors="replace").splitlines()
        return private_text.resolve_placeholder(root, text, current_lines)

    return _map_texts(lock, resolve_text)


def encode_lock(lock: Lock, private_names: set[str]) -> tuple[bytes, set[str]]:
    """Return the bytes of the lock file, and the texts that it has placeholders for.

    All text from the files `private_names` is private. The bytes do not depend on the order of installation.
    """
    private_texts = set[str]()

    def redact_text(name: str, text: str) -> str:
        is_private = name in private_names or private_text.CREDENTIALS.search(text)
        if not is_private or private_text.is_placeholder(text):
            return text
        private_texts.add(text)
        return private_text.create_placeholder(text)

    sorted_lock = replace(
        lock,
        apps=sorted(set(lock.apps)),
        components=dict(sorted(lock.components.items())),
        empty_directories=sorted(set(lock.empty_directories)),
    )
    encoded = msgspec.json.encode(_map_texts(sorted_lock, redact_text))
    return msgspec.json.format(encoded) + b"\n", private_texts


def _map_texts(lock: Lock, convert: Callable[[str, str], str]) -> Lock:
    """Return a copy of `lock` with `convert(name, text)` in place of each text from a project's file."""

    def convert_hunk(name: str, hunk: Hunk) -> Hunk:
        old_lines = tuple(convert(name, line) for line in hunk.old)
        new_lines = tuple(convert(name, line) for line in hunk.new)
        return replace(hunk, old=old_lines, new=new_lines)

    components = {}
    for key, component in lock.components.items():
        edited = {
            name: [convert_hunk(name, hunk) for hunk in hunks] for name, hunks in component.edited.items()
        }
        replaced = {
            name: replace(original, text=original.text and convert(name, original.text))
            for name, original in component.replaced.items()
        }
        components[key] = replace(component, edited=edited, replaced=replaced)
    return replace(lock, components=components)
