"""The gates that a refund passes, in order. The first that fails is the verdict."""

from typing import Annotated, NamedTuple

from refundnet_protocol.durations import FOREVER_MS
from refundnet_protocol.encoding import ordered
from refundnet_protocol.ledger import log, rations
from refundnet_protocol.ledger.agents import FLAGS, Flag, agent_record
from refundnet_protocol.ledger.outcomes import ActionKind, Call, Outcome, Reason
from refundnet_protocol.ledger.records import TRADES, TradeRecord, find_trade
from refundnet_protocol.ledger.refunds import (
    allowance,
    approval,
    bounds,
    halting,
    loops,
    reasons,
    same_payment,
    warnings,
)
from refundnet_protocol.ledger.refunds.funding import funding_of
from refundnet_protocol.ledger.refunds.metadata import MAX_REASON_BYTES, MAX_TAGS, Tag, check_tags
from refundnet_protocol.ledger.refunds.reasons import MAX_PATH_EDGES, RefundDetail
from refundnet_protocol.ledger.state import State, Table
from refundnet_protocol.ledger.trades import TradeKind
from refundnet_protocol.schema import Amount, Digest, Since, Size


class Refund(NamedTuple):
    trade: Digest
    amount: Amount
    # Whether to have it held, with a halt, if it does not fit a bound. Otherwise it is only refused.
    hold: Annotated[bool, Since(2)] = True
    # The sender's own words, which no rule reads.
    reason: Annotated[str, Size(0, MAX_REASON_BYTES), Since(2)] = ""
    metadata: Annotated[tuple[Tag, ...], Size(0, MAX_TAGS), Since(2)] = ()
    # The request that it answers. It is refused unless that waits for its signer, and asks for this much.
    thread: Annotated[Digest | None, Since(2)] = None


# signer + trade: the receipt with its one flag for that trade.
_FLAGGED = Table("flagged_trades", int)


class _Refusal(NamedTuple):
    reason: Reason
    caused_by: tuple[int, ...] = ()
    case: bytes | None = None
    # Whether the signer could have known that it was sending value round.
    knowing: bool = False
    retry_at_ms: int | None = None
    same_payment_as: bytes | None = None


class _Closing(NamedTuple):
    """The loop that a refund closes, and what the allowance makes of it."""

    loop: loops.Loop
    quote: allowance.Quote | None


def _refund(state: State, call: Call, action: Refund) -> Outcome:
    record = find_trade(state, action.trade)
    if record is None or call.signer not in record.parties:
        edge_hash = approval.edge_hash(state, action.trade, call.signer, action.amount)
        detail = RefundDetail(
            original_transaction_id=action.trade,
            sender=call.signer,
            receiver=None,
            amount=action.amount,
            remaining=None,
            refund_dependency_graph_hash=edge_hash,
            network_liquidity_bound=None,
            bound_used=None,
        )
        if record is None:
            return Outcome(reasons.UNKNOWN_TRADE, detail, action.trade)
        return record.outcome_for_stranger(reasons.NOT_A_PARTY, detail)
    if action.thread and not state.hooks.asks_for(state, action.thread, record, call.signer, action.amount):
        return record.outcome_for_stranger(reasons.NOT_ASKED_FOR)
    return judge(state, call, record, call.signer, action.amount, uses_refund_slot=True, hold=action.hold)


