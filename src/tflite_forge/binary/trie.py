"""Parsing the export trie of a linked Mach-O image, which is the only table that dyld searches."""

from collections.abc import Iterator

from tflite_forge.binary.file_range import BoundedNameDecoder, CorruptFileError

MAX_ULEB128_BYTES = 10


def iter_exported_names(trie: bytes) -> Iterator[str]:
    decoder = BoundedNameDecoder(len(trie))
    visited = bytearray(len(trie))
    pending_nodes = [(0, b"")] if trie else []
    try:
        while pending_nodes:
            node_offset, prefix = pending_nodes.pop()
            if visited[node_offset]:
                raise CorruptFileError("the export trie has a cycle")
            visited[node_offset] = True
            terminal_size, offset = _read_uleb128(trie, node_offset)
            name = decoder.decode_name(prefix)
            if terminal_size:
                yield name
            child_count = trie[offset + terminal_size]
            offset += terminal_size + 1
            for _ in range(child_count):
                edge_end = trie.index(0, offset)
                edge = trie[offset:edge_end]
                child_offset, offset = _read_uleb128(trie, edge_end + 1)
                pending_nodes.append((child_offset, prefix + edge))
    except IndexError, ValueError:
        raise CorruptFileError("the export trie has an out-of-bounds offset") from None


def _read_uleb128(data: bytes, offset: int) -> tuple[int, int]:
    """Return the ULEB128 value at `offset`, and the offset after it."""
    value = 0
    for index in range(MAX_ULEB128_BYTES):
        byte = data[offset + index]
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, offset + index + 1
    raise CorruptFileError(f"the export trie has a ULEB128 value longer than {MAX_ULEB128_BYTES} bytes")
