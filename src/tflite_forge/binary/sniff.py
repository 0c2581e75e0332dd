"""Detecting a file's type from its header and path, and reporting files of an unexpected type."""

import re

from tflite_forge.binary.macho import MAGICS as MACHO_MAGICS
from tflite_forge.core.command import FORGE
from tflite_forge.core.errors import InputError

HEADER_BYTES = 1024
ELF_MAGIC = b"\x7fELF"
PE_MAGIC = b"MZ"
AR_MAGIC = b"!<arch>\n"
FAT_MAGICS = {b"\xca\xfe\xba\xbe": ">8xII4x", b"\xca\xfe\xba\xbf": ">8xQQ8x"}
"""The struct format of a slice's offset and size, by the magic number of the fat header."""
BITCODE_MAGICS = (b"BC\xc0\xde", b"\xde\xc0\x17\x0b")
ZIP_MAGICS = (b"PK\x03\x04", b"PK\x05\x06")
COMPRESSION_MAGICS = (b"\x1f\x8b", b"\xfd7zXZ\0", b"BZh")
MAX_FAT_SLICE_COUNT = 40
"""A Java class file has the same magic number, followed by a version of at least 45."""

CORRUPT_FILE_HINT = "Download, copy or build it again, and compare its size and hash with the original's."
NO_CODE_REASON = "contains no readable machine code: it is debug data, LLVM bitcode or a Windows .lib"

_ALL_MAGICS = (*MACHO_MAGICS, *FAT_MAGICS, ELF_MAGIC, PE_MAGIC, AR_MAGIC, *ZIP_MAGICS, *COMPRESSION_MAGICS)
_ERROR_PAGE_PATTERN = re.compile(
    rb"(\xef\xbb\xbf)?\s*(<!doctype html|<html|<head|<\?xml[^>]*>\s*<(Error|!doctype html|html)\b"
    rb"|(40\d\W*)?(page )?(not found|forbidden|unauthorized)|\{\s*\"(message|error)\")",
    re.IGNORECASE,
)
_LFS_POINTER_PATTERN = re.compile(rb"(\xef\xbb\xbf)?version https://git-lfs")


def is_binary(header: bytes, name: str) -> bool:
    """Return whether a file is a supported binary. Its `name` decides if its `header` is ambiguous."""
    if header[:4] in FAT_MAGICS:
        return int.from_bytes(header[4:8], "big") <= MAX_FAT_SLICE_COUNT or _has_library_extension(name)
    if header.startswith(PE_MAGIC):
        signature_offset = int.from_bytes(header[0x3C:0x40], "little")
        has_signature = header.startswith(b"PE\0\0", signature_offset)
        return has_signature or name.lower().endswith((".dll", ".exe", ".pyd"))
    is_debian_package = header.startswith(AR_MAGIC + b"debian-binary")
    return header.startswith((*MACHO_MAGICS, ELF_MAGIC, AR_MAGIC)) and not is_debian_package


def is_archive(header: bytes) -> bool:
    return header.startswith((*ZIP_MAGICS, *COMPRESSION_MAGICS)) or header[257:262] == b"ustar"


def is_library_path(path: str) -> bool:
    """Return whether the POSIX `path` has a library extension or is the binary of a framework."""
    return _has_library_extension(path) or is_framework_binary(path)


def is_runtime_path(path: str) -> bool:
    """Return whether `path`, or a framework that contains it, is named after the runtime or a delegate."""
    return bool(re.search(r"(?i)(tensorflow|tflite|litert|armnn)[^/]*(\.(xc)?framework/.*)?$", path))


def is_framework_binary(path: str) -> bool:
    return bool(re.search(r"(?:^|/)([^/]+)\.framework/(Versions/[^/]+/)?\1$", path))


def _has_library_extension(name: str) -> bool:
    return bool(re.search(r"\.(so(\.\d+)*|dylib|dll|a)$", name, re.IGNORECASE))


def detect_failed_download(path: str, header: bytes) -> InputError | None:
    """Return an error if `header` is the typical result of a failed download or checkout, or else None."""
    if not header:
        return InputError(f"{path} is empty (0 bytes).", CORRUPT_FILE_HINT)
    if _LFS_POINTER_PATTERN.match(header):
        return InputError(
            f"{path} is a Git LFS pointer, not the file that it refers to.",
            "Run `git lfs install` and `git lfs pull` in a clone. "
            "A zip archive of a repository contains only pointers.",
        )
    if _ERROR_PAGE_PATTERN.match(header):
        is_not_found_page = re.search(rb"(?i)not found|404", header)
        description = 'a saved "Not Found" page' if is_not_found_page else "a saved web page"
        return InputError(
            f"{path} is {description}, which the server returned instead of the file.",
            "Check the URL, and download the file with `curl --fail --location`.",
        )
    if any(magic.startswith(header) for magic in _ALL_MAGICS):
        return InputError(f"{path} is truncated: it ends after {len(header)} bytes.", CORRUPT_FILE_HINT)
    return None


def create_file_type_error(path: str, header: bytes, expected_type: str) -> InputError:
    """Return the error for a file whose `header` is not that of `expected_type`, such as "a binary"."""
    if error := detect_failed_download(path, header):
        return error
    if header[4:8] == b"TFL3":
        return InputError(
            f"{path} is a TensorFlow Lite model, not {expected_type}.",
            f"To check a library against a model, run `{FORGE} audit --model MODEL`.",
        )
    return InputError(
        f"{path} is {describe_file_type(header)}, not {expected_type}.", "Check that it is the intended file."
    )


def describe_file_type(header: bytes) -> str:
    if header.startswith(BITCODE_MAGICS):
        return "LLVM bitcode"
    if header.startswith(b"!<thin>"):
        return "a thin archive, which only lists other files"
    if is_archive(header):
        return "a compressed archive"
    return "data in an unknown format" if b"\0" in header else "text"