def judge(
    state: State,
    call: Call,
    record: TradeRecord,
    sender: bytes,
    amount: int,
    *,
    uses_refund_slot: bool,
    hold: bool = True,
) -> Outcome:
    """The gates from the third on, for a refund from one of the trade's parties."""
    receiver, remaining = record.other_party(sender), record.remaining
    volumes = state.graph.volumes.get(record.asset)
    counting = bounds.counting_of(state, volumes, record, sender)
    counted_receiver = None if counting and counting.sender_only else receiver
    fit = bounds.fit(volumes, sender, counted_receiver, amount, counting) if volumes else None
    misfit = None if fit is None or fit.fits else fit
    bound, own_bound = (volumes.bound, volumes.own.get(sender)) if volumes else (None, None)
    used_before, used_after = (
        (fit.used_before, fit.used_after) if fit and (bound or own_bound) else (None, None)
    )
    edge_hash = approval.edge_hash(state, record.id, sender, amount)
    closing: _Closing | None = None

    def detail(taken: int, used: int | None) -> RefundDetail:
        plain = RefundDetail(
            original_transaction_id=record.id,
            sender=sender,
            receiver=receiver,
            amount=amount,
            remaining=remaining - taken,
            refund_dependency_graph_hash=edge_hash,
            network_liquidity_bound=bound,
            bound_used=used,
            own_bound=own_bound,
        )
        return _with_loop(plain, closing, is_charged=taken > 0) if closing else plain

    def refuse(refusal: _Refusal, needed: int | None = None) -> Outcome:
        explained = _explain(state, call, refusal, detail(0, used_before)._replace(own_bound_needed=needed))
        return record.outcome(refusal.reason, explained)._replace(retry_at_ms=refusal.retry_at_ms)

    refusal = (
        _sent_back(state, call, record, sender)
        or (uses_refund_slot and _no_refund_slot(record))
        or _wrong_direction(record, sender)
        or (amount > remaining and _too_much(record, amount))
        or _refunded_elsewhere(state, record, amount)
        or _halted(state, record)
    )
    if not refusal and receiver:
        refusal, closing = _loop_gate(state, call, record.asset, sender, receiver, amount)
    if refusal := refusal or _no_funds(state, record, amount) or (misfit and _still_ageing(state)):
        return refuse(refusal)
    loop_charge = closing.quote.charge if closing and closing.quote else None

    if volumes and misfit:
        # A thief may have invented the trade, to have its receiver halted.
        hold = hold and receiver not in record.unconfirmed
        refusal = _cannot_hold(state, record, misfit) if hold else _Refusal(reasons.NOT_HELD)
        breach = None if refusal else halting.breach(state, record, misfit, sender, amount)
        if breach is None:
            needed = bounds.own_bound_needed(volumes, misfit, sender, amount)
            return refuse(
                refusal or _Refusal(reasons.NOBODY_TO_HALT), needed if state.rules.warns_of_bounds else None
            )
        halting.note_bystanders(state, breach.halted, sender)
        held = bounds.Hold(
            sender=sender,
            amount=amount,
            uses_refund_slot=uses_refund_slot,
            breach=breach,
            loop_charge=loop_charge,
        )
        case = state.hooks.hold_refund(state, call, record, held)
        same_payment.note_return(state, state.need(TRADES, record.id))
        return record.outcome(reasons.HELD, detail(amount, used_before)._replace(case=case))

    were_below = warnings.below_the_mark(volumes, fit, sender, counted_receiver) if volumes and fit else []
    funding = funding_of(state, record)
    reason = reasons.SET_ASIDE if funding.is_set_aside(state, record) else reasons.APPROVED
    funding.reserve(state, record, amount)
    approval.approve(
        state,
        call.sequence,
        record,
        sender,
        amount,
        uses_refund_slot=uses_refund_slot,
        excused=False,
        known_hash=edge_hash,
        counting=counting,
        loop_charge=loop_charge,
    )
    # A trial leaves the volumes as they were, so it cannot tell.
    if volumes and (were_below or volumes.named) and state.rules.warns_of_bounds and not state.trial:
        warnings.warn(state, record, sender, amount, counting, were_below)
    reason = reasons.PAYABLE if record.is_one_sided else reason
    return record.outcome(reason, detail(amount, used_after))


def _sent_back(state: State, call: Call, record: TradeRecord, sender: bytes) -> _Refusal | None:
    if record.refunder not in (None, sender):
        first = log.entry_at(state, record.refunds[0]) if record.refunds else None
        knowing = first is not None and call.could_know(first.height, first.epoch)
        return _Refusal(reasons.INVERSION, record.refunds[:1], knowing=knowing)
    if record.held and record.held.sender != sender:
        return _Refusal(reasons.INVERSION_OF_HELD, (record.held.receipt,), record.held.case)
    return None


def _no_refund_slot(record: TradeRecord) -> _Refusal | None:
    slots_left = record.terms.max_refunds - record.places_used
    if slots_left <= 0:
        return _Refusal(reasons.NO_PLACE, record.refunds[-1:])
    if slots_left == 1 and record.held and record.held.uses_refund_slot:
        return _Refusal(reasons.PLACE_HELD, (record.held.receipt,), record.held.case)
    return None


def _wrong_direction(record: TradeRecord, sender: bytes) -> _Refusal | None:
    if sender != record.payee and record.kind is not TradeKind.SWAP:
        return _Refusal(reasons.WRONG_DIRECTION)
    return None


def _too_much(record: TradeRecord, amount: int) -> _Refusal:
    if record.held and amount <= record.remaining + record.held.amount:
        return _Refusal(reasons.TOO_MUCH_WITH_HELD, (record.held.receipt,), record.held.case)
    return _Refusal(reasons.TOO_MUCH, record.refunds[-1:])


def _refunded_elsewhere(state: State, record: TradeRecord, amount: int) -> _Refusal | None:
    other = same_payment.other_record(state, record)
    if other is None or amount <= record.remaining - same_payment.gone_back(other):
        return None
    held = other.held or record.held
    if held and amount <= record.amount - record.returned - other.returned:
        return _Refusal(reasons.SAME_PAYMENT_HELD, (held.receipt,), held.case, same_payment_as=other.id)
    return _Refusal(reasons.SAME_PAYMENT, other.refunds[-1:], same_payment_as=other.id)


