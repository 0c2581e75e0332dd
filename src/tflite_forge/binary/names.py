"""A memory-efficient set of symbol names. A single static library can contain millions of names."""

import bisect
import functools
import heapq
import itertools
import zlib
from collections.abc import Iterable, Iterator, Set
from typing import Any

NAMES_PER_BLOCK = 256
MAX_BUFFER_BYTES = 4 << 20
STRING_OVERHEAD_BYTES = 100


@functools.lru_cache(maxsize=32)
def _decompress_block(block: bytes) -> list[str]:
    return zlib.decompress(block).decode().split("\0")


class NameSet(Set[str]):
    """An immutable set of names, stored sorted in compressed blocks. Set operations return a frozenset."""

    def __init__(self, sorted_names: Iterable[str] = ()) -> None:
        """`sorted_names` must be sorted and have no duplicates. `NameCollector` accepts any order."""
        self._first_names: list[str] = []
        self._blocks: list[bytes] = []
        self._count = 0
        for block in itertools.batched(sorted_names, NAMES_PER_BLOCK, strict=False):
            self._first_names.append(block[0])
            self._blocks.append(zlib.compress("\0".join(block).encode(), 1))
            self._count += len(block)

    @classmethod
    def _from_iterable(cls, names: Iterable[Any]) -> frozenset[Any]:
        return frozenset(names)

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[str]:
        return itertools.chain.from_iterable(map(_decompress_block, self._blocks))

    def __contains__(self, name: object) -> bool:
        if not isinstance(name, str):
            return False
        block_index = bisect.bisect_right(self._first_names, name) - 1
        return block_index >= 0 and name in _decompress_block(self._blocks[block_index])

    def __repr__(self) -> str:
        return f"<{self._count} names: {', '.join(itertools.islice(self, 8))}>"

    def iter_with_prefix(self, *prefixes: str) -> Iterator[str]:
        for prefix in prefixes:
            block_index = max(bisect.bisect_left(self._first_names, prefix) - 1, 0)
            for name in itertools.chain.from_iterable(map(_decompress_block, self._blocks[block_index:])):
                if name.startswith(prefix):
                    yield name
                elif name > prefix:
                    break


class NameCollector:
    """A builder that accepts names in any order, and compresses them into a sorted run when it is full."""

    def __init__(self) -> None:
        self._sorted_runs: list[NameSet] = []
        self._buffer: set[str] = set()
        self._buffer_bytes = 0

    def add(self, name: str) -> None:
        self._buffer.add(name)
        self._record_added_bytes(len(name) + STRING_OVERHEAD_BYTES)

    def add_all(self, names: list[str]) -> None:
        self._buffer.update(names)
        self._record_added_bytes(sum(map(len, names)) + STRING_OVERHEAD_BYTES * len(names))

    def _record_added_bytes(self, byte_count: int) -> None:
        self._buffer_bytes += byte_count
        if self._buffer_bytes > MAX_BUFFER_BYTES:
            self._sorted_runs.append(NameSet(sorted(self._buffer)))
            self._buffer = set()
            self._buffer_bytes = 0

    def build_set(self, *excluded_sets: NameSet) -> NameSet:
        """Return the collected names that are in none of `excluded_sets`."""
        if not self._sorted_runs:
            return NameSet(sorted(self._buffer.difference(*excluded_sets)))
        merged_names = heapq.merge(*self._sorted_runs, sorted(self._buffer))
        distinct_names = (name for name, _ in itertools.groupby(merged_names))
        return NameSet(_subtract_sorted(distinct_names, heapq.merge(*excluded_sets)))


def _subtract_sorted(names: Iterator[str], excluded_names: Iterable[str]) -> Iterator[str]:
    """Yield the `names` that are not in `excluded_names`. Both arguments must be sorted."""
    excluded_iterator = iter(excluded_names)
    excluded_name = next(excluded_iterator, None)
    for name in names:
        while excluded_name is not None and excluded_name < name:
            excluded_name = next(excluded_iterator, None)
        if name != excluded_name:
            yield name
