"""The nine gates that a refund passes, in order. The first that fails is the verdict."""

from typing import NamedTuple

from refundnet_protocol.encoding import ordered
from refundnet_protocol.ledger import log
from refundnet_protocol.ledger.agents import FLAGS, Flag, agent_record
from refundnet_protocol.ledger.outcomes import ActionKind, Call, Outcome, Reason
from refundnet_protocol.ledger.records import TradeRecord, find_trade
from refundnet_protocol.ledger.refunds import approval, bounds, loops, reasons
from refundnet_protocol.ledger.refunds.funding import funding_of
from refundnet_protocol.ledger.refunds.reasons import MAX_PATH_EDGES, RefundDetail
from refundnet_protocol.ledger.state import State
from refundnet_protocol.ledger.trades import TradeKind
from refundnet_protocol.schema import Amount, Digest


class Refund(NamedTuple):
    trade: Digest
    amount: Amount


class _Refusal(NamedTuple):
    reason: Reason
    caused_by: tuple[int, ...] = ()
    case: bytes | None = None
    # Whether the signer could have known that it was sending value round.
    knowing: bool = False
    path: tuple[bytes, ...] = ()
    retry_at_ms: int | None = None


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
    return judge(state, call, record, call.signer, action.amount, uses_refund_slot=True)


def judge(
    state: State, call: Call, record: TradeRecord, sender: bytes, amount: int, *, uses_refund_slot: bool
) -> Outcome:
    """Gates 3 to 9, for a refund from one of the trade's parties."""
    receiver, remaining = record.other_party(sender), record.remaining
    volumes = state.graph.volumes.get(record.asset)
    fit = bounds.fit(volumes, sender, receiver, amount) if volumes else None
    misfit = None if fit is None or fit.fits else fit
    bound = volumes.bound if volumes else None
    used_before, used_after = (
        (None, None) if fit is None or bound is None else (fit.used_before, fit.used_after)
    )
    edge_hash = approval.edge_hash(state, record.id, sender, amount)

    def detail(remaining: int, used: int | None) -> RefundDetail:
        return RefundDetail(
            original_transaction_id=record.id,
            sender=sender,
            receiver=receiver,
            amount=amount,
            remaining=remaining,
            refund_dependency_graph_hash=edge_hash,
            network_liquidity_bound=bound,
            bound_used=used,
        )

    refusal = (
        _sent_back(state, call, record, sender)
        or (uses_refund_slot and _no_refund_slot(record))
        or _wrong_direction(record, sender)
        or (amount > remaining and _too_much(record, amount))
        or _halted(state, record)
        or _closes_cycle(state, call, sender, receiver)
        or _no_funds(state, record, amount)
        or (misfit and (_still_ageing(state) or _cannot_hold(state, record, misfit)))
    )
    if refusal:
        explained = _explain(state, call, refusal, detail(remaining, used_before))
        return record.outcome(refusal.reason, explained)._replace(retry_at_ms=refusal.retry_at_ms)

    if volumes and misfit:
        breach = bounds.breach(volumes, misfit, sender, amount)
        hold = bounds.Hold(sender=sender, amount=amount, uses_refund_slot=uses_refund_slot, breach=breach)
        case = state.hooks.hold_refund(state, call, record, hold)
        return record.outcome(reasons.HELD, detail(remaining - amount, used_before)._replace(case=case))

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
    )
    reason = reasons.PAYABLE if record.is_one_sided else reason
    return record.outcome(reason, detail(remaining - amount, used_after))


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


def _halted(state: State, record: TradeRecord) -> _Refusal | None:
    for party in record.parties:
        if halted_by := agent_record(state, party).halted_by:
            case = halted_by[0]
            return _Refusal(reasons.HALTED, (state.hooks.opening_receipt(state, case),), case)
    return None


def _closes_cycle(state: State, call: Call, sender: bytes, receiver: bytes | None) -> _Refusal | None:
    loop = loops.find_loop(state, call, sender, receiver) if receiver else None
    if isinstance(loop, loops.TooWide):
        reason = reasons.TOO_WIDE_FOR_DRY_RUN if state.trial else reasons.TOO_WIDE
        return _Refusal(reason, retry_at_ms=loop.refilled_at_ms)
    if loop is None:
        return None
    cycle = _Refusal(reasons.CYCLE, loop.sequences[:MAX_PATH_EDGES], knowing=loop.knowing, path=loop.agents)
    return _still_ageing(state) or cycle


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
    return _Refusal(reasons.HELD_BEFORE) if record.was_held else None


def _explain(state: State, call: Call, refusal: _Refusal, detail: RefundDetail) -> RefundDetail:
    # In a joint settlement the signer may be the receiver, who sends nothing round.
    flagged = refusal.knowing and call.signer == detail.sender
    if flagged:
        state.put(FLAGS, call.signer + ordered(call.sequence), Flag(call.sequence))
    path = (*refusal.path[:-1][:MAX_PATH_EDGES], *refusal.path[-1:])
    return detail._replace(
        flagged=flagged,
        caused_by=refusal.caused_by,
        path=path,
        path_edge_count=max(len(refusal.path) - 1, 0),
        case=refusal.case,
    )


ACTIONS = (ActionKind("refund", Refund, _refund),)
