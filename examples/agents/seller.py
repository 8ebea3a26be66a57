"""A seller that signs the orders that it was paid for, and refunds up to 50 on each.

Run it as: python seller.py KEY_FILE ORDERS_FILE, with the variables that docs/unattended.md lists.
"""

import json
import sys
from decimal import Decimal
from os import environ as env
from pathlib import Path

from eth_account import Account

from refundnet import Agent, Client, Key, Offer
from refundnet.agent import Decline, Request
from refundnet.rails.evm import EvmRail


def on_offer(offer: Offer) -> bool:
    """To accept is to say that the money came, so ask your own books: {reference: [payer, amount]}."""
    paid = json.loads(Path(sys.argv[2]).read_text()).get(offer.reference)
    return (offer.kind, offer.asset) == ("external", "credit") and paid == [offer.payer, offer.amount]


def on_request(request: Request) -> bool | Decline:
    """A buyer can ask again, so the limit is on the sum."""
    total = Decimal(request.trade.returned) + Decimal(request.asked)
    return total <= 50 or Decline("Above 50, we need the goods back first.")


client = Client(env["REFUNDNET_NODE"].split(","), Key.load(sys.argv[1]), genesis=env["REFUNDNET_GENESIS"])
till = Account.from_key(env["CHAIN_KEY"])
rail = EvmRail(env["CHAIN_URL"], till, network=env["CHAIN"], token=env["TOKEN"], asset="credit")
Agent(client, rail=rail, on_offer=on_offer, on_request=on_request).run()
