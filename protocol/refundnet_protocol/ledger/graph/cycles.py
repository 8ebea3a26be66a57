"""Who has a live edge to whom, and the search for a path between two agents.

The indexes are rebuilt at each start, in another order than they grew in. So a search works on whole
levels, and breaks each tie by the lowest key: no result depends on a dict's or a set's order.
"""

from collections.abc import Callable
from itertools import pairwise

from refundnet_protocol.ledger.graph.edge import Edge

# agent -> neighbour -> the live edges between them in that direction, oldest first
_Adjacency = dict[bytes, dict[bytes, list[Edge]]]
_Usable = Callable[[Edge], bool]


class Paths:
    def __init__(self) -> None:
        self.outgoing: _Adjacency = {}
        self.incoming: _Adjacency = {}

    def add(self, edge: Edge) -> None:
        if edge.receiver is None:
            return
        between = self.outgoing.setdefault(edge.sender, {}).setdefault(edge.receiver, [])
        self.incoming.setdefault(edge.receiver, {})[edge.sender] = between
        between.append(edge)

    def remove(self, edge: Edge) -> None:
        if edge.receiver is None:
            return
        between = self.outgoing[edge.sender][edge.receiver]
        between.remove(edge)
        if not between:
            _unlink(self.outgoing, edge.sender, edge.receiver)
            _unlink(self.incoming, edge.receiver, edge.sender)

    def find(self, source: bytes, target: bytes, usable: _Usable | None = None) -> tuple[Edge, ...]:
        """A shortest path of usable edges, the oldest on each hop, or () if there is none."""
        if source not in self.outgoing or target not in self.incoming:
            return ()
        ahead, behind = _Search(self.outgoing, source, usable), _Search(self.incoming, target, usable)
        while ahead.levels[-1] and behind.levels[-1]:
            # Growing the cheaper side keeps a hub's neighbours out of most searches.
            near, far = (ahead, behind) if ahead.next_cost <= behind.next_cost else (behind, ahead)
            if met := near.grow() & far.levels[-1]:
                middle = min(met)
                agents = [*reversed(ahead.way_back(middle)), middle, *behind.way_back(middle)]
                return tuple(
                    min(filter(usable, self.outgoing[sender][receiver]))
                    for sender, receiver in pairwise(agents)
                )
        return ()


class _Search:
    """One side of a breadth-first search from both ends."""

    def __init__(self, adjacency: _Adjacency, start: bytes, usable: _Usable | None) -> None:
        self._adjacency = adjacency
        self._usable = usable
        self._seen = {start}
        self.levels = [{start}]
        self.next_cost = len(adjacency[start])

    def grow(self) -> set[bytes]:
        adjacency, usable = self._adjacency, self._usable
        level: set[bytes] = set()
        for agent in self.levels[-1]:
            if agent not in adjacency:
                continue
            if usable is None:
                level.update(adjacency[agent])
            else:
                level.update(other for other, edges in adjacency[agent].items() if any(map(usable, edges)))
        level -= self._seen
        self._seen |= level
        self.levels.append(level)
        self.next_cost = sum(len(adjacency[agent]) for agent in level if agent in adjacency)
        return level

    def way_back(self, agent: bytes) -> list[bytes]:
        """From an agent of the last level to the start, leaving that agent out."""
        way = []
        for level in reversed(self.levels[:-1]):
            agent = min(earlier for earlier in level if self._joins(earlier, agent))
            way.append(agent)
        return way

    def _joins(self, agent: bytes, other: bytes) -> bool:
        edges = self._adjacency.get(agent, {}).get(other)
        return edges is not None and (self._usable is None or any(map(self._usable, edges)))


def _unlink(adjacency: _Adjacency, agent: bytes, other: bytes) -> None:
    del adjacency[agent][other]
    if not adjacency[agent]:
        del adjacency[agent]
