"""Writing a layout as a directory, a zip archive or a tarball.

A layout maps a relative path to its content: a Path, bytes, a string, a plist dictionary or a Link.
"""

import io
import plistlib
import stat
import tarfile
import zipfile
from pathlib import Path


class Link(str):
    """The target of a symlink."""


def encode_content(content):
    match content:
        case dict():
            return plistlib.dumps(content)
        case Path():
            return content.read_bytes()
        case str():
            return content.encode()
    return content


def prefix_layout(directory, layout):
    """Return `layout` with `directory` prepended to every path."""
    return {f"{directory}/{name}": content for name, content in layout.items()}


def write_layout_directory(directory, layout):
    directory.mkdir(parents=True, exist_ok=True)
    for name, content in layout.items():
        path = directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, Link):
            path.symlink_to(content)
        else:
            path.write_bytes(encode_content(content))
    return directory


def write_layout_zip(path, layout, compression=zipfile.ZIP_DEFLATED):
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in layout.items():
            member = zipfile.ZipInfo(name)
            member.external_attr = (stat.S_IFLNK if isinstance(content, Link) else stat.S_IFREG) << 16
            archive.writestr(member, encode_content(content), compression)
    return path


def write_layout_tar(path, layout):
    with tarfile.open(path, "w:gz" if path.name.endswith("gz") else "w") as archive:
        for name, content in layout.items():
            member = tarfile.TarInfo(name)
            if isinstance(content, Link):
                member.type = tarfile.SYMTYPE
                member.linkname = str(content)
                archive.addfile(member)
            else:
                data = encode_content(content)
                member.size = len(data)
                archive.addfile(member, io.BytesIO(data))
    return path
