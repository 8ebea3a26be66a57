"""The volume of one asset's refunds in each subgraph, which the liquidity bound limits.

The problem. A bound on each agent alone is evaded by spreading refunds over many keys. A bound on each
connected component goes too far the other way: one tiny refund would join strangers, and a breach would then
halt them all.

The idea. Two agents are linked only when the refunds between them, both ways added, reach a share of the
bound. A subgraph is a set of agents joined by links, and its volume is the sum of the refunds that touch any
member, each counted once. Links break as refunds age out, so subgraphs are not stored. Each agent keeps
running totals, and a subgraph is found by walking the links when it is needed. Most agents have no link, and
their volume is one total. Named subgraphs are in `named.py`.

An agent with a bound of its own stands apart: its volume is what it has sent, and refunds to or from it count
for their sender only. Its earlier refunds stay in its counterparts' volumes, but are severed: they never make
a link again. So when an own bound ends, nobody else's volume changes and no two subgraphs merge.

The invariant. Each agent's totals are the sums of its counted refunds: those that are approved, in the
bound's window and not excused. A link is recorded at both of its ends or at neither. An agent's refunds from
before the last start are read from the backlog when it is first asked for, and no answer depends on when that
happens.
"""

from array import array
from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import filterfalse
from typing import NamedTuple

from refundnet_protocol.fields import WHOLE_PPM
from refundnet_protocol.ledger.agents import Admission
from refundnet_protocol.ledger.graph.backlog import NO_BACKLOG, Backlog
from refundnet_protocol.ledger.graph.edge import Edge
from refundnet_protocol.ledger.graph.named import Named, NamedSubgraphs
from refundnet_protocol.policy import Asset, Policy

_NO_LINKS = frozenset[bytes]()
# Most agents only send or only receive, and share this for the other side. `_with` never changes it.
_NO_EDGES = array("q")


class Subgraph(NamedTuple):
    members: frozenset[bytes]
    volume: int


class _Member:
    __slots__ = ("between", "links", "received_edges", "sent", "sent_edges", "severed", "touching")

    def __init__(self) -> None:
        # Sequences, in order.
        self.sent_edges = self.received_edges = _NO_EDGES
        self.touching = 0
        self.sent = 0
        # By counterpart: the refunds both ways, added.
        self.between: dict[bytes, int] = {}
        # Few agents have any, and an empty set of its own would be a third of each one's memory.
        self.links: frozenset[bytes] | set[bytes] = _NO_LINKS
        # By counterpart: the part of `between` that makes no link.
        self.severed: dict[bytes, int] | None = None

    def linking(self, other: bytes) -> int:
        """What counts toward a link with the other agent."""
        return self.between.get(other, 0) - (self.severed.get(other, 0) if self.severed else 0)

    def sever(self, other: bytes, change: int) -> None:
        if self.severed is None:
            self.severed = {}
        self.severed[other] = self.severed.get(other, 0) + change
        if not self.severed[other]:
            del self.severed[other]

    def link(self, other: bytes) -> None:
        if isinstance(self.links, frozenset):
            self.links = set()
        self.links.add(other)

    def unlink(self, other: bytes) -> None:
        if isinstance(self.links, set):
            self.links.discard(other)


_NOBODY = _Member()


