"""Finds the live escrows that an agent can finalize: as their payer, or as an auction's payee.

No table of the ledger lists them. A group's payer, for one, need have no stake in its escrow.
"""

from refundnet_protocol.indexes.indexer import LocalIndex, Sources
from refundnet_protocol.ledger.actions import action_of
from refundnet_protocol.ledger.escrow.reasons import ESCROW_ENDED
from refundnet_protocol.ledger.log import Entry, Receipt
from refundnet_protocol.ledger.recording import RECORDED
from refundnet_protocol.ledger.records import TRADES
from refundnet_protocol.ledger.trades import EscrowMode
from refundnet_protocol.store import Store, prefix_end


def live_escrows(store: Store, agent: bytes, *, after: bytes | None, limit: int) -> list[bytes]:
    """Their trades' ids, in order."""
    start = agent if after is None else agent + after + b"\0"
    return [
        key.removeprefix(agent) for key, _ in store.scan(LIVE_ESCROWS.table, start, prefix_end(agent), limit)
    ]


def _rows(entry: Entry, sources: Sources) -> list[tuple[bytes, bytes | None]]:
    if isinstance(entry, Receipt):
        if entry.reason is RECORDED and (trade := action_of(entry).signed.trade).terms.escrow:
            return [((trade.payer or trade.payee) + trade.id, b"\1")]
    elif entry.kind == ESCROW_ENDED.name:
        record = sources.state.need(TRADES, entry.subject)
        # An auction that has ended may have gained a payer.
        is_auction = record.terms.escrow is not None and record.terms.escrow.mode is EscrowMode.AUCTION
        return [((record.payee if is_auction else record.payer or record.payee) + record.id, None)]
    return []


LIVE_ESCROWS = LocalIndex("live_escrows", _rows, skips=("refund",))
