"""A buyer that has an order signed, collects its refunds, and disputes a request that is declined.

Run it as: python buyer.py KEY_FILE SELLER_ID REFERENCE AMOUNT, with the variables in docs/unattended.md.
"""

import sys
from os import environ as env

from eth_account import Account

from refundnet import Agent, Client, Key
from refundnet.agent import Dispute, Request
from refundnet.rails.evm import EvmRail


def on_reply(request: Request) -> Dispute | None:
    is_declined = request.turns[-1].action.get("kind") == "decline"
    return Dispute(f"I asked for {request.asked}: {request.note}") if is_declined else None


key_file, seller, reference, amount = sys.argv[1:]
client = Client(env["REFUNDNET_NODE"].split(","), Key.load(key_file), genesis=env["REFUNDNET_GENESIS"])
purse = Account.from_key(env["CHAIN_KEY"])
rail = EvmRail(env["CHAIN_URL"], purse, network=env["CHAIN"], token=env["TOKEN"], asset="credit")

# Two agents record a reference only once, so a restart makes no second trade.
terms = {"amount": amount, "asset": "credit", "reference": reference, "paying_address": purse.address}
print(client.propose(client.offer(payee=seller, max_refunds=3, record_within="1d", **terms)).directive)
Agent(client, rail=rail, on_reply=on_reply).run()
