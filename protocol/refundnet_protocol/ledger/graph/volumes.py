"""One asset's refunds that count toward a bound: links, subgraphs and their volumes."""

from bisect import bisect_left
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from refundnet_protocol.fields import WHOLE_PPM
from refundnet_protocol.ledger.graph.edge import Edge
from refundnet_protocol.policy import Asset, Policy

_NO_LINKS = frozenset[bytes]()


class Subgraph(NamedTuple):
    members: frozenset[bytes]
    volume: int


class Named(NamedTuple):
    name: str
    # Listed in the policy, or admitted by its sponsor.
    members: set[bytes]
    bound: int


class _Member:
    __slots__ = ("between", "links", "received_edges", "sent", "sent_edges", "touching")

    def __init__(self) -> None:
        # Sequences, in order.
        self.sent_edges: list[int] = []
        self.received_edges: list[int] = []
        self.touching = 0
        self.sent = 0
        # By counterpart: the refunds both ways, added.
        self.between: dict[bytes, int] = {}
        # Few agents have any, and an empty set of its own would be a third of each one's memory.
        self.links: frozenset[bytes] | set[bytes] = _NO_LINKS

    def link(self, other: bytes) -> None:
        if isinstance(self.links, frozenset):
            self.links = set()
        self.links.add(other)


_NOBODY = _Member()


class Volumes:
    def __init__(self, policy: Policy, asset: Asset) -> None:
        self.bound = asset.bound
        # Rounded up and at least one unit: a link is above zero, and reaches its share of the bound.
        self._link_units = asset.bound and max(1, -(-asset.bound * policy.link_share_ppm // WHOLE_PPM))
        self._members: dict[bytes, _Member] = {}
        self.named: list[Named] = []
        self._named_by_member: dict[bytes, list[Named]] = {}
        self._named_by_sponsor: dict[bytes, Named] = {}
        for listed in policy.named_subgraphs:
            if bound := dict(listed.bounds).get(asset.name):
                named = Named(listed.name, set(listed.members), bound)
                self.named.append(named)
                if listed.sponsor is not None:
                    self._named_by_sponsor[listed.sponsor] = named
                for member in listed.members:
                    self._named_by_member.setdefault(member, []).append(named)
        self.named_volumes = {named.name: 0 for named in self.named}

    @property
    def has_sponsors(self) -> bool:
        return bool(self._named_by_sponsor)

    def set_sponsor(self, agent: bytes, sponsor: bytes, former: bytes | None = None) -> None:
        """What the agent has sent goes with it from one sponsor's subgraph to the other's."""
        if former is not None and (left := self._named_by_sponsor.get(former)):
            left.members.remove(agent)
            self._named_by_member[agent] = [each for each in self.named_of(agent) if each is not left]
            self.named_volumes[left.name] -= self.sent_by(agent)
        if joined := self._named_by_sponsor.get(sponsor):
            joined.members.add(agent)
            self._named_by_member.setdefault(agent, []).append(joined)
            self.named_volumes[joined.name] += self.sent_by(agent)

    def add(self, edge: Edge) -> None:
        members = self._members
        (members.get(edge.sender) or self._admit(edge.sender)).sent_edges.append(edge.sequence)
        if edge.receiver is not None:
            (members.get(edge.receiver) or self._admit(edge.receiver)).received_edges.append(edge.sequence)
        self._count(edge, edge.amount)

    def remove(self, edge: Edge) -> None:
        """An edge leaves when it is excused or ages out, whichever comes first."""
        sender = self._members.get(edge.sender)
        if sender is None or not _take(sender.sent_edges, edge.sequence):
            return
        if edge.receiver is not None:
            _take(self._members[edge.receiver].received_edges, edge.sequence)
        self._count(edge, -edge.amount)
        for agent in (edge.sender, edge.receiver):
            if agent is not None and not self._members[agent].touching:
                del self._members[agent]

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

    def peak_with(self, sender: bytes, receiver: bytes | None, amount: int) -> tuple[int, int, int]:
        """The highest volume that a refund would leave, and its two ends' volumes as they stand."""
        if receiver is None:
            volume = self.subgraph(sender).volume
            return volume + amount, volume, volume
        one, other = self._members.get(sender, _NOBODY), self._members.get(receiver, _NOBODY)
        between = other.between.get(sender, 0)
        if one.links or other.links:
            ours = self.subgraph(sender)
            if receiver in ours.members:
                return ours.volume + amount, ours.volume, ours.volume
            theirs = self.subgraph(receiver)
            our_volume, their_volume = ours.volume, theirs.volume
            shared = self._between(ours.members, theirs.members)
        else:
            our_volume, their_volume, shared = one.touching, other.touching, between
        if self._is_link(between + amount):
            return our_volume + their_volume - shared + amount, our_volume, their_volume
        return max(our_volume, their_volume) + amount, our_volume, their_volume

    def named_of(self, agent: bytes) -> Sequence[Named]:
        return self._named_by_member.get(agent, ())

    def sent_by(self, agent: bytes) -> int:
        return self._members[agent].sent if agent in self._members else 0

    def sent_from(self, agents: Iterable[bytes]) -> list[int]:
        """The sequences of the counted refunds that these agents sent, in order."""
        members = filter(None, map(self._members.get, agents))
        return sorted(sequence for member in members for sequence in member.sent_edges)

    def touching(self, agents: Iterable[bytes]) -> list[int]:
        """The sequences of the counted refunds that touch any of these agents, in order."""
        found: set[int] = set()
        for member in filter(None, map(self._members.get, agents)):
            found.update(member.sent_edges, member.received_edges)
        return sorted(found)

    def _admit(self, agent: bytes) -> _Member:
        member = self._members[agent] = _Member()
        return member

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
        sender = self._members[edge.sender]
        sender.sent += change
        sender.touching += change
        for named in self._named_by_member.get(edge.sender, ()):
            self.named_volumes[named.name] += change
        if edge.receiver is None:
            return
        receiver = self._members[edge.receiver]
        receiver.touching += change
        total = sender.between.get(edge.receiver, 0) + change
        if total:
            sender.between[edge.receiver] = receiver.between[edge.sender] = total
        else:
            del sender.between[edge.receiver], receiver.between[edge.sender]
        if self._is_link(total):
            sender.link(edge.receiver)
            receiver.link(edge.sender)
        elif edge.receiver in sender.links:
            sender.links -= {edge.receiver}
            receiver.links -= {edge.sender}


def _take(sequences: list[int], sequence: int) -> bool:
    at = bisect_left(sequences, sequence)
    if sequences[at : at + 1] != [sequence]:
        return False
    del sequences[at]
    return True
