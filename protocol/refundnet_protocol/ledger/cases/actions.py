"""What parties and arbiters can do in an open case."""

from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

from refundnet_protocol.encoding import ordered
from refundnet_protocol.ledger import log
from refundnet_protocol.ledger.accounts import access
from refundnet_protocol.ledger.cases import (
    appeals,
    arbiters,
    disputes,
    history,
    lifecycle,
    queue,
    reasons,
    rulings,
    sealed,
    standing,
)
from refundnet_protocol.ledger.cases.reasons import CaseDetail
from refundnet_protocol.ledger.cases.records import (
    CASES,
    EVIDENCE,
    Ballot,
    Case,
    CaseKind,
    CaseState,
    EscrowEnd,
    Evidence,
    Ruling,
    SealedFile,
    SettlementOffer,
)
from refundnet_protocol.ledger.deadlines import Handlers
from refundnet_protocol.ledger.escrow import lifecycle as escrows
from refundnet_protocol.ledger.escrow.records import EscrowState, is_depositor
from refundnet_protocol.ledger.escrow.timing import leaves_no_respite, live_escrow
from refundnet_protocol.ledger.outcomes import ActionKind, Call, Outcome, Reason
from refundnet_protocol.ledger.records import TRADES, TradeRecord
from refundnet_protocol.ledger.refunds import gates
from refundnet_protocol.ledger.state import State, Table
from refundnet_protocol.ledger.verdicts import Verdict
from refundnet_protocol.limits import Note
from refundnet_protocol.schema import Digest, Since, Units


class AddEvidence(NamedTuple):
    case: Digest
    # The file itself stays off the ledger.
    file_hash: Digest
    note: Note = ""
    # With this, nodes take the file's encrypted pieces: see `sealed.py`.
    sealed: Annotated[SealedFile | None, Since(2)] = None


class Vote(NamedTuple):
    case: Digest
    # So that a vote signed for a panel since replaced cannot count on the next.
    panel_number: int
    ruling: Ruling
    reason: Annotated[Note, Since(2)] = ""


class Settle(NamedTuple):
    """An offer to end a dispute with a refund of `amount`, which may be nothing."""

    case: Digest
    amount: Units


# case + party: how many items it has added.
_EVIDENCE_GIVEN = Table("evidence_given", int)


def _add_evidence(state: State, call: Call, case: Case, action: AddEvidence) -> Outcome:
    if call.signer not in case.parties and not is_depositor(state, case.trade, call.signer):
        return _refuse(case, reasons.NOT_A_PARTY)
    given = state.get(_EVIDENCE_GIVEN, case.id + call.signer) or 0
    if given >= state.policy.evidence_per_party:
        return _refuse(case, reasons.TOO_MUCH_EVIDENCE)
    if action.sealed:
        if not sealed.has_room(state, case, call.signer, action.sealed):
            return _refuse(case, sealed.TOO_MANY_BYTES)
        sealed.add_file(state, call, case, action.sealed)
    state.put(_EVIDENCE_GIVEN, case.id + call.signer, given + 1)
    item = Evidence(call.signer, action.file_hash, action.note, call.sequence, action.sealed)
    state.put(EVIDENCE, case.id + ordered(call.sequence), item)
    return _accept(state, call, case, sealed.FILE_ADDED if action.sealed else reasons.EVIDENCE_ADDED)


def _vote(state: State, call: Call, case: Case, action: Vote) -> Outcome:
    if action.panel_number != case.panel_number:
        return _refuse(case, reasons.OLD_PANEL)
    if call.signer not in case.panel:
        return _refuse(case, reasons.NOT_ON_PANEL)
    if case.is_in_appeal_window:
        return _refuse(case, appeals.ALREADY_RULED)
    sitting = lifecycle.sitting_arbiters(state, case)
    if call.signer not in sitting:
        return _refuse(case, reasons.UNSEATED)
    if any(ballot.arbiter == call.signer for ballot in case.ballots):
        return _refuse(case, reasons.ALREADY_VOTED)
    if invalid := rulings.why_invalid(state, case, action.ruling):
        return _refuse(case, invalid)
    case = case._replace(ballots=(*case.ballots, Ballot(call.signer, action.ruling, action.reason)))
    state.put(CASES, case.id, case)
    arbiters.note_vote(state, case, call.signer)
    if len(case.voters_for(action.ruling, sitting)) < case.majority:
        return _accept(state, call, case, reasons.VOTE_RECORDED)
    # The vote enters the case's history before the ruling takes effect, because the notice of the case's end
    # holds a hash of that history.
    losers = appeals.losers_of(state, case, action.ruling)
    outcome = _accept(state, call, case, appeals.RULED if losers else reasons.DECIDED)
    appeals.give_ruling(state, case, action.ruling, losers)
    return outcome


