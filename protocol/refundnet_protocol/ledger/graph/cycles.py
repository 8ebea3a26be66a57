"""Who has a live edge to whom, and the search for a path between two agents.

The indexes are rebuilt at each start, in another order than they grew in. So a search works on whole
levels, and breaks each tie by the lowest key: no result or cost depends on a dict's or a set's order.
"""

from bisect import insort
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

# An edge's rank is its sequence, plus this if it is held: so an approved edge always ranks before a held one.
HELD_RANK = 1 << 63
# A search's cost counts 1 for each edge that it looks at, and this for each agent, in step with their times.
AGENT_COST = 20

# agent -> neighbour -> the lowest rank among the live edges between them in that direction
_Adjacency = dict[bytes, dict[bytes, int]]


class Found(NamedTuple):
    # From the source to the target; empty if there is no path, and None if the search ran out of budget.
    agents: tuple[bytes, ...] | None
    cost: int


_NO_PATH = Found((), 0)


class Paths:
    def __init__(self) -> None:
        self._outgoing: _Adjacency = {}
        self._incoming: _Adjacency = {}
        # sender + receiver: the other ranks, in order. Most pairs have one edge, and no entry here.
        self._others: dict[bytes, list[int]] = {}

    def add(self, sender: bytes, receiver: bytes, rank: int) -> None:
        reached = self._outgoing.setdefault(sender, {})
        lowest = reached.get(receiver)
        if lowest is not None:
            insort(self._others.setdefault(sender + receiver, []), max(lowest, rank))
            rank = min(lowest, rank)
        reached[receiver] = self._incoming.setdefault(receiver, {})[sender] = rank

    def remove(self, sender: bytes, receiver: bytes, rank: int) -> None:
        others = self._others.get(sender + receiver)
        if others is None:
            _unlink(self._outgoing, sender, receiver)
            _unlink(self._incoming, receiver, sender)
            return
        if self._outgoing[sender][receiver] == rank:
            self._outgoing[sender][receiver] = self._incoming[receiver][sender] = others.pop(0)
        else:
            others.remove(rank)
        if not others:
            del self._others[sender + receiver]

    def ranks_along(self, agents: tuple[bytes, ...]) -> list[int]:
        """For each hop of a path, its oldest approved edge, or else its oldest held one."""
        return [self._outgoing[sender][receiver] for sender, receiver in pairwise(agents)]

    def ranks_touching(self, agent: bytes) -> Iterator[int]:
        for receiver, rank in self._outgoing.get(agent, {}).items():
            yield rank
            yield from self._others.get(agent + receiver, ())
        for sender, rank in self._incoming.get(agent, {}).items():
            yield rank
            yield from self._others.get(sender + agent, ())

    def find(
        self, source: bytes, target: bytes, budget: int, below: int | None = None, hops: int | None = None
    ) -> Found:
        """A shortest path, over edges that rank `below` that if it is given. It gives up after `hops`."""
        if source not in self._outgoing or target not in self._incoming:
            return _NO_PATH
        ahead, behind = _Search(self._outgoing, source, below), _Search(self._incoming, target, below)
        cost = 0
        while ahead.next_cost and behind.next_cost:
            # Growing the cheaper side keeps a hub's neighbours out of most searches.
            near, far = (ahead, behind) if ahead.next_cost <= behind.next_cost else (behind, ahead)
            if cost + near.next_cost > budget or len(ahead.levels) + len(behind.levels) - 2 == hops:
                return Found(None, cost)
            cost += near.next_cost
            if met := near.grow() & far.levels[-1]:
                middle = min(met)
                return Found((*reversed(ahead.way_back(middle)), middle, *behind.way_back(middle)), cost)
        return Found((), cost)


class _Search:
    """One side of a breadth-first search from both ends."""

    __slots__ = ("_adjacency", "_below", "_next", "_seen", "levels", "next_cost")

    def __init__(self, adjacency: _Adjacency, start: bytes, below: int | None) -> None:
        self._adjacency = adjacency
        self._below = below
        self._seen = {start}
        self.levels = [{start}]
        self._next = [adjacency[start]]
        # Zero once this side can go no further.
        self.next_cost = AGENT_COST + len(adjacency[start])

    def grow(self) -> set[bytes]:
        adjacency, below = self._adjacency, self._below
        level: set[bytes] = set()
        if below is None:
            level.update(*self._next)
        else:
            level.update(other for edges in self._next for other, rank in edges.items() if rank < below)
        level -= self._seen
        self._seen |= level
        self.levels.append(level)
        self._next = list(filter(None, map(adjacency.get, level)))
        self.next_cost = AGENT_COST * len(self._next) + sum(map(len, self._next))
        return level

    def way_back(self, agent: bytes) -> list[bytes]:
        """From an agent of the last level to the start, leaving that agent out."""
        way = []
        for level in reversed(self.levels[:-1]):
            joined = level if len(level) == 1 else [each for each in level if self._joins(each, agent)]
            agent = min(joined)
            way.append(agent)
        return way

    def _joins(self, agent: bytes, other: bytes) -> bool:
        rank = self._adjacency.get(agent, {}).get(other)
        return rank is not None and (self._below is None or rank < self._below)


def _unlink(adjacency: _Adjacency, agent: bytes, other: bytes) -> None:
    del adjacency[agent][other]
    if not adjacency[agent]:
        del adjacency[agent]
