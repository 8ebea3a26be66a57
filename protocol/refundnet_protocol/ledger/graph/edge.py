"""One refund, as the graph sees it."""

from typing import NamedTuple

from refundnet_protocol.schema import Agent, Amount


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
