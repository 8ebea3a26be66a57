"""How a refund or an award on an escrow trade is funded.

| The escrow is        | The amount comes from | It waits                          |
|----------------------|-----------------------|-----------------------------------|
| not ended            | the deposits          | in the escrow, until that ends    |
| ended                | the payee's balance   | as a claim, paid in ledger money  |
| ended, and a group's | the payee's balance   | in a pot, for those who deposited |

An escrow cannot end while a refund is held, since that refund's case is open. So a reserve always goes back
to where it came from.
"""

from refundnet_protocol.ledger import money
from refundnet_protocol.ledger.escrow import lifecycle
from refundnet_protocol.ledger.escrow.records import ESCROWS
from refundnet_protocol.ledger.records import TradeRecord, save_trade
from refundnet_protocol.ledger.refunds.funding import Funding
from refundnet_protocol.ledger.state import State


class EscrowFunding(Funding):
    """Funding in ledger money, as the table above gives it."""

    def covers(self, state: State, record: TradeRecord, amount: int) -> bool:
        if _has_ended(state, record):
            return amount <= money.balance(state, record.payee, record.asset)
        return amount <= _deposits_free(state, record)

    def is_set_aside(self, state: State, record: TradeRecord) -> bool:
        return not _has_ended(state, record)

    def reserve(self, state: State, record: TradeRecord, amount: int) -> None:
        if _has_ended(state, record):
            money.debit(state, record.payee, record.asset, amount)

    def unreserve(self, state: State, record: TradeRecord, amount: int) -> None:
        if _has_ended(state, record):
            money.credit(state, record.payee, record.asset, amount)

    def seizable(self, state: State, record: TradeRecord) -> int:
        escrow = state.need(ESCROWS, record.id)
        if not escrow.has_ended:
            return min(record.remaining, _deposits_free(state, record))
        reachable = escrow.payee_unclaimed + money.balance(state, record.payee, record.asset)
        return min(record.remaining, reachable)

    def seize(self, state: State, record: TradeRecord, amount: int) -> None:
        """Take first what the payee has left unclaimed, so that it cannot shield money by not claiming."""
        escrow = state.need(ESCROWS, record.id)
        if escrow.has_ended:
            taken = min(amount, escrow.payee_unclaimed)
            escrow = escrow._replace(payee_unclaimed=escrow.payee_unclaimed - taken)
            state.put(ESCROWS, record.id, escrow)
            lifecycle.unlist_if_owed_nothing(state, record, escrow)
            money.debit(state, record.payee, record.asset, amount - taken)

    def deliver(
        self, state: State, record: TradeRecord, receiver: bytes | None, amount: int, *, by_ruling: bool
    ) -> TradeRecord:
        escrow = state.need(ESCROWS, record.id)
        if not escrow.has_ended:
            return lifecycle.after_return(state, save_trade(state, record), by_ruling=by_ruling)
        if lifecycle.is_group(record):
            # A group's payer only speaks for the depositors, and may have put in nothing itself.
            state.put(ESCROWS, record.id, escrow.with_pot(amount))
            return save_trade(state, record)
        return super().deliver(state, record, receiver, amount, by_ruling=by_ruling)


def _has_ended(state: State, record: TradeRecord) -> bool:
    return state.need(ESCROWS, record.id).has_ended


def _deposits_free(state: State, record: TradeRecord) -> int:
    if record.payer is None:
        # An auction's deposits are still their bidders' own.
        return 0
    return state.need(ESCROWS, record.id).deposited - (record.amount - record.remaining)
