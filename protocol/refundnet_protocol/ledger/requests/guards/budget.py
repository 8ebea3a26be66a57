"""Only so many turns without progress, whatever their pattern."""

from refundnet_protocol.ledger.outcomes import Reason
from refundnet_protocol.ledger.requests.guards.trip import Trip
from refundnet_protocol.ledger.requests.records import Block, Guard, Step
from refundnet_protocol.ledger.verdicts import Verdict
from refundnet_protocol.policy import LoopPreventionConfig

BLOCKED = Reason(
    Verdict.TURN_BUDGET_EXCEEDED,
    "no_progress",
    "The thread has used up its turns without progress, so it has gone to a panel; "
    "give evidence in its case, and speak again once that has ended.",
    retryable=True,
    detail=Block,
)


def check(config: LoopPreventionConfig, steps: tuple[Step, ...]) -> Trip | None:
    """`steps` are the turns since the last progress, ending with the one to judge."""
    if len(steps) <= config.turn_budget:
        return None
    path = (steps[-1].sender, steps[-1].recipient)
    return Trip(BLOCKED, Block(Guard.BUDGET, config.turn_budget, path, turns=steps))
