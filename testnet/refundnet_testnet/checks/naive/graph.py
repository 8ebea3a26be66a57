"""Paths, subgraphs and volumes, worked out from the list of refunds each time they are asked for."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

from refundnet_protocol.fields import WHOLE_PPM
from refundnet_protocol.policy import Policy
from refundnet_testnet.checks.naive.facts import Edge


class Group(NamedTuple):
    """A named subgraph, in one asset."""

    name: str
    members: Collection[bytes]
    bound: int


class Breach(NamedTuple):
    halted: frozenset[bytes]
    reviewed: tuple[Edge, ...]
    named: frozenset[tuple[str, str]]


class Graph:
    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self.clock_ms = 0
        # By agent, the last sponsor to admit it.
        self.sponsors: dict[bytes, bytes] = {}
        # Each agent's refunds, sent and received. The only index: it keeps a long run affordable.
        self._edges: defaultdict[bytes | None, list[Edge]] = defaultdict(list)

    def add(self, edge: Edge) -> None:
        for agent in (edge.sender, edge.receiver):
            self._edges[agent].append(edge)

    def remove(self, edge: Edge) -> None:
        for agent in (edge.sender, edge.receiver):
            self._edges[agent].remove(edge)

    def is_live(self, edge: Edge) -> bool:
        is_young = self.clock_ms - edge.entry.clock_ms < self.policy.cycle_window_ms
        return edge.held or (is_young and not edge.left_cycle_window)

    def counts(self, edge: Edge) -> bool:
        is_young = self.clock_ms - edge.entry.clock_ms < self.policy.bound_window_ms
        return is_young and not (edge.left_bound_window or edge.held or edge.excused)

    def change_policy(self, policy: Policy, approved: Iterable[Edge]) -> None:
        for edge in approved:
            edge.left_cycle_window, edge.left_bound_window = not self.is_live(edge), not self.counts(edge)
        self.policy = policy

    def distance(self, source: bytes, target: bytes, usable: Callable[[Edge], bool]) -> int | None:
        """The fewest live and usable edges that lead from one agent to the other."""
        distances, queue = {source: 0}, [source]
        for agent in queue:
            for edge in self._edges[agent]:
                onward = edge.receiver if edge.sender == agent else None
                if onward and onward not in distances and self.is_live(edge) and usable(edge):
                    distances[onward] = distances[agent] + 1
                    queue.append(onward)
        return distances.get(target)

    def bound(self, asset: str) -> int | None:
        return next((each.bound for each in self.policy.assets if each.name == asset), None)

    def counted(self, agents: Iterable[bytes], asset: str) -> list[Edge]:
        """The refunds that touch any of these agents and count toward a bound, each once."""
        touching = dict.fromkeys(edge for agent in agents for edge in self._edges[agent])
        return [edge for edge in touching if edge.asset == asset and self.counts(edge)]

    def subgraph(self, agent: bytes, asset: str) -> list[bytes]:
        members, bound = [agent], self.bound(asset)
        if bound is None:
            return members
        for member in members:
            between: Counter[bytes | None] = Counter()
            for edge in self.counted([member], asset):
                between[edge.receiver if edge.sender == member else edge.sender] += edge.amount
            for other, total in between.items():
                if other and other not in members and total * WHOLE_PPM >= bound * self.policy.link_share_ppm:
                    members.append(other)
        return members

    def volume(self, members: Iterable[bytes], asset: str) -> int:
        return sum(edge.amount for edge in self.counted(members, asset))

    def peak(self, edge: Edge) -> int:
        """The higher volume of the subgraphs at this edge's two ends."""
        ends = [agent for agent in (edge.sender, edge.receiver) if agent]
        return max(self.volume(self.subgraph(agent, edge.asset), edge.asset) for agent in ends)

    def groups(self, agent: bytes, asset: str) -> list[Group]:
        groups = []
        for named in self.policy.named_subgraphs:
            bound = dict(named.bounds).get(asset)
            if bound and (agent in named.members or self.sponsors.get(agent, b"") == named.sponsor):
                admitted = [each for each, sponsor in self.sponsors.items() if sponsor == named.sponsor]
                groups.append(Group(named.name, {*named.members, *admitted}, bound))
        return groups

    def sent(self, group: Group, asset: str) -> list[Edge]:
        return [edge for edge in self.counted(sorted(group.members), asset) if edge.sender in group.members]

    def peak_with(self, edge: Edge) -> int:
        self.add(edge)
        peak = self.peak(edge)
        self.remove(edge)
        return peak

    def breach(self, edge: Edge) -> Breach | None:
        """What approving this refund would breach, if anything."""
        asset, bound = edge.asset, self.bound(edge.asset)
        halted: set[bytes] = set()
        if bound is not None and self.peak_with(edge) > bound:
            ours, theirs = (self.subgraph(end or edge.sender, asset) for end in (edge.sender, edge.receiver))
            their_volume = self.volume(theirs, asset)
            halted.update(theirs if their_volume > max(self.volume(ours, asset), bound // 2) else ours)
        reviewed, named = self.counted(sorted(halted), asset), set()
        for group in self.groups(edge.sender, asset):
            sent = self.sent(group, asset)
            if sum(each.amount for each in sent) + edge.amount > group.bound:
                halted.update(_biggest_senders([*sent, edge]))
                reviewed += sent
                named.add((group.name, asset))
        return Breach(frozenset(halted), tuple(dict.fromkeys(reviewed)), frozenset(named)) if halted else None


def _biggest_senders(edges: list[Edge]) -> list[bytes]:
    sent: Counter[bytes] = Counter()
    for edge in edges:
        sent[edge.sender] += edge.amount
    ranked = sorted(sent, key=lambda sender: (-sent[sender], sender))
    while 2 * sum(sent[sender] for sender in ranked[:-1]) >= sent.total():
        ranked.pop()
    return ranked
