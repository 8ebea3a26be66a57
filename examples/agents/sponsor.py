"""A sponsor that admits the agents that it is given, and grants each a bound of up to 200 when it asks.

Run it as: python sponsor.py KEY_FILE AGENT_ID..., with the variables that docs/unattended.md lists.
"""

import sys
from decimal import Decimal
from os import environ as env

from refundnet import Agent, Client, Key
from refundnet.agent import BoundAsk, Decline


def on_bound(ask: BoundAsk) -> bool | Decline:
    print(client.name(ask.agent).label, "asks for", ask.amount, ask.asset, flush=True)
    return (ask.asset == "credit" and Decimal(ask.amount) <= 200) or Decline("Above 200, write to finance.")


client = Client(env["REFUNDNET_NODE"].split(","), Key.load(sys.argv[1]), genesis=env["REFUNDNET_GENESIS"])
for agent in sys.argv[2:]:
    print(client.admit(agent, idempotency_key=f"admit:{agent}").directive, flush=True)
Agent(client, on_bound=on_bound).run()
