"""A wallet that survives a lost reply.

Run it as: python examples/wallet.py NODE_URL GENESIS_FILE
"""

import sys

from refundnet import Attempt, Client, Key, RailReport, Wallet

# The rail's own books: what became of each key.
rail: dict[str, str] = {}


def send(attempt: Attempt) -> RailReport:
    rail.setdefault(attempt.rail_key, "paid")
    raise TimeoutError("the money moved, and the reply never came")


def lookup(attempt: Attempt) -> RailReport:
    # A key that the rail has not seen is cancelled, so that a request still on its way cannot pay later.
    status = rail.setdefault(attempt.rail_key, "cancelled")
    return RailReport.paid() if status == "paid" else RailReport.failed("cancelled")


node, genesis = sys.argv[1:]
with Client(node, Key.generate(), genesis=genesis) as agent:
    order = agent.declare_purchase(reference="order-7", amount="25", asset="credit", valid_for="1h")

    print("first try:", Wallet(agent, send).pay(order).decision)
    print("blind retry:", Wallet(agent, send).pay(order).decision)
    print("paid, says the rail:", Wallet(agent, send, lookup).pay(order).paid)

    agent.report_fulfillment(order, "delivered")
    print("once delivered:", agent.gate(order).decision)
    print("transfers:", len(rail))
