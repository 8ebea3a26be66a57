"""Who has sponsored whom and when, and the bounds that agents have been given."""

from collections import defaultdict
from dataclasses import dataclass

from refundnet_protocol.policy import Policy


@dataclass
class Spell:
    """One time under one sponsor, between two log entries."""

    sponsor: bytes
    since: int
    until: int | None = None


class Sponsorships:
    def __init__(self) -> None:
        self.spells: defaultdict[bytes, list[Spell]] = defaultdict(list)
        # By agent: its last sponsor under version 1.
        self.legacy: dict[bytes, bytes] = {}
        # By (agent, asset).
        self.granted: dict[tuple[bytes, str], int] = {}
        self.ruled: dict[tuple[bytes, str], int] = {}

    def present(self, agent: bytes) -> bytes | None:
        return next((spell.sponsor for spell in self.spells[agent] if spell.until is None), None)

    def at(self, agent: bytes, sequence: int) -> bytes | None:
        for spell in self.spells[agent]:
            if spell.since <= sequence and (spell.until is None or sequence < spell.until):
                return spell.sponsor
        return None

    def since(self, agent: bytes, sequence: int) -> set[bytes]:
        return {
            spell.sponsor for spell in self.spells[agent] if spell.until is None or spell.until >= sequence
        }

    def admit_under_version_1(self, agent: bytes, sponsor: bytes) -> None:
        self.legacy[agent], self.spells[agent] = sponsor, [Spell(sponsor, 0)]

    def admit(self, agent: bytes, sponsor: bytes, sequence: int) -> None:
        self.part(agent, sequence)
        self.spells[agent].append(Spell(sponsor, sequence))

    def part(self, agent: bytes, sequence: int) -> None:
        for spell in self.spells[agent]:
            if spell.until is None:
                spell.until = sequence
        self.granted = {key: amount for key, amount in self.granted.items() if key[0] != agent}

    def own_bound(self, policy: Policy, agent: bytes, asset: str) -> int | None:
        tables = [each.bounds for each in policy.named_subgraphs] + [
            each.bounds for each in policy.agent_bounds
        ]
        is_bounded = any(each.name == asset and each.bound for each in policy.assets)
        if not is_bounded and not any(asset in dict(bounds) for bounds in tables):
            return None
        granted = min(self.granted.get((agent, asset), 0), sponsors_bound(policy, self.present(agent), asset))
        return max(listed_bound(policy, agent, asset), granted, self.ruled.get((agent, asset), 0)) or None


def listed_bound(policy: Policy, agent: bytes, asset: str) -> int:
    return sum(dict(each.bounds).get(asset, 0) for each in policy.agent_bounds if each.agent == agent)


def sponsors_bound(policy: Policy, sponsor: bytes | None, asset: str) -> int:
    return sum(
        dict(named.bounds).get(asset, 0)
        for named in policy.named_subgraphs
        if sponsor and named.sponsor == sponsor
    )
