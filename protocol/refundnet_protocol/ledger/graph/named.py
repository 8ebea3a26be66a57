"""The volume of one asset's refunds in each named subgraph: a list in the policy, or a sponsor's agents.

A list's volume is what its members have sent. A sponsor's is the refunds that name it in their `Counting`, so
it keeps them when their sender moves on. Refunds from version 1 name none, and count against their sender's
legacy sponsor.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from refundnet_protocol.ledger.agents import Admission
from refundnet_protocol.ledger.graph.edge import Counting
from refundnet_protocol.policy import Policy


class Named(NamedTuple):
    name: str
    # Listed in the policy, or its sponsor's agents now.
    members: set[bytes]
    bound: int
    sponsor: bytes | None
    # What each sender's refunds add to its volume. A former member may still be here.
    sent: dict[bytes, int]


class NamedSubgraphs:
    def __init__(self, policy: Policy, asset: str) -> None:
        self.all: list[Named] = []
        self.by_sponsor: dict[bytes, Named] = {}
        self._listing: dict[bytes, list[Named]] = {}
        self._admissions: dict[bytes, Admission] = {}
        for listed in policy.named_subgraphs:
            if bound := dict(listed.bounds).get(asset):
                named = Named(listed.name, set(listed.members), bound, listed.sponsor, {})
                self.all.append(named)
                if listed.sponsor is not None:
                    self.by_sponsor[listed.sponsor] = named
                for member in listed.members:
                    self._listing.setdefault(member, []).append(named)
        self.volumes = {named.name: 0 for named in self.all}

    def possible_senders(self) -> Iterable[bytes]:
        """Every agent whose refunds may count in one of them."""
        return self._listing.keys() | self._admissions.keys()

    def of(self, agent: bytes) -> Sequence[Named]:
        """Those that the agent is a member of now."""
        admission = self._admissions.get(agent)
        return self._with(agent, (admission.answering_sponsor,) if admission else ())

    def counting(self, sender: bytes, counting: Counting | None) -> Sequence[Named]:
        """Those that a refund counts in."""
        if counting is not None:
            return self._with(sender, counting.sponsors)
        admission = self._admissions.get(sender)
        return self._with(sender, (admission.legacy_sponsor,) if admission else ())

    def count(self, sender: bytes, counting: Counting | None, change: int) -> None:
        for named in self.counting(sender, counting):
            self._change(named, sender, change)

    def set_admission(self, agent: bytes, admission: Admission, sent: int) -> None:
        """Only version 1 changes a legacy sponsor. All that the agent has `sent` then moves with it."""
        former = self._admissions.get(agent)
        self._admissions[agent] = admission
        if former and (left := self._sponsored_by(former.answering_sponsor)):
            left.members.remove(agent)
        if joined := self._sponsored_by(admission.answering_sponsor):
            joined.members.add(agent)
        was_with = former.legacy_sponsor if former else None
        if sent and was_with != admission.legacy_sponsor:
            for sponsor, change in ((was_with, -sent), (admission.legacy_sponsor, sent)):
                if named := self._sponsored_by(sponsor):
                    self._change(named, agent, change)

    def _sponsored_by(self, sponsor: bytes | None) -> Named | None:
        return None if sponsor is None else self.by_sponsor.get(sponsor)

    def _with(self, agent: bytes, sponsors: Sequence[bytes | None]) -> Sequence[Named]:
        listing = self._listing.get(agent, ())
        return [*listing, *filter(None, map(self._sponsored_by, sponsors))] if sponsors else listing

    def _change(self, named: Named, sender: bytes, change: int) -> None:
        self.volumes[named.name] += change
        named.sent[sender] = named.sent.get(sender, 0) + change
        assert named.sent[sender] >= 0, "a refund leaves only the subgraphs that it counted in"
        if not named.sent[sender]:
            del named.sent[sender]
