"""From a case's records to its views, and what a ruling would do."""

from refundnet.api.rendering import amount_of, decimals_of, did_or_none, entry_id
from refundnet.api.trades import trade_view
from refundnet.views.cases import (
    Case,
    CaseOutcome,
    Evidence,
    FirstRuling,
    Preview,
    ReviewedRefund,
    Ruling,
    SettlementOffer,
    Vote,
)
from refundnet.views.deriving import derive
from refundnet_protocol.keys import to_did
from refundnet_protocol.ledger import claims, log
from refundnet_protocol.ledger.actions import action_of
from refundnet_protocol.ledger.agents import is_halted
from refundnet_protocol.ledger.cases import appeals, lifecycle, reasons, records, rulings, sealed
from refundnet_protocol.ledger.cases.actions import is_binding
from refundnet_protocol.ledger.escrow.records import ESCROWS
from refundnet_protocol.ledger.graph.reading import is_excused
from refundnet_protocol.ledger.machine import Ledger
from refundnet_protocol.ledger.records import TRADES
from refundnet_protocol.ledger.state import State
from refundnet_protocol.plain import to_plain


def case_view(state: State, case: records.Case, most_parties: int | None = None) -> Case:
    decimals, record = decimals_of(state, case.asset), state.need(TRADES, case.trade)
    opening = _entry(state, case.opened_by_receipt)
    breach = to_plain(opening.detail, decimals) if case.kind is records.CaseKind.HALT else {}
    sitting = lifecycle.sitting_arbiters(state, case) if case.is_open else case.panel
    ended = None if case.ended_by_notice is None else _entry(state, case.ended_by_notice).detail
    first = case.first_ruling
    return derive(
        Case,
        case,
        decimals=decimals,
        opened_by=entry_id(state, case.opened_by_receipt),
        note=getattr(action_of(opening), "note", "") if isinstance(opening, log.Receipt) else "",
        appealed=None if case.appealed is None else entry_id(state, case.appealed),
        parties=_dids(case.parties[:most_parties]),
        party_count=len(case.parties),
        halted=_dids(case.halted[:most_parties]),
        halted_count=len(case.halted),
        named_subgraphs=case.named,
        bound=breach.get("own_bound") or breach.get("network_liquidity_bound"),
        volume=breach.get("bound_used"),
        held=trade_view(state, record).held if lifecycle.held_refund(state, case) else None,
        decisions=case.decisions,
        majority=case.majority,
        votes=tuple(
            derive(Vote, ballot, decimals=decimals, counts=ballot.arbiter in sitting)
            for ballot in case.ballots
        ),
        waits_for=_dids(yet_to_vote(state, case)),
        offers=tuple(
            derive(SettlementOffer, offer, decimals=decimals)
            for offer in case.offers
            if is_binding(state, record, offer)
        ),
        time_left_ms=max(0, case.deadline_ms - state.clock_ms) if case.is_open else 0,
        outcome=ended and derive(CaseOutcome, ended, decimals=decimals),
        reasons=_counted(_behind_the_ruling(case), decimals),
        first_ruling=first
        and derive(FirstRuling, first, decimals=decimals, votes=_counted(first.ballots, decimals)),
        files_kept_until_ms=sealed.kept_until_ms(state, case),
    )


def evidence_view(state: State, item: records.Evidence) -> Evidence:
    size_bytes = item.sealed.size_bytes - records.SEAL_BYTES if item.sealed else None
    return derive(
        Evidence, item, receipt=entry_id(state, item.receipt), number=item.receipt, size_bytes=size_bytes
    )


def _behind_the_ruling(case: records.Case) -> tuple[records.Ballot, ...]:
    """The votes for the ruling that has taken effect, or that waits to."""
    if case.first_ruling and not case.first_ruling.was_reheard:
        return case.first_ruling.ballots if case.is_open or case.ruling else ()
    return tuple(ballot for ballot in case.ballots if ballot.ruling == case.ruling)


def _counted(ballots: tuple[records.Ballot, ...], decimals: int) -> tuple[Vote, ...]:
    return tuple(derive(Vote, ballot, decimals=decimals, counts=True) for ballot in ballots)


def yet_to_vote(state: State, case: records.Case) -> tuple[bytes, ...]:
    if not case.is_open or case.is_in_appeal_window:
        return ()
    voted = {ballot.arbiter for ballot in case.ballots}
    return tuple(each for each in lifecycle.sitting_arbiters(state, case) if each not in voted)


def reviewed_view(state: State, sequence: int) -> ReviewedRefund:
    entry = _entry(state, sequence)
    if isinstance(entry, log.Receipt):
        refund = entry.detail
        trade, sender, receiver = refund.original_transaction_id, refund.sender, refund.receiver
        units = refund.amount
    else:
        # It was held, and approved by the notice that ended its own case.
        case = state.need(records.CASES, entry.subject)
        trade, sender, units = case.trade, case.refunder, entry.detail.released
        receiver = None if case.was_one_sided else state.need(TRADES, trade).other_party(sender)
    return ReviewedRefund(
        sequence=sequence,
        id=entry_id(state, sequence),
        trade=trade.hex(),
        sender=to_did(sender),
        receiver=did_or_none(receiver),
        amount=amount_of(state, units, entry.asset or ""),
        clock_ms=entry.clock_ms,
        excused=is_excused(state, sequence),
    )


def preview(ledger: Ledger, case: records.Case, ruling: records.Ruling) -> Preview:
    """The ledger's own rule runs, and its writes are thrown away."""
    with ledger.trial() as state:
        decimals = decimals_of(state, case.asset)
        shown = derive(Ruling, ruling, decimals=decimals)
        refusal = rulings.why_invalid(state, case, ruling) if case.is_open else reasons.CLOSED
        if refusal := appeals.ALREADY_RULED if case.is_in_appeal_window else refusal:
            return Preview(ruling=shown, valid=False, cause=refusal.cause, directive=refusal.directive)
        sitting = lifecycle.sitting_arbiters(state, case)
        losers = appeals.losers_of(state, case, ruling)
        ended = rulings.decide(state, case, ruling)
        record, escrow = state.need(TRADES, case.trade), state.get(ESCROWS, case.trade)
        return Preview(
            ruling=shown,
            valid=True,
            outcome=derive(CaseOutcome, ended, decimals=decimals),
            freed=tuple(to_did(each) for each in case.halted if not is_halted(state, each)),
            still_halted=tuple(to_did(each) for each in case.halted if is_halted(state, each)),
            escrow=escrow.state if escrow else None,
            remaining=amount_of(state, record.remaining, case.asset),
            claimable={
                to_did(party): amount_of(state, claims.entitlement(state, record, party).amount, case.asset)
                for party in record.parties
            },
            agreeing=_dids(case.voters_for(ruling, sitting)),
            majority=case.majority,
            may_appeal=_dids(losers),
        )


def _entry(state: State, sequence: int) -> log.Entry:
    return log.entries_from(state, sequence, 1)[0]


def _dids(agents: tuple[bytes, ...]) -> tuple[str, ...]:
    return tuple(map(to_did, agents))
