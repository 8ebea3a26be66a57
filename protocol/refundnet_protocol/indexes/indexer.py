"""Builds local indexes from the log.

The ledger's tables are hashed into every checkpoint, so a new one needs a new protocol version. A local index
is not: no rule reads it, and no peer is sent it. It follows from the log, which every node has whole and
which only grows. So each index needs just a cursor, stored in the same transaction as its rows. A new index,
a restart and a snapshot are then all one case: the cursor is behind, and the index catches up page by page.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from refundnet_protocol.encoding import ordered
from refundnet_protocol.ledger.log import Entry, entries_from
from refundnet_protocol.ledger.state import State
from refundnet_protocol.store import Store, Write

_CURSORS = "local_cursors"
_PAGE_ENTRIES = 512


class Sources(NamedTuple):
    """What an index may read beside the entry. The state is today's, however old the entry is."""

    state: State
    # The calendar time of the commit at a height, or None if that is pruned.
    commit_time_ms: Callable[[int], int | None]


# A value of None deletes its key.
Row = tuple[bytes, bytes | None]


class Built(NamedTuple):
    rows: Iterable[Row]
    # How many of the entries are done. The rest come again in the next step.
    entry_count: int


Build = Callable[[Sequence[Entry]], Built]


class LocalIndex(NamedTuple):
    # To change what an index holds, give it a new name. It is then built afresh.
    name: str
    # The keys and values that one entry adds.
    rows: Callable[[Entry, Sources], Iterable[Row]] = lambda entry, sources: ()
    # In place of `rows`, for an index that reads its own table, or whose rows span several entries. It is
    # called once, and what it returns once a step. The store then shows the rows of all earlier steps.
    builder: Callable[[Sources], Build] | None = None
    # Kinds of entry that never add a row, and are too common to ask `rows` about.
    skips: tuple[str, ...] = ()

    def start(self, sources: Sources) -> Build:
        if self.builder:
            return self.builder(sources)
        rows, skips = self.rows, self.skips
        return lambda entries: Built(
            [row for each in entries if each.kind not in skips for row in rows(each, sources)], len(entries)
        )

    @property
    def table(self) -> str:
        return f"local_{self.name}"

    def cursor(self, store: Store) -> int:
        """How many entries it covers. Below the log's length, it is still being built."""
        return int.from_bytes(store.get(_CURSORS, self.name.encode()) or b"")


class Indexer:
    def __init__(self, store: Store, indexes: Sequence[LocalIndex], sources: Sources) -> None:
        self._sources = sources
        self._cursors = {index: index.cursor(store) for index in indexes}
        self._builds = {index: index.start(sources) for index in indexes}

    @property
    def is_behind(self) -> bool:
        return any(cursor < self._sources.state.log_length for cursor in self._cursors.values())

    def step(self, newest: Sequence[Entry]) -> list[Write]:
        """`newest` holds the entries since the last step. An index that was whole then stays whole."""
        state, writes = self._sources.state, list[Write]()
        for index, cursor in self._cursors.items():
            if cursor >= state.log_length:
                continue
            is_whole = cursor + len(newest) == state.log_length
            entries = newest if is_whole else entries_from(state, cursor, len(newest) + _PAGE_ENTRIES)
            table, built = index.table, self._builds[index](entries)
            writes += [(table, key, value) for key, value in built.rows]
            self._cursors[index] = cursor + built.entry_count
            writes.append((_CURSORS, index.name.encode(), ordered(self._cursors[index])))
        return writes
