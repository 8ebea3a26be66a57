"""The one appeal against the ruling of a dispute, where the policy has an `appeal_window`.

Money that has moved cannot be called back, so the ruling waits, and its case stays open:

    a majority ---- the window ----+-- it passes, or every loser waives ----> the first ruling takes effect
                                   |
                                   +-- an appeal ---- a larger panel --+-- its majority --> that ruling does
                                                                       +-- its time ------> the first does

Only a dispute waits, so no halt lasts longer. An escrow leaves room for both waits before its latest end, and
they are cut short if the policy has lengthened them since.
"""

from typing import NamedTuple

from refundnet_protocol.ledger import deadlines, log
from refundnet_protocol.ledger.cases import arbiters, eligibility, lifecycle, rulings, standing
from refundnet_protocol.ledger.cases.reasons import CASE_OPENED, CaseDetail, PanelSeated
from refundnet_protocol.ledger.cases.records import (
    CASES,
    MAX_PARTIES_TOLD_OF_EACH_STEP,
    Case,
    CaseKind,
    EscrowEnd,
    FirstRuling,
    Ruling,
)
from refundnet_protocol.ledger.escrow.timing import leaves_no_respite, live_escrow
from refundnet_protocol.ledger.log import NoticeKind
from refundnet_protocol.ledger.outcomes import Call, Outcome, Reason
from refundnet_protocol.ledger.records import TRADES
from refundnet_protocol.ledger.state import State
from refundnet_protocol.ledger.verdicts import Verdict
from refundnet_protocol.limits import Note
from refundnet_protocol.schema import Agent, Digest

# An appeal's panel has this many more seats than the one that ruled.
MORE_SEATS = 2


class AppealRuling(NamedTuple):
    case: Digest
    note: Note = ""


class WaiveAppeal(NamedTuple):
    case: Digest


class RulingGiven(NamedTuple):
    trade: Digest
    ruling: Ruling
    may_appeal: tuple[Agent, ...]
    # When it takes effect, if nobody has appealed.
    deadline_ms: int


RULING_GIVEN = NoticeKind(
    "ruling_given", "The panel has ruled; the ruling waits until nobody can appeal it any more.", RulingGiven
)
APPEAL_OPENED = NoticeKind(
    "appeal_opened", "The ruling is appealed; share your evidence with the new panel.", PanelSeated
)

RULED = Reason(
    Verdict.VOTE_RECORDED,
    "open_to_appeal",
    "Your vote made a majority; the ruling takes effect unless it is appealed in time.",
    accepted=True,
    detail=CaseDetail,
)
APPEALED = Reason(
    Verdict.RULING_APPEALED,
    "appealed",
    "A larger panel will hear the case; if it has no majority in time, the first ruling stands.",
    accepted=True,
    detail=CaseDetail,
)
WAIVED = Reason(
    Verdict.APPEAL_WAIVED,
    "waived",
    "You have given up your appeal; the ruling takes effect once nobody else can appeal.",
    accepted=True,
    detail=CaseDetail,
)
ALREADY_RULED = Reason(
    Verdict.CASE_CLOSED, "ruled", "The panel has ruled, and takes no more votes; read the case."
)
NO_RULING = Reason(
    Verdict.NOT_APPEALABLE,
    "no_ruling",
    "This case has no ruling that waits for an appeal; read how it stands.",
    retryable=True,
)
APPEALED_BEFORE = Reason(
    Verdict.NOT_APPEALABLE,
    "ruling_appealed",
    "This ruling has had its one appeal; add your evidence for the new panel.",
)
NOT_A_LOSER = Reason(
    Verdict.NOT_AUTHORIZED,
    "not_a_loser",
    "Only a party that the ruling went against can appeal or waive, and not after it has waived.",
)
NO_FRESH_PANEL = Reason(
    Verdict.NOT_APPEALABLE,
    "no_fresh_panel",
    "Too few arbiters who have not sat can hear an appeal now; try again before the window closes.",
    retryable=True,
)


def losers_of(state: State, case: Case, ruling: Ruling) -> tuple[bytes, ...]:
    """Those whom this ruling would wait for. Nobody, if it is to take effect at once."""
    if (
        case.kind is not CaseKind.DISPUTE
        or case.first_ruling
        or _window_end_ms(state, case) <= state.clock_ms
    ):
        return ()
    cancels = ruling.end_escrow is EscrowEnd.CANCEL
    # A payee wants its escrow paid out. A ruling that leaves it to the time lock is the last word for one
    # that asked for the case, or that will have no time for a case of its own.
    escrow = live_escrow(state, case.trade)
    is_last_word = standing.has_claim_in(state, case, case.refunder) or leaves_no_respite(
        state, escrow, _window_end_ms(state, case)
    )
    is_denied = is_last_word and escrow is not None and ruling.end_escrow is not EscrowEnd.FINALIZE
    refunder_lost = bool(ruling.award or ruling.slash or cancels or is_denied)
    others_lost = _claimants_lost(state, case, ruling)
    return tuple(each for each in case.parties if (refunder_lost if each == case.refunder else others_lost))


