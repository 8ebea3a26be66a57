"""What the rest of the ledger tells the payments."""

from refundnet_protocol.encoding import ordered
from refundnet_protocol.hashing import digest
from refundnet_protocol.ledger.records import TradeRecord
from refundnet_protocol.ledger.state import State


def open_payout(
    state: State, sequence: int, record: TradeRecord, debtor: bytes, creditor: bytes | None, amount: int
) -> bytes:
    """Make a refund payable, by the log entry `sequence`. Returns the payout's id."""
    return digest(b"payout/1", state.network + ordered(sequence))
