"""The plain records that the naive model keeps."""

from dataclasses import dataclass, field

from refundnet_protocol.ledger.log import Entry
from refundnet_protocol.ledger.trades import Trade


@dataclass(eq=False)
class Edge:
    """A refund that was approved, or is held."""

    # The entry that approved or held it.
    entry: Entry
    trade: bytes
    sender: bytes
    receiver: bytes | None
    asset: str
    amount: int
    # A joint settlement takes none of the trade's places.
    uses_refund_slot: bool = True
    held: bool = False
    excused: bool = False
    # Once set they stay, so a wider window brings no edge back.
    left_cycle_window: bool = False
    left_bound_window: bool = False
    # Set if it closed a loop within its sender's allowance.
    loop_charge: int | None = None
    # Its sender's allowance at that time.
    allowance: int = 0
    # One of its ends had a bound of its own when it was approved.
    sender_only: bool = False
    # One of its ends has come to have a bound of its own since, so it makes no link.
    severed: bool = False
    # The sponsors that it counts against. Version 1 moves it with its sender, and leaves this None.
    sponsors: frozenset[bytes] | None = None


@dataclass(eq=False)
class Deal:
    """A recorded trade, and all that has gone back on it."""

    id: bytes
    trade: Trade
    # The entry that recorded it.
    recorded_at: int = 0
    # The parties that a replaced or frozen key signed for.
    unconfirmed: tuple[bytes, ...] = ()
    refunds: list[Edge] = field(default_factory=list)
    held: Edge | None = None
    was_held: bool = False
    # The side that a refund or an award has gone back from.
    refunder: bytes | None = None
    awarded: int = 0
    # Whether a refund or an award came while the ledger looked for two records of one payment.
    was_compared: bool = False
    # The rest is for an escrow.
    deposited: int = 0
    ended: bool = False
    taken_back: int = 0
    payee_unclaimed: int = 0

    @property
    def returned(self) -> int:
        return sum(edge.amount for edge in self.refunds) + self.awarded + self.taken_back

    @property
    def remaining(self) -> int:
        return self.trade.amount - self.returned - (self.held.amount if self.held else 0)

    @property
    def parties(self) -> list[bytes]:
        return [party for party in (self.trade.payer, self.trade.payee) if party is not None]

    def other(self, party: bytes) -> bytes | None:
        return self.trade.payer if party == self.trade.payee else self.trade.payee


@dataclass(eq=False)
class Hearing:
    """An open case."""

    deal: Deal
    # The side from which an award goes back.
    refunder: bytes
    voided_at_ms: int
    held: Edge | None = None
    halted: frozenset[bytes] = frozenset()
    reviewed: tuple[Edge, ...] = ()
    # (name, asset) of the named subgraphs that it reviews.
    named: frozenset[tuple[str, str]] = frozenset()
    # A ruling waits for an appeal, and takes effect at `voided_at_ms`.
    is_ruled: bool = False
