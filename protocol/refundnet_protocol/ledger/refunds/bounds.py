"""The liquidity bounds: whose volumes a refund counts toward, and whether it fits them."""

from typing import NamedTuple

from refundnet_protocol.ledger.agents import answering_sponsors
from refundnet_protocol.ledger.graph.edge import Counting
from refundnet_protocol.ledger.graph.named import Named
from refundnet_protocol.ledger.graph.volumes import Subgraph, Volumes
from refundnet_protocol.ledger.records import TradeRecord
from refundnet_protocol.ledger.state import State, Table

# By `named_case_key`: the open case on a named subgraph's bound.
NAMED_CASES = Table("named_cases", bytes)


class Fit(NamedTuple):
    """How a refund would sit among an asset's bounds."""

    # The higher volume of the subgraphs that it counts in, without it and with it.
    used_before: int
    used_after: int
    # The linked subgraph to halt, if the refund would take one past the asset's bound.
    linked: Subgraph | None
    # The named subgraphs that it would take past their own bounds.
    named: tuple[Named, ...]
    # Whether it would take its sender past a bound of its own.
    passes_own: bool

    @property
    def fits(self) -> bool:
        return self.linked is None and not self.named and not self.passes_own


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
    loop_charge: int | None


def named_case_key(name: str, asset: str) -> bytes:
    return f"{name} {asset}".encode()


def counting_of(state: State, volumes: Volumes | None, record: TradeRecord, sender: bytes) -> Counting | None:
    """Whose volumes a refund on this trade would count toward. None stands for the usual way."""
    sender_only = bool(volumes and volumes.own and not volumes.own.keys().isdisjoint(record.parties))
    has_sponsors = state.graph.has_admissions and state.rules.sponsors_keep_volume
    sponsors = answering_sponsors(state, sender, record.receipt) if has_sponsors else None
    if sponsors is None and not sender_only:
        return None
    return Counting(sender_only=sender_only, sponsors=sponsors or ())


def fit(
    volumes: Volumes, sender: bytes, receiver: bytes | None, amount: int, counting: Counting | None
) -> Fit:
    """`receiver` is None unless the refund counts toward its volume."""
    peak, ours, theirs = volumes.peak_with(sender, receiver, amount)
    own, linked = volumes.own.get(sender), None
    if own is None and volumes.bound is not None and peak > volumes.bound:
        # The receiver's subgraph is halted only if it is the busier one and has used over half of the bound.
        # Anyone can be sent a refund, and that alone must not freeze a quiet agent.
        is_theirs = theirs > ours and 2 * theirs > volumes.bound
        linked = volumes.subgraph(receiver if receiver and is_theirs else sender)
    named = volumes.named_subgraphs.counting(sender, counting) if volumes.named else ()
    if named:
        named = [each for each in named if volumes.named_volumes[each.name] + amount > each.bound]
    return Fit(max(ours, theirs), peak, linked, tuple(named), passes_own=own is not None and peak > own)


def own_bound_needed(volumes: Volumes, misfit: Fit, sender: bytes, amount: int) -> int | None:
    """An own bound under which the refund would fit. None if a named subgraph's is in the way.

    It is never below the sender's present bound. Less may do when others have filled that, but it would
    shrink the sender's loop allowance, which this refund may need, and leave no room for its next one.
    """
    return None if misfit.named else max(volumes.sent_by(sender) + amount, volumes.bound_of(sender) or 0)