def _halted(state: State, record: TradeRecord) -> _Refusal | None:
    for party in record.parties:
        if halted_by := agent_record(state, party).halted_by:
            case = halted_by[0]
            return _Refusal(reasons.HALTED, (state.hooks.opening_receipt(state, case),), case)
    return None


def _loop_gate(
    state: State, call: Call, asset: str, sender: bytes, receiver: bytes, amount: int
) -> tuple[_Refusal | None, _Closing | None]:
    loop = loops.find_loop(state, sender, receiver)
    if loop is None:
        return None, None
    if isinstance(loop, loops.TooWide):
        reason = reasons.TOO_WIDE_FOR_DRY_RUN if state.trial else reasons.TOO_WIDE
        return _Refusal(reason, retry_at_ms=loop.refilled_at_ms), None
    if ageing := _still_ageing(state):
        return ageing, None
    quote = allowance.quote(state, asset, sender, receiver, amount)
    if quote and quote.is_covered:
        return None, _Closing(loop, quote)
    loop, retry_at_ms = loops.as_evidence(state, call, loop), None
    if state.rules.loop_refusals_give_a_time:
        covered_at_ms = allowance.covered_at_ms(state, asset, sender, quote) if quote else None
        soonest_ms = min(loops.broken_at_ms(state, loop), covered_at_ms or FOREVER_MS)
        retry_at_ms = max(soonest_ms, state.clock_ms) if soonest_ms < FOREVER_MS else None
    refusal = _Refusal(
        reasons.CYCLE, loop.sequences[:MAX_PATH_EDGES], knowing=loop.knowing, retry_at_ms=retry_at_ms
    )
    return refusal, _Closing(loop, quote)


def _with_loop(detail: RefundDetail, closing: _Closing, *, is_charged: bool) -> RefundDetail:
    agents, quote = closing.loop.agents, closing.quote
    return detail._replace(
        path=(*agents[:-1][:MAX_PATH_EDGES], agents[-1]),
        path_edge_count=len(agents) - 1,
        loop_charge=quote.charge if quote else None,
        loop_allowance_left=quote.left - quote.charge * is_charged if quote else None,
    )


def _still_ageing(state: State) -> _Refusal | None:
    """Nobody is flagged or halted for edges that should have left. A refund that passes with them stands."""
    return _Refusal(reasons.STILL_AGEING, retry_at_ms=state.clock_ms) if state.graph.is_behind else None


def _no_funds(state: State, record: TradeRecord, amount: int) -> _Refusal | None:
    return None if funding_of(state, record).covers(state, record, amount) else _Refusal(reasons.NO_FUNDS)


def _cannot_hold(state: State, record: TradeRecord, fit: bounds.Fit) -> _Refusal | None:
    for named in fit.named:
        if case := state.get(bounds.NAMED_CASES, bounds.named_case_key(named.name, record.asset)):
            return _Refusal(reasons.NAMED_UNDER_REVIEW, (state.hooks.opening_receipt(state, case),), case)
    # A trade is held only once, so that one trade cannot be used to halt a subgraph again and again.
    if record.was_held:
        return _Refusal(reasons.HELD_BEFORE)
    # Finding whom to halt ranks each named subgraph's senders, and may find nobody.
    for named in () if halting.halts_sender_alone(state, record, fit) else fit.named:
        if retry_at_ms := rations.draw(
            state, bounds.named_case_key(named.name, record.asset), len(named.sent)
        ):
            return _Refusal(reasons.RATIONED, retry_at_ms=retry_at_ms)
    return None


def _explain(state: State, call: Call, refusal: _Refusal, detail: RefundDetail) -> RefundDetail:
    # In a joint settlement the signer may be the receiver, who sends nothing round.
    flagged = refusal.knowing and call.signer == detail.sender
    if flagged and state.rules.one_flag_per_trade:
        key = call.signer + detail.original_transaction_id
        if flagged := state.get(_FLAGGED, key) is None:
            state.put(_FLAGGED, key, call.sequence)
    if flagged:
        state.put(FLAGS, call.signer + ordered(call.sequence), Flag(call.sequence))
    return detail._replace(
        flagged=flagged,
        caused_by=refusal.caused_by,
        same_payment_as=refusal.same_payment_as,
        case=refusal.case,
    )


def _check(action: Refund, network: bytes) -> None:
    if action.metadata:
        check_tags(action.metadata)


ACTIONS = (ActionKind("refund", Refund, _refund, _check),)
