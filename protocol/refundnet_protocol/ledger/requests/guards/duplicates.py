"""The same request under a new key, soon after the first: most often a retry that lost its key."""

from refundnet_protocol.encoding import pack
from refundnet_protocol.hashing import digest
from refundnet_protocol.ledger.outcomes import Reason
from refundnet_protocol.ledger.requests.guards.trip import Request, Trip
from refundnet_protocol.ledger.requests.guards.window import Window
from refundnet_protocol.ledger.requests.records import Block, Guard
from refundnet_protocol.ledger.state import State
from refundnet_protocol.ledger.verdicts import Verdict

BLOCKED = Reason(
    Verdict.DUPLICATE_REQUEST,
    "same_request",
    "You made this very request a moment ago; go on in its thread, or ask again after the retry time.",
    retryable=True,
    detail=Block,
)
# By the request's content. A mark's label is its thread.
RECENT = Window("recent_requests", lambda config: config.duplicate_window_ms)


def check(state: State, request: Request) -> Trip | None:
    marks = RECENT.marks(state, _content(request))
    if not marks:
        return None
    first, window_ms = marks[-1], state.policy.loop_prevention.duplicate_window_ms
    block = Block(Guard.DUPLICATES, window_ms, request.path, (first.receipt,), thread=first.label)
    return Trip(BLOCKED, block, RECENT.ends_ms(state, first))


def count(state: State, request: Request, thread: bytes) -> None:
    RECENT.add(state, _content(request), request.call.sequence, thread)


def _content(request: Request) -> bytes:
    # The parent thread is part of the content, so that two buyers' requests are not taken for duplicates when
    # a seller passes both on to one supplier in the same words.
    parent = request.parent.id if request.parent else None
    fields = (request.sender, request.target, request.trade.id, request.amount.to_bytes(32), request.note)
    return digest(b"request/1", pack((*fields, parent)))
