"""A limit on steps that visit every agent of a group, and that can be repeated for free.

Each named subgraph and each sponsor has a ration of its own, which the clock refills, so no outsider can use
it up. A step may overdraw it, so that one of any size can run.
"""

from refundnet_protocol.ledger.state import State, Table

FREE_VISITS = 128
VISITS_PER_MS = 10
BURST_MS = 2000

# By owner: the time by which all that it has drawn will have been refilled.
_REFILLED_AT = Table("work_rations", int)


def draw(state: State, owner: bytes, visits: int) -> int | None:
    """Pay for a step. If the ration is used up, this takes nothing and returns when to try again."""
    if visits <= FREE_VISITS or not state.rules.group_work_is_rationed:
        return None
    refilled_at_ms = max(state.clock_ms, state.get(_REFILLED_AT, owner) or 0)
    if refilled_at_ms - BURST_MS > state.clock_ms:
        return refilled_at_ms - BURST_MS
    state.put(_REFILLED_AT, owner, refilled_at_ms + visits // VISITS_PER_MS)
    return None
