"""The search for a path of live refunds from one agent to another.

The problem. A refund closes a loop if its receiver can already reach its sender along live refunds. Every
refund asks that question, in a graph that may have a million edges and hubs with very many neighbours. The
path goes into the receipt, and the search's cost decides whether it is cut off, so both are part of
consensus.

The idea. Two breadth-first searches run toward each other, one forward from the source and one backward from
the target. Each step grows whichever side is cheaper by one whole level, which keeps a hub's neighbours out
of most searches. The cost is counted in agents, edges and hops, never in time, and a level is grown only if
the budget covers all of it. Each pair of agents is indexed by its oldest edge, so the same search can be
confined to the edges that a signer could have known of.

The invariant. The path and the cost depend only on which edges are live. The indexes are rebuilt at each
start, in another order than they grew in, so nothing may depend on a dict's or a set's order. That is why a
search works on whole levels, and breaks each tie by the lowest key.
"""

from bisect import bisect_left, insort
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from refundnet_protocol.ledger.graph.backlog import NO_BACKLOG, Backlog

# An edge's rank is its sequence, plus this if it is held: so an approved edge always ranks before a held one.
HELD_RANK = 1 << 63
# A search's cost counts 1 for each edge that it looks at, and these for each agent and each hop, in step
# with their times.
AGENT_COST = 20
HOP_COST = 280

# agent -> neighbour -> the lowest rank among the live edges between them in that direction
_Adjacency = dict[bytes, dict[bytes, int]]


class Found(NamedTuple):
    # From the source to the target; empty if there is no path, and None if the search ran out of budget.
    agents: tuple[bytes, ...] | None
    cost: int


_NO_PATH = Found((), 0)


class _Side:
    """The edges out of each agent, or those into it."""

    def __init__(self, *, outgoing: bool) -> None:
        self.adjacency: _Adjacency = {}
        # sender + receiver: the other ranks, in order. Most pairs have one edge, and no entry here.
        # Only the outgoing side keeps them.
        self.others: dict[bytes, list[int]] = {}
        self._is_outgoing = outgoing
        self.start_from(NO_BACKLOG, 0)

    def start_from(self, backlog: Backlog, first_sequence: int) -> None:
        ends = backlog.senders, backlog.receivers
        self._near, self._far = ends if self._is_outgoing else reversed(ends)
        self._sequences, self._first_sequence = backlog.sequences, first_sequence
        self._taken_in: set[bytes] = set()

    def of(self, agent: bytes) -> dict[bytes, int] | None:
        """An agent that is in `adjacency` has been taken in."""
        return self.adjacency.get(agent) or self._take_in(agent)

    def of_all(self, agents: set[bytes]) -> list[dict[bytes, int]]:
        if self._sequences:
            # Most agents of a wide level only receive. Noting them too spares later searches the backlog.
            unseen = agents - self._taken_in
            for agent in unseen:
                self.of(agent)
            self._taken_in |= unseen
        return list(filter(None, map(self.adjacency.get, agents)))

    def start(self, agent: bytes) -> dict[bytes, int]:
        neighbours = self.adjacency[agent] = {}
        return neighbours

    def unlink(self, agent: bytes, other: bytes) -> None:
        del self.adjacency[agent][other]
        if not self.adjacency[agent]:
            del self.adjacency[agent]

    def _take_in(self, agent: bytes) -> dict[bytes, int] | None:
        places = self._near.places_of(agent)
        if not places or agent in self._taken_in:
            return None
        self._taken_in.add(agent)
        neighbours: dict[bytes, int] = {}
        for at in places:
            rank, other = self._sequences[at], self._far.agent_at(at)
            if rank < self._first_sequence or other == agent:
                continue
            if neighbours.setdefault(other, rank) != rank and self._is_outgoing:
                self.others.setdefault(agent + other, []).append(rank)
        if not neighbours:
            return None
        self.adjacency[agent] = neighbours
        return neighbours


