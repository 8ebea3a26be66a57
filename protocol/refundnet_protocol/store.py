"""The one storage interface: named tables of bytes, ordered by key.

The protocol only reads a store. It returns its writes, and whoever drives it applies them.
"""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Protocol

# (table, key, value); a value of None deletes the key.
Write = tuple[str, bytes, bytes | None]


class Store(Protocol):
    def get(self, table: str, key: bytes) -> bytes | None:
        """The value, or None. A table that was never written is empty."""

    def get_many(self, table: str, keys: Sequence[bytes]) -> list[bytes | None]:
        """What `get` gives for each, but sooner."""

    def scan(
        self, table: str, start: bytes, stop: bytes | None, limit: int, *, reverse: bool = False
    ) -> list[tuple[bytes, bytes]]:
        """Up to `limit` rows with start <= key < stop, from the lowest key or, reversed, the highest."""


def prefix_end(prefix: bytes) -> bytes | None:
    """The `stop` that makes a scan from `prefix` cover just the keys that start with it."""
    stem = prefix.rstrip(b"\xff")
    return stem[:-1] + bytes([stem[-1] + 1]) if stem else None


class MemoryStore:
    """A store for the simulator, replay and tests, and for the rows that a node has yet to lay down."""

    def __init__(self) -> None:
        self.tables: defaultdict[str, dict[bytes, bytes]] = defaultdict(dict)
        # Kept only for tables that have been scanned: most are read by key alone.
        self._sorted_keys: dict[str, list[bytes]] = {}

    def get(self, table: str, key: bytes) -> bytes | None:
        return self.tables[table].get(key)

    def get_many(self, table: str, keys: Sequence[bytes]) -> list[bytes | None]:
        return [self.get(table, key) for key in keys]

    def scan(
        self, table: str, start: bytes, stop: bytes | None, limit: int, *, reverse: bool = False
    ) -> list[tuple[bytes, bytes]]:
        rows, keys = self.tables[table], self._sorted(table)
        low = bisect_left(keys, start)
        high = len(keys) if stop is None else bisect_left(keys, stop)
        found = keys[max(low, high - limit) : high][::-1] if reverse else keys[low : min(high, low + limit)]
        return [(key, rows[key]) for key in found]

    def apply(self, writes: Iterable[Write]) -> None:
        for table, key, value in writes:
            rows = self.tables[table]
            keys = self._sorted_keys.get(table)
            if value is not None:
                if keys is not None and key not in rows:
                    insort(keys, key)
                rows[key] = value
            elif rows.pop(key, None) is not None and keys is not None:
                del keys[bisect_left(keys, key)]

    def put_all(self, table: str, new_rows: dict[bytes, bytes]) -> None:
        """What `apply` does for rows of one table, but sooner."""
        rows = self.tables[table]
        if (keys := self._sorted_keys.get(table)) is not None:
            added = [key for key in new_rows if key not in rows]
            # Sorting compares all the old keys again, which pays only for many new ones.
            if len(added) > len(keys) // 64:
                keys += added
                keys.sort()
            else:
                for key in added:
                    insort(keys, key)
        rows.update(new_rows)

    def take_first(self, table: str, limit: int) -> dict[bytes, bytes]:
        """Remove the rows with the lowest keys, and return them."""
        keys = self._sorted(table)
        taken = keys[:limit]
        del keys[:limit]
        return dict(zip(taken, map(self.tables[table].pop, taken), strict=True))

    def copy(self) -> "MemoryStore":
        copied = MemoryStore()
        copied.tables.update((table, dict(rows)) for table, rows in self.tables.items())
        return copied

    def _sorted(self, table: str) -> list[bytes]:
        if table not in self._sorted_keys:
            self._sorted_keys[table] = sorted(self.tables[table])
        return self._sorted_keys[table]
