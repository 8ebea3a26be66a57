"""A request may not be delegated to an agent that it has already passed through."""

from refundnet_protocol.ledger.outcomes import Reason
from refundnet_protocol.ledger.requests.guards.trip import Request, Trip
from refundnet_protocol.ledger.requests.records import THREADS, Block, Guard, Thread
from refundnet_protocol.ledger.state import State
from refundnet_protocol.ledger.verdicts import Verdict

BLOCKED = Reason(
    Verdict.ANCESTOR_LOOP,
    "target_in_chain",
    "This request has already passed through that agent, so never send it there; "
    "refund it yourself, or give evidence in its case.",
    detail=Block,
)


def check(state: State, request: Request) -> Trip | None:
    parent = request.parent
    if parent is None or request.target not in (*parent.chain, parent.requester):
        return None
    block = Block(Guard.ANCESTRY, None, request.path, requests_in_chain(state, parent))
    return Trip(BLOCKED, block, escalates=parent.id)


def requests_in_chain(state: State, thread: Thread) -> tuple[int, ...]:
    earlier = (state.need(THREADS, ancestor).opened_by_receipt for ancestor in thread.ancestors)
    return (*earlier, thread.opened_by_receipt)
