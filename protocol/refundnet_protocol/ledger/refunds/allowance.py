"""The loop allowance: how much of a refund that closes a loop is charged to its sender, and whether it fits.

The problem. Agents who buy from each other close small loops all the time, so refusing every loop refuses
honest refunds. Letting loops pass below some amount would let a ring send that amount round for ever.

The idea. A refund that closes a loop is charged the most that it can add to the value going round: the least
of its amount, what its sender has received, and what its receiver has sent. So a refund of one unit against
the flow costs a large refund one unit. An agent's charges in the cycle window must stay within its allowance.

The invariant. Take any ring of agents, and in one asset the least that any of its hops carries in live edges.
That is at most the sum of the charges on those edges, and so at most the sum of the members' allowances. For
the edge that raises that least amount finds every other hop there, so it closes a loop; and the rise is no
more than its amount, nor than the hop before it, nor than the hop after. This needs every live edge to be
followed by the search and counted in the totals: those that were charged, and those that are held.
"""

from itertools import islice
from typing import NamedTuple

from refundnet_protocol.amounts import MAX_UNITS
from refundnet_protocol.encoding import ordered
from refundnet_protocol.ledger.graph.edges import EDGES
from refundnet_protocol.ledger.state import State

# A refusal can be repeated for free, so it looks at only so many of its sender's charges.
_MOST_CHARGES_SCANNED = 256


class Quote(NamedTuple):
    """What a refund that closes a loop would be charged, and what its sender has to cover that."""

    charge: int
    allowance: int
    # The sender's earlier charges. They are above the allowance if that has been lowered since.
    used: int

    @property
    def is_covered(self) -> bool:
        return self.allowance > 0 and self.used + self.charge <= self.allowance

    @property
    def left(self) -> int:
        """Before this charge."""
        return max(0, self.allowance - self.used)


def allowance_of(state: State, agent: bytes, asset_name: str) -> int:
    """The asset's allowance, scaled by the agent's own bound over the asset's if it has both."""
    asset = state.policy.asset(asset_name)
    assert asset is not None
    own = state.graph.volumes[asset_name].own.get(agent) if asset.bound else None
    if asset.bound and own:
        # A scaled allowance must still be an amount.
        return min(MAX_UNITS, asset.loop_allowance * own // asset.bound)
    return asset.loop_allowance


def quote(state: State, asset: str, sender: bytes, receiver: bytes, amount: int) -> Quote | None:
    """None if the asset has no loop allowance."""
    flows = state.graph.flows.get(asset)
    if flows is None:
        return None
    ours = flows.of(sender)
    charge = min(amount, ours.received, flows.of(receiver).sent)
    return Quote(charge=charge, allowance=allowance_of(state, sender, asset), used=ours.charged)


def covered_at_ms(state: State, asset: str, sender: bytes, refused: Quote) -> int | None:
    """When enough of the sender's charges will have aged out to cover this one. None if they never will."""
    if not refused.allowance or refused.charge > refused.allowance:
        return None
    short = refused.used + refused.charge - refused.allowance
    charges = islice(state.graph.flows[asset].of(sender).charges, _MOST_CHARGES_SCANNED)
    for count, charge in enumerate(charges, 1):
        short -= charge.amount
        if short <= 0 or count == _MOST_CHARGES_SCANNED:
            return state.need(EDGES, ordered(charge.sequence)).clock_ms + state.policy.cycle_window_ms
    return None
