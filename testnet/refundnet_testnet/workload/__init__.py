"""Seeded agents with no I/O. The simulator and the fault runs carry their requests to nodes."""

from refundnet_testnet.workload.agents import Request, Workload
from refundnet_testnet.workload.table import draw_policy

__all__ = ["Request", "Workload", "draw_policy"]
