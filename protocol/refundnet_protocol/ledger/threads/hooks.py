"""What the rest of the ledger tells the threads."""

from refundnet_protocol.ledger.records import TradeRecord
from refundnet_protocol.ledger.state import State


def on_value_returned(state: State, sequence: int, record: TradeRecord, sender: bytes, amount: int) -> None:
    """A refund or an award on this trade became final, by the log entry `sequence`."""
