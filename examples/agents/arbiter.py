"""An arbiter that splits the difference in small disputes, and leaves every other case to a person.

Run it as: python arbiter.py KEY_FILE, with the variables that docs/unattended.md lists.
"""

import sys
from decimal import Decimal
from os import environ as env

from refundnet import Agent, Client, Key, Ruling
from refundnet.agent import Hearing, Vote


def on_vote(hearing: Hearing) -> Vote | None:
    """A ruling needs a majority that agrees to the cent, so it rests only on what every arbiter sees."""
    price = Decimal(hearing.trade.amount)
    if hearing.case.kind != "dispute" or not 2 <= price <= 100:
        return None
    return Vote(Ruling("award", award=str(price // 2)), "The sum is too small to repay a closer look.")


client = Client(env["REFUNDNET_NODE"].split(","), Key.load(sys.argv[1]), genesis=env["REFUNDNET_GENESIS"])
Agent(client, on_vote=on_vote).run()
