"""Two agents that keep answering a request with a request get no new threads until they have cooled down."""

from refundnet_protocol.ledger.outcomes import Reason
from refundnet_protocol.ledger.requests.guards.trip import Request, Trip
from refundnet_protocol.ledger.requests.guards.window import Window
from refundnet_protocol.ledger.requests.records import LIVE_BY_PAIR, Block, Guard
from refundnet_protocol.ledger.state import State
from refundnet_protocol.ledger.verdicts import Verdict

BLOCKED = Reason(
    Verdict.CIRCUIT_OPEN,
    "cooling_down",
    "You and this agent keep sending requests back at each other; "
    "answer the open ones, and ask again only after the retry time.",
    retryable=True,
    detail=Block,
)
# Both by pair. A bounce counts for one cooldown, so the count is back at zero when the breaker closes.
# A bounce's label is its signer and key.
BOUNCES = Window("bounces", lambda config: config.cooldown_ms)
# The bounces that opened the breaker, marked as of that moment. The label is the thread last bounced.
COOLDOWNS = Window("cooldowns", lambda config: config.cooldown_ms)


def check(state: State, request: Request) -> Trip | None:
    marks = COOLDOWNS.marks(state, _pair(request))
    if not marks:
        return None
    limit = state.policy.loop_prevention.max_bounces
    block = Block(Guard.BREAKER, limit, request.path, tuple(mark.receipt for mark in marks))
    return Trip(BLOCKED, block, COOLDOWNS.ends_ms(state, marks[-1]), escalates=marks[-1].label)


def count(state: State, request: Request) -> None:
    """Note a bounce, whatever its verdict will be: a request to an agent whose own is still open."""
    unanswered = state.scan(LIVE_BY_PAIR, request.target + request.sender, limit=1)
    pair, attempt = _pair(request), request.sender + request.call.key.encode()
    # A refused request may be sent again under its key, and is still one request.
    if not unanswered or any(mark.label == attempt for mark in BOUNCES.marks(state, pair)):
        return
    BOUNCES.add(state, pair, request.call.sequence, attempt)
    bounces = BOUNCES.marks(state, pair)
    if len(bounces) >= state.policy.loop_prevention.max_bounces:
        for bounce in bounces:
            COOLDOWNS.add(state, pair, bounce.receipt, unanswered[0][1])


def _pair(request: Request) -> bytes:
    return b"".join(sorted((request.sender, request.target)))
