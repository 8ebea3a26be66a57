"""Who may judge a case. The draw chooses among these, and among nobody else."""

from collections.abc import Iterable

from refundnet_protocol.ledger.agents import is_halted, sponsors_since
from refundnet_protocol.ledger.cases.records import Case, NoPanel
from refundnet_protocol.ledger.escrow.records import is_depositor
from refundnet_protocol.ledger.records import TRADES, TradeRecord
from refundnet_protocol.ledger.state import State


def eligible_arbiters(state: State, case: Case) -> list[bytes]:
    """The arbiters who may be drawn now, in the policy's order."""
    record = state.need(TRADES, case.trade)
    return without_ties(state, record, _with_no_stake(state, case), (*case.parties, *record.parties))


def why_no_panel(state: State, case: Case) -> NoPanel:
    """Why fewer are eligible than a panel needs."""
    has_enough = len(_with_no_stake(state, case)) >= state.policy.panel_size
    return NoPanel.SHARED_SPONSORS if has_enough else NoPanel.TOO_FEW_ARBITERS


def without_ties(
    state: State, record: TradeRecord, arbiters: Iterable[bytes], parties: Iterable[bytes]
) -> list[bytes]:
    """Those who have shared no sponsor with a party since the trade was recorded.

    The past counts, or a sponsor could dismiss its arbiters for the length of a case. An agent counts as its
    own sponsor, so a sponsor does not judge its agents, and they do not judge it.
    """
    if not state.rules.sponsors_bar_arbiters:
        return list(arbiters)
    theirs = {sponsor for party in parties for sponsor in _interests(state, party, record)}
    return [arbiter for arbiter in arbiters if theirs.isdisjoint(_interests(state, arbiter, record))]


def _interests(state: State, agent: bytes, record: TradeRecord) -> frozenset[bytes]:
    return sponsors_since(state, agent, record.receipt) | {agent}


def _with_no_stake(state: State, case: Case) -> list[bytes]:
    parties = {*case.parties, *state.need(TRADES, case.trade).parties}
    return [
        arbiter
        for arbiter in state.policy.arbiters
        if arbiter not in parties
        and not is_halted(state, arbiter)
        and not is_depositor(state, case.trade, arbiter)
    ]