def _settle(state: State, call: Call, case: Case, action: Settle) -> Outcome:
    record = state.need(TRADES, case.trade)
    if call.signer not in record.parties:
        return _refuse(case, reasons.NOT_A_SIDE)
    # A dispute that a depositor opened is on behalf of all depositors, so the two parties cannot settle it
    # between them.
    if case.kind is not CaseKind.DISPUTE or case.started_by not in record.parties or case.for_depositors:
        return _refuse(case, reasons.PANEL_ONLY)
    if action.amount > record.amount - record.returned:
        return _refuse(case, reasons.OFFER_ABOVE_TRADE)
    # The side that the time lock favours could take a standing offer at the last moment, and so get the rest.
    if record.returned < record.amount and leaves_no_respite(
        state, live_escrow(state, record.id), state.clock_ms
    ):
        return _refuse(case, reasons.TOO_LATE_TO_SETTLE)
    others = tuple(offer for offer in case.offers if offer.party != call.signer)
    # Once the payer has everything back, only the bond is at stake, and the payer alone can let that go.
    waives = state.rules.moot_cases_end and record.returned == record.amount and call.signer != case.refunder
    is_agreed = any(offer.amount == action.amount and is_binding(state, record, offer) for offer in others)
    if not (is_agreed or waives):
        offer = SettlementOffer(call.signer, action.amount, record.returned, call.signing_key)
        state.put(CASES, case.id, case._replace(offers=(*others, offer)))
        return _accept(state, call, case, reasons.OFFERED)
    if action.amount:
        # A held refund may be dropped, so it cannot take the place of a ruling that has closed the claim.
        hold = case.first_ruling is None
        outcome = gates.judge(
            state, call, record, case.refunder, action.amount, uses_refund_slot=False, hold=hold
        )
        # A held settlement goes on in the halt's own case.
        if outcome.reason.verdict not in (Verdict.REFUND_APPROVED, Verdict.HELD_FOR_ARBITRATION):
            return outcome
        log.remember(state, case.id, call.sequence)
    else:
        outcome = _accept(state, call, case, reasons.SETTLED)
    if case.first_ruling and case.first_ruling.ruling.end_escrow is EscrowEnd.FINALIZE:
        # They have agreed on what goes back. The payee has won the rest, and cannot ask for it again.
        escrows.end(state, state.need(TRADES, record.id), EscrowState.FINALIZED, 0)
    lifecycle.close_without_ruling(state, case, CaseState.SETTLED, settled=action.amount)
    if case.first_ruling:
        # They have settled in place of an appeal, so the loser gets no new panel by disputing again.
        standing.close_claims(state, case, of_both_sides=True)
    return outcome


def is_binding(state: State, record: TradeRecord, offer: SettlementOffer) -> bool:
    """An offer falls with its key, or a thief's would move money after the key had been removed."""
    return offer.returned == record.returned and access.may_still(
        state, offer.party, offer.key or offer.party, "settle"
    )


def _refuse(case: Case, reason: Reason) -> Outcome:
    return Outcome(reason, None, case.id, case.asset)


def _accept(state: State, call: Call, case: Case, reason: Reason) -> Outcome:
    history.add_step(state, case.id, call.sequence)
    return Outcome(reason, CaseDetail(case.id), case.id, case.asset, case.step_audience)


def _while_open(rule: Callable[[State, Call, Case, Any], Outcome]) -> Callable[[State, Call, Any], Outcome]:
    def run(state: State, call: Call, action: Any) -> Outcome:
        case = state.get(CASES, action.case)
        if case is None:
            return Outcome(reasons.UNKNOWN_CASE, subject=action.case)
        return rule(state, call, case, action) if case.is_open else _refuse(case, reasons.CLOSED)

    return run


def _check_vote(action: Vote, network: bytes) -> None:
    rulings.check_form(action.ruling)


def _check_evidence(action: AddEvidence, network: bytes) -> None:
    if action.sealed:
        sealed.check_file(action.sealed)


ACTIONS = (
    ActionKind("dispute", disputes.Dispute, disputes.dispute),
    ActionKind("appeal", disputes.Appeal, disputes.appeal),
    ActionKind("add_evidence", AddEvidence, _while_open(_add_evidence), _check_evidence),
    ActionKind("vote", Vote, _while_open(_vote), _check_vote),
    ActionKind("settle", Settle, _while_open(_settle)),
    ActionKind("appeal_ruling", appeals.AppealRuling, _while_open(appeals.appeal), since=2),
    ActionKind("waive_appeal", appeals.WaiveAppeal, _while_open(appeals.waive), since=2),
    *sealed.ACTIONS,
)
DEADLINES: Handlers = {
    lifecycle.PANEL_TIMEOUT: queue.on_case_deadline,
    lifecycle.NEXT_TURN: queue.on_next_turn,
    lifecycle.FOLLOW_UP: standing.on_follow_up,
}
