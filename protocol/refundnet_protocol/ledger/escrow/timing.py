"""The two times that bound an escrow, whatever anyone does.

A case or a halt pauses a time lock, so that nobody's money goes while it waits to be heard. But keys are
free, so pauses can follow each other for ever. An escrow therefore fixes two times as it is recorded:

    recorded ---- time lock ----|---- room for pauses ----|---- one whole case ----|
                                                      last call                latest end

The lock runs out at the last call, however much was left of it. No dispute opens after that, and each that
still waits for a panel gets one then. So a dispute that came in time has a whole case's time to be heard,
and the escrow has ended by its latest end.
"""

from refundnet_protocol.ledger.escrow.records import ESCROWS, Escrow
from refundnet_protocol.ledger.state import State
from refundnet_protocol.policy import Policy

# Room for a halt and a case, each at its longest, before the lock has lost any of its own time.
_CASES_OF_PAUSE = 2
# A lock that a case has paused runs on for at least this part of a panel's time.
_PANEL_TIMEOUTS_PER_RESPITE = 3


def longest_case_ms(policy: Policy) -> int:
    """The longest that a case lasts, from its first draw: two panels, and then any appeal."""
    appeal_ms = policy.appeal_window_ms + policy.panel_timeout_ms if policy.appeal_window_ms else 0
    return 2 * policy.panel_timeout_ms + appeal_ms


def respite_ms(policy: Policy) -> int:
    """The time that everybody gets to act on a case's outcome, before the lock can run out."""
    return policy.panel_timeout_ms // _PANEL_TIMEOUTS_PER_RESPITE


def leaves_no_respite(state: State, escrow: Escrow | None, at_ms: int) -> bool:
    """Whether a case that ended at this time would leave too little time to bring another."""
    last_call_ms = escrow.last_call_ms if escrow else None
    return last_call_ms is not None and last_call_ms <= at_ms + respite_ms(state.policy)


def with_latest_end(state: State, escrow: Escrow, time_left_ms: int) -> Escrow:
    """Fix the two times, unless they are fixed. An escrow of version 1 gets them at its next pause."""
    if not state.rules.escrows_have_a_latest_end or escrow.last_call_ms is not None:
        return escrow
    case_ms = longest_case_ms(state.policy)
    last_call_ms = state.clock_ms + time_left_ms + _CASES_OF_PAUSE * case_ms
    return escrow._replace(last_call_ms=last_call_ms, latest_end_ms=last_call_ms + case_ms)


def live_escrow(state: State, trade: bytes) -> Escrow | None:
    """The trade's escrow, if it has one that has not ended."""
    escrow = state.get(ESCROWS, trade)
    return escrow if escrow and not escrow.has_ended else None
