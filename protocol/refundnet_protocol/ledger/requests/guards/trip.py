"""What a guard is shown, and what it answers when it trips."""

from typing import NamedTuple

from refundnet_protocol.ledger.outcomes import Call, Reason
from refundnet_protocol.ledger.records import TradeRecord
from refundnet_protocol.ledger.requests.records import Block, Thread


class Request(NamedTuple):
    """An opening request or a delegation."""

    call: Call
    target: bytes
    trade: TradeRecord
    amount: int
    note: str
    parent: Thread | None

    @property
    def sender(self) -> bytes:
        return self.call.signer

    @property
    def path(self) -> tuple[bytes, ...]:
        before = self.parent.chain if self.parent else ()
        # The chain ends with the sender already, unless a panel put the sender in.
        return (
            (*before, self.target) if before[-1:] == (self.sender,) else (*before, self.sender, self.target)
        )


class Trip(NamedTuple):
    reason: Reason
    block: Block
    retry_at_ms: int | None = None
    # For a blocked request: the thread that goes to a panel.
    escalates: bytes | None = None
