"""Local networks of real nodes, on processes or on Docker, and the faults that can be done to them.

with running(Plan(validators=4)) as network:
    network.partition([0, 1], [2, 3])
    network.heal()
"""

from refundnet_testnet.errors import NetworkError
from refundnet_testnet.network.control import Network, NodeStatus
from refundnet_testnet.network.layout import Account, Node
from refundnet_testnet.network.lifetime import running, up
from refundnet_testnet.network.plan import Plan

__all__ = ["Account", "Network", "NetworkError", "Node", "NodeStatus", "Plan", "running", "up"]
