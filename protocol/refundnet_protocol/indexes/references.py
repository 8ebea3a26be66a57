"""Finds an agent's trades by their reference. The ledger's own table needs both parties."""

from refundnet_protocol.encoding import ordered
from refundnet_protocol.indexes.indexer import LocalIndex, Row, Sources
from refundnet_protocol.ledger.escrow.reasons import DEPOSITED
from refundnet_protocol.ledger.log import Entry, Receipt
from refundnet_protocol.ledger.recording import COUNTERSIGNED, RECORDED
from refundnet_protocol.ledger.records import (
    REFERENCES,
    TRADES,
    TRADES_BY_PARTY,
    TradeRecord,
    reference_key,
)
from refundnet_protocol.ledger.state import State
from refundnet_protocol.store import prefix_end

# Enough of a hash that nobody can aim at another's.
_HASH_BYTES = 16


def trades_with(state: State, agent: bytes, reference: str, among: range, limit: int) -> list[TradeRecord]:
    """In the order recorded, of those that the entries `among` recorded."""
    key = reference_key([agent], reference)
    prefix = key[:_HASH_BYTES]
    rows = state.store.scan(BY_REFERENCE.table, prefix + ordered(among.start), prefix_end(prefix), limit)
    ids = [state.need(TRADES_BY_PARTY, agent + row.removeprefix(prefix)) for row, _ in rows]
    if first_sale := state.get(REFERENCES, key):
        ids.append(first_sale)
    found = (record for record in state.need_all(TRADES, ids) if record.receipt in among)
    return sorted(found, key=lambda record: record.receipt)[:limit]


def _rows(entry: Entry, sources: Sources) -> list[Row]:
    if not isinstance(entry, Receipt) or entry.reason not in (RECORDED, COUNTERSIGNED, DEPOSITED):
        return []
    state, rows = sources.state, list[Row]()
    record = state.need(TRADES, entry.subject or b"")
    for agent in (entry.signer,) if entry.reason is DEPOSITED else record.parties:
        key = reference_key([agent], record.reference)
        # The ledger already lists a payee's first external sale under each reference, and most are the first.
        if agent != record.payee or state.get(REFERENCES, key) != record.id:
            rows.append((key[:_HASH_BYTES] + ordered(record.receipt), b"\1"))
    return rows


BY_REFERENCE = LocalIndex("by_reference", _rows, skips=("refund",))
