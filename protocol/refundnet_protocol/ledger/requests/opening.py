"""Opening a thread: a request on a trade, or the delegation of one along another trade."""

from typing import NamedTuple

from refundnet_protocol.encoding import ordered
from refundnet_protocol.hashing import digest
from refundnet_protocol.ledger import log
from refundnet_protocol.ledger.outcomes import Call, Outcome, Reason
from refundnet_protocol.ledger.records import NOT_A_PARTY, UNKNOWN_TRADE, TradeRecord, find_trade, save_trade
from refundnet_protocol.ledger.requests import escalation, lifecycle, reasons
from refundnet_protocol.ledger.requests.guards import ancestry, breaker, depth, duplicates, rate, repeats
from refundnet_protocol.ledger.requests.guards.trip import Request, Trip
from refundnet_protocol.ledger.requests.hooks import refundable
from refundnet_protocol.ledger.requests.records import (
    LIVE_BY_TRADE,
    MAX_DELEGATIONS,
    MAX_THREADS_PER_TRADE,
    THREADS,
    Thread,
    ThreadState,
)
from refundnet_protocol.ledger.requests.turns import why_not_heard, why_too_long
from refundnet_protocol.ledger.state import State
from refundnet_protocol.ledger.trades import TradeKind
from refundnet_protocol.schema import Amount, Digest


class RequestRefund(NamedTuple):
    trade: Digest
    amount: Amount
    note: str = ""


class Delegate(NamedTuple):
    thread: Digest
    # One that the signer paid for.
    trade: Digest
    # None asks for what the thread asks, as far as this trade goes.
    amount: Amount | None = None
    note: str = ""


def request_refund(state: State, call: Call, action: RequestRefund) -> Outcome:
    return _judge(state, call, action, None)


def delegate(state: State, call: Call, action: Delegate) -> Outcome:
    parent = state.get(THREADS, action.thread)
    if parent is None:
        return Outcome(reasons.UNKNOWN_THREAD, subject=action.thread)
    if refusal := why_not_heard(parent, call.signer):
        return lifecycle.refuse(state, parent, refusal)
    if call.signer != parent.responder:
        return lifecycle.refuse(state, parent, reasons.NOT_YOURS_TO_DELEGATE)
    return _judge(state, call, action, parent)


def _judge(state: State, call: Call, action: RequestRefund | Delegate, parent: Thread | None) -> Outcome:
    record = find_trade(state, action.trade)
    if record is None:
        return Outcome(UNKNOWN_TRADE, subject=action.trade)
    if call.signer not in record.parties:
        return record.outcome_for_stranger(NOT_A_PARTY)
    target = record.other_party(call.signer)
    if target is None:
        return Outcome(reasons.WRONG_DIRECTION, None, record.id, record.asset)
    amount = action.amount or min(parent.asked if parent else 0, refundable(record))
    request = Request(call, target, record, amount, action.note, parent)

    if trip := breaker.check(state, request):
        return _block(state, request, trip)
    breaker.count(state, request)
    if refusal := _why_invalid(request, has_amount=action.amount is not None):
        return Outcome(refusal, None, record.id, record.asset)
    if trip := ancestry.check(state, request) or depth.check(state, request):
        return _block(state, request, trip)
    if parent and parent.state is ThreadState.ESCALATED:
        return lifecycle.refuse(state, parent, reasons.WITH_PANEL)
    if (
        trip := duplicates.check(state, request)
        or rate.check(state, request)
        or repeats.check(state, request)
    ):
        return _block(state, request, trip)
    if refusal := _why_no_room(state, record, parent):
        return Outcome(refusal, None, record.id, record.asset)
    return _open(state, request)


def _why_invalid(request: Request, *, has_amount: bool) -> Reason | None:
    record, parent = request.trade, request.parent
    refunder = record.refunder if record.kind is TradeKind.SWAP else record.payee
    if refunder == request.sender:
        return reasons.WRONG_DIRECTION
    if not refundable(record):
        return reasons.NO_REFUND_LEFT
    if parent and not has_amount and parent.asset != record.asset:
        return reasons.OTHER_ASSET
    if request.amount > refundable(record):
        return reasons.TOO_MUCH
    return why_too_long(request.note)


def _why_no_room(state: State, record: TradeRecord, parent: Thread | None) -> Reason | None:
    if parent and len(parent.delegations) >= MAX_DELEGATIONS:
        return reasons.TOO_MANY_DELEGATIONS
    if len(state.scan(LIVE_BY_TRADE, record.id, limit=MAX_THREADS_PER_TRADE)) == MAX_THREADS_PER_TRADE:
        return reasons.TOO_MANY_THREADS
    return None


def _block(state: State, request: Request, trip: Trip) -> Outcome:
    block = trip.block
    if trip.escalates is not None:
        block = escalation.escalate(state, request.call, state.need(THREADS, trip.escalates), block)
    subject = request.parent.id if request.parent else request.trade.id
    return Outcome(trip.reason, block, subject, request.trade.asset, retry_at_ms=trip.retry_at_ms)


def _open(state: State, request: Request) -> Outcome:
    parent, sequence = request.parent, request.call.sequence
    thread = Thread(
        id=digest(b"thread/1", state.network + ordered(sequence)),
        state=ThreadState.OPEN,
        trade=request.trade.id,
        asset=request.trade.asset,
        opened_by_receipt=sequence,
        chain=request.path,
        ancestors=(*parent.ancestors, parent.id) if parent else (),
        requester=request.sender,
        responder=request.target,
        waits_for=request.target,
        deadline_ms=None,
        asked=request.amount,
        offered=0,
        best_gap=request.amount,
    )
    audience = thread.audience
    if parent:
        lifecycle.save(state, parent._replace(delegations=(*parent.delegations, thread.id)))
        log.remember(state, parent.id, sequence)
        audience = tuple(sorted({*audience, *parent.audience}))
    save_trade(state, request.trade._replace(was_requested=True))
    lifecycle.renew(state, thread)
    log.remember(state, thread.id, sequence)
    duplicates.count(state, request, thread.id)
    rate.count(state, request)
    reason = reasons.DELEGATED if parent else reasons.REQUESTED
    if block := repeats.find(state, request):
        escalation.escalate(state, request.call, state.need(THREADS, thread.id), block)
        repeats.count_escalation(state, thread)
        reason, thread = reasons.REPEATED, state.need(THREADS, thread.id)
    return Outcome(reason, reasons.detail_of(thread), thread.id, thread.asset, audience)
