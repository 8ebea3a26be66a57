"""The cases that a party asks for: a dispute of a trade, and an appeal against a refusal."""

from typing import NamedTuple

from refundnet_protocol.encoding import ordered
from refundnet_protocol.ledger import log
from refundnet_protocol.ledger.cases import history, lifecycle, queue, reasons, standing
from refundnet_protocol.ledger.cases.reasons import (
    MAX_DISPUTES_BY_DEPOSITORS,
    MAX_DISPUTES_PER_PARTY,
    CaseDetail,
)
from refundnet_protocol.ledger.cases.records import (
    CASES,
    EVERYBODY,
    MAX_PARTIES_TOLD_OF_EACH_STEP,
    Case,
    CaseKind,
    CaseState,
    list_cases,
)
from refundnet_protocol.ledger.escrow.records import ESCROWS, is_depositor
from refundnet_protocol.ledger.escrow.timing import live_escrow
from refundnet_protocol.ledger.outcomes import Call, Outcome, Reason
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
# EVERYBODY. Each case pauses the escrow's time lock, so their number must be limited where nothing
# else limits the pauses.
_STARTED = Table("cases_started", int)
# By the receipt's sequence: the case that heard its appeal.
_APPEALS = Table("appeals", bytes)
_OLD_CASES_SEARCHED = 32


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
    if state.rules.rulings_close_claims:
        return _make_claim(state, call, record, refunder)
    return _start_counted(state, call, CaseKind.DISPUTE, record, refunder, None)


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
    refunder = record.refunder or refund.sender
    if state.rules.rulings_close_claims:
        return _appeal_refusal(state, call, record, refunder, receipt)
    return _start_counted(state, call, CaseKind.APPEAL, record, refunder, action.receipt)


def _make_claim(state: State, call: Call, record: TradeRecord, refunder: bytes) -> Outcome:
    """A trade has at most one dispute before a panel, and one queued behind it for all who came later."""
    agent, is_party = call.signer, call.signer in record.parties
    own = standing.last_case(state, CaseKind.DISPUTE, record.id, refunder, agent)
    own = own or _decided_under_version_1(state, record, refunder, agent)
    if own and own.has_been_ruled and not own.is_open:
        return record.outcome(reasons.ALREADY_DECIDED, CaseDetail(own.id))
    if own and own.is_open:
        return record.outcome(reasons.ALREADY_OPEN, CaseDetail(own.id))
    rivals = standing.rivals_of(state, record, CaseKind.DISPUTE, refunder)
    heard = next((case for case in rivals if not case.queued), None)
    # The payer and the payee are parties to every case on their trade, from its start. A depositor is not,
    # and the ruling may come a moment after it has asked to be heard.
    if heard and is_party:
        return record.outcome(reasons.ALREADY_OPEN, CaseDetail(heard.id))
    if rivals and rivals[-1].queued:
        return _join(state, call, rivals[-1], is_party=is_party)
    if standing.has_nothing_at_stake(state, record):
        return record.outcome(reasons.NOTHING_AT_STAKE)
    if refusal := _why_too_late(state, record):
        return refusal
    case = _open(state, call, CaseKind.DISPUTE, record, refunder, follows=heard.id if heard else None)
    standing.note_claim(state, case, agent)
    return _accepted(case, reasons.QUEUED if case.queued else reasons.OPENED)


def _decided_under_version_1(state: State, record: TradeRecord, refunder: bytes, agent: bytes) -> Case | None:
    """A party's dispute that a panel decided before the switch, which must not give the loser a new panel.

    Version 1 counted a party's disputes and did not say which they were, so this searches the party's first
    cases since the trade. If the ruling is further on, the party is heard once more.
    """
    if not state.get(_STARTED, record.id + agent + CaseKind.DISPUTE.encode()):
        return None
    wanted = (record.id, CaseKind.DISPUTE, refunder, agent, CaseState.DECIDED)
    for case in list_cases(state, agent, after=record.receipt, limit=_OLD_CASES_SEARCHED):
        if (case.trade, case.kind, case.refunder, case.started_by, case.state) == wanted:
            return case
    return None


