"""Paths, subgraphs and volumes, worked out from the list of refunds each time they are asked for."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Collection, Iterable
from itertools import takewhile
from typing import NamedTuple

from refundnet_protocol.fields import WHOLE_PPM
from refundnet_protocol.policy import Policy
from refundnet_testnet.checks.naive.facts import Edge
from refundnet_testnet.checks.naive.sponsors import Sponsorships, listed_bound


class Group(NamedTuple):
    """A named subgraph, in one asset."""

    name: str
    members: Collection[bytes]
    bound: int
    sponsor: bytes | None


class Breach(NamedTuple):
    halted: frozenset[bytes]
    reviewed: tuple[Edge, ...]
    named: frozenset[tuple[str, str]]


class Graph:
    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self.clock_ms = 0
        # Whether edges that are old enough to leave a window have had to wait for the next commit.
        self.is_behind = False
        # The approved refunds that have not left each window, oldest first.
        self._in_cycle_window, self._in_bound_window = deque[Edge](), deque[Edge]()
        # By agent, the last sponsor to admit it.
        self.sponsors: dict[bytes, bytes] = {}
        self.sponsorships = Sponsorships()
        # The (agent, asset) pairs that had a bound of their own when `sever_newly_apart` last looked.
        self._apart = self._own_bounded()
        # Each agent's refunds, sent and received. The only index: it keeps a long run affordable.
        self._edges: defaultdict[bytes | None, list[Edge]] = defaultdict(list)

    def add(self, edge: Edge) -> None:
        for agent in (edge.sender, edge.receiver):
            self._edges[agent].append(edge)

    def remove(self, edge: Edge) -> None:
        for agent in (edge.sender, edge.receiver):
            self._edges[agent].remove(edge)

    def approve(self, edge: Edge) -> None:
        self.add(edge)
        self._in_bound_window.append(edge)
        # Edges leave in order, so even a window of zero holds one that comes behind older ones.
        if self.policy.cycle_window_ms or self.is_behind:
            self._in_cycle_window.append(edge)
        else:
            edge.left_cycle_window = True

    def age(self, most: int | None) -> None:
        """Let the oldest edges leave each window, up to this many."""
        self.is_behind = False
        for edge in self._leaving(self._in_cycle_window, self.policy.cycle_window_ms, most):
            edge.left_cycle_window = True
        for edge in self._leaving(self._in_bound_window, self.policy.bound_window_ms, most):
            edge.left_bound_window = True

    def _leaving(self, edges: deque[Edge], window_ms: int, most: int | None) -> list[Edge]:
        old = list(takewhile(lambda edge: self.clock_ms - edge.entry.clock_ms >= window_ms, edges))
        self.is_behind |= most is not None and len(old) > most
        return [edges.popleft() for _ in old[:most]]

    def is_live(self, edge: Edge) -> bool:
        return edge.held or not edge.left_cycle_window

    def counts(self, edge: Edge) -> bool:
        return not (edge.left_bound_window or edge.held or edge.excused)

    def change_policy(self, policy: Policy) -> None:
        for agent, asset in list(self.sponsorships.ruled):
            if listed_bound(policy, agent, asset) not in (0, listed_bound(self.policy, agent, asset)):
                del self.sponsorships.ruled[agent, asset]
        self.policy = policy
        self.sever_newly_apart()

    def sponsors_since(self, agent: bytes, sequence: int) -> set[bytes]:
        return self.sponsorships.since(agent, sequence)

    def own_bound(self, agent: bytes | None, asset: str) -> int | None:
        return self.sponsorships.own_bound(self.policy, agent, asset) if agent else None

    def sever_newly_apart(self) -> None:
        """Call it after anything that may give or end an own bound."""
        was_apart, self._apart = self._apart, self._own_bounded()
        for agent, asset in self._apart - was_apart:
            for edge in self._edges[agent]:
                edge.severed |= edge.asset == asset

    def _own_bounded(self) -> set[tuple[bytes, str]]:
        listed = [(each.agent, bound.asset) for each in self.policy.agent_bounds for bound in each.bounds]
        candidates = (*listed, *self.sponsorships.granted, *self.sponsorships.ruled)
        return {(agent, asset) for agent, asset in candidates if self.own_bound(agent, asset)}

    def live(self, agent: bytes | None, asset: str) -> list[Edge]:
        """The agent's refunds in one asset, sent and received, that count for loops."""
        return [edge for edge in self._edges[agent] if edge.asset == asset and self.is_live(edge)]

    def allowance(self, agent: bytes, asset: str) -> int:
        plain = sum(each.loop_allowance for each in self.policy.assets if each.name == asset)
        own, bound = self.own_bound(agent, asset), self.bound(asset)
        return plain * own // bound if own and bound else plain

    def charge(self, edge: Edge) -> int:
        """What this refund costs if it closes a loop."""
        received = sum(
            each.amount for each in self.live(edge.sender, edge.asset) if each.sender != edge.sender
        )
        sent = sum(
            each.amount for each in self.live(edge.receiver, edge.asset) if each.sender == edge.receiver
        )
        return min(edge.amount, received, sent)

    def charged(self, agent: bytes, asset: str) -> int:
        return sum(edge.loop_charge or 0 for edge in self.live(agent, asset) if edge.sender == agent)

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
        touching = dict.fromkeys(
            edge
            for agent in agents
            for edge in self._edges[agent]
            if edge.sender == agent or not (edge.sender_only or (agent, asset) in self._apart)
        )
        return [edge for edge in touching if edge.asset == asset and self.counts(edge)]

    def subgraph(self, agent: bytes, asset: str) -> list[bytes]:
        members, bound = [agent], self.bound(asset)
        if bound is None:
            return members
        for member in members:
            between: Counter[bytes | None] = Counter()
            for edge in self.counted([member], asset):
                if not (edge.sender_only or edge.severed):
                    between[edge.receiver if edge.sender == member else edge.sender] += edge.amount
            for other, total in between.items():
                if other and other not in members and total * WHOLE_PPM >= bound * self.policy.link_share_ppm:
                    members.append(other)
        return members

    def volume(self, members: Iterable[bytes], asset: str) -> int:
        return sum(edge.amount for edge in self.counted(members, asset))

    def ends(self, edge: Edge) -> list[bytes]:
        """The agents whose volumes it counts toward."""
        return [edge.sender] if edge.sender_only or not edge.receiver else [edge.sender, edge.receiver]

    def limit(self, edge: Edge) -> int | None:
        """The bound on the subgraphs at those ends."""
        return self.own_bound(edge.sender, edge.asset) or self.bound(edge.asset)

    def peak(self, edge: Edge) -> int:
        """The higher volume of the subgraphs at this edge's ends."""
        return max(self.volume(self.subgraph(agent, edge.asset), edge.asset) for agent in self.ends(edge))

    def groups(self, edge: Edge) -> list[Group]:
        """The named subgraphs that this refund counts in."""
        groups = []
        for named in self.policy.named_subgraphs:
            agents = [each for each in self.sponsors if self.sponsorships.present(each) == named.sponsor]
            members = agents if named.sponsor else named.members
            group = Group(named.name, members, dict(named.bounds).get(edge.asset, 0), named.sponsor)
            if group.bound and self._counts_in(edge, group):
                groups.append(group)
        return groups

    def _counts_in(self, edge: Edge, group: Group) -> bool:
        if group.sponsor is None:
            return edge.sender in group.members
        if edge.sponsors is None:
            return self.sponsorships.legacy.get(edge.sender) == group.sponsor
        return group.sponsor in edge.sponsors

    def sent(self, group: Group, asset: str) -> list[Edge]:
        senders = sorted(self.sponsors if group.sponsor else group.members)
        return [edge for edge in self.counted(senders, asset) if self._counts_in(edge, group)]

    def peak_with(self, edge: Edge) -> int:
        self.add(edge)
        peak = self.peak(edge)
        self.remove(edge)
        return peak

    def breach(self, edge: Edge) -> Breach | None:
        """What approving this refund would breach, if anything, and whom that points to."""
        asset, bound = edge.asset, self.limit(edge)
        halted: set[bytes] = set()
        if bound is not None and self.peak_with(edge) > bound:
            ours, theirs = (self.subgraph(end, asset) for end in (edge.sender, self.ends(edge)[-1]))
            their_volume = self.volume(theirs, asset)
            halted.update(theirs if their_volume > max(self.volume(ours, asset), bound // 2) else ours)
        passes_own = bool(halted and self.own_bound(edge.sender, asset))
        reviewed, named = self.counted(sorted(halted), asset), set()
        for group in self.groups(edge):
            sent = self.sent(group, asset)
            if sum(each.amount for each in sent) + edge.amount > group.bound:
                in_reach = [each for each in sent if each.sender in (*group.members, edge.sender)]
                halted.update(() if passes_own else _biggest_senders([*in_reach, edge]))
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
