"""The calendar time of an entry.

An entry of version 1 holds none: only its commit does, and commits are pruned. So a node notes the time of
each such height while it still has the commit.
"""

from refundnet_protocol.consensus import archive
from refundnet_protocol.encoding import ordered
from refundnet_protocol.indexes.indexer import LocalIndex, Sources
from refundnet_protocol.ledger.log import Entry
from refundnet_protocol.store import Store


def timestamp_of(store: Store, entry: Entry) -> int | None:
    """None for an entry of version 1 whose commit this node never had, or had pruned."""
    if entry.timestamp_ms is not None:
        return entry.timestamp_ms
    if row := store.get(DATES.table, ordered(entry.height)):
        return int.from_bytes(row)
    record = archive.read_commit(store, entry.height)
    return (record.commit.timestamp_ms or None) if record else None


def _rows(entry: Entry, sources: Sources) -> list[tuple[bytes, bytes | None]]:
    time_ms = sources.commit_time_ms(entry.height) if entry.timestamp_ms is None else None
    return [(ordered(entry.height), ordered(time_ms))] if time_ms else []


DATES = LocalIndex("dates", _rows)
