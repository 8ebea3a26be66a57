"""What the rest of the ledger tells the payments."""

from refundnet_protocol.ledger import log
from refundnet_protocol.ledger.payments import payouts, reasons
from refundnet_protocol.ledger.payments.facts import Authority, Facts, PayoutState
from refundnet_protocol.ledger.payments.records import Payment, add_payment, payout_id
from refundnet_protocol.ledger.records import TradeRecord
from refundnet_protocol.ledger.refunds.approval import Returned
from refundnet_protocol.ledger.state import State


def on_value_returned(state: State, returned: Returned) -> None:
    """A one-sided trade has no receiver to claim its refund, so that is payable at once."""
    if returned.record.is_one_sided:
        open_payout(state, returned.sequence, returned.record, returned.sender, None, returned.amount)


def open_payout(
    state: State, sequence: int, record: TradeRecord, debtor: bytes, creditor: bytes | None, amount: int
) -> bytes:
    """Make a refund payable, by the log entry `sequence`. Returns the payout's id."""
    facts = Facts(
        amount, Authority((debtor,)), sources=(debtor,), needs_delivery=False, payout=PayoutState.PAYABLE
    )
    payment = Payment(
        id=payout_id(state.network, sequence),
        owner=debtor,
        receiver=creditor,
        pay_to=record.terms.paying_address,
        asset=record.asset,
        reference=record.reference,
        height=state.height,
        receipt=sequence,
        facts=facts,
        trade=record.id,
    )
    add_payment(state, payment)
    log.remember(state, payment.id, sequence)
    payouts.announce(state, payment, reasons.PAYOUT_OPENED)
    return payment.id
