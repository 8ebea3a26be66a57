"""One refund, as the graph sees it."""

from typing import Annotated, NamedTuple

from refundnet_protocol.schema import Agent, Amount, Since, Units


class Counting(NamedTuple):
    """Whose volumes a refund counts toward. It is fixed at approval, so that no later change can move it."""

    # One of its two ends had a bound of its own, so it does not count for the receiver, and links nobody.
    sender_only: bool
    sponsors: tuple[Agent, ...]


class Edge(NamedTuple):
    # The log entry that approved or held it.
    sequence: int
    height: int
    clock_ms: int
    sender: Agent
    # None for a one-sided trade: such a refund has volume, but joins nobody.
    receiver: Agent | None
    asset: str
    amount: Amount
    held: bool = False
    # None for most: it counts for both ends, and against the sender's `legacy_sponsor` if there is one.
    counting: Annotated[Counting | None, Since(2)] = None
    # Marks a refund that closed a loop within its sender's allowance. The charge may be 0.
    loop_charge: Annotated[Units | None, Since(2)] = None

    @property
    def counted_receiver(self) -> bytes | None:
        """The receiver, if the refund counts toward its volume."""
        return None if self.counting and self.counting.sender_only else self.receiver
