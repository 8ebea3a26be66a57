"""Finding the payment that a trade is for, when the trade has a reference of its seller's own choosing."""

import re
from typing import NamedTuple

from refundnet.views.receipts import Receipt
from refundnet_protocol.ledger.trades import canonical_reference

# A transaction's hash or an authorization's nonce, and Stripe's ids for a payment.
_PAYMENT_ID = re.compile(r"(?<![0-9A-Za-z])(?:0x[0-9a-f]{64}|(?:pi|ch|py)_[0-9A-Za-z]+)(?![0-9A-Za-z])")


class Recorded(NamedTuple):
    """An external trade, as its payee's reconciler needs it. `payer` is its paying address, if it has one."""

    trade: str
    reference: str
    note: str
    payer: str
    amount: str
    asset: str


def sale_in(receipt: Receipt | None, payee: str) -> Recorded | None:
    """The external trade that this receipt records, if the agent was paid in it."""
    if receipt is None or receipt.kind != "record_trade" or not receipt.accepted or receipt.subject is None:
        return None
    trade = receipt.action["signed"]["trade"]
    if (trade["kind"], trade["payee"]) != ("external", payee):
        return None
    return Recorded(
        trade=receipt.subject,
        reference=trade["reference"],
        note=trade["terms"]["note"],
        payer=trade["terms"]["paying_address"],
        amount=trade["amount"],
        asset=trade["asset"],
    )


def payment_ids(*texts: str) -> list[str]:
    """The rails' names for payments that these texts hold, each in one spelling."""
    return sorted({found for text in texts for found in _PAYMENT_ID.findall(canonical_reference(text))})
