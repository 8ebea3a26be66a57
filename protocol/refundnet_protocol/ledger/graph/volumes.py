"""The volume of one asset's refunds in each subgraph, which the liquidity bound limits.

The problem. A bound on each agent alone is evaded by spreading refunds over many keys. A bound on each
connected component goes too far the other way: one tiny refund would join strangers, and a breach would then
halt them all.

The idea. Two agents are linked only when the refunds between them, both ways added, reach a share of the
bound. A subgraph is a set of agents joined by links, and its volume is the sum of the refunds that touch any
member, each counted once. A named subgraph has its members from the policy or from a sponsor, and its volume
is what they sent. Links break as refunds age out, so subgraphs are not stored. Each agent keeps running
totals, and a subgraph is found by walking the links when it is needed. Most agents have no link, and their
volume is one total.

The invariant. Each agent's totals are the sums of its counted refunds: those that are approved, in the
bound's window and not excused. A link is recorded at both of its ends or at neither. An agent's refunds from
before the last start are read from the backlog when it is first asked for, and no answer depends on when that
happens.
"""

from array import array
from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from refundnet_protocol.fields import WHOLE_PPM
from refundnet_protocol.ledger.graph.backlog import NO_BACKLOG, Backlog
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
        self.sent_edges = array("q")
        self.received_edges = array("q")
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
        self._asset = asset.name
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
        self.start_from(NO_BACKLOG, 0, frozenset())

    def start_from(self, backlog: Backlog, first_sequence: int, excused: frozenset[int]) -> None:
        self._backlog, self._first_sequence, self._excused = backlog, first_sequence, excused
        # The agents whose edges have been read from the backlog. The second set has every agent with an edge
        # there, and is built only when `agents` needs it.
        self._taken_in: set[bytes] = set()
        self._in_backlog: set[bytes] | None = None
        for agent, joined in self._named_by_member.items():
            sent = sum(map(backlog.amounts.__getitem__, self._counted(backlog.senders.places_of(agent))))
            for named in joined:
                self.named_volumes[named.name] += sent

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
        sequence, sender, receiver, amount = edge.sequence, edge.sender, edge.receiver, edge.amount
        members = self._members
        (members.get(sender) or self._admit(sender)).sent_edges.append(sequence)
        if receiver is not None:
            (members.get(receiver) or self._admit(receiver)).received_edges.append(sequence)
        self._count(sender, receiver, amount)

    def remove(self, edge: Edge) -> None:
        """An edge leaves when it is excused or ages out, whichever comes first."""
        if not _take(self._member(edge.sender).sent_edges, edge.sequence):
            return
        if edge.receiver is not None:
            _take(self._member(edge.receiver).received_edges, edge.sequence)
        self._count(edge.sender, edge.receiver, -edge.amount)
        for agent in (edge.sender, edge.receiver):
            if agent is not None and not self._members[agent].touching:
                del self._members[agent]

    def agents(self) -> list[bytes]:
        """Everyone whom a counted refund touches, in no fixed order."""
        if self._in_backlog is None:
            backlog = self._backlog
            places = list(self._counted(range(len(backlog.sequences))))
            ends = (map(column.agent_at, places) for column in (backlog.senders, backlog.receivers))
            self._in_backlog = set[bytes]().union(*ends)
        return list((self._in_backlog - self._taken_in).union(self._members))

    def subgraph(self, agent: bytes) -> Subgraph:
        member = self._member(agent)
        if not member.links:
            return Subgraph(frozenset((agent,)), member.touching)
        members, unvisited = {agent}, [agent]
        while unvisited:
            fresh = self._member(unvisited.pop()).links - members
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
        one = self._members.get(sender) or self._member(sender)
        other = self._members.get(receiver) or self._member(receiver)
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
        if self._link_units and between + amount >= self._link_units:
            return our_volume + their_volume - shared + amount, our_volume, their_volume
        return max(our_volume, their_volume) + amount, our_volume, their_volume

    def named_of(self, agent: bytes) -> Sequence[Named]:
        return self._named_by_member.get(agent, ())

    def sent_by(self, agent: bytes) -> int:
        return self._member(agent).sent

    def sent_from(self, agents: Iterable[bytes]) -> list[int]:
        """The sequences of the counted refunds that these agents sent, in order."""
        return sorted(sequence for member in map(self._member, agents) for sequence in member.sent_edges)

    def touching(self, agents: Iterable[bytes]) -> list[int]:
        """The sequences of the counted refunds that touch any of these agents, in order."""
        found: set[int] = set()
        for member in map(self._member, agents):
            found.update(member.sent_edges, member.received_edges)
        return sorted(found)

    def _member(self, agent: bytes) -> _Member:
        """The result must not be changed: all agents without a counted refund share one empty record."""
        return self._members.get(agent) or self._take_in(agent) or _NOBODY

    def _admit(self, agent: bytes) -> _Member:
        member = self._members[agent] = self._take_in(agent) or _Member()
        return member

    def _take_in(self, agent: bytes) -> _Member | None:
        """The agent's own side of its edges in the backlog, the first time that it is asked for."""
        backlog = self._backlog
        sent, received = backlog.senders.places_of(agent), backlog.receivers.places_of(agent)
        if not (sent or received) or agent in self._taken_in:
            return None
        self._taken_in.add(agent)
        member, sequences, amounts = _Member(), backlog.sequences, backlog.amounts
        between = member.between
        for at in self._counted(sent):
            member.sent_edges.append(sequences[at])
            member.sent += amounts[at]
            if (other := backlog.receivers.agent_at(at)) != agent:
                between[other] = between[other] + amounts[at] if other in between else amounts[at]
        member.touching = member.sent
        for at in self._counted(received):
            if (other := backlog.senders.agent_at(at)) != agent:
                member.received_edges.append(sequences[at])
                member.touching += amounts[at]
                between[other] = between[other] + amounts[at] if other in between else amounts[at]
        if not member.touching:
            return None
        if self._link_units and member.touching >= self._link_units:
            member.links = {other for other, total in between.items() if total >= self._link_units}
        self._members[agent] = member
        return member

    def _counted(self, places: Iterable[int]) -> Iterator[int]:
        sequences, assets = self._backlog.sequences, self._backlog.assets
        asset, first, excused = self._asset, self._first_sequence, self._excused
        return (
            at
            for at in places
            if assets[at] == asset and sequences[at] >= first and sequences[at] not in excused
        )

    def _between(self, these: Collection[bytes], those: Collection[bytes]) -> int:
        total = 0
        for agent in these:
            between = self._member(agent).between
            if len(those) < len(between):
                total += sum(between.get(other, 0) for other in those)
            else:
                total += sum(amount for other, amount in between.items() if other in those)
        return total

    def _count(self, sender: bytes, receiver: bytes | None, change: int) -> None:
        one = self._members[sender]
        one.sent += change
        one.touching += change
        assert 0 <= one.sent <= one.touching, "only a counted refund is taken out of the totals"
        if self.named:
            for named in self.named_of(sender):
                self.named_volumes[named.name] += change
        if receiver is None:
            return
        other = self._members[receiver]
        other.touching += change
        total = other.between.get(sender, 0) + change
        if total:
            one.between[receiver] = other.between[sender] = total
        else:
            del one.between[receiver], other.between[sender]
        if self._link_units and total >= self._link_units:
            one.link(receiver)
            other.link(sender)
        elif receiver in one.links:
            one.links -= {receiver}
            other.links -= {sender}


def _take(sequences: "array[int]", sequence: int) -> bool:
    at = bisect_left(sequences, sequence)
    if at == len(sequences) or sequences[at] != sequence:
        return False
    del sequences[at]
    return True
