"""Seeded agents with no I/O. The simulator and the fault runs carry their requests to nodes.

They race through different nodes, retry with old and with newly signed operations, close loops, breach
bounds and use every domain, under a policy whose windows are seconds long. Some play against the rules:
silent buyers, puppets, self-halting payees, repeat litigants, lying debtors, silent panels, and sponsors that
pack a panel. Of five seeds, about two start at the newest protocol version, two vote for it amid their
faults, and one stays at version 1.
"""

from refundnet_testnet.workload.agents import Request, Workload
from refundnet_testnet.workload.table import draw_policy

__all__ = ["Request", "Workload", "draw_policy"]
