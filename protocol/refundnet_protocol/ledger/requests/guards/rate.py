"""Only so many requests from one agent to another in any window. Each direction has its own count."""

from refundnet_protocol.ledger.outcomes import Reason
from refundnet_protocol.ledger.requests.guards.trip import Request, Trip
from refundnet_protocol.ledger.requests.guards.window import Window
from refundnet_protocol.ledger.requests.records import Block, Guard
from refundnet_protocol.ledger.state import State
from refundnet_protocol.ledger.verdicts import Verdict

BLOCKED = Reason(
    Verdict.RATE_LIMITED,
    "too_many_requests",
    "You have sent this agent as many requests as the policy allows for now; "
    "go on in those threads, or ask again after the retry time.",
    retryable=True,
    detail=Block,
)
# By sender + target. Refused requests leave no mark, so retrying never puts the retry time off.
RECENT = Window("request_rates", lambda config: config.rate_window_ms)


def check(state: State, request: Request) -> Trip | None:
    limit = state.policy.loop_prevention.rate_limit
    marks = RECENT.marks(state, request.sender + request.target)[-limit:]
    if len(marks) < limit:
        return None
    block = Block(Guard.RATE, limit, request.path, tuple(mark.receipt for mark in marks))
    return Trip(BLOCKED, block, RECENT.ends_ms(state, marks[0]))


def count(state: State, request: Request) -> None:
    RECENT.add(state, request.sender + request.target, request.call.sequence)