def give_ruling(state: State, case: Case, ruling: Ruling, losers: tuple[bytes, ...]) -> None:
    """A majority has signed this ruling. It takes effect now, unless there are `losers` to wait for."""
    sitting, first = lifecycle.sitting_arbiters(state, case), case.first_ruling
    majority = case.voters_for(ruling, sitting)
    arbiters.note_ruling(state, majority)
    arbiters.note_silences(state, case, sitting)
    if first:
        case = case._replace(first_ruling=first._replace(was_reheard=True))
    # Which refunds it excuses is nothing that a party won or lost.
    if first and first.ruling._replace(excuse=()) != ruling._replace(excuse=()):
        arbiters.note_overturned(state, (ballot.arbiter for ballot in first.ballots))
    if not losers:
        rulings.decide(state, case, ruling)
        return
    ballots = tuple(ballot for ballot in case.ballots if ballot.arbiter in majority)
    case = _ending_at(state, case, _window_end_ms(state, case))
    # Offers lapse, or the loser could accept one that the winner made before it knew that it had won.
    case = case._replace(first_ruling=FirstRuling(ruling, ballots, losers), offers=())
    state.put(CASES, case.id, case)
    deadlines.schedule(state, case.deadline_ms, lifecycle.PANEL_TIMEOUT, case.id)
    detail = RulingGiven(trade=case.trade, ruling=ruling, may_appeal=losers, deadline_ms=case.deadline_ms)
    log.notify(state, RULING_GIVEN, case.id, case.audience, detail, case.asset)


def appeal(state: State, call: Call, case: Case, action: AppealRuling) -> Outcome:
    """Put the whole case before a larger panel, on which nobody has sat on it before."""
    if refusal := _why_not(state, case, call.signer):
        return Outcome(refusal, None, case.id, case.asset)
    assert case.first_ruling
    sat, seats = _who_has_sat(state, case), len(case.panel) + MORE_SEATS
    fresh = [each for each in eligibility.eligible_arbiters(state, case) if each not in sat]
    if len(fresh) < seats:
        return Outcome(NO_FRESH_PANEL, None, case.id, case.asset)
    fresh.sort(key=lambda arbiter: arbiters.place_in_draw(state, case, arbiter))
    log.remember(state, case.id, call.sequence)
    end_ms = lifecycle.clipped_ms(state, case, state.clock_ms + state.policy.panel_timeout_ms)
    first = case.first_ruling._replace(may_appeal=(), appellant=call.signer, note=action.note)
    case = lifecycle.dismiss_panel(state, _ending_at(state, case, end_ms))._replace(first_ruling=first)
    case = lifecycle.install_panel(state, case, tuple(sorted(fresh[:seats])), APPEAL_OPENED)
    return Outcome(APPEALED, CaseDetail(case.id), case.id, case.asset, case.audience)


def waive(state: State, call: Call, case: Case, action: WaiveAppeal) -> Outcome:
    """Give up one's own appeal. The last loser to do so gives the ruling effect."""
    if refusal := _why_not(state, case, call.signer):
        return Outcome(refusal, None, case.id, case.asset)
    assert case.first_ruling
    others = tuple(each for each in case.first_ruling.may_appeal if each != call.signer)
    first = case.first_ruling._replace(may_appeal=others)
    case = case._replace(first_ruling=first)
    state.put(CASES, case.id, case)
    log.remember(state, case.id, call.sequence)
    # A full list of parties may have left out a claimant, who keeps the whole window.
    if not others and len(case.parties) < MAX_PARTIES_TOLD_OF_EACH_STEP:
        rulings.decide(state, case, first.ruling)
    return Outcome(WAIVED, CaseDetail(case.id), case.id, case.asset, case.audience)


def _why_not(state: State, case: Case, agent: bytes) -> Reason | None:
    if case.first_ruling is None:
        return NO_RULING
    if case.first_ruling.appellant:
        return APPEALED_BEFORE
    if agent in case.parties:
        return None if agent in case.first_ruling.may_appeal else NOT_A_LOSER
    has_joined = standing.has_claim_in(state, case, agent)
    return None if has_joined and _claimants_lost(state, case, case.first_ruling.ruling) else NOT_A_LOSER


def _claimants_lost(state: State, case: Case, ruling: Ruling) -> bool:
    """Whether any other ruling could have given the paying side more."""
    record, escrow = state.need(TRADES, case.trade), live_escrow(state, case.trade)
    returns_all = ruling.end_escrow is EscrowEnd.CANCEL or ruling.award >= record.amount - record.returned
    slashes_all = escrow is None or ruling.slash >= escrow.bond - escrow.slashed
    return not (returns_all and slashes_all)


def _who_has_sat(state: State, case: Case) -> set[bytes]:
    sat = {*case.earlier_arbiters, *case.panel}
    # A panel that version 1 replaced is known only from its notice, which follows the dispute's receipt.
    opened = log.entry_at(state, case.opened_by_receipt + 1)
    if opened and opened.kind == CASE_OPENED.name and opened.subject == case.id:
        sat.update(opened.detail.panel)
    return sat


def _window_end_ms(state: State, case: Case) -> int:
    return lifecycle.clipped_ms(state, case, state.clock_ms + state.policy.appeal_window_ms)


def _ending_at(state: State, case: Case, end_ms: int) -> Case:
    """The case with its old deadline off the schedule. The caller schedules the new one."""
    deadlines.unschedule(state, case.deadline_ms, lifecycle.PANEL_TIMEOUT, case.id)
    return case._replace(deadline_ms=end_ms, voided_at_ms=end_ms)
