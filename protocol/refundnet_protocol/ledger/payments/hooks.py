"""What the rest of the ledger tells the payments."""

from refundnet_protocol.ledger.payments import payouts
from refundnet_protocol.ledger.payments.records import Payment, payout_id
from refundnet_protocol.ledger.records import TradeRecord
from refundnet_protocol.ledger.refunds.approval import Returned
from refundnet_protocol.ledger.state import State


def on_value_returned(state: State, returned: Returned) -> None:
    """A one-sided trade has no receiver to claim its refund, so that is payable at once."""
    if returned.record.is_one_sided:
        open_payout(state, returned.sequence, returned.record, returned.sender, None, returned.amount)


def open_payout(
    state: State,
    sequence: int,
    record: TradeRecord,
    debtor: bytes,
    creditor: bytes | None,
    amount: int,
    pay_to: str = "",
) -> bytes:
    """Make a refund payable, by the log entry `sequence`. Returns the payout's id.

    `pay_to` is the creditor's address, for a trade that names none.
    """
    payment = Payment(
        id=payout_id(state.network, sequence),
        owner=debtor,
        receiver=creditor,
        pay_to=record.terms.paying_address or pay_to,
        pay_to_given=bool(pay_to and not record.terms.paying_address),
        asset=record.asset,
        reference=record.reference,
        height=state.height,
        receipt=sequence,
        facts=payouts.first_facts(debtor, amount),
        trade=record.id,
    )
    payouts.add(state, payment)
    return payment.id