class Volumes:
    def __init__(self, policy: Policy, asset: Asset) -> None:
        self.bound = asset.bound
        self._asset = asset.name
        # Rounded up and at least one unit: a link is above zero, and reaches its share of the bound.
        self._link_units = asset.bound and max(1, -(-asset.bound * policy.link_share_ppm // WHOLE_PPM))
        self._members: dict[bytes, _Member] = {}
        self.named_subgraphs = NamedSubgraphs(policy, asset.name)
        self.named, self.named_volumes = self.named_subgraphs.all, self.named_subgraphs.volumes
        # The own bounds that the policy gives, and all that are in force. `own_bounds.py` keeps the second.
        self.listed = {
            each.agent: bound for each in policy.agent_bounds if (bound := dict(each.bounds).get(asset.name))
        }
        self.own = dict(self.listed)
        # By agent: its refunds before this sequence are severed.
        self._links_from: dict[bytes, int] = {}
        self.start_from(NO_BACKLOG, 0, frozenset())

    def start_from(self, backlog: Backlog, first_sequence: int, excused: frozenset[int]) -> None:
        self._backlog, self._first_sequence, self._excused = backlog, first_sequence, excused
        # The agents whose edges have been read from the backlog. The tuple has every agent with an edge
        # there, and is built only when `agents` needs it.
        self._taken_in: set[bytes] = set()
        self._in_backlog: tuple[bytes, ...] | None = None
        if backlog.sequences:
            for agent in self.named_subgraphs.possible_senders():
                for at in self._counted(backlog.senders.places_of(agent)):
                    self.named_subgraphs.count(agent, backlog.countings[at], backlog.amounts[at])

    @property
    def has_sponsors(self) -> bool:
        return bool(self.named_subgraphs.by_sponsor)

    def set_admission(self, agent: bytes, admission: Admission) -> None:
        if self.has_sponsors:
            self.named_subgraphs.set_admission(agent, admission, self.sent_by(agent))

    def sever_before(self, agent: bytes, sequence: int) -> None:
        """Break the agent's links for good. Every refund that is already indexed lies before `sequence`."""
        member = self._member(agent)
        self._links_from[agent] = sequence
        for counterpart in member.between:
            linking = member.linking(counterpart)
            member.sever(counterpart, linking)
            member.unlink(counterpart)
            # One that is still in the backlog will find out as it is taken in.
            if other := self._members.get(counterpart):
                other.sever(agent, linking)
                other.unlink(agent)

    def add(self, edge: Edge) -> None:
        sequence, sender, receiver = edge.sequence, edge.sender, edge.counted_receiver
        members = self._members
        one = members.get(sender) or self._admit(sender)
        one.sent_edges = _with(one.sent_edges, sequence)
        if receiver is not None:
            other = members.get(receiver) or self._admit(receiver)
            other.received_edges = _with(other.received_edges, sequence)
        self._count(edge, receiver, edge.amount)

    def remove(self, edge: Edge) -> None:
        """An edge leaves when it is excused or ages out, whichever comes first."""
        if not _take(self._member(edge.sender).sent_edges, edge.sequence):
            return
        receiver = edge.counted_receiver
        if receiver is not None:
            _take(self._member(receiver).received_edges, edge.sequence)
        self._count(edge, receiver, -edge.amount)
        for agent in (edge.sender, receiver):
            if agent is not None and not self._members[agent].touching:
                del self._members[agent]

    def agents(self) -> list[bytes]:
        """Everyone whom a counted refund touches, in no fixed order."""
        if self._in_backlog is None:
            backlog = self._backlog
            places = array("i", self._counted(range(len(backlog.sequences))))
            found = set(map(backlog.senders.agent_at, places))
            found.update(map(backlog.receivers.agent_at, filter(self._counts_for_both, places)))
            self._in_backlog = tuple(found)
        # A member with an edge in the backlog has been taken in, so nobody is listed twice.
        return [*self._members, *filterfalse(self._taken_in.__contains__, self._in_backlog)]

    def bound_of(self, agent: bytes) -> int | None:
        """The bound on the volume of this agent's `subgraph`."""
        return self.own.get(agent, self.bound)

    def subgraph(self, agent: bytes) -> Subgraph:
        member = self._member(agent)
        if not member.links:
            return Subgraph(frozenset((agent,)), member.sent if agent in self.own else member.touching)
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
        if self._link_units and (other.linking(sender) if between else 0) + amount >= self._link_units:
            return our_volume + their_volume - shared + amount, our_volume, their_volume
        return max(our_volume, their_volume) + amount, our_volume, their_volume

    def named_of(self, agent: bytes) -> Sequence[Named]:
        return self.named_subgraphs.of(agent)

    def sent_by(self, agent: bytes) -> int:
        return self._member(agent).sent

    def counterpart_count(self, agent: bytes) -> int:
        """How many agents `sever_before` would visit."""
        return len(self._member(agent).between)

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

        def pair(at: int, other: bytes) -> None:
            between[other] = between[other] + amounts[at] if other in between else amounts[at]
            if self._links_from and self._is_severed(sequences[at], agent, other):
                member.sever(other, amounts[at])

        for at in self._counted(sent):
            member.sent_edges = _with(member.sent_edges, sequences[at])
            member.sent += amounts[at]
            if (other := backlog.receivers.agent_at(at)) != agent and self._counts_for_both(at):
                pair(at, other)
        member.touching = member.sent
        for at in self._counted(received):
            if (other := backlog.senders.agent_at(at)) != agent and self._counts_for_both(at):
                member.received_edges = _with(member.received_edges, sequences[at])
                member.touching += amounts[at]
                pair(at, other)
        if not member.touching:
            return None
        if self._link_units and member.touching >= self._link_units:
            member.links = {other for other in between if member.linking(other) >= self._link_units}
        self._members[agent] = member
        return member

    def _counts_for_both(self, at: int) -> bool:
        counting = self._backlog.countings[at]
        return counting is None or not counting.sender_only

    def _is_severed(self, sequence: int, one: bytes, other: bytes) -> bool:
        return sequence < max(self._links_from.get(one, 0), self._links_from.get(other, 0))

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

    def _count(self, edge: Edge, receiver: bytes | None, change: int) -> None:
        sender = edge.sender
        one = self._members[sender]
        one.sent += change
        one.touching += change
        assert 0 <= one.sent <= one.touching, "only a counted refund is taken out of the totals"
        if self.named:
            self.named_subgraphs.count(sender, edge.counting, change)
        if receiver is None:
            return
        other = self._members[receiver]
        other.touching += change
        total = other.between.get(sender, 0) + change
        if total:
            one.between[receiver] = other.between[sender] = total
        else:
            del one.between[receiver], other.between[sender]
        if self._links_from and self._is_severed(edge.sequence, sender, receiver):
            one.sever(receiver, change)
            other.sever(sender, change)
        elif self._link_units and (one.linking(receiver) if one.severed else total) >= self._link_units:
            one.link(receiver)
            other.link(sender)
        elif receiver in one.links:
            one.unlink(receiver)
            other.unlink(sender)


def _with(sequences: "array[int]", sequence: int) -> "array[int]":
    if sequences is _NO_EDGES:
        sequences = array("q")
    sequences.append(sequence)
    return sequences


def _take(sequences: "array[int]", sequence: int) -> bool:
    at = bisect_left(sequences, sequence)
    if at == len(sequences) or sequences[at] != sequence:
        return False
    del sequences[at]
    return True