def _join(state: State, call: Call, case: Case, *, is_party: bool) -> Outcome:
    agent = call.signer
    # The case's record lists its parties, and free keys must not grow it without bound.
    if agent not in case.parties and len(case.parties) < MAX_PARTIES_TOLD_OF_EACH_STEP:
        case = case._replace(parties=tuple(sorted((*case.parties, agent))))
        lifecycle.list_under(state, case, (agent,))
    case = case._replace(for_depositors=case.for_depositors or not is_party)
    state.put(CASES, case.id, case)
    standing.note_claim(state, case, agent)
    history.add_step(state, case.id, call.sequence)
    return _accepted(case if case.follows else queue.ask(state, case, agent), reasons.JOINED)


def _appeal_refusal(
    state: State, call: Call, record: TradeRecord, refunder: bytes, refused: log.Receipt
) -> Outcome:
    """Anyone can earn a refusal at will, so an appeal must not reopen the trade.

    It can award only a refund that its sender signed and the cycle gate refused. It cannot once a panel has
    rejected such an appeal on this trade, or once more has gone back, which may have been that very refund.
    """
    refund, kind = refused.detail, CaseKind.APPEAL
    may_award = refused.verdict is Verdict.CYCLE_DETECTED and refund.sender == refunder
    last = standing.last_case(state, kind, record.id, refunder, refunder)
    if may_award and last and last.ruling and not last.ruling.award:
        if not refund.flagged:
            return record.outcome(reasons.ALREADY_DECIDED, CaseDetail(last.id))
        may_award = False
    if may_award and record.returned < record.amount and record.remaining < refund.remaining:
        if not refund.flagged:
            return record.outcome(reasons.REFUSAL_OUTDATED)
        may_award = False
    if not may_award or record.returned == record.amount:
        if not refund.flagged:
            return record.outcome(reasons.NOTHING_AT_STAKE)
        case = _open(state, call, kind, record, refunder, appealed=refused.sequence, max_award=0)
    elif rivals := standing.rivals_of(state, record, kind, refunder):
        return record.outcome(reasons.ALREADY_OPEN, CaseDetail(rivals[0].id))
    elif refusal := _why_too_late(state, record):
        return refusal
    else:
        case = _open(state, call, kind, record, refunder, appealed=refused.sequence, max_award=refund.amount)
        standing.note_claim(state, case, refunder)
    return _accepted(case, reasons.QUEUED if case.queued else reasons.OPENED)


def _why_too_late(state: State, record: TradeRecord) -> Outcome | None:
    """A case that opened now would put off an end that is due. It can be brought after that end."""
    escrow = live_escrow(state, record.id)
    if escrow is None:
        return None
    if escrow.next_state or (escrow.last_call_ms is not None and escrow.last_call_ms <= state.clock_ms):
        return record.outcome(reasons.ESCROW_IS_ENDING)._replace(retry_at_ms=escrow.latest_end_ms)
    return None


def _has_money_in(state: State, record: TradeRecord, agent: bytes) -> bool:
    """Whether the agent has a deposit at stake. Once an auction has its winner, the losers have none."""
    return is_depositor(state, record.id, agent) and state.need(ESCROWS, record.id).winner is None


def _start_counted(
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
    return _accepted(_open(state, call, kind, record, refunder, appealed=appealed), reasons.OPENED)


def _open(
    state: State,
    call: Call,
    kind: CaseKind,
    record: TradeRecord,
    refunder: bytes,
    *,
    appealed: int | None = None,
    follows: bytes | None = None,
    max_award: int | None = None,
) -> Case:
    case = lifecycle.open_case(
        state,
        call,
        kind,
        record,
        started_by=call.signer,
        refunder=refunder,
        others=(call.signer,),
        appealed=appealed,
        queued=follows is not None or queue.must_wait(state, call.signer),
        follows=follows,
        max_award=max_award,
    )
    if appealed is not None:
        state.put(_APPEALS, ordered(appealed), case.id)
        log.remember(state, case.id, appealed)
    return queue.ask(state, case, call.signer) if case.queued and follows is None else case


def _accepted(case: Case, reason: Reason) -> Outcome:
    return Outcome(reason, CaseDetail(case.id), case.id, case.asset, case.audience)
