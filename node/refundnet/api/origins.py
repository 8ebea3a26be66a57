"""Chooses the log entries that fix a trade, a payment, a case or a thread.

The ledger's tables have no Merkle tree, so a record cannot be proved. But all that a client signs or pays by
was first written in the log, which has one. `client/proved_views.py` checks a view against these entries.
"""

from refundnet.packs.evidence import detail_type
from refundnet_protocol.indexes.amendments import countersigning
from refundnet_protocol.ledger import log
from refundnet_protocol.ledger.cases.records import CASES
from refundnet_protocol.ledger.offers import LISTINGS
from refundnet_protocol.ledger.payments.reasons import PAYOUT_OPENED, GateDetail
from refundnet_protocol.ledger.payments.records import PAYMENTS, Payment
from refundnet_protocol.ledger.records import find_trade
from refundnet_protocol.ledger.requests.records import THREADS
from refundnet_protocol.ledger.state import State
from refundnet_protocol.proofs import MAX_PROVED
from refundnet_protocol.store import Store, prefix_end

# In a payment's history, `payout_opened` is among the first entries, and a decision among the last.
_ENTRIES_AT_EACH_END = 4


def origins(state: State, store: Store, subject: bytes) -> list[int]:
    """The entries' sequences. There are none for an id that the ledger does not know."""
    # An offer that is accepted has its trade's id.
    listing = state.get(LISTINGS, subject)
    return ([listing.receipt] if listing else []) + _origins(state, store, subject)


def _origins(state: State, store: Store, subject: bytes) -> list[int]:
    if trade := find_trade(state, subject):
        countersigned = countersigning(store, trade.id)
        return [trade.receipt] if countersigned is None else [trade.receipt, countersigned]
    if payment := state.get(PAYMENTS, subject):
        return _of_payment(state, store, payment) + (
            origins(state, store, payment.trade) if payment.trade else []
        )
    if thread := state.get(THREADS, subject):
        return [thread.opened_by_receipt]
    if state.get(CASES, subject):
        history = log.history(state, subject, limit=MAX_PROVED)
        return [
            entry.sequence
            for entry in history
            if entry.subject == subject and (isinstance(entry, log.Notice) or entry.kind == "vote")
        ]
    return []


def _of_payment(state: State, store: Store, payment: Payment) -> list[int]:
    """What made it, its last decision, which holds all its facts, and the reports that still stand."""
    first = log.history(state, payment.id, limit=_ENTRIES_AT_EACH_END)
    rows = store.scan(
        log.HISTORY.name, payment.id, prefix_end(payment.id), _ENTRIES_AT_EACH_END, reverse=True
    )
    last = (log.entry_at(state, int.from_bytes(key.removeprefix(payment.id))) for key, _ in rows)
    decisions = [entry.sequence for entry in last if entry and detail_type(entry) is GateDetail]
    return [
        payment.receipt,
        *(entry.sequence for entry in first if entry.kind == PAYOUT_OPENED.name),
        *decisions[:1],
        *(each.receipt for each in payment.facts.observations if each.receipt is not None),
    ]
