"""Finds trades by their reference alone, for somebody who does not know either party."""

from refundnet_protocol.encoding import ordered
from refundnet_protocol.indexes.indexer import LocalIndex, Row, Sources
from refundnet_protocol.ledger.log import Entry, Receipt
from refundnet_protocol.ledger.recording import RECORDED
from refundnet_protocol.ledger.records import TRADES, TradeRecord, reference_key
from refundnet_protocol.ledger.state import State
from refundnet_protocol.store import prefix_end

# Enough of a hash that nobody can aim at another's.
_HASH_BYTES = 16


def all_trades_with(state: State, reference: str, *, after: int | None, limit: int) -> list[TradeRecord]:
    """In the order recorded. `after` is the `receipt` of the last one seen."""
    prefix = _prefix(reference)
    start = prefix if after is None else prefix + ordered(after) + b"\0"
    rows = state.store.scan(ANY_REFERENCE.table, start, prefix_end(prefix), limit)
    return state.need_all(TRADES, [trade for _, trade in rows])


def _prefix(reference: str) -> bytes:
    return reference_key([], reference)[:_HASH_BYTES]


def _rows(entry: Entry, sources: Sources) -> list[Row]:
    if not isinstance(entry, Receipt) or entry.reason is not RECORDED:
        return []
    record = sources.state.need(TRADES, entry.subject or b"")
    return [(_prefix(record.reference) + ordered(record.receipt), record.id)]


ANY_REFERENCE = LocalIndex("any_reference", _rows, skips=("refund",))
