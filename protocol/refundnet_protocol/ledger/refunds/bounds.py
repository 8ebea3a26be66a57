"""The liquidity bound: whether a refund fits, and if not, who is halted."""

from typing import NamedTuple

from refundnet_protocol.ledger.graph.volumes import Named, Subgraph, Volumes
from refundnet_protocol.ledger.state import Table

# A case lists those that it halts in one record. Only `link_share = 0` or a named subgraph gives so many.
MAX_HALTED = 5000

# By `named_case_key`: the open case on a named subgraph's bound.
NAMED_CASES = Table("named_cases", bytes)


class Fit(NamedTuple):
    """How a refund would sit among an asset's bounds."""

    # The higher volume of its two ends' subgraphs, without it and with it.
    used_before: int
    used_after: int
    # The linked subgraph to halt, if the refund would take one past the asset's bound.
    linked: Subgraph | None
    # The named subgraphs that it would take past their own bounds.
    named: tuple[Named, ...]

    @property
    def fits(self) -> bool:
        return self.linked is None and not self.named


class Breach(NamedTuple):
    halted: tuple[bytes, ...]
    # The sequences of the refunds under review.
    reviewed: tuple[int, ...]
    named: tuple[str, ...]


class Hold(NamedTuple):
    """A refund that is to be held, and the breach that it would have caused."""

    sender: bytes
    amount: int
    uses_refund_slot: bool
    breach: Breach


def named_case_key(name: str, asset: str) -> bytes:
    return f"{name} {asset}".encode()


def fit(volumes: Volumes, sender: bytes, receiver: bytes | None, amount: int) -> Fit:
    peak, ours, theirs = volumes.peak_with(sender, receiver, amount)
    linked = None
    if volumes.bound is not None and peak > volumes.bound:
        # The receiver's subgraph is halted only if it is the busier one and has used over half of the bound.
        # Anyone can be sent a refund, and that alone must not freeze a quiet agent.
        is_theirs = theirs > ours and 2 * theirs > volumes.bound
        linked = volumes.subgraph(receiver if receiver and is_theirs else sender)
    named = volumes.named_of(sender)
    if named:
        named = [each for each in named if volumes.named_volumes[each.name] + amount > each.bound]
    return Fit(max(ours, theirs), peak, linked, tuple(named))


def breach(volumes: Volumes, misfit: Fit, sender: bytes, amount: int) -> Breach:
    halted = set(misfit.linked.members if misfit.linked else ())
    reviewed = set(volumes.touching(halted))
    for named in misfit.named:
        halted.update(_biggest_senders(volumes, named, sender, amount))
        reviewed.update(volumes.sent_from(named.members))
    if len(halted) > MAX_HALTED:
        by_size = sorted(halted, key=lambda agent: (agent != sender, -volumes.sent_by(agent), agent))
        halted = set(by_size[:MAX_HALTED])
    return Breach(tuple(sorted(halted)), tuple(sorted(reviewed)), tuple(named.name for named in misfit.named))


def _biggest_senders(volumes: Volumes, named: Named, sender: bytes, amount: int) -> list[bytes]:
    """As many as make up half of the volume, with the held refund counted to its sender."""
    sent = {member: volumes.sent_by(member) for member in named.members}
    sent[sender] += amount
    volume, covered, biggest = sum(sent.values()), 0, []
    for member in sorted(sent, key=lambda member: (-sent[member], member)):
        biggest.append(member)
        covered += sent[member]
        if 2 * covered >= volume:
            break
    return biggest
