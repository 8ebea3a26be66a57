"""The invariants of ledger money, escrow and claims."""

from refundnet_testnet.checks.history import Checker

CHECKERS: dict[str, Checker] = {}
