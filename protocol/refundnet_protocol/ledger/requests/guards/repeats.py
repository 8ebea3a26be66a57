"""The same request fails again and again, each time in a new thread.

The guards on turns watch one thread, and the duplicates guard compares words. Neither sees an agent that
asks, is declined, withdraws and asks again in new words. This guard counts a requester's failed threads on a
trade, for as long as nothing goes back on it. The next request goes straight to a panel, and is the last.
"""

from typing import NamedTuple

from refundnet_protocol.ledger.outcomes import Reason
from refundnet_protocol.ledger.records import TRADES
from refundnet_protocol.ledger.requests import report
from refundnet_protocol.ledger.requests.guards.trip import Request, Trip
from refundnet_protocol.ledger.requests.records import THREADS, Block, Guard, Thread
from refundnet_protocol.ledger.state import State, Table
from refundnet_protocol.ledger.verdicts import Verdict
from refundnet_protocol.schema import Digest, Units

BLOCKED = Reason(
    Verdict.REQUEST_REPEATED,
    "requests_repeat",
    "Your requests on this trade keep failing and have had their case; ask no more, and dispute the trade.",
    detail=Block,
)
NO_ROOM = Reason(
    Verdict.REQUEST_REPEATED,
    "repeats_wait",
    "Your requests on this trade keep failing and you two have too many cases open; "
    "dispute the trade, or ask again when one has ended.",
    retryable=True,
    detail=Block,
)


class _Failures(NamedTuple):
    # What had gone back on the trade. Once that changes, these count no more.
    returned: Units
    # The receipts that opened the threads. No more are kept than the limit.
    requests: tuple[int, ...] = ()
    # The thread that went to a panel for them.
    escalated: Digest | None = None


_FAILURES = Table("failed_requests", _Failures)


def find(state: State, request: Request) -> Block | None:
    """The block, if this request follows as many failures as the policy allows."""
    if not state.rules.repeats_across_threads:
        return None
    failures = _failures(state, request.trade.id, _key(request.trade.id, request.sender, request.parent))
    limit = state.policy.loop_prevention.max_repeats
    if len(failures.requests) < limit:
        return None
    return Block(Guard.REPEATS, limit, request.path, failures.requests, thread=failures.escalated)


def check(state: State, request: Request) -> Trip | None:
    """Refuse a repeated request, unless it can be the one that goes to a panel."""
    block = find(state, request)
    if block is None:
        return None
    if block.thread and (escalation := state.need(THREADS, block.thread).escalation):
        return Trip(BLOCKED, block._replace(case=escalation.case))
    has_room = report.open_between(state, request.path[-2:]) < state.policy.open_cases_per_agent
    return None if has_room else Trip(NO_ROOM, block)


def count_failure(state: State, thread: Thread) -> None:
    """Note that a thread was declined, or has ended with no refund. Each thread counts once."""
    if not state.rules.repeats_across_threads or thread.refunded:
        return
    key = _key_of(state, thread)
    failures = _failures(state, thread.trade, key)
    is_full = len(failures.requests) >= state.policy.loop_prevention.max_repeats
    if not is_full and thread.opened_by_receipt not in failures.requests:
        state.put(_FAILURES, key, failures._replace(requests=(*failures.requests, thread.opened_by_receipt)))


def count_escalation(state: State, thread: Thread) -> None:
    """Note the thread that went to a panel for the failures before it."""
    key = _key_of(state, thread)
    state.put(_FAILURES, key, _failures(state, thread.trade, key)._replace(escalated=thread.id))


def _failures(state: State, trade: bytes, key: bytes) -> _Failures:
    returned, failures = state.need(TRADES, trade).returned, state.get(_FAILURES, key)
    return failures if failures and failures.returned == returned else _Failures(returned)


def _key_of(state: State, thread: Thread) -> bytes:
    parent = state.need(THREADS, thread.ancestors[-1]) if thread.ancestors else None
    return _key(thread.trade, thread.chain[-2], parent)


def _key(trade: bytes, requester: bytes, parent: Thread | None) -> bytes:
    # A seller that passes many buyers' requests on to one supplier is not repeating itself.
    return trade + requester + (parent.trade if parent else b"")
