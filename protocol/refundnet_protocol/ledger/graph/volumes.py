"""One asset's refunds that count toward a bound: links, subgraphs and their volumes."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from refundnet_protocol.fields import WHOLE_PPM
from refundnet_protocol.ledger.graph.edge import Edge
from refundnet_protocol.policy import Asset, Policy


class Subgraph(NamedTuple):
    members: frozenset[bytes]
    volume: int


class Named(NamedTuple):
    name: str
    members: tuple[bytes, ...]
    bound: int


class _Member:
    __slots__ = ("between", "edges", "links", "sent", "touching")

    def __init__(self) -> None:
        self.edges: dict[int, Edge] = {}
        self.touching = 0
        self.sent = 0
        # By counterpart: the refunds both ways, added.
        self.between: dict[bytes, int] = {}
        self.links: set[bytes] = set()


class Volumes:
    def __init__(self, policy: Policy, asset: Asset) -> None:
        self.bound = asset.bound
        # Rounded up and at least one unit: a link is above zero, and reaches its share of the bound.
        self._link_units = asset.bound and max(1, -(-asset.bound * policy.link_share_ppm // WHOLE_PPM))
        self._members: dict[bytes, _Member] = {}
        self.named = [
            Named(named.name, named.members, bound)
            for named in policy.named_subgraphs
            for name, bound in named.bounds
            if name == asset.name
        ]
        self.named_volumes = {named.name: 0 for named in self.named}
        self._named_by_member: dict[bytes, list[Named]] = {}
        for named in self.named:
            for member in named.members:
                self._named_by_member.setdefault(member, []).append(named)

    def add(self, edge: Edge) -> None:
        for agent in _ends(edge):
            if agent not in self._members:
                self._members[agent] = _Member()
            self._members[agent].edges[edge.sequence] = edge
        self._count(edge, edge.amount)

    def remove(self, edge: Edge) -> None:
        """An edge leaves when it is excused or ages out, whichever comes first."""
        if not self.counts(edge):
            return
        self._count(edge, -edge.amount)
        for agent in _ends(edge):
            del self._members[agent].edges[edge.sequence]
            if not self._members[agent].edges:
                del self._members[agent]

    def counts(self, edge: Edge) -> bool:
        return edge.sender in self._members and edge.sequence in self._members[edge.sender].edges

    def agents(self) -> list[bytes]:
        """Everyone whom a counted refund touches, in key order."""
        return sorted(self._members)

    def subgraph(self, agent: bytes) -> Subgraph:
        member = self._members.get(agent)
        if member is None or not member.links:
            return Subgraph(frozenset((agent,)), member.touching if member else 0)
        members, unvisited = {agent}, [agent]
        while unvisited:
            fresh = self._members[unvisited.pop()].links - members
            members |= fresh
            unvisited.extend(fresh)
        touching = sum(self._members[each].touching for each in members)
        # A refund between two members touches both, and is counted once.
        return Subgraph(frozenset(members), touching - self._between(members, members) // 2)

    def peak_with(self, sender: bytes, receiver: bytes | None, amount: int) -> tuple[int, Subgraph, Subgraph]:
        """The highest volume that a refund would leave, and its two ends' subgraphs as they stand."""
        ours = self.subgraph(sender)
        if receiver is None or receiver in ours.members:
            return ours.volume + amount, ours, ours
        theirs = self.subgraph(receiver)
        if self._is_link(self._between((sender,), (receiver,)) + amount):
            joined = ours.volume + theirs.volume - self._between(ours.members, theirs.members)
            return joined + amount, ours, theirs
        return max(ours.volume, theirs.volume) + amount, ours, theirs

    def named_of(self, agent: bytes) -> list[Named]:
        return self._named_by_member.get(agent, [])

    def sent_by(self, agent: bytes) -> int:
        return self._members[agent].sent if agent in self._members else 0

    def touching(self, agents: Iterable[bytes]) -> list[Edge]:
        """The counted refunds that touch any of these agents, oldest first."""
        found: dict[int, Edge] = {}
        for agent in agents:
            if agent in self._members:
                found.update(self._members[agent].edges)
        return sorted(found.values())

    def _is_link(self, between: int) -> bool:
        return self._link_units is not None and between >= self._link_units

    def _between(self, these: Collection[bytes], those: Collection[bytes]) -> int:
        total = 0
        for agent in these:
            between = self._members[agent].between if agent in self._members else {}
            if len(those) < len(between):
                total += sum(between.get(other, 0) for other in those)
            else:
                total += sum(amount for other, amount in between.items() if other in those)
        return total

    def _count(self, edge: Edge, change: int) -> None:
        self._members[edge.sender].sent += change
        for named in self.named_of(edge.sender):
            self.named_volumes[named.name] += change
        for agent in _ends(edge):
            self._members[agent].touching += change
        if edge.receiver is None:
            return
        total = self._members[edge.sender].between.get(edge.receiver, 0) + change
        linked = self._is_link(total)
        for agent, other in ((edge.sender, edge.receiver), (edge.receiver, edge.sender)):
            member = self._members[agent]
            if total:
                member.between[other] = total
            else:
                del member.between[other]
            if linked:
                member.links.add(other)
            else:
                member.links.discard(other)


def _ends(edge: Edge) -> tuple[bytes, ...]:
    return (edge.sender,) if edge.receiver is None else (edge.sender, edge.receiver)
