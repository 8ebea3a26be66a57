"""Where the value that goes back on a trade comes from, and where it waits for its receiver.

Each kind of trade has one `Funding`, listed in `ledger.hooks`. The one here is for trades that were paid on
another rail. `escrow.funding` overrides it for trades whose money the ledger holds.
"""

from refundnet_protocol.ledger.records import STAKES, TradeRecord, save_trade
from refundnet_protocol.ledger.state import State


class Funding:
    """The ledger holds no money for such a trade, so there is nothing to check or to reserve."""

    def covers(self, state: State, record: TradeRecord, amount: int) -> bool:
        """Whether the funds for a refund of this amount are there."""
        return True

    def is_set_aside(self, state: State, record: TradeRecord) -> bool:
        """Whether what goes back now must wait before its receiver can claim it."""
        return False

    def reserve(self, state: State, record: TradeRecord, amount: int) -> None:
        """Take the funds for a refund that is about to be approved or held."""

    def unreserve(self, state: State, record: TradeRecord, amount: int) -> None:
        """Give back the funds of a held refund that is dropped."""

    def seizable(self, state: State, record: TradeRecord) -> int:
        """The most that an award can take now."""
        return record.remaining

    def seize(self, state: State, record: TradeRecord, amount: int) -> None:
        """Take the funds for an award."""

    def deliver(
        self, state: State, record: TradeRecord, receiver: bytes | None, amount: int, *, by_ruling: bool
    ) -> TradeRecord:
        """Leave a reserved amount where its receiver can get it, and save the trade.

        `record` already counts the amount as returned. A one-sided trade has no receiver to claim it.
        """
        if receiver is not None:
            state.put(STAKES, receiver + record.id, True)
            record = record._replace(unclaimed=record.unclaimed + amount)
        return save_trade(state, record)


def funding_of(state: State, record: TradeRecord) -> Funding:
    """The funding of this kind of trade."""
    return state.hooks.funding[record.kind]