class Paths:
    def __init__(self) -> None:
        self._outgoing, self._incoming = _Side(outgoing=True), _Side(outgoing=False)
        self._others = self._outgoing.others

    def start_from(self, backlog: Backlog, first_sequence: int) -> None:
        self._outgoing.start_from(backlog, first_sequence)
        self._incoming.start_from(backlog, first_sequence)

    def add(self, sender: bytes, receiver: bytes, rank: int) -> None:
        reached = self._outgoing.of(sender) or self._outgoing.start(sender)
        reaching = self._incoming.of(receiver) or self._incoming.start(receiver)
        lowest = reaching.get(sender)
        if lowest is not None:
            insort(self._others.setdefault(sender + receiver, []), max(lowest, rank))
            rank = min(lowest, rank)
        reached[receiver] = reaching[sender] = rank

    def remove(self, sender: bytes, receiver: bytes, rank: int) -> None:
        reached, reaching = self._outgoing.of(sender), self._incoming.of(receiver)
        assert reached is not None
        assert reaching is not None
        others = self._others.get(sender + receiver)
        if others is None:
            self._outgoing.unlink(sender, receiver)
            self._incoming.unlink(receiver, sender)
            return
        if reaching[sender] == rank:
            reached[receiver] = reaching[sender] = others.pop(0)
        else:
            del others[bisect_left(others, rank)]
        if not others:
            del self._others[sender + receiver]

    def ranks_along(self, agents: tuple[bytes, ...]) -> list[int]:
        """For each hop of a path, its oldest approved edge, or else its oldest held one."""
        return [(self._outgoing.of(sender) or {})[receiver] for sender, receiver in pairwise(agents)]

    def newest_ranks(self, sender: bytes, receiver: bytes) -> list[int]:
        """Of the edges that make one hop: the newest approved one and the newest held one, if it has them."""
        lowest = (self._outgoing.of(sender) or {})[receiver]
        others = self._others.get(sender + receiver, [])
        approved = bisect_left(others, HELD_RANK)
        return sorted({others[approved - 1] if approved else lowest, others[-1] if others else lowest})

    def ranks_touching(self, agent: bytes) -> Iterator[int]:
        for receiver, rank in (self._outgoing.of(agent) or {}).items():
            yield rank
            yield from self._others.get(agent + receiver, ())
        for sender, rank in (self._incoming.of(agent) or {}).items():
            yield rank
            # The other ranks come in with the sender.
            self._outgoing.of(sender)
            yield from self._others.get(sender + agent, ())

    def find(self, source: bytes, target: bytes, budget: int, below: int | None = None) -> Found:
        """A shortest path, over edges that rank `below` that if it is given."""
        if not (self._outgoing.of(source) and self._incoming.of(target)):
            return _NO_PATH
        ahead, behind = _Search(self._outgoing, source, below), _Search(self._incoming, target, below)
        cost = 0
        while ahead.next_cost and behind.next_cost:
            # Growing the cheaper side keeps a hub's neighbours out of most searches.
            near, far = (ahead, behind) if ahead.next_cost <= behind.next_cost else (behind, ahead)
            if cost + HOP_COST + near.next_cost > budget:
                return Found(None, cost)
            cost += HOP_COST + near.next_cost
            if met := near.grow() & far.levels[-1]:
                middle = min(met)
                return Found((*reversed(ahead.way_back(middle)), middle, *behind.way_back(middle)), cost)
            # Only now, since the level that meets the other side is often the widest.
            near.look_ahead()
        return Found((), cost)


class _Search:
    """One side of a breadth-first search from both ends."""

    __slots__ = ("_below", "_next", "_seen", "_side", "levels", "next_cost")

    def __init__(self, side: _Side, start: bytes, below: int | None) -> None:
        self._side = side
        self._below = below
        self._seen = {start}
        self.levels = [{start}]
        self._next = [side.adjacency[start]]
        # Zero once this side can go no further.
        self.next_cost = AGENT_COST + len(self._next[0])

    def grow(self) -> set[bytes]:
        below = self._below
        level: set[bytes] = set()
        if below is None:
            level.update(*self._next)
        else:
            level.update(other for edges in self._next for other, rank in edges.items() if rank < below)
        level -= self._seen
        self._seen |= level
        self.levels.append(level)
        return level

    def look_ahead(self) -> None:
        self._next = self._side.of_all(self.levels[-1])
        self.next_cost = AGENT_COST * len(self._next) + sum(map(len, self._next))

    def way_back(self, agent: bytes) -> list[bytes]:
        """From an agent of the last level to the start, leaving that agent out."""
        way = []
        for level in reversed(self.levels[:-1]):
            joined = level if len(level) == 1 else [each for each in level if self._joins(each, agent)]
            agent = min(joined)
            way.append(agent)
        return way

    def _joins(self, agent: bytes, other: bytes) -> bool:
        rank = self._side.adjacency.get(agent, {}).get(other)
        return rank is not None and (self._below is None or rank < self._below)
