"""A request may be delegated only so many times in a row."""

from refundnet_protocol.ledger.outcomes import Reason
from refundnet_protocol.ledger.requests.guards.ancestry import requests_in_chain
from refundnet_protocol.ledger.requests.guards.trip import Request, Trip
from refundnet_protocol.ledger.requests.records import Block, Guard
from refundnet_protocol.ledger.state import State
from refundnet_protocol.ledger.verdicts import Verdict

BLOCKED = Reason(
    Verdict.DEPTH_EXCEEDED,
    "chain_too_long",
    "This request has been passed on as often as the policy allows, so do not try again; "
    "refund it yourself, or give evidence in its case.",
    detail=Block,
)


def check(state: State, request: Request) -> Trip | None:
    parent, limit = request.parent, state.policy.loop_prevention.max_depth
    if parent is None or len(parent.ancestors) < limit:
        return None
    block = Block(Guard.DEPTH, limit, request.path, requests_in_chain(state, parent))
    return Trip(BLOCKED, block, escalates=parent.id)
