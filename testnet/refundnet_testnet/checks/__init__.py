"""A recorded run, and one checker for each invariant. The simulator and the fault runs share them."""

from refundnet_testnet.checks.history import History
from refundnet_testnet.checks.table import Violation, check

__all__ = ["History", "Violation", "check"]
