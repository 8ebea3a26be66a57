"""Reading the live graph, for those who show it. No rule depends on these."""

from itertools import islice

from refundnet_protocol.encoding import ordered
from refundnet_protocol.ledger.graph.cycles import HELD_RANK
from refundnet_protocol.ledger.graph.edge import Edge
from refundnet_protocol.ledger.graph.edges import EDGES, EXCUSED, HELD_EDGES, windows
from refundnet_protocol.ledger.state import State


def is_excused(state: State, sequence: int) -> bool:
    return state.get(EXCUSED, ordered(sequence)) is not None


def live_edges(state: State, *, after: int | None = None, limit: int) -> list[Edge]:
    """Held edges and those in the cycle window, by sequence. A one-sided refund's has no receiver."""
    first = windows(state).cycle_from
    last = first - 1 if after is None else max(after, first - 1)
    approved = state.scan(EDGES, after=ordered(last) if last >= 0 else None, limit=limit)
    held = state.scan(HELD_EDGES, after=None if after is None else ordered(after), limit=limit)
    return [edge for _, edge in sorted(approved + held)[:limit]]


def edges_of(state: State, agent: bytes, *, limit: int) -> list[Edge]:
    """Live edges to and from an agent, by sequence. Which of them a limit leaves out may differ by node."""
    ranks = islice(state.graph.paths.ranks_touching(agent), limit)
    return sorted(
        state.need(EDGES if rank < HELD_RANK else HELD_EDGES, ordered(rank % HELD_RANK)) for rank in ranks
    )
