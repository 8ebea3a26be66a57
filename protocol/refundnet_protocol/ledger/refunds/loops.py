"""The cycle gate's search: the loop that a refund would close, and whether its signer could have known.

A refused refund can be sent again and again, so the searches are rationed. A small one is free. A large one
draws on an allowance that all agents share, and that the clock refills.
"""

from bisect import bisect_left
from typing import NamedTuple

from refundnet_protocol.encoding import ordered
from refundnet_protocol.ledger import log
from refundnet_protocol.ledger.graph.cycles import HELD_RANK
from refundnet_protocol.ledger.outcomes import Call
from refundnet_protocol.ledger.state import State, Table

# In the search's units of cost. About 64 hops, 1,000 agents, or 20,000 edges.
FREE_COST = 20_000
MAX_ALLOWANCE = 4_000_000
REFILL_PER_MS = 1_000
# A dry run pays nothing, so it may not look as far.
DRY_RUN_COST = 200_000


class Loop(NamedTuple):
    # From the refund's receiver back to its sender, and the log entries of the edges between them.
    agents: tuple[bytes, ...]
    sequences: tuple[int, ...]
    knowing: bool


class TooWide(NamedTuple):
    """The search was cut off. The allowance is whole again at this time."""

    refilled_at_ms: int


# The time by which all that was drawn will have been refilled.
_REFILLED_AT = Table("search_allowance", int)


def find_loop(state: State, call: Call, sender: bytes, receiver: bytes) -> Loop | TooWide | None:
    agents = _search(state, receiver, sender)
    if agents is None:
        return TooWide(max(state.clock_ms, state.get(_REFILLED_AT, b"") or 0))
    if not agents:
        return None
    ranks = state.graph.paths.ranks_along(agents)
    knowing = max(ranks) < HELD_RANK and _could_know(state, call, max(ranks))
    if not knowing:
        # A flag's evidence is a path that the signer could have known, even if a shorter one exists.
        unknown_from = bisect_left(
            range(call.sequence), True, key=lambda at: not _could_know(state, call, at)
        )
        if known := _search(state, receiver, sender, unknown_from):
            agents, ranks, knowing = known, state.graph.paths.ranks_along(known), True
    return Loop(agents, tuple(rank % HELD_RANK for rank in ranks), knowing)


def _search(state: State, source: bytes, target: bytes, below: int | None = None) -> tuple[bytes, ...] | None:
    paths = state.graph.paths
    if state.trial:
        return paths.find(source, target, DRY_RUN_COST, below).agents
    found = paths.find(source, target, FREE_COST, below)
    if found.agents is not None:
        return found.agents
    owed_ms = max(0, (state.get(_REFILLED_AT, b"") or 0) - state.clock_ms)
    allowance = MAX_ALLOWANCE - owed_ms * REFILL_PER_MS
    if allowance <= FREE_COST:
        return None
    found = paths.find(source, target, allowance, below)
    state.put(_REFILLED_AT, b"", state.clock_ms + owed_ms + found.cost // REFILL_PER_MS)
    return found.agents


def _could_know(state: State, call: Call, sequence: int) -> bool:
    entry = log.load_entry(state.need(log.LOG, ordered(sequence)))
    return call.could_know(entry.height, entry.epoch)
