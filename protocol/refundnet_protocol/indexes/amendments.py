"""Finds the entries by which a node proves its charter and its countersigned trades to a light client."""

from refundnet_protocol.encoding import ordered
from refundnet_protocol.indexes.indexer import LocalIndex, Sources
from refundnet_protocol.ledger.actions import action_of
from refundnet_protocol.ledger.log import Entry, Receipt
from refundnet_protocol.ledger.recording import COUNTERSIGNED
from refundnet_protocol.ledger.verdicts import Verdict
from refundnet_protocol.store import Store


def enacting_vote(store: Store, replaced_charter: int) -> int | None:
    """The sequence of the vote that replaced this charter with the next."""
    return _sequence(store, ordered(replaced_charter))


def countersigning(store: Store, trade: bytes) -> int | None:
    """The sequence of the receipt that gave a one-sided trade its payer."""
    return _sequence(store, trade)


def _sequence(store: Store, key: bytes) -> int | None:
    row = store.get(AMENDMENTS.table, key)
    return None if row is None else int.from_bytes(row)


def _rows(entry: Entry, sources: Sources) -> list[tuple[bytes, bytes | None]]:
    if isinstance(entry, Receipt):
        if entry.verdict is Verdict.CHANGE_ENACTED:
            return [(ordered(action_of(entry).change.charter), ordered(entry.sequence))]
        if entry.reason is COUNTERSIGNED and entry.subject:
            return [(entry.subject, ordered(entry.sequence))]
    return []


# A charter's number takes 8 bytes and a trade's id 32, so the two kinds of key cannot meet.
AMENDMENTS = LocalIndex("amendments", _rows, skips=("refund",))
