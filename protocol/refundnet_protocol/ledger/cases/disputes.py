"""The cases that a party asks for: a dispute of a trade, and an appeal against a refusal."""

from typing import NamedTuple

from refundnet_protocol.encoding import ordered
from refundnet_protocol.ledger import log
from refundnet_protocol.ledger.cases import lifecycle, reasons
from refundnet_protocol.ledger.cases.reasons import (
    MAX_DISPUTES_BY_DEPOSITORS,
    MAX_DISPUTES_PER_PARTY,
    CaseDetail,
)
from refundnet_protocol.ledger.cases.records import CASES, EVERYBODY, CaseKind, CaseState
from refundnet_protocol.ledger.escrow.records import ESCROWS, is_depositor
from refundnet_protocol.ledger.outcomes import Call, Outcome
from refundnet_protocol.ledger.records import NOT_A_PARTY, TRADES, UNKNOWN_TRADE, TradeRecord, find_trade
from refundnet_protocol.ledger.refunds.reasons import RefundDetail
from refundnet_protocol.ledger.state import State, Table
from refundnet_protocol.ledger.trades import TradeKind
from refundnet_protocol.ledger.verdicts import Verdict
from refundnet_protocol.limits import Note
from refundnet_protocol.schema import Digest


class Dispute(NamedTuple):
    trade: Digest
    note: Note = ""


class Appeal(NamedTuple):
    # The sequence of the receipt with the cycle refusal or the flag.
    receipt: int
    note: Note = ""


# By trade + party + kind: how many such cases the party has started. The depositors share one count, under
# EVERYBODY. Each case pauses the escrow's time lock, so their number must be limited.
_STARTED = Table("cases_started", int)
# By the receipt's sequence: the case that heard its appeal.
_APPEALS = Table("appeals", bytes)


def dispute(state: State, call: Call, action: Dispute) -> Outcome:
    record = find_trade(state, action.trade)
    if record is None:
        return Outcome(UNKNOWN_TRADE, subject=action.trade)
    if call.signer not in record.parties and not _has_money_in(state, record, call.signer):
        return record.outcome_for_stranger(NOT_A_PARTY)
    other = record.other_party(call.signer)
    if other is None:
        return record.outcome(reasons.NO_OTHER_PARTY)
    # Either side of a swap may have been wronged, unless a refund has already set the direction.
    refunder = (record.refunder or other) if record.kind is TradeKind.SWAP else record.payee
    return _start(state, call, CaseKind.DISPUTE, record, refunder, None)


def appeal(state: State, call: Call, action: Appeal) -> Outcome:
    receipt = log.entry_at(state, action.receipt)
    if not isinstance(receipt, log.Receipt) or not isinstance(refund := receipt.detail, RefundDetail):
        return Outcome(reasons.NOT_APPEALABLE)
    if receipt.verdict is not Verdict.CYCLE_DETECTED and not refund.flagged:
        return Outcome(reasons.NOT_APPEALABLE)
    record = state.need(TRADES, refund.original_transaction_id)
    if call.signer not in record.parties:
        return record.outcome_for_stranger(NOT_A_PARTY)
    earlier = state.get(_APPEALS, ordered(action.receipt))
    # A panel that never ruled has not heard it.
    if earlier and state.need(CASES, earlier).state is not CaseState.VOIDED:
        return record.outcome(reasons.ALREADY_APPEALED, CaseDetail(earlier))
    return _start(state, call, CaseKind.APPEAL, record, record.refunder or refund.sender, action.receipt)


def _has_money_in(state: State, record: TradeRecord, agent: bytes) -> bool:
    """Whether the agent has a deposit at stake. Once an auction has its winner, the losers have none."""
    return is_depositor(state, record.id, agent) and state.need(ESCROWS, record.id).winner is None


def _start(
    state: State, call: Call, kind: CaseKind, record: TradeRecord, refunder: bytes, appealed: int | None
) -> Outcome:
    for other in record.open_cases:
        case = state.need(CASES, other)
        # Each side of a swap can have its own: an award runs one way only.
        if (case.kind, case.refunder) == (kind, refunder):
            return record.outcome(reasons.ALREADY_OPEN, CaseDetail(other))
    is_shared = call.signer not in record.parties and not state.need(ESCROWS, record.id).has_ended
    key = record.id + (EVERYBODY if is_shared else call.signer) + kind.encode()
    started = state.get(_STARTED, key) or 0
    if is_shared and started >= MAX_DISPUTES_BY_DEPOSITORS:
        return record.outcome(reasons.TOO_MANY_DEPOSITORS_DISPUTES)
    if not is_shared and started >= MAX_DISPUTES_PER_PARTY:
        return record.outcome(reasons.TOO_MANY_DISPUTES)
    if not lifecycle.may_start_case(state, call.signer):
        return record.outcome(reasons.TOO_MANY_OPEN)
    state.put(_STARTED, key, started + 1)
    case = lifecycle.open_case(
        state,
        call,
        kind,
        record,
        started_by=call.signer,
        refunder=refunder,
        others=(call.signer,),
        appealed=appealed,
    )
    if appealed is not None:
        state.put(_APPEALS, ordered(appealed), case.id)
        log.remember(state, case.id, appealed)
    return Outcome(reasons.OPENED, CaseDetail(case.id), case.id, case.asset, case.audience)
