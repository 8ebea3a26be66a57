"""What the rest of the ledger tells the threads."""

from refundnet_protocol.ledger import log
from refundnet_protocol.ledger.records import TradeRecord
from refundnet_protocol.ledger.refunds.approval import Returned
from refundnet_protocol.ledger.requests import lifecycle, progress, reasons
from refundnet_protocol.ledger.requests.records import (
    LIVE_BY_TRADE,
    MAX_THREADS_PER_TRADE,
    THREADS,
    Thread,
    ThreadState,
    threads_in,
)
from refundnet_protocol.ledger.state import State


def on_value_returned(state: State, returned: Returned) -> None:
    """Count a refund or an award toward the requests on its trade.

    It goes to the request for just that amount, or else to the oldest first. Once the trade can take no
    more refunds, every request on it closes.
    """
    record, sender, amount = returned.record, returned.sender, returned.amount
    if not record.was_requested:
        return
    live = threads_in(state, LIVE_BY_TRADE, record.id, limit=MAX_THREADS_PER_TRADE)
    left = amount
    for thread_id in [thread.id for thread in sorted(live, key=lambda thread: thread.asked != amount)]:
        # Read again: one of these may have been delegated from another, which has renewed it.
        thread = state.need(THREADS, thread_id)
        share = min(left, thread.asked) if thread.refunder == sender else 0
        can_get_more = thread.refunder == sender and refundable(record) > 0
        if not share and can_get_more:
            continue
        left -= share
        log.remember(state, thread.id, returned.sequence)
        thread = lifecycle.renew(state, progress.after_refund(thread, share))
        if thread.asked and can_get_more:
            lifecycle.announce(state, thread, reasons.PART_REFUNDED)
        else:
            _wake_parent(state, lifecycle.end(state, thread, ThreadState.REFUNDED))


def asks_for(state: State, thread_id: bytes, record: TradeRecord, sender: bytes, amount: int) -> bool:
    """No proof can show that a request still stands, so a refund that rests on one has the ledger look."""
    thread = state.get(THREADS, thread_id)
    return (
        thread is not None
        and thread.state is ThreadState.OPEN
        and thread.trade == record.id
        and sender == thread.refunder == thread.waits_for
        and amount <= thread.asked
    )


def refundable(record: TradeRecord) -> int:
    """The most that a request can still hope for. A held refund may be dropped, so it is not taken off."""
    return record.amount - record.returned if record.places_used < record.terms.max_refunds else 0


def _wake_parent(state: State, thread: Thread) -> None:
    """The agent that delegated has its answer, so the request to it waits for it again."""
    parent = state.need(THREADS, thread.ancestors[-1]) if thread.ancestors else None
    if parent and parent.state is ThreadState.OPEN and thread.refunded:
        lifecycle.save(state, progress.advanced(parent)._replace(waits_for=parent.responder))
