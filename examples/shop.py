"""A shop that refunds a customer, and pays that refund.

Run it as: python examples/shop.py NODE_URL GENESIS_FILE
"""

import sys

from refundnet import Attempt, Client, Key, RailReport, Wallet


def bank_transfer(attempt: Attempt) -> RailReport:
    """Your own call to your bank goes here, with `attempt.rail_key` as its idempotency key."""
    print(f"bank: {attempt.amount} {attempt.asset} to {attempt.pay_to}")
    return RailReport.paid("transfer-1")


node, genesis = sys.argv[1:]
with (
    Client(node, Key.generate(), genesis=genesis) as shop,
    Client(node, Key.generate(), genesis=genesis) as customer,
):
    offer = shop.offer(
        payer=customer.id, amount="50", asset="credit", reference="order-7", paying_address="account-42"
    )
    trade = customer.accept(offer)

    print("refund:", shop.refund(trade, "20", idempotency_key="broken-lamp").verdict)
    print("a second refund:", shop.refund(trade, "20", idempotency_key="by-mistake").verdict)
    claim = customer.claim(trade, idempotency_key="claim-1")
    print("payout:", shop.payment(claim).state)

    wallet = Wallet(shop, bank_transfer)
    for _ in range(2):
        for debt in shop.owes():
            print("wallet:", wallet.pay(debt).directive)

    print("customer:", customer.acknowledge(claim).verdict)
    print("debts left:", len(list(shop.owes())))
