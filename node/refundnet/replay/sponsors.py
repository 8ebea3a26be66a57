"""Runs a history in which agents ask a sponsor for more room before they let a refund be held."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from refundnet.replay.history import Judgement, Row
from refundnet.replay.offline import Run
from refundnet.replay.rules import Rules
from refundnet_protocol.amounts import MAX_UNITS
from refundnet_protocol.ledger.membership.admission import Admit, Join
from refundnet_protocol.ledger.verdicts import Verdict

# A run numbers its agents' keys from 1.
_SPONSOR = bytes(32)


class Sponsored(NamedTuple):
    """One row's verdict, and whether its sender was given a bound for it."""

    judgement: Judgement
    was_granted: bool


def run_with_sponsors(rows: Sequence[Row], rules: Rules, times_the_bound: int) -> Iterator[Sponsored]:
    """The sponsor grants what a refusal says would fit, up to that many times the asset's bound."""
    run, bounds = Run(rows, rules, _SPONSOR), dict(rules.bounds)
    for row in rows:
        run.begin(row)
        outcome, was_granted = run.refund(row, hold=False), False
        if outcome.reason.verdict is Verdict.BOUND_EXCEEDED:
            needed, bound = outcome.detail.own_bound_needed, bounds.get(row.trade.asset, 0)
            if needed is not None and needed <= min(times_the_bound * bound, MAX_UNITS):
                sender = run.keys[row.sender]
                run.act(sender, Join(_SPONSOR))
                grant = Admit(sender, asset=run.assets[row.trade.asset], bound=needed)
                was_granted = run.act(_SPONSOR, grant).reason.accepted
            outcome = run.refund(row)
        yield Sponsored(run.end(row, outcome), was_granted)
