"""Writing reproducible zip archives, whose bytes depend only on the names and contents of their files."""

import shutil
import stat
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path

from tflite_forge.core.files import list_files_recursively, replace_file_atomically

ZIP_EPOCH = (1980, 1, 1, 0, 0, 0)
CREATE_SYSTEM_UNIX = 3
EXECUTABLE_MAGICS = (b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe", b"MZ\x90", b"MZx", b"#!")


def write_zip(archive_path: Path, files: Mapping[str, Path | bytes]) -> None:
    """Write `files`, which are keyed by POSIX path in the archive. A symlink is stored as its target file."""
    with (
        replace_file_atomically(archive_path) as temporary_path,
        zipfile.ZipFile(temporary_path, "w") as archive,
    ):
        for name, content in sorted(files.items()):
            if isinstance(content, bytes):
                archive.writestr(_create_entry(name, content[:4], len(content)), content)
                continue
            with content.open("rb") as source:
                entry = _create_entry(name, source.read(4), content.stat().st_size)
                source.seek(0)
                with archive.open(entry, "w") as destination:
                    shutil.copyfileobj(source, destination)


def zip_paths(archive_path: Path, root: Path, names: Iterable[str]) -> None:
    """Archive the files and directories `names`, which are relative to `root`."""
    files: dict[str, Path] = {}
    for name in names:
        path = root / name
        if path.is_dir():
            for relative_path, file in list_files_recursively(path).items():
                files[f"{name}/{relative_path}"] = file
        else:
            files[name] = path
    write_zip(archive_path, files)


def _create_entry(name: str, magic: bytes, size: int) -> zipfile.ZipInfo:
    """Derive the entry's mode from `magic`, because modes on disk vary with the umask and the system."""
    mode = 0o755 if magic.startswith(EXECUTABLE_MAGICS) else 0o644
    entry = zipfile.ZipInfo(name, ZIP_EPOCH)
    entry.create_system = CREATE_SYSTEM_UNIX
    entry.compress_type = zipfile.ZIP_DEFLATED
    entry.external_attr = (stat.S_IFREG | mode) << 16
    entry.file_size = size
    return entry
