"""The cycle gate's search: the loop that a refund would close, and whether its signer could have known.

A refused refund can be sent again and again, so the searches are rationed. A small one is free. A large one
draws on an allowance that all agents share, and that the clock refills.
"""

from bisect import bisect_left
from itertools import pairwise
from typing import NamedTuple

from refundnet_protocol.encoding import ordered
from refundnet_protocol.ledger import log
from refundnet_protocol.ledger.graph.cycles import HELD_RANK
from refundnet_protocol.ledger.graph.edges import EDGES, HELD_EDGES
from refundnet_protocol.ledger.outcomes import Call
from refundnet_protocol.ledger.refunds.reasons import MAX_PATH_EDGES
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


def find_loop(state: State, sender: bytes, receiver: bytes) -> Loop | TooWide | None:
    """A shortest loop that a refund would close."""
    agents = _search(state, receiver, sender)
    if agents is None:
        return TooWide(max(state.clock_ms, state.get(_REFILLED_AT, b"") or 0))
    return _loop_along(state, agents, knowing=False) if agents else None


def as_evidence(state: State, call: Call, loop: Loop) -> Loop:
    """A flag's evidence is a path that the signer could have known, even if a shorter one exists."""
    newest = max(state.graph.paths.ranks_along(loop.agents))
    if newest < HELD_RANK and _could_know(state, call, newest):
        return loop._replace(knowing=True)
    unknown_from = bisect_left(range(call.sequence), True, key=lambda at: not _could_know(state, call, at))
    known = _search(state, loop.agents[0], loop.agents[-1], unknown_from)
    return _loop_along(state, known, knowing=True) if known else loop


def broken_at_ms(state: State, loop: Loop) -> int:
    """When the first hop of this loop will have lost every edge that it has now, if no panel rules."""
    hops = pairwise(loop.agents[: MAX_PATH_EDGES + 1])
    newest_ranks = state.graph.paths.newest_ranks
    return min(max(_leaves_at_ms(state, rank) for rank in newest_ranks(one, other)) for one, other in hops)


def _leaves_at_ms(state: State, rank: int) -> int:
    if rank < HELD_RANK:
        return state.need(EDGES, ordered(rank)).clock_ms + state.policy.cycle_window_ms
    # A dry run may have ended its case, without changing the index.
    held = state.get(HELD_EDGES, ordered(rank - HELD_RANK))
    return held.clock_ms + 2 * state.policy.panel_timeout_ms if held else state.clock_ms


def _loop_along(state: State, agents: tuple[bytes, ...], *, knowing: bool) -> Loop:
    sequences = tuple(rank % HELD_RANK for rank in state.graph.paths.ranks_along(agents))
    return Loop(agents=agents, sequences=sequences, knowing=knowing)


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
