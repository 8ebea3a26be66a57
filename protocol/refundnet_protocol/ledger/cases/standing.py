"""Who may still be heard on a trade, and when a case has nothing left to decide.

Each party and each depositor has a claim of its own on a trade, which only a ruling closes. So a loser gets
no second panel, nobody can use up another's right by disputing first, and a silent panel costs nobody its
claim.
"""

from refundnet_protocol.ledger import log
from refundnet_protocol.ledger.cases import lifecycle, queue
from refundnet_protocol.ledger.cases.records import CASES, Case, CaseKind, CaseState
from refundnet_protocol.ledger.escrow.timing import live_escrow
from refundnet_protocol.ledger.records import TRADES, TradeRecord
from refundnet_protocol.ledger.refunds.approval import Returned
from refundnet_protocol.ledger.state import State, Table

# trade + the side that would pay + claimant + kind: the last case in which it made that claim.
_CLAIMS = Table("case_claims", bytes)


def last_case(state: State, kind: CaseKind, trade: bytes, refunder: bytes, agent: bytes) -> Case | None:
    """The last case of this kind in which the agent made its claim against this side of the trade."""
    case_id = state.get(_CLAIMS, trade + refunder + agent + kind.encode())
    return state.need(CASES, case_id) if case_id else None


def has_claim_in(state: State, case: Case, agent: bytes) -> bool:
    """Whether the agent started this case or joined it, so that its ruling closes the agent's claim."""
    last = last_case(state, case.kind, case.trade, case.refunder, agent)
    return agent == case.started_by or (last is not None and last.id == case.id)


def note_claim(state: State, case: Case, agent: bytes) -> None:
    """Make this case's ruling the one that closes the agent's claim."""
    state.put(_CLAIMS, case.trade + case.refunder + agent + case.kind.encode(), case.id)


def rivals_of(state: State, record: TradeRecord, kind: CaseKind, refunder: bytes) -> list[Case]:
    """The open cases on the same question, oldest first. There are at most two."""
    cases = (state.need(CASES, each) for each in record.open_cases)
    return [case for case in cases if (case.kind, case.refunder) == (kind, refunder)]


def has_nothing_at_stake(state: State, record: TradeRecord) -> bool:
    """Whether all of the trade has gone back, and no bond is left that a panel could slash."""
    escrow = live_escrow(state, record.id)
    return record.returned == record.amount and not (escrow and escrow.slashed < escrow.bond)


def on_dispute_ended(state: State, case: Case) -> None:
    """Close the claims that a ruling has decided, besides those of the agents who asked for it.

    An award or an escrow's end settles the matter between payer and payee. A bare rejection does not, or one
    side could dispute early, over nothing, to rob the other of its turn.
    """
    if not state.rules.rulings_close_claims or case.ruling is None or case.started_by is None:
        return
    close_claims(state, case, of_both_sides=bool(case.ruling.award or case.ruling.end_escrow))


def close_claims(state: State, case: Case, *, of_both_sides: bool) -> None:
    """Call it once a dispute that had a ruling has ended.

    While an escrow runs on, a side that did not ask keeps its claim. The other could otherwise have a trifle
    awarded early, and then leave the rest to the time lock.
    """
    assert case.started_by is not None
    # A case that was opened under version 1 noted no claim.
    note_claim(state, case, case.started_by)
    parties, escrow = state.need(TRADES, case.trade).parties, live_escrow(state, case.trade)
    if of_both_sides and case.started_by in parties and (escrow is None or escrow.next_state):
        for party in parties:
            note_claim(state, case, party)


def on_value_returned(state: State, returned: Returned) -> None:
    """Have the trade's cases looked at, once all of it has gone back."""
    if returned.record.returned == returned.record.amount:
        lifecycle.follow_up(state, returned.record)


def on_follow_up(state: State, trade: bytes) -> None:
    """End the trade's cases that have nothing left to decide, and seat a dispute whose turn has come."""
    for case_id in state.need(TRADES, trade).open_cases:
        case, record = state.need(CASES, case_id), state.need(TRADES, trade)
        if _is_moot(state, case, record):
            lifecycle.close_without_ruling(state, case, CaseState.SETTLED, moot=True)
        elif case.queued and case.follows and not state.need(CASES, case.follows).is_open:
            queue.seat_now(state, case)


def _is_moot(state: State, case: Case, record: TradeRecord) -> bool:
    if case.kind is CaseKind.DISPUTE:
        return has_nothing_at_stake(state, record)
    refused = None if case.appealed is None else log.entry_at(state, case.appealed)
    return refused is not None and record.returned == record.amount and not refused.detail.flagged
