"""Deadlines that are due, but that a busy commit has carried over.

A commit handles only so many deadlines, so one may still be waiting its turn when an action comes. The action
must not find a time lock that is still running, or a panel that can still vote, after its time. So while any
deadline is carried over, those on what an action touches are handled first, out of turn. Each deadline is
still handled once, and an action touches a bounded number of them.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from refundnet_protocol.ledger import deadlines, log
from refundnet_protocol.ledger.accounts.records import account_of
from refundnet_protocol.ledger.accounts.recovery import ACCOUNT_CHANGE
from refundnet_protocol.ledger.actions import DEADLINES
from refundnet_protocol.ledger.agents import agent_record
from refundnet_protocol.ledger.cases.disputes import Appeal
from refundnet_protocol.ledger.cases.lifecycle import PANEL_TIMEOUT
from refundnet_protocol.ledger.cases.records import CASES, list_cases
from refundnet_protocol.ledger.escrow.lifecycle import TIME_LOCK, time_left_ms
from refundnet_protocol.ledger.escrow.records import ESCROWS, EscrowState
from refundnet_protocol.ledger.offers import EXPIRY, LISTINGS, OfferState, Propose
from refundnet_protocol.ledger.payments.payouts import DISPUTE_WINDOW
from refundnet_protocol.ledger.payments.records import PAYMENTS
from refundnet_protocol.ledger.recording import RecordTrade
from refundnet_protocol.ledger.records import find_trade
from refundnet_protocol.ledger.refunds.reasons import RefundDetail
from refundnet_protocol.ledger.requests.lifecycle import TIMEOUT
from refundnet_protocol.ledger.requests.records import LIVE_BY_TRADE, MAX_THREADS_PER_TRADE, THREADS
from refundnet_protocol.ledger.state import State

# Only an agent's oldest cases are looked at. The others can do no more than hold it back a little longer.
_CASES_PER_AGENT = 8


class _Deadline(NamedTuple):
    at_ms: int
    subject: bytes
    name: str


def fire_touched(state: State, signer: bytes, action: Any) -> None:
    """Handle every due deadline that this action could otherwise ignore."""
    due = sorted({each for each in _touched(state, signer, action) if each.at_ms <= state.clock_ms})
    # Handling one can end or move another, so each is looked up again.
    for deadline in due:
        if deadline in _own(state, deadline.subject):
            deadlines.unschedule(state, deadline.at_ms, deadline.name, deadline.subject)
            DEADLINES[deadline.name](state, deadline.subject)


def _touched(state: State, signer: bytes, action: Any) -> Iterator[_Deadline]:
    agents = [signer]
    if isinstance(action, RecordTrade):
        agents += filter(None, (action.signed.trade.payer, action.signed.trade.payee))
    for subject in _subjects(state, action):
        yield from _own(state, subject)
        if record := find_trade(state, _trade_of(state, subject)):
            agents += record.parties
            requests = state.scan(LIVE_BY_TRADE, record.id, limit=MAX_THREADS_PER_TRADE)
            for other in (record.id, *record.open_cases, *(thread for _, thread in requests)):
                yield from _own(state, other)
        if thread := state.get(THREADS, subject):
            # A case on a request does not hold the trade, so the trade does not list it.
            for other in (*thread.ancestors, *([thread.escalation.case] if thread.escalation else [])):
                yield from _own(state, other)
    for agent in dict.fromkeys(agents):
        yield from _own(state, agent)
        for case in agent_record(state, agent).halted_by[:_CASES_PER_AGENT]:
            yield from _own(state, case)
    for own in list_cases(state, signer, only_open=True, limit=_CASES_PER_AGENT):
        yield _Deadline(own.deadline_ms, own.id, PANEL_TIMEOUT)


def _subjects(state: State, action: Any) -> list[bytes]:
    """The ids of what an action is about. Most name them in fields of these names."""
    if isinstance(action, Propose):
        return [action.offered.id]
    if isinstance(action, Appeal):
        refusal = log.entry_at(state, action.receipt)
        refund = refusal.detail if refusal else None
        return [refund.original_transaction_id] if isinstance(refund, RefundDetail) else []
    named = (getattr(action, field, None) for field in ("trade", "case", "thread", "payment", "offer"))
    return [each for each in named if each]


def _trade_of(state: State, subject: bytes) -> bytes:
    about = state.get(CASES, subject) or state.get(THREADS, subject) or state.get(PAYMENTS, subject)
    return (about and about.trade) or subject


def _own(state: State, subject: bytes) -> Iterator[_Deadline]:
    """The deadline of the escrow, case, request, payout, offer or account that has this id."""
    escrow, record = state.get(ESCROWS, subject), find_trade(state, subject)
    if escrow and record and escrow.state is EscrowState.ACTIVE and not time_left_ms(state, record, escrow):
        # One that a halt parked, and that is not yet restarted, is in the queue for its last call at most.
        yield _Deadline(min(escrow.scheduled_ms or state.clock_ms, state.clock_ms), subject, TIME_LOCK)
    if (case := state.get(CASES, subject)) and case.is_open:
        yield _Deadline(case.deadline_ms, subject, PANEL_TIMEOUT)
    if (thread := state.get(THREADS, subject)) and thread.deadline_ms is not None:
        yield _Deadline(thread.deadline_ms, subject, TIMEOUT)
    if (payment := state.get(PAYMENTS, subject)) and payment.closes_at_ms is not None:
        yield _Deadline(payment.closes_at_ms, subject, DISPUTE_WINDOW)
    if (listing := state.get(LISTINGS, subject)) and listing.state is OfferState.WAITING:
        yield _Deadline(listing.expires_ms, subject, EXPIRY)
    if (due_ms := account_of(state, subject).due_ms) is not None:
        yield _Deadline(due_ms, subject, ACCOUNT_CHANGE)
